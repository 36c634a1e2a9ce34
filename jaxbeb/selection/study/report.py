"""The overview, figures and tables of a simulation study."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from jaxbeb.output.drawing import BLUE, GREY, ORANGE, WIDTH, Figure, Panel, legend
from jaxbeb.output.overview import NamedFigures, Overview, Section, overview_report
from jaxbeb.output.tables import Table
from jaxbeb.output.text import short, with_error
from jaxbeb.selection.report import wording
from jaxbeb.selection.report.figures import phylogram
from jaxbeb.selection.study.results import Curves, Rate, StudyResults, VerdictScore

_MEANINGS = (
    "Power is the share of truly selected sites that are called, the false-positive rate the share of the others that "
    "are, and accuracy the share of calls that are right. After a test, a replicate that fails it calls no site. The "
    "verdict always tests at 5%, and calls the sites above 0.95 under both the classical and the wider model."
)
_ANSWERS = "selected", "fragile", "no_evidence", "unchecked"
_SITE_RATES = "power", "false_positive_rate", "accuracy"
_MOST_CAUSES = 3


def _overview(results: StudyResults) -> Overview:
    settings = results.settings
    tests = [(f"{one.null} v {one.alternative}", _rate(one.significant)) for one in results.tests]
    sites = [
        (
            one.model,
            one.method,
            f"after the test against {one.after_test_against}" if one.after_test_against else "all",
            *map(_rate, (one.power, one.false_positive_rate, one.accuracy)),
        )
        for one in results.sites
    ]
    estimates = [
        (
            one.model,
            one.parameter,
            f"{one.mean_truth:.3f}",
            f"{one.median_error:+.3f}",
            f"{one.lower_error:+.3f} to {one.upper_error:+.3f}",
        )
        for one in results.estimates
    ]
    return Overview(
        "Simulation study",
        f"{results.replicates} replicates of {results.codons} codons, with seed {settings['seed']}. Each +- is a Monte "
        "Carlo standard error, taken across replicates.",
        [
            *_verdict_sections(results),
            Section(f"Tests at {100 * settings['alpha']:g}%", [("Test", "Share significant"), *tests], 1),
            Section(
                f"Sites called at P > {settings['cutoff']:g}",
                [("Model", "Method", "Replicates", "Power", "False-positive rate", "Accuracy"), *sites],
                3,
            ),
            Section(
                "Estimates", [("Model", "Parameter", "Mean truth", "Median error", "95% of errors"), *estimates], 2
            ),
        ],
        aside=_MEANINGS if sites else "",
    )


def _verdict_sections(results: StudyResults) -> list[Section]:
    if not results.verdicts or results.settings["fit"]["checks"] == "none":
        return []
    shares = [
        (short(one.question), _causes(one), *map(_rate, (one.selected, one.fragile, one.no_evidence)))
        for one in results.verdicts
    ]
    sites = [(short(one.question), *map(_rate, attrgetter(*_SITE_RATES)(one))) for one in results.verdicts]
    return [
        Section("Verdicts", [("Question", "Fragile from", "Selected", "Fragile", "No evidence"), *shares], 2),
        Section("The verdicts' sites", [("Question", "Power", "False-positive rate", "Accuracy"), *sites], 1),
    ]


def _causes(score: VerdictScore) -> str:
    commonest = list(score.causes.items())[:_MOST_CAUSES]
    return ", ".join(f"{wording.cause(name)} ({count})" for name, count in commonest) or "-"


def _rate(rate: Rate) -> str:
    return with_error(rate.value, rate.se)


def _with_errors(names: Sequence[str]) -> list[str]:
    return [f"{name}{suffix}" for name in names for suffix in ("", "_se")]


def _study_verdicts(results: StudyResults) -> Table:
    rates = *_ANSWERS, *_SITE_RATES
    fields = attrgetter("question", "replicates", *(f"{rate}.{part}" for rate in rates for part in ("value", "se")))
    return Table(("question", "replicates", *_with_errors(rates)), map(fields, results.verdicts or ()))


def _compared_verdicts(results: StudyResults) -> Table:
    """Without checks, the verdicts only repeat the tests."""
    table = _study_verdicts(results)
    return Table(table.header, ()) if results.settings["fit"].get("checks") == "none" else table


def _study_tests(results: StudyResults) -> Table:
    rows = ((one.null, one.alternative, one.significant.value, one.significant.se) for one in results.tests)
    return Table(("null", "alternative", *_with_errors(["significant"])), rows)


def _study_sites(results: StudyResults) -> Table:
    names, rates = ("model", "method", "after_test_against"), _SITE_RATES
    fields = attrgetter(*names, *(f"{rate}.{part}" for rate in rates for part in ("value", "se")))
    return Table((*names, *_with_errors(rates)), map(fields, results.sites))


def _study_curves(results: StudyResults) -> Table:
    rates = "binned_accuracy", "accuracy", "power", "false_positive_rate"
    columns = attrgetter(
        "cutoffs", "sites_in_bin", "mean_in_bin", *(f"{r}.{p}" for r in rates for p in ("value", "se"))
    )
    return Table(
        ("model", "method", "cutoff", "sites_in_bin", "mean_in_bin", *_with_errors(rates)),
        ((one.model, one.method, *row) for one in results.curves for row in zip(*columns(one), strict=True)),
    )


def _study_estimates(results: StudyResults) -> Table:
    fields = "model", "parameter", "mean_truth", "median_error", "lower_error", "upper_error"
    return Table(fields, map(attrgetter(*fields), results.estimates))


def _curve_figure(title: str, by_method: Sequence[Curves]) -> Figure:
    """The four panels of figure 2 of Yang, Wong and Nielsen (2005), with whiskers of two standard errors."""
    figure, colours = Figure(title, WIDTH, 560), {"BEB": BLUE, "NEB": ORANGE}
    titles = {
        "binned_accuracy": "(a) Accuracy within a bin",
        "accuracy": "(b) Accuracy above a cut-off",
        "power": "(c) Power",
        "false_positive_rate": "(d) False-positive rate",
    }
    for index, (field, name) in enumerate(titles.items()):
        rates = [getattr(one, field) for one in by_method]
        known = np.concatenate([rate.value[np.isfinite(rate.value)] for rate in rates])
        span = (
            (min(known.min(initial=0.5) - 0.02, 0.5) * 0.95, 1.0) if index < 2 else (0, 1.15 * known.max(initial=0.01))
        )
        box = 60 + index % 2 * WIDTH / 2, 50 + index // 2 * 265, WIDTH / 2 - 90, 200
        panel = Panel(figure, box, (0.5, 1.0), (max(span[0], 0.0), min(span[1], 1.0)))
        figure.text(box[0], box[1] - 9, name, size=12)
        if index < 2:
            figure.lines([panel.at([0.5, 1], [0.5, 1])], GREY, 0.8, dashed=True)
        for one, rate in reversed(list(zip(by_method, rates, strict=True))):
            panel.curve(one.cutoffs if index else one.mean_in_bin, rate.value, 2 * rate.se, colours[one.method])
        if not len(known):
            figure.text(box[0] + box[2] / 2, box[1] + 60, "No sites to score", "middle", colour=GREY)
        panel.axes("Cut-off" if index else "Mean posterior probability in the bin")
    legend(figure, 60, 16, [(colours[one.method], one.method) for one in by_method])
    return figure


def _figures(results: StudyResults) -> NamedFigures:
    for model in dict.fromkeys(one.model for one in results.curves):
        title = f"Site calls under {model}, before any test. Whiskers are two standard errors"
        yield f"curves {model}", _curve_figure(title, [one for one in results.curves if one.model == model])
    yield "tree", phylogram("The true tree", results.tree)


REPORT = overview_report(
    StudyResults,
    _overview,
    tables={
        "verdicts": _study_verdicts,
        "tests": _study_tests,
        "sites": _study_sites,
        "curves": _study_curves,
        "estimates": _study_estimates,
    },
    figures=_figures,
    compared={"verdicts": _compared_verdicts, "tests": _study_tests, "sites": _study_sites},
    occasional=("verdicts",),
)
