"""How estimates, tests and branches are put into words, for the summary and the report alike."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jaxbeb.output.text import short
from jaxbeb.selection.models.modifiers import FREQUENCY_PREFIXES, GTR_RATES, MULTIPLE_HITS
from jaxbeb.selection.results import (
    SIGNIFICANCE,
    Bootstrap,
    FitResults,
    Interval,
    ParameterEstimate,
    RatioTest,
    SitePosteriors,
)

BRANCH_LENGTHS = {
    "estimate": "estimated",
    "fixed": "fixed as in the tree",
    "proportional": "proportional to the tree's",
    "M0": "held at M0's",
}
_OF_SITE_RATES = re.compile(r"rate(_p|_ratio)?[0-9]+|rate_variance")
_CAUSES = {
    "other test": "the classical tests",
    "bootstrap": "the bootstrap",
    "wider model": "the wider model",
    "sequence": "one sequence",
    "codons": "one or two codons",
}


def in_series(items: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def modifiers(settings: Mapping[str, Any], or_more: bool = False) -> list[str]:
    """What the settings add to the classical models. Those of releases before 0.6.0 add nothing."""
    added = []
    if settings.get("nucleotide_rates") == "GTR":
        added.append("GTR nucleotide rates")
    if settings.get("multiple_hits"):
        added.append("two- and three-base changes")
    if settings.get("rate_classes", 1) > 1:
        added.append(f"{settings['rate_classes']}{' or more' if or_more else ''} classes of site rate")
    return added


def parameter_group(name: str) -> int:
    """0 for a model's own parameters and kappa, and then a number for each modifier."""
    if name in GTR_RATES:
        return 1
    if name in MULTIPLE_HITS:
        return 2
    return 3 if _OF_SITE_RATES.fullmatch(name) else 0


def shown_parameters[Value](parameters: Mapping[str, Value]) -> dict[str, Value]:
    """By group, without those that are too many to list, or that others say more plainly."""
    hidden = [*FREQUENCY_PREFIXES, "omega_b"]
    if "rate0" in parameters:
        hidden.append("rate_ratio")
    return {
        name: parameters[name] for name in sorted(parameters, key=parameter_group) if not name.startswith(tuple(hidden))
    }


def branch_name(results: FitResults, index: int) -> str:
    name = results.branches.names[index]
    in_spans = (name.removesuffix(f" [{span.name}]") for span in results.spans or ())
    if any(tip in results.sequences for tip in (name, *in_spans)):
        return short(name)
    return f"({short(name.replace(',', ' ... '), 60)})"


def label_name(results: FitResults, parameter: ParameterEstimate) -> str | None:
    """The tree file's word for the branches whose omega this is, if it has one."""
    return None if parameter.label is None else (results.branches.label_names or {}).get(parameter.label)


def with_label_name(results: FitResults, name: str, parameter: ParameterEstimate) -> str:
    word = label_name(results, parameter)
    return f"{name} {{{short(word)}}}" if word else name


def estimate(parameter: ParameterEstimate) -> str:
    text = number(parameter.estimate)
    if parameter.se is not None:
        text += f" +- {number(parameter.se)}"
        if not parameter.se_converged:
            text += " (error not converged)"
    elif parameter.no_se_reason != "not requested":
        text += f" ({parameter.no_se_reason})"
    return f"{text} [{interval(parameter.interval)}]" if parameter.interval else text


def number(value: float) -> str:
    """Only a scale for lengths in other units can be far below an omega's lower bound."""
    return f"{value:.3g}" if 1e-12 < value < 1e-6 * (1 - 1e-9) else f"{value:.3f}"


def interval(ends: Interval) -> str:
    doubts = [f"{end} end not converged" for end in ends.unconverged_ends]
    return "; ".join([_span(ends), *doubts])


def _span(ends: Interval) -> str:
    lower, upper = (f"{end:.3g}" for end in (ends.lower, ends.upper))
    if ends.lower_is_open:
        return "any value" if ends.upper_is_open else f"at most {upper}"
    return f"at least {lower}" if ends.upper_is_open else f"{lower} to {upper}"


def p_value(value: float, equals: str = "") -> str:
    return f"{equals}{value:.2g}" if value > 1e-300 else "< 1e-300"


def passes(test: RatioTest) -> bool:
    return test.decisive_p < SIGNIFICANCE


