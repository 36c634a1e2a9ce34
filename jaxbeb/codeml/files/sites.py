"""Site classes and their posteriors, in the main file and in rst."""

import numpy as np

from jaxbeb.codeml.control import Control
from jaxbeb.codeml.files import names
from jaxbeb.codeml.files.names import Lines, row
from jaxbeb.codeml.results import CodemlFit, DataSetResults
from jaxbeb.core.alignment import UNKNOWN_CELL, Alignment
from jaxbeb.selection.results import GridAxis, ModelFit, SitePosteriors

_BEB = "Bayes Empirical Bayes (BEB)"
_NEB = "Naive Empirical Bayes (NEB)"
_CITATION = "(Yang, Wong & Nielsen 2005. Mol. Biol. Evol. 22:1107-1118)"
_FOREGROUND = "Positive sites for foreground lineages Prob(w>1):"
_LISTED_OMEGA = 1.1  # above which codeml lists NEB's sites on the foreground


def class_table(fit: ModelFit, control: Control) -> Lines:
    proportions, omegas = [one.proportion for one in fit.classes], np.array([one.omegas for one in fit.classes]).T
    lines = ["", f"MLEs of dN/dS (w) for site classes (K={len(proportions)})", ""]
    if not control.model:
        return [*lines, "p: " + row(proportions, "8.5f"), "w: " + row(omegas[0], "8.5f")]
    titles = (
        ["background w", "foreground w"] if control.model == 2 else [f"branch type {k}:" for k in range(len(omegas))]
    )
    width = 8 if control.model == 2 else 9
    lines.append("site class     " + "".join(f" {one.name:>{width}}" for one in fit.classes))
    rows = zip(["proportion", *titles], [proportions, *omegas], strict=True)
    return lines + [f"{title:<15}{row(values, f'{width}.5f')}" for title, values in rows]


def main_section(alignment: Alignment, control: Control, one: CodemlFit) -> Lines:
    fit, residues, lines = one.fit, _residues(alignment), []
    heading = ["Positively selected sites (*: P>95%; **: P>99%)", _refer(alignment), ""]
    heading += ["            Pr(w>1)     post mean +- SE for w", ""]
    if fit.neb and control.model == 0 and one.site_model not in (1, 7):
        lines += ["", "", f"{_NEB} analysis"]
        if _has_selection(fit):
            lines += heading + _selected(fit.neb, residues)
    if fit.neb and control.model == 2 and fit.classes[-1].omegas[-1] > _LISTED_OMEGA:
        lines += ["", "", f"{_NEB} analysis (please use the BEB results.)", _FOREGROUND, ""]
        lines += _on_foreground(fit.neb, residues)
    if fit.beb and fit.beb.grid:
        lines += ["", "", f"{_BEB} analysis {_CITATION}"]
        if control.model == 0:
            lines += [*heading, *_selected(fit.beb, residues), ""]
        if control.model == 2:
            lines += [_FOREGROUND, *_on_foreground(fit.beb, residues)]
        lines += _grid(fit.beb.grid)
    return lines


def rst_section(results: DataSetResults, control: Control) -> Lines:
    alignment, residues, lines = results.alignment, _residues(results.alignment), []
    for one in (one for tree in results.trees for one in tree.fits):
        fit = one.fit
        if control.is_batch:
            lines += ["", f"Model {one.site_model}: {names.SITE_MODELS[one.site_model]}", ""]
        if fit.neb:
            lines += class_table(fit, control)
            lines += _every_site(fit.neb, alignment, residues, not control.model, _has_selection(fit))
            lines += ["", f"lnL = {fit.lnL:12.6f}"]
        if fit.beb:
            lines += _every_site(fit.beb, alignment, residues, not control.model, True)
        if fit.beb and fit.beb.grid and fit.beb.widened_axes:  # a reader of rst alone would assume codeml's grid
            lines += _grid(fit.beb.grid)
    return lines


