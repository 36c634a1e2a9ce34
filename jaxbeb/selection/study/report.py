"""The headline and the few tables of any analysis but a fit, as text. Both summary and report show them."""

from collections.abc import Mapping
from typing import Any

from jaxbeb.dating.report import text
from jaxbeb.selection.report import wording
from jaxbeb.selection.scan.report import scan_overview
from jaxbeb.output.overview import Overview, Section
from jaxbeb.selection.study.results import Cell, Rate, SimulationResults, StudyResults, SweepResults

_MOST_GENES = 10


def overview(results: Any) -> Overview:
    found = _OVERVIEWS[results.analysis](results)
    return found._replace(sections=[section for section in found.sections if len(section.rows) > 1])


def _simulation(results: SimulationResults) -> Overview:
    first, count = results.genes[0], len(results.genes)
    names = list(first.parameters)[:12]
    parameters = [
        (gene.file, *(f"{gene.parameters[name]:.4g}" for name in names)) for gene in results.genes[:_MOST_GENES]
    ]
    classes = [
        (one.name, f"{one.proportion:.4g}", str((first.class_of_site == k).sum()), _listed(one.omegas.tolist()))
        for k, one in enumerate(first.classes)
    ]
    return Overview(
        "Simulation",
        f"Simulated {count} alignment{'s' * (count > 1)} of {len(first.class_of_site)} codons under {results.model}, "
        f"with seed {results.settings['seed']}.",
        [
            Section(
                "Parameters" + f" of the first {_MOST_GENES}" * (count > _MOST_GENES),
                [("File", *names), *parameters],
                1,
            ),
            Section(f"Site classes of {first.file}", [("Class", "Proportion", "Sites", "Omega by label"), *classes], 1),
        ],
    )


def _listed(omegas: list[float]) -> str:
    return wording.short(", ".join(f"{omega:.4g}" for omega in omegas), 60)


def _study(results: StudyResults) -> Overview:
    settings = results.settings
    tests = [(f"{one.null} v {one.alternative}", wording.rate(one.significant)) for one in results.tests]
    sites = [
        (
            one.model,
            one.method,
            f"after the test against {one.after_test_against}" if one.after_test_against else "all",
            *map(wording.rate, (one.power, one.false_positive_rate, one.accuracy)),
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
    )


def _sweep(results: SweepResults) -> Overview:
    axes, sections = list(results.runs[0].case), []
    for name in dict.fromkeys(name for run in results.runs for name in run.tables):
        rows = [(run.case, _as_text(row)) for run in results.runs for row in run.tables.get(name, ())]
        if rows:
            heading = [*axes, *(key.replace("_", " ") for key in rows[0][1])]
            cells = [[*(wording.short(value, 60) for value in case.values()), *row.values()] for case, row in rows]
            first = next(row for run in results.runs for row in run.tables.get(name, ()))
            n_names = next((i for i, cell in enumerate(first.values()) if isinstance(cell, int | float)), 0)
            sections.append(Section(name.capitalize(), [heading, *cells], len(axes) + n_names))
    return Overview(
        "Sweep", f"{len(results.runs)} cases over {', '.join(axes)}, each with a folder of its own.", sections
    )


def _as_text(row: Mapping[str, Any]) -> dict[str, str]:
    """A column with an error beside it takes that in."""

    def text(key: str, value: Cell) -> str:
        if f"{key}_se" in row:
            return wording.rate(Rate(row[key], row[f"{key}_se"]))
        if isinstance(value, float):
            return f"{value:.3f}" if abs(value) >= 0.01 or not value else f"{value:.2g}"
        return "-" if value is None else str(value)

    return {key: text(key, value) for key, value in row.items() if not key.endswith("_se")}


_OVERVIEWS: dict[str, Any] = {
    "simulate": _simulation,
    "study": _study,
    "sweep": _sweep,
    "scan": scan_overview,
    "evidence": text.evidence_overview,
    "simulate_dated": text.simulation_overview,
    "evidence_study": text.study_overview,
}
