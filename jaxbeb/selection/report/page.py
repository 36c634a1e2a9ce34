"""What one gene's report.html shows, and the record of its whole report."""

import numpy as np

from jaxbeb.output.analysis import Page, Report
from jaxbeb.output.gallery import Gallery, Placed
from jaxbeb.output.text import file_name
from jaxbeb.selection.models.modifiers import FREQUENCY_PREFIXES
from jaxbeb.selection.report import figures, tables, wording
from jaxbeb.selection.report.methods import methods
from jaxbeb.selection.report.site_table import list_name, site_table
from jaxbeb.selection.report.summary import fit_sections
from jaxbeb.selection.report.verdict import findings, mostly_gapped
from jaxbeb.selection.results import FitResults

_MOST_LISTS = 12


def fit_page(results: FitResults, gallery: Gallery) -> Page:
    lists, gapped = list(wording.site_lists(results))[:_MOST_LISTS], mostly_gapped(results)
    along, grids = [], []
    for one in lists:
        name = list_name(one)
        figure = figures.along_gene(f"Sites under {name}", results.sites, one, gapped)
        along.append((one, gallery.add(f"sites {name}", figure)))
        if grid := one.posteriors.grid:
            grids.append(gallery.add(f"grid {name}", figures.grid_posteriors(f"Grid posteriors under {name}", grid)))
    observed = {(test.null, test.alternative): test.statistic for test in results.tests}
    bootstraps = [
        gallery.add(
            f"bootstrap {one.null} v {one.alternative}",
            figures.bootstrap_histograms(
                f"Bootstrap of {one.null} v {one.alternative}", one, observed[one.null, one.alternative]
            ),
        )
        for one in results.bootstraps or ()
    ]
    by_branch = sorted(
        ((one.branch, test) for one in results.each_branch for test in one.tests),
        key=lambda pair: (not pair[1].of_selection, pair[1].p_value),
    )
    context = {
        "title": file_name(results.inputs["alignment"].path),
        "findings": findings(results),
        "by_branch": by_branch,
        "bootstraps": bootstraps,
        "estimated": [*results.fits.items(), *((list_name(one), one.fit) for one in lists if one.branch)],
        "hidden": (*FREQUENCY_PREFIXES, "omega_b"),
        "along": along,
        "sites": site_table(results, lists, gapped) if lists else None,
        "grids": grids,
        "tree": _fitted_tree(results, gallery),
        "methods": methods(results),
        "wording": wording,
        "list_name": list_name,
        "greek": figures.parameter_name,
    }
    return Page("selection/report/fit.html", context)


def _fitted_tree(results: FitResults, gallery: Gallery) -> Placed:
    """With the lengths of the simplest model: in the others, an omega of 999 can stretch one branch over the page."""
    fits = results.fits or results.each_branch[0].fits
    name = min(fits, key=lambda name: (name != "M0", fits[name].n_parameters))
    title, labels = f"The tree, with the branch lengths of {name}", results.branches.labels
    if results.each_branch:
        decisive = [[test for test in one.tests if test.of_selection] or one.tests for one in results.each_branch]
        labels = np.array([any(map(wording.passes, tests)) for tests in decisive], int)
        title += "; branches that pass as the foreground are marked"
    return gallery.add("tree", figures.phylogram(title, fits[name].tree, labels, results.branches.label_names))


REPORT = Report(
    results=FitResults,
    summary=fit_sections,
    page=fit_page,
    tables={
        "models": tables.models_table,
        "parameters": tables.parameters_table,
        "tests": tables.tests_table,
        "each_branch": tables.each_branch_table,
        "branches": tables.branches_table,
        "sites": tables.sites_table,
        "grid": tables.grid_table,
        "bootstrap": tables.bootstrap_table,
    },
    texts={"masked.fasta": lambda results: results.refits and results.refits.masked_alignment},
    compared={"models": tables.models_table, "tests": tables.tests_table, "sites": tables.called_sites_table},
)
