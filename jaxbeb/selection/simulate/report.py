"""The overview, figures and tables of a simulation."""

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.core.words import counted
from jaxbeb.output.drawing import (
    BLUE,
    RED,
    WIDTH,
    Figure,
    Panel,
)
from jaxbeb.output.overview import NamedFigures, Overview, Section, overview_report
from jaxbeb.output.tables import Table
from jaxbeb.output.text import short
from jaxbeb.selection.report.figures import phylogram, tallest
from jaxbeb.selection.simulate.results import SimulatedGene, SimulationResults

_MOST_GENES = 10


def _overview(results: SimulationResults) -> Overview:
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
        f"Simulated {counted(count, 'alignment')} of {len(first.class_of_site)} codons under {results.model}, "
        f"with seed {results.settings['seed']}.",
        [
            Section(
                f"Parameters of the first {_MOST_GENES}" if count > _MOST_GENES else "Parameters",
                [("File", *names), *parameters],
                1,
            ),
            Section(f"Site classes of {first.file}", [("Class", "Proportion", "Sites", "Omega by label"), *classes], 1),
            *_rate_classes(first),
        ],
    )


def _rate_classes(gene: SimulatedGene) -> list[Section]:
    if gene.site_rates is None or gene.rate_class_of_site is None:
        return []
    counts = np.bincount(gene.rate_class_of_site, minlength=len(gene.site_rates))
    rows = [(str(index), str(counts[index]), f"{rate:.4g}") for index, rate in enumerate(gene.site_rates)]
    return [Section(f"Rate classes of {gene.file}", [("Class", "Sites", "Rate"), *rows], 1)]


def _listed(omegas: list[float]) -> str:
    return short(", ".join(f"{omega:.4g}" for omega in omegas), 60)


def _true_sites(results: SimulationResults) -> Table:
    n_labels = len(results.genes[0].classes[0].omegas)
    shown = range(n_labels if n_labels <= 20 else 0)  # with one for each branch, they are among the parameters
    header = ["file", "column", "class", *(f"omega_label{label}" if n_labels > 1 else "omega" for label in shown)]
    if results.genes[0].site_rates is not None:
        header += ["rate_class", "rate"]

    def row(gene: SimulatedGene, site: int) -> tuple[object, ...]:
        site_class = gene.classes[gene.class_of_site[site]]
        cells = gene.file, site + 1, site_class.name, *site_class.omegas[: len(shown)].tolist()
        if gene.site_rates is None or gene.rate_class_of_site is None:
            return cells
        rate_class = int(gene.rate_class_of_site[site])
        return *cells, rate_class, float(gene.site_rates[rate_class])

    return Table(tuple(header), (row(gene, site) for gene in results.genes for site in range(len(gene.class_of_site))))


def _true_parameters(results: SimulationResults) -> Table:
    rows = ((gene.file, *pair) for gene in results.genes for pair in gene.parameters.items())
    return Table(("file", "parameter", "value"), rows)


def _true_omegas(title: str, omegas: Floats) -> Figure:
    figure, shown = Figure(title, WIDTH, 180), tallest(omegas)
    panel = Panel(figure, (60, 15, WIDTH - 80, 120), (0, len(omegas) + 1), (0, max(omegas.max(), 1.2)))
    for colour, chosen in ((BLUE, shown[omegas[shown] <= 1]), (RED, shown[omegas[shown] > 1])):
        panel.bars(chosen + 1, 0, omegas[chosen], 0.75, colour)
    panel.level(1.0)
    panel.axes("Codon", "True ω", 10, True)
    return figure


def _figures(results: SimulationResults) -> NamedFigures:
    gene = results.genes[0]
    omegas = np.array([one.omegas[-1] for one in gene.classes])[gene.class_of_site]
    title = f"The true ω along {gene.file}"
    if len(gene.classes[0].omegas) > 1:
        title += ", under the last label"
    yield "true omega", _true_omegas(title, omegas)
    yield "tree", phylogram("The true tree", results.tree)


REPORT = overview_report(
    SimulationResults,
    _overview,
    tables={"true_sites": _true_sites, "true_parameters": _true_parameters},
    figures=_figures,
)
