"""What one gene's report.html shows, and the record of its whole report."""

from typing import Any

import numpy as np

from jaxbeb.core.arrays import Integers
from jaxbeb.output.analysis import Page, Report
from jaxbeb.output.gallery import Gallery, Placed
from jaxbeb.output.text import file_name, short
from jaxbeb.selection.checks.results import RecordedSpan
from jaxbeb.selection.report import answers, check_rows, check_tables, figures, tables, wording
from jaxbeb.selection.report.along_gene import along_gene
from jaxbeb.selection.report.columns import mostly_gapped
from jaxbeb.selection.report.methods import methods
from jaxbeb.selection.report.site_lists import site_lists
from jaxbeb.selection.report.site_table import site_table
from jaxbeb.selection.report.span_file import span_trees_nexus
from jaxbeb.selection.report.summary import fit_sections
from jaxbeb.selection.report.verdict import findings
from jaxbeb.selection.results import FitResults

_MOST_LISTS = 12
_ANSWER_LABELS = {"selected": 1, "fragile": 2, "unchecked": 3}


def fit_page(results: FitResults, gallery: Gallery) -> Page:
    lists, gapped = list(site_lists(results))[:_MOST_LISTS], mostly_gapped(results)
    along, grids = [], []
    for one in lists:
        name = one.name
        figure = along_gene(f"Sites under {name}", results, one, gapped)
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
        "estimated": [*results.fits.items(), *((one.name, one.fit) for one in lists if one.branch)],
        "along": along,
        "sites": site_table(results, lists, gapped) if lists else None,
        "grids": grids,
        "trees": _fitted_trees(results, gallery),
        "methods": methods(results),
        "wording": wording,
        "greek": figures.parameter_name,
    }
    return Page("selection/report/fit.html", context | _checks(results, gallery))


def _checks(results: FitResults, gallery: Gallery) -> dict[str, Any]:
    """What checks.html shows."""
    checked = [
        {
            "title": check_rows.pair_name(results, verdict.null, verdict.alternative, verdict.branch),
            "answer": verdict.answer,
            "checks": _with_symbols(check_rows.check_rows(verdict)),
            "influence": _with_symbols(check_rows.influence_rows(results, verdict)),
        }
        for verdict in answers.verdicts_of(results)
        if verdict.checks
    ]
    if not (refits := results.refits):
        return {"checked": checked}
    frequencies = f"{refits.wider_model['codon_freq']} codon frequencies"
    return {
        "checked": checked,
        "wider_model": wording.in_series([frequencies, *wording.modifiers(refits.wider_model, or_more=True)]),
        "wider_tests": _with_symbols(check_rows.wider_test_rows(results)),
        "wider_estimates": [
            (
                check_rows.pair_name(results, one.null, one.alternative, one.branch),
                wording.shown_parameters(one.estimates),
            )
            for one in refits.tests
        ],
        "misaligned": check_rows.misaligned_rows(results),
        "screened_trees": [
            gallery.add(
                f"screened tree {span.name}",
                figures.phylogram(
                    f"{_tree_of(span)}, as the screen found it, without branch lengths",
                    span.tree,
                    None,
                    results.branches.label_names,
                ),
            )
            for span in refits.spans
        ],
    }


def _with_symbols(rows: check_rows.Rows) -> check_rows.Rows:
    """Only the heading changes, since the other rows hold users' names."""
    return [tuple(cell.replace("dlnL", "ΔlnL") for cell in rows[0]), *rows[1:]] if rows else []


def _tree_of(span: RecordedSpan) -> str:
    return f"The tree of {short(span.name)} (codons {short(span.columns, 60)})"


def _fitted_trees(results: FitResults, gallery: Gallery) -> list[Placed]:
    """With the lengths of the simplest model: in the others, an omega of 999 can stretch one branch over the page."""
    fits = results.fits or results.each_branch[0].fits
    name = min(fits, key=lambda name: (name != "M0", fits[name].n_parameters))
    lengths = f"with the branch lengths of {name}"
    label_names = results.branches.label_names
    if results.spans and (span_trees := fits[name].span_trees):
        return [
            gallery.add(
                f"tree {span.name}",
                figures.phylogram(f"{_tree_of(span)}, {lengths}", span_trees[span.name], None, label_names),
            )
            for span in results.spans
        ]
    title = f"The tree, {lengths}"
    labels = results.branches.labels
    if results.each_branch:
        labels, label_names = _branches_that_pass(results)
        title += "; branches that pass as the foreground are marked"
    return [gallery.add("tree", figures.phylogram(title, fits[name].tree, labels, label_names))]


def _branches_that_pass(results: FitResults) -> tuple[Integers, dict[int, str]]:
    """Labels, with their names, for what --each-branch found: one for each answer of a significant test."""
    verdicts = [verdict for verdict in answers.verdicts_of(results) if verdict.branch]
    if not verdicts:
        return np.array([any(map(wording.passes, one.tests)) for one in results.each_branch], int), {}
    answer_of = {verdict.branch: verdict.answer for verdict in verdicts}
    labels = [_ANSWER_LABELS.get(answer_of.get(one.branch, ""), 0) for one in results.each_branch]
    return np.array(labels), {label: answer.capitalize() for answer, label in _ANSWER_LABELS.items()} | {
        0: "No evidence"
    }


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
        "verdicts": check_tables.verdicts_table,
        "checks": check_tables.checks_table,
        "misaligned": check_tables.misaligned_table,
        "sequences": check_tables.sequences_table,
    },
    occasional=("verdicts", "checks", "misaligned", "sequences"),
    texts={
        "masked.fasta": lambda results: results.refits and results.refits.masked_alignment,
        "span_trees.nex": span_trees_nexus,
    },
    compared={
        "verdicts": check_tables.brief_verdicts_table,
        "models": tables.models_table,
        "tests": tables.brief_tests_table,
        "sites": tables.called_sites_table,
    },
)