def significance(test: RatioTest) -> str:
    return "significant" if passes(test) else "not significant"


def outcome(test: RatioTest) -> str:
    kind = "p" if test.p_holm is None else "Holm p"
    return f"{test.null} v {test.alternative} is {significance(test)} ({kind} {p_value(test.decisive_p, '= ')})"


def outcomes(tests: Sequence[RatioTest]) -> str:
    return "; ".join(map(outcome, tests))


def cause(check: str) -> str:
    """What makes a verdict fragile, from the name of the check."""
    return _CAUSES.get(check, check)


def caveats(tests: Sequence[RatioTest]) -> list[str]:
    """Tests with the same caveat share a sentence."""
    by_caveat: dict[str, list[str]] = {}
    for test in filter(passes, tests):
        for caveat in test.caveats or ():
            by_caveat.setdefault(caveat, []).append(f"{test.null} v {test.alternative}")
    return [f"The result of {' and of '.join(names)} {caveat}" for caveat, names in by_caveat.items()]


def grid_notes(posteriors: SitePosteriors) -> list[str]:
    """Paragraphs on how BEB's grid and branch lengths were chosen, when an estimate lies outside a prior."""
    return [note for note in (_widened_grid(posteriors), held_lengths(posteriors)) if note]


def _widened_grid(posteriors: SitePosteriors) -> str:
    changes = [
        f"{name} from {axis.widened_from} to {axis.distribution}" for name, axis in posteriors.widened_axes.items()
    ]
    if not changes:
        return ""
    return (
        f"The paper's grid stops below an estimate, so the prior was widened to cover what the data support: "
        f"{'; '.join(changes)}, with points on a log scale. --beb-lengths mle gives codeml's grid and figures."
    )


def held_lengths(posteriors: SitePosteriors) -> str:
    """Which estimates the grid leaves out, and whether BEB's branch lengths were refitted for that."""
    missed = {name: axis for name, axis in (posteriors.grid or {}).items() if axis.estimate_outside is not None}
    sentences = []
    for name, axis in missed.items():
        sentences.append(
            f"The estimate of {name}, {axis.estimate_outside:.3g}, lies outside its prior, {axis.distribution}."
        )
        if axis.data_allow_range:
            sentences.append("The data do not rule out that range, so the prior was kept.")
    if posteriors.held_at:
        sentences.append(
            f"Branch lengths were held at the best fit with no omega above its prior (lnL "
            f"{posteriors.held_at['lnL']:.3f}). That lessens the excess in the site probabilities, but need not remove "
            "it; --beb-lengths mle gives codeml's figures."
        )
    elif not all(axis.data_allow_range for axis in missed.values()):
        sentences.append("The site probabilities may therefore be far off.")
    return " ".join(sentences)


def share(value: float | None, count: int) -> str:
    return "-" if value is None else f"{round(value * count)} of {count}"


def effect(results: FitResults, one: Bootstrap) -> str:
    if not one.effect:
        return "-"
    text = f"omega {results.settings['effect_omega']:g}"
    if len(results.fits[one.alternative].classes) > 1:
        text += f" at {100 * results.settings['effect_share']:g}% of sites"
    return text


def bootstrap_rows(results: FitResults) -> list[tuple[str, ...]]:
    """With a heading, if there are any."""
    rows: list[tuple[str, ...]] = [
        (
            f"{one.null} v {one.alternative}",
            str(len(one.null_statistics)),
            f"{one.p_value:.3g}",
            share(one.size, len(one.null_statistics)),
            effect(results, one),
            share(one.power, len(one.effect_statistics)),
            share(one.chi_square_power, len(one.effect_statistics)),
        )
        for one in results.bootstraps or ()
    ]
    return (
        [("Test", "Replicates", "p", "Chi-square size", "Effect", "Power", "Chi-square power"), *rows] if rows else []
    )


def free_ratio_rows(results: FitResults) -> list[tuple[str, ...]]:
    fit = results.fits["free-ratio"]
    rows = [
        (str(i + 1), branch_name(results, i), f"{dn:.4f}", f"{ds:.4f}", estimate(fit.parameters[f"omega_b{i + 1}"]))
        for i, (dn, ds) in enumerate(zip(fit.dN, fit.dS, strict=True))
    ]
    return [("", "Above", "dN", "dS", "omega"), *rows]
