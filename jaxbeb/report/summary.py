"""The plain-text summary of a fit: models, tests, then sites."""

import textwrap
from collections.abc import Sequence

import numpy as np

from jaxbeb.models.parameters import FREQUENCY_PREFIXES
from jaxbeb.results.records import SIGNIFICANCE, FitResults, Interval, ModelFit, ParameterEstimate, RatioTest

WIDTH = 100
_LISTED_FROM = 0.5
_MOST_DOUBTFUL_SITES = 10  # listed beside those above 0.95
_MOST_BRANCHES = 40

Lines = list[str]


def summary(results: FitResults) -> str:
    """The text that `jaxbeb fit` prints."""
    sections = [_heading(results), _models(results), _estimates(results), _free_ratios(results), _tests(results.tests)]
    sections.append(_each_branch(results))
    sections += [_sites(results, name, fit, results.tests) for name, fit in results.fits.items() if fit.beb]
    for one in results.each_branch:
        for name, fit in one.fits.items():
            if fit.beb and any(_passes(test) for test in _tests_of(name, fit, one.tests)):
                sections.append(_sites(results, name, fit, one.tests, f" on {_branch(results, one.branch - 1)}"))
    if results.notices:
        sections.append(["Notices", *(line for notice in results.notices for line in _wrapped(notice, "  - ", "    "))])
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"


def _wrapped(text: str, first: str = "  ", later: str = "  ") -> Lines:
    return textwrap.wrap(text, WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)


def _joined(items: Sequence[str], first: str, later: str) -> Lines:
    """A wrapped list that breaks only between items."""
    return [line.replace("\0", " ") for line in _wrapped(", ".join(i.replace(" ", "\0") for i in items), first, later)]


