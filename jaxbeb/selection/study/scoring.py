"""How well tests and site calls did across replicates (Yang, Wong and Nielsen 2005, figure 2 and table 5).

Sites of one replicate share its estimates, so errors are taken across replicates, never across sites.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from jaxbeb.core.arrays import Flags, Floats, Integers
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.modifiers import is_shared
from jaxbeb.selection.study.results import Curves, Rate, Rates, Recovery, Replicate, SiteScore, TestScore, VerdictScore

CUTOFFS = np.linspace(0.5, 1.0, 21)[:-1]  # each also starts a bin


def ratio(hits: Floats | Integers, totals: Floats | Integers) -> tuple[Floats, Floats]:
    """The ratio of sums over replicates (axis 0), and its standard error; NaN where it is undefined."""
    count, total = len(hits), totals.sum(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = hits.sum(0) / total
        return value, np.sqrt(((hits - value * totals) ** 2).sum(0) * count / np.float64(count - 1)) / total


def _rate(hits: Floats | Integers, totals: Floats | Integers) -> Rate:
    return Rate(*(None if np.isnan(figure) else float(figure) for figure in ratio(hits, totals)))


def _significant(replicates: Sequence[Replicate], alpha: float) -> dict[tuple[str, str], Flags]:
    passed: dict[tuple[str, str], Flags] = {}
    for index, replicate in enumerate(replicates):
        for test in replicate.tests:
            own = passed.setdefault((test.null, test.alternative), np.zeros(len(replicates), bool))
            own[index] = test.p_value < alpha
    return passed


def score_tests(replicates: Sequence[Replicate], alpha: float) -> tuple[TestScore, ...]:
    return tuple(
        TestScore(null, alternative, _rate(passed.astype(float), np.ones(len(passed))))
        for (null, alternative), passed in _significant(replicates, alpha).items()
    )


def _methods(replicates: Sequence[Replicate]) -> Iterator[tuple[str, str, Floats, Flags]]:
    """(model, method, probabilities, truth), the last two as [replicates, sites]."""
    truth = np.array([replicate.selected for replicate in replicates], bool)
    for model, fit in replicates[0].fits.items():
        for method in sorted(fit.p_positive):
            yield model, method, np.array([one.fits[model].p_positive[method] for one in replicates]), truth


def score_sites(replicates: Sequence[Replicate], cutoff: float, alpha: float) -> tuple[SiteScore, ...]:
    """After a test, a replicate that fails it calls no site, but its sites still count."""
    of_selection = {(test.null, test.alternative) for one in replicates for test in one.tests if test.of_selection}
    significant, scores = _significant(replicates, alpha), []
    for model, method, probabilities, truth in _methods(replicates):
        gates = {pair[0]: passed for pair, passed in significant.items() if pair[1] == model and pair in of_selection}
        for null, passed in [(None, np.ones(len(truth), bool)), *gates.items()]:
            scores.append(
                SiteScore(model, method, null, *_site_rates((probabilities > cutoff) & passed[:, None], truth))
            )
    return tuple(scores)


def _site_rates(called: Flags, truth: Flags) -> tuple[Rate, Rate, Rate]:
    """Power, false-positive rate and accuracy, from [replicates, sites]."""
    right = (called & truth).sum(1)
    wrong = (called & ~truth).sum(1)
    return _rate(right, truth.sum(1)), _rate(wrong, (~truth).sum(1)), _rate(right, right + wrong)


def score_verdicts(replicates: Sequence[Replicate]) -> tuple[VerdictScore, ...]:
    """A score for each question, over the replicates that have a verdict on it."""
    questions = dict.fromkeys(verdict.question for one in replicates for verdict in one.verdicts or ())
    return tuple(_verdict_score(question, replicates) for question in questions)


def _verdict_score(question: str, replicates: Sequence[Replicate]) -> VerdictScore:
    judged = [(one, verdict) for one in replicates for verdict in one.verdicts or () if verdict.question == question]
    answers = np.array([verdict.answer for _, verdict in judged])
    truth = np.array([one.selected for one, _ in judged], bool)
    called = np.array([np.isin(np.arange(truth.shape[1]) + 1, verdict.sites) for _, verdict in judged])
    power, false_positive_rate, accuracy = _site_rates(called, truth)
    if (answers == "unchecked").any():  # such a verdict names no site, which says nothing about its power
        power = false_positive_rate = accuracy = Rate(None, None)

    def share(answer: str) -> Rate:
        return _rate((answers == answer).astype(float), np.ones(len(answers)))

    return VerdictScore(
        question=question,
        replicates=len(judged),
        selected=share("selected"),
        fragile=share("fragile"),
        no_evidence=share("no evidence"),
        unchecked=share("unchecked"),
        power=power,
        false_positive_rate=false_positive_rate,
        accuracy=accuracy,
        causes=dict(Counter(verdict.cause for _, verdict in judged if verdict.cause).most_common()),
    )


def score_curves(replicates: Sequence[Replicate]) -> tuple[Curves, ...]:
    curves = []
    for model, method, probabilities, truth in _methods(replicates):
        called, right, mass = (
            np.stack([(weights * (probabilities > cutoff)).sum(1) for cutoff in CUTOFFS], 1)
            for weights in (1.0, truth, probabilities)
        )
        called_in_bin, right_in_bin, mass_in_bin = (-np.diff(above, append=0.0) for above in (called, right, mass))
        positives = truth.sum(1, keepdims=True) * np.ones(len(CUTOFFS))
        curves.append(
            Curves(
                model=model,
                method=method,
                cutoffs=CUTOFFS,
                sites_in_bin=called_in_bin.sum(0).astype(int),
                mean_in_bin=ratio(mass_in_bin, called_in_bin)[0],
                binned_accuracy=Rates(*ratio(right_in_bin, called_in_bin)),
                accuracy=Rates(*ratio(right, called)),
                power=Rates(*ratio(right, positives)),
                false_positive_rate=Rates(*ratio(called - right, truth.shape[1] - positives)),
            )
        )
    return tuple(curves)


def score_estimates(replicates: Sequence[Replicate], true_model: CodonModel) -> tuple[Recovery, ...]:
    """For the model that was simulated; of the others, only the parameters that all models share have true values."""
    recoveries, truths = [], [_as_fitted(true_model, one.truth) for one in replicates]
    for model, fit in replicates[0].fits.items():
        truth_of_first = replicates[0].truth
        # With another number of rate classes, the same names mean other classes.
        has_true_rates = _count_of_ratios(truth_of_first) == _count_of_ratios(fit.estimates)
        for name in truth_of_first:
            has_truth = (
                (has_true_rates or not name.startswith("rate_")) if is_shared(name) else model == true_model.name
            )
            if has_truth and name in fit.estimates:
                truth = np.array([own[name] for own in truths])
                found = np.array([one.fits[model].estimates[name] for one in replicates])
                lower, middle, upper = np.quantile(found - truth, [0.025, 0.5, 0.975]).tolist()
                recoveries.append(Recovery(model, name, float(truth.mean()), middle, lower, upper))
    return tuple(recoveries)


def _count_of_ratios(names: Iterable[str]) -> int:
    return sum(name.startswith("rate_ratio") for name in names)


def _as_fitted(model: CodonModel, truth: dict[str, float]) -> dict[str, float]:
    """A fit sorts the classes that can trade places."""
    return model.sorted_classes(model.space.with_last_proportions(truth))
