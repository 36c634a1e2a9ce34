"""The headline and tables that the summary and the report show for analyses of dated trees."""

import math

from jaxbeb.dating.results import EvidenceResults, Measured, Summary
from jaxbeb.dating.simulate.results import DatedSimulationResults
from jaxbeb.dating.study.results import EvidenceStudyResults
from jaxbeb.output.overview import Overview, Section
from jaxbeb.output.text import short

ESTIMATOR_NAMES = {"hme": "HME", "shme": "sHME", "aicm": "AICM", "ps": "PS", "ss": "SS", "gss": "GSS"}
_LEAST_EVIDENCE = 1  # as a log Bayes factor
_STRENGTHS = (5, "very strong"), (3, "strong"), (_LEAST_EVIDENCE, "positive")  # Kass and Raftery (1995)
_LEAST_ERRORS = 2  # the SEs by which a log Bayes factor must exceed 0


def _with_error(found: Measured) -> str:
    if found.estimate is None:
        return "-"
    return f"{found.estimate:.2f}" + ("" if found.se is None else f" +- {found.se:.2f}")


def _interval(found: Summary, is_date: bool = False) -> str:
    """A median and its HPD interval; for a date, with enough digits to tell the ends apart."""
    if found.ess is None:
        return f"{found.median:g} (fixed)"
    width = found.hpd_upper - found.hpd_lower
    style = f".{max(2 - math.floor(math.log10(width)), 0)}f" if is_date and width else ".3g"
    return f"{found.median:{style}} ({found.hpd_lower:{style}} to {found.hpd_upper:{style}})"


def _verdict(results: EvidenceResults) -> str:
    best = results.ranked()[0]
    if not results.bayes_factors:
        alone = _with_error(results.evidence[best].log_marginal_likelihood)
        return f"The log marginal likelihood of {best} is {alone}."
    closest = results.bayes_factors[0]
    size = closest.log_bayes_factor or 0.0
    error = math.inf if closest.se is None else closest.se
    factor = f"a log Bayes factor of {_with_error(Measured(closest.log_bayes_factor, closest.se))}"
    if size < _LEAST_EVIDENCE or size < _LEAST_ERRORS * error:
        return f"The data do not separate the best two models, {best} and {closest.against}: {factor}."
    strength = next(word for least, word in _STRENGTHS if size >= least)
    return f"{best} is best. Against the next, {closest.against}, it has {factor}: {strength} evidence."


def evidence_overview(results: EvidenceResults) -> Overview:
    models = {name: results.evidence[name] for name in results.ranked()}
    behind = {one.against: Measured(one.log_bayes_factor, one.se) for one in reversed(results.bayes_factors)}
    comparison = [
        (
            name,
            _with_error(one.log_marginal_likelihood),
            _with_error(behind[name]) if name in behind else "",
            "-" if one.probability is None else f"{one.probability:.3f}",
        )
        for name, one in models.items()
    ]
    estimates = [
        (
            name,
            _interval(one.posterior["tmrca"], True)
            if "tmrca" in one.posterior
            else f"age {_interval(one.posterior['root_height'])}",
            _interval(one.posterior["clock_rate"]),
            f"{min(summary.ess for summary in one.posterior.values() if summary.ess):.0f}",
            f"{max(summary.r_hat for summary in one.posterior.values() if summary.r_hat):.3f}",
        )
        for name, one in models.items()
    ]
    used = list(next(iter(models.values())).estimators)
    by_estimator = [(name, *(_with_error(one.estimators[key]) for key in used)) for name, one in models.items()]
    priors: dict[tuple[str, str], list[str]] = {}
    for name, one in models.items():
        for pair in one.priors.items():
            priors.setdefault(pair, []).append(name)
    prior_rows = [
        (parameter, prior, ", ".join(names) if sum(parameter == key for key, _ in priors) > 1 else "all that have it")
        for (parameter, prior), names in priors.items()
    ]
    dated = "" if results.dates is None else f", sampled from {results.dates.min():.7g} to {results.dates.max():.7g}"
    verdict = _verdict(results)
    if any(one.unmet for one in models.values()):
        verdict += " Some targets were not met; see the notices."
    return Overview(
        "Model comparison",
        f"{len(results.sequences):,} sequences of {results.sites:,} sites{dated}, under {results.substitution}. "
        + verdict,
        [
            Section(
                "Models, by generalised stepping-stone",
                [("Model", "log marginal likelihood", "log BF behind best", "Probability"), *comparison],
                1,
            ),
            Section(
                "Medians and 95% HPD intervals", [("Model", "TMRCA", "Clock rate", "Least ESS", "R-hat"), *estimates], 1
            ),
            Section(
                "All estimators. The harmonic means are biased upwards; a lower AICM is better",
                [("Model", *(ESTIMATOR_NAMES[key] for key in used)), *by_estimator],
                1,
            ),
            Section("Priors", [("Parameter", "Prior", "Models"), *prior_rows], 3),
        ],
        details=_details(results),
    )