def _aligned(rows: Sequence[Sequence[str]], sides: str) -> Lines:
    """`sides` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  " + "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)).rstrip()
        for row in rows
    ]


def _short(name: str, most: int = 40) -> str:
    return name if len(name) <= most else name[: most - 3] + "..."


def _branch(results: FitResults, index: int) -> str:
    name = results.branches.names[index]
    return _short(name) if name in results.sequences else f"({_short(name.replace(',', ' ... '), 60)})"


def _heading(results: FitResults) -> Lines:
    settings, labels = results.settings, results.branches.labels
    lengths = {"estimate": "estimated", "fixed": "fixed as in the tree", "M0": "held at M0's"}
    lengths["proportional"] = "proportional to the tree's"
    lines = [
        f"{results.inputs['alignment'].path}: {len(results.sequences)} sequences, {len(results.sites.column)} codons",
        f"Codon frequencies {settings['codon_freq']}{' (estimated)' * settings['estimate_freq']}, genetic code "
        f"{settings['genetic_code']}, branch lengths {lengths[settings['branch_lengths']]}",
    ]
    for label in sorted(set(labels.tolist()) - {0}):
        marked = [_branch(results, index) for index in np.flatnonzero(labels == label).tolist()]
        shown = marked[:_MOST_BRANCHES] + ["..."] * (len(marked) > _MOST_BRANCHES)
        lines += _joined(shown, f"Label #{label} marks {len(marked)} of {len(labels)} branches, those above ", "  ")
    return lines


def _models(results: FitResults) -> Lines:
    rows = [
        (name, fit.description, f"{fit.lnL:.3f}", str(fit.n_parameters), f"{fit.tree_length:.3f}", _status(fit))
        for name, fit in results.fits.items()
    ]
    return (
        ["Models", *_aligned([("Model", "", "lnL", "Parameters", "Tree length", ""), *rows], "<<>>><")] if rows else []
    )


def _status(fit: ModelFit) -> str:
    return "converged" if fit.converged else "DID NOT CONVERGE"


def _estimates(results: FitResults) -> Lines:
    lines, indent = [], 4 + max(map(len, results.fits), default=0)
    for model, fit in results.fits.items():
        shown = [
            f"{name} {_estimate(parameter)}"
            for name, parameter in fit.parameters.items()
            if not name.startswith((*FREQUENCY_PREFIXES, "omega_b"))
        ]
        lines += _joined(shown, f"  {model}".ljust(indent), " " * indent)
    title = "Estimates" + " +- standard error [95% profile-likelihood interval]" * (results.settings["se"] != "none")
    return [title, *lines] if lines else []


def _estimate(parameter: ParameterEstimate) -> str:
    text = f"{parameter.estimate:.3f}"
    if parameter.se is not None:
        text += f" +- {parameter.se:.3f}"
    elif parameter.no_se_reason != "not requested":
        text += f" ({parameter.no_se_reason})"
    return f"{text} [{_interval(parameter.interval)}]" if parameter.interval else text


def _interval(interval: Interval) -> str:
    lower, upper = (f"{end:.3g}" for end in (interval.lower, interval.upper))
    if interval.lower_is_open:
        return "any value" if interval.upper_is_open else f"at most {upper}"
    return f"at least {lower}" if interval.upper_is_open else f"{lower} to {upper}"


def _free_ratios(results: FitResults) -> Lines:
    fit = results.fits.get("free-ratio")
    if not fit:
        return []
    rows = [
        (
            str(i + 1),
            _branch(results, i),
            f"{fit.dN[i]:.4f}",
            f"{fit.dS[i]:.4f}",
            _estimate(fit.parameters[f"omega_b{i + 1}"]),
        )
        for i in range(len(fit.dN))
    ]
    return ["Branches under free-ratio", *_aligned([("", "Above", "dN", "dS", "omega"), *rows], "><>><")]


def _p_value(p_value: float, equals: str = "") -> str:
    return f"{equals}{p_value:.2g}" if p_value > 1e-300 else "< 1e-300"


def _decisive_p(test: RatioTest) -> float:
    return test.p_value if test.p_holm is None else test.p_holm


def _passes(test: RatioTest) -> bool:
    return _decisive_p(test) < SIGNIFICANCE


def _verdict(test: RatioTest) -> str:
    return "significant" if _passes(test) else "not significant"


def _tests(tests: Sequence[RatioTest]) -> Lines:
    lines = []
    for question in dict.fromkeys(test.question for test in tests):
        rows = [
            (f"{t.null} v {t.alternative}", f"{t.statistic:.2f}", _p_value(t.p_value), _verdict(t), t.null_distribution)
            for t in tests
            if t.question == question
        ]
        table = _aligned([("Test", "2 dlnL", "p", "At 5%", "Null distribution"), *rows], "<>><<")
        lines += [f"  {question}", *(f"  {line}" for line in table)]
    return ["Likelihood-ratio tests", *lines] if lines else []


def _each_branch(results: FitResults) -> Lines:
    families: dict[tuple[str, str], list[tuple[int, RatioTest]]] = {}
    for one in results.each_branch:
        for test in one.tests:
            families.setdefault((test.null, test.alternative), []).append((one.branch, test))
    lines = []
    for (null, alternative), family in sorted(families.items(), key=lambda item: not item[1][0][1].of_selection):
        family.sort(key=lambda pair: pair[1].p_value)
        rows = [
            (
                str(b),
                _branch(results, b - 1),
                f"{t.statistic:.2f}",
                _p_value(t.p_value),
                _p_value(_decisive_p(t)),
                _verdict(t),
            )
            for b, t in family[: 5 + sum(_passes(test) for _, test in family)]
        ]
        table = _aligned([("", "Above", "2 dlnL", "p", "Holm p", "At 5%"), *rows], "><>>><")
        lines += [
            f"  {family[0][1].question}",
            f"    {null} v {alternative}, {family[0][1].null_distribution}: top {len(rows)} of {len(family)} branches",
            *(f"  {line}" for line in table),
        ]
    return ["Each branch in turn as the foreground", *lines] if lines else []


def _sites(results: FitResults, name: str, fit: ModelFit, tests: Sequence[RatioTest], where: str = "") -> Lines:
    beb, sites = fit.beb, results.sites
    assert beb
    divergent = beb.p_divergent is not None
    probabilities, heading = (beb.p_divergent, "P(divergent)") if divergent else (beb.p_positive, "P(omega > 1)")
    assert probabilities is not None
    subject = "in the divergent class of" if divergent else "under positive selection in"
    lines = [f"Sites {subject} {name}{where} (Bayes empirical Bayes)", *_wrapped(_caution(_tests_of(name, fit, tests)))]
    if beb.held_at:
        lines += _wrapped(
            "An omega is estimated above its prior's range, so branch lengths were held at the best fit within it "
            f"(lnL {beb.held_at['lnL']:.3f}); --beb-lengths mle gives codeml's figures."
        )
    ranked = np.argsort(-probabilities, kind="stable")[: (probabilities > _LISTED_FROM + 1e-6).sum()]
    shown = np.sort(ranked[: (probabilities > 0.95).sum() + _MOST_DOUBTFUL_SITES])
    if not len(shown):
        return [*lines, f"  No site has {heading} above {_LISTED_FROM}."]
    own = sites.numberings or {}
    rows = [
        (
            "Codon",
            f"In {_short(sites.reference, 30)}",
            *map(_short, own),
            heading,
            "",
            "" if divergent else "Mean omega +- SD",
        )
    ]
    rows += [
        (
            str(sites.column[site]),
            f"{sites.position[site]} {sites.residue[site]}" if sites.position[site] else "gap",
            *(_short(labels[site] or "-") for labels in own.values()),
            f"{probabilities[site]:.3f}",
            "*" * (int(probabilities[site] > 0.95) + int(probabilities[site] > 0.99)),
            ""
            if beb.mean_omega is None or beb.sd_omega is None
            else f"{beb.mean_omega[site]:.2f} +- {beb.sd_omega[site]:.2f}",
        )
        for site in shown
    ]
    hidden = f" Not shown: {len(ranked) - len(shown)} more above {_LISTED_FROM}." * (len(ranked) > len(shown))
    return [*lines, *_aligned(rows, ">" * len(own) + ">>><>"), f"  * P > 0.95, ** P > 0.99.{hidden}"]


def _tests_of(name: str, fit: ModelFit, tests: Sequence[RatioTest]) -> list[RatioTest]:
    """The tests that bear on a model's site list: those of selection or, for a clade model, its closest null's."""
    own = [test for test in tests if test.alternative == name]
    if fit.beb and fit.beb.p_divergent is not None:
        return sorted(own, key=lambda test: test.df)[:1]
    return [test for test in own if test.of_selection]


def _caution(tests: Sequence[RatioTest]) -> str:
    if not tests:
        return "No test was run for this model, so these sites are not evidence of selection. Fit its null model too."
    verdicts = "; ".join(
        f"{test.null} v {test.alternative} is {_verdict(test)} "
        f"({'p' if test.p_holm is None else 'Holm p'} {_p_value(_decisive_p(test), '= ')})"
        for test in tests
    )
    if all(map(_passes, tests)):
        return f"Supported: {verdicts}."
    support = "Weakly supported" if any(map(_passes, tests)) else "NOT SUPPORTED"
    return f"{support}: {verdicts}. Do not rely on these sites."