def _has_selection(fit: ModelFit) -> bool:
    return any(one.omegas[-1] > 1 for one in fit.classes)


def _residues(alignment: Alignment) -> list[str]:
    letters = np.array(list(alignment.residues(0).replace("X", "*")))
    return np.where(alignment.cells[0] == UNKNOWN_CELL, "-", letters).tolist()


def _refer(alignment: Alignment) -> str:
    return f"(amino acids refer to 1st sequence: {alignment.names[0]})"


def _stars(probability: float) -> str:
    return "*" * (int(probability > 0.95) + int(probability > 0.99))


def _selected(posteriors: SitePosteriors, residues: list[str]) -> Lines:
    p, mean, sd = posteriors.p_positive, posteriors.mean_omega, posteriors.sd_omega
    assert p is not None and mean is not None and sd is not None
    return [
        f"{site + 1:6d} {residues[site]} {p[site]:10.3f}{_stars(p[site]):<8} {mean[site]:5.3f}"
        + (f" +- {sd[site]:5.3f}" if posteriors.grid else "")
        for site in np.flatnonzero(p > 0.5)
    ]


def _on_foreground(posteriors: SitePosteriors, residues: list[str]) -> Lines:
    p = posteriors.p_positive
    assert p is not None
    return [f"{site + 1:6d} {residues[site]} {p[site]:.3f}{_stars(p[site])}" for site in np.flatnonzero(p > 0.5)]


def _every_site(
    posteriors: SitePosteriors, alignment: Alignment, residues: list[str], with_means: bool, with_list: bool
) -> Lines:
    by_class, is_beb = posteriors.class_probabilities, bool(posteriors.grid)
    title = f"{_BEB if is_beb else _NEB} probabilities for {by_class.shape[1]} classes"
    if is_beb:
        title += " (class)"
    rows = [
        f"{site + 1:4d} {residue}  {row(own, '.5f')} ({own.argmax() + 1:2d})"
        for site, (residue, own) in enumerate(zip(residues, by_class, strict=True))
    ]
    if not with_means:
        return ["", title, _refer(alignment), "", *rows]
    p, mean, sd = posteriors.p_positive, posteriors.mean_omega, posteriors.sd_omega
    assert p is not None and mean is not None and sd is not None
    title += " & postmean_w"
    rows = [f"{text} {omega:6.3f}" for text, omega in zip(rows, mean, strict=True)]
    if is_beb:
        rows = [f"{text} +- {spread:6.3f}" for text, spread in zip(rows, sd, strict=True)]
    elif with_list:
        title += " & P(w>1)"
        rows = [f"{text} {probability:6.3f}" for text, probability in zip(rows, p, strict=True)]
    lines = ["", title, _refer(alignment), "", *rows]
    if with_list:
        lines += ["", "Positively selected sites", "", "\tProb(w>1)  mean w", "", *_selected(posteriors, residues)]
    return lines


def _grid(grid: dict[str, GridAxis]) -> Lines:
    axes = {name.replace("omega", "w").replace("_", ""): axis for name, axis in grid.items() if "," not in name}
    triangle = grid.get("p0,p1")
    lines = ["", "", "The grid (see ternary graph for p0-p1)" if triangle else "The grid ", ""]
    lines += [f"{name:<2}: {row(axis.values, '6.3f')}" for name, axis in axes.items()]
    lines += ["", "", "Posterior on the grid", ""]
    lines += [f"{name:<2}: {row(axis.posterior, '6.3f')}" for name, axis in axes.items()]
    if triangle:
        masses = triangle.posterior
        lines += ["", "Posterior for p0-p1 (see the ternary graph) (YWN2015, fig. 1)", ""]
        lines += [row(masses[i**2 : (i + 1) ** 2], "5.3f") for i in range(round(len(masses) ** 0.5))]
        lines += ["", f"sum of density on p0-p1 = {masses.sum():10.6f}"]
    return lines