def _details(results: EvidenceResults) -> list[Section]:
    used = list(next(iter(results.evidence.values())).estimators)
    by_run = [
        (name, str(run + 1), *(_with_error(results.evidence[name].estimators[key].runs[run]) for key in used))
        for name in results.ranked()
        for run in range(len(results.evidence[name].estimators["gss"].runs))
    ]
    parameters = [
        (
            name,
            key,
            _interval(summary, key == "tmrca" or key.startswith("log_")),
            f"{summary.ess or 0:.0f}",
            f"{summary.r_hat or 1:.3f}",
        )
        for name in results.ranked()
        for key, summary in results.evidence[name].posterior.items()
        if summary.ess
    ]
    return [
        Section("Each independent run", [("Model", "Run", *(ESTIMATOR_NAMES[key] for key in used)), *by_run], 2),
        Section("All parameters", [("Model", "Parameter", "Median (95% HPD)", "ESS", "R-hat"), *parameters], 2),
    ]


def simulation_overview(results: DatedSimulationResults) -> Overview:
    settings = results.settings
    return Overview(
        "Dated simulation",
        f"Simulated {len(results.dates)} sequences of {settings['sites']} sites under the {settings['clock']} clock "
        f"and the {settings['coalescent']} coalescent, with seed {settings['seed']}.",
        [
            Section(
                "Truth",
                [("Parameter", "Value"), *((key, f"{value:.6g}") for key, value in results.parameters.items())],
                1,
            )
        ],
    )


def study_overview(results: EvidenceStudyResults) -> Overview:
    first, second = results.models
    used = [ESTIMATOR_NAMES[key] for key in dict.fromkeys(one.estimator for one in results.classifications)]
    correct: dict[str, list[str]] = {}
    means: dict[str, list[str]] = {}
    areas: dict[str, list[str]] = {}
    for one in results.classifications:
        correct.setdefault(one.scenario, []).append(f"{one.correct} ({100 * one.lower:.0f}-{100 * one.upper:.0f}%)")
        means.setdefault(one.scenario, []).append(_with_error(one.mean_log_bayes_factor))
    for curve in results.curves:
        areas.setdefault(curve.scenario, []).append(f"{curve.area:.2f}")
    count = results.classifications[0].replicates
    titles = {
        f"Correct classifications of {count}, with 95% binomial intervals": correct,
        f"Mean log Bayes factor of {first} against {second} (for AICM, its difference)": means,
        "Area under the ROC curve": areas,
    }
    return Overview(
        "Model comparison study",
        f"{count} replicates of each scenario, with seed {results.settings['seed']}. A replicate is correct if the "
        "true model has the higher estimate, or the lower AICM.",
        [
            Section(title, [("Scenario", *used), *((short(name), *cells) for name, cells in rows.items())], 1)
            for title, rows in titles.items()
        ],
    )
