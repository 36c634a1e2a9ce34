"""report.html: one file that needs no network."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from jaxbeb.io.text import Source
from jaxbeb.io.tree import read_tree_alone
from jaxbeb.selection.models.parameters import FREQUENCY_PREFIXES
from jaxbeb.dating.report import figures
from jaxbeb.selection.report import figures, wording
from jaxbeb.output.drawing import Figure
from jaxbeb.dating.report.text import evidence_details
from jaxbeb.output.drawn_files import FIGURES
from jaxbeb.selection.report.methods import methods
from jaxbeb.selection.study.report import overview
from jaxbeb.selection.report.site_table import list_name, site_table
from jaxbeb.output.text import without_folders
from jaxbeb.selection.report.verdict import findings, mostly_gapped
from jaxbeb.selection.results import FitResults
from jaxbeb.selection.scan.results import ScanResults, family_of

_MOST_LISTS = 12
_DATED_FIGURES: dict[str, Callable[[Any], figures.Named]] = {
    "evidence": figures.evidence_figures,
    "simulate_dated": figures.simulation_figures,
    "evidence_study": figures.study_figures,
}


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxbeb.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"wording": wording, "folder": FIGURES, "list_name": list_name, "file_name": _file_name}
    environment.filters |= {"symbols": lambda text: text.replace("+-", "±"), "greek": figures.parameter_name}
    return environment


def _file_name(path: str) -> str:
    """A report gets passed on, and the folders of its author's machine are no part of it."""
    return Path(path).name


class _Gallery:
    """Names each figure as it is put in the page."""

    def __init__(self) -> None:
        self.figures: dict[str, Figure] = {}

    def add(self, name: str, figure: Figure) -> dict[str, Any]:
        stem = "-".join(re.findall("[A-Za-z0-9]+", name))[:80]
        while stem.lower() in map(str.lower, self.figures):  # users' own models may be named alike
            stem += "-"
        self.figures[stem] = figure
        return {"name": stem, "title": figure.title, "svg": Markup(figure.svg)}  # `Figure` escapes its text


def page(results: Any, with_links: bool = True) -> tuple[str, dict[str, Figure]]:
    """The page, and its figures by the stems of their files."""
    gallery, is_fit = _Gallery(), results.analysis == "fit"
    context = _fit(results, gallery) if is_fit else _overview(results, gallery)
    template = _templates().get_template("fit.html" if is_fit else "overview.html")
    return template.render(results=results, with_links=with_links, **context), gallery.figures


def notebook_html(results: Any) -> str:
    """In a frame, so that the page's style and the notebook's leave each other alone."""
    frame = Markup('<iframe srcdoc="{}" sandbox="allow-scripts" style="width:100%;height:640px;border:0"></iframe>')
    return str(frame.format(page(results, with_links=False)[0]))


def _phylogram(
    title: str, newick: str, gallery: _Gallery, labels: Any = None, label_names: dict[int, str] | None = None
) -> dict[str, Any]:
    tree = read_tree_alone(Source(Path("results.json"), newick, ""))
    if labels is not None:
        tree.labels[:] = labels
    return gallery.add("tree", figures.phylogram(title, tree, label_names or {}))


def _fit(results: FitResults, gallery: _Gallery) -> dict[str, Any]:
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
    return {
        "title": _file_name(results.inputs["alignment"].path),
        "findings": findings(results),
        "notices_shown": [_without_folders(notice, results) for notice in results.notices],
        "by_branch": by_branch,
        "bootstraps": bootstraps,
        "estimated": [*results.fits.items(), *((list_name(one), one.fit) for one in lists if one.branch)],
        "hidden": (*FREQUENCY_PREFIXES, "omega_b"),
        "along": along,
        "sites": site_table(results, lists, gapped) if lists else None,
        "grids": grids,
        "tree": _fitted_tree(results, gallery),
        "methods": methods(results),
    }


def _without_folders(notice: str, results: FitResults) -> str:
    for file in results.inputs.values():
        notice = notice.replace(file.path, _file_name(file.path))
    return notice


def _fitted_tree(results: FitResults, gallery: _Gallery) -> dict[str, Any]:
    """With the lengths of the simplest model: in the others, an omega of 999 can stretch one branch over the page."""
    fits = results.fits or results.each_branch[0].fits
    name = min(fits, key=lambda name: (name != "M0", fits[name].n_parameters))
    title, labels = f"The tree, with the branch lengths of {name}", results.branches.labels
    if results.each_branch:
        decisive = [[test for test in one.tests if test.of_selection] or one.tests for one in results.each_branch]
        labels = np.array([any(map(wording.passes, tests)) for tests in decisive], int)
        title += "; branches that pass as the foreground are marked"
    return _phylogram(title, fits[name].tree, gallery, labels, results.branches.label_names)


def _histograms(results: ScanResults, gallery: _Gallery) -> list[dict[str, Any]]:
    p_values: dict[str, list[float]] = {}
    for test in (test for gene in results.genes for test in gene.tests):
        p_values.setdefault(family_of(test, "test"), []).append(test.p_value)
    note = "A peak at 1 is expected where the null lies on a bound"
    return [
        gallery.add(f"p values {name}", figures.p_value_histogram(f"p-values of {name}. {note}", np.array(own)))
        for name, own in p_values.items()
    ]


def _overview(results: Any, gallery: _Gallery) -> dict[str, Any]:
    from jaxbeb.jobs.experiment import with_input_paths
    from jaxbeb.jobs.config_file import config_text

    drawn = []
    if results.analysis == "study":
        for model in dict.fromkeys(one.model for one in results.curves):
            own = [one for one in results.curves if one.model == model]
            title = f"Site calls under {model}, before any test. Whiskers are two standard errors"
            drawn.append(gallery.add(f"curves {model}", figures.study_curves(title, own)))
    if results.analysis == "simulate":
        gene = results.genes[0]
        omegas = np.array([one.omegas[-1] for one in gene.classes])[gene.class_of_site]
        title = f"The true ω along {gene.file}" + ", under the last label" * (len(gene.classes[0].omegas) > 1)
        drawn.append(gallery.add("true omega", figures.true_omegas(title, omegas)))
    if results.analysis == "scan":
        drawn += _histograms(results, gallery)
    if results.analysis in ("study", "simulate"):
        drawn.append(_phylogram("The true tree", results.tree, gallery))
    if results.analysis in _DATED_FIGURES:
        drawn += [gallery.add(name, figure) for name, figure in _DATED_FIGURES[results.analysis](results)]
    found, details = overview(results), evidence_details(results) if results.analysis == "evidence" else []
    settings = config_text(with_input_paths(results.settings, _file_name)).partition("\n")[2]
    return {
        "title": found.title,
        "overview": found,
        "drawn": drawn,
        "details": details,
        "notices_shown": list(map(without_folders, results.notices)),
        "settings": settings,
    }
