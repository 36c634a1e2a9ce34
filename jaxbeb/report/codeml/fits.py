"""The main file's account of each fit."""

from collections.abc import Callable, Sequence

import numpy as np

from jaxbeb.config.control import Control
from jaxbeb.data.arrays import Floats
from jaxbeb.data.genetic_code import BASES
from jaxbeb.data.tree import Tree, quoted
from jaxbeb.report.codeml import names, sites
from jaxbeb.report.codeml.names import Lines, row
from jaxbeb.results.codeml import CodemlFit, DataSetResults, TreeFits
from jaxbeb.results.records import ModelFit


def main_section(results: DataSetResults, control: Control, time_used: str) -> Lines:
    lines = []
    for number, tree in enumerate(results.trees, start=1):
        for fit, first in zip(tree.fits, results.trees[0].fits, strict=True):
            lines += ["", f"Model {fit.site_model}: {names.with_categories(fit)}", ""] * control.is_batch
            lines += _fit(results, control, number, tree, fit, fit.fit.lnL - first.fit.lnL)
            lines += ["", time_used, ""] * control.is_batch
    for table in results.comparisons:
        lines += _comparison(table)
    return lines[:-1] if control.is_batch and not results.comparisons else [*lines, "", time_used]


def _node_numbers(tree: Tree, sequences: Sequence[str]) -> list[int]:
    """Tips in the alignment's order, then inner nodes in the order of their opening parentheses."""
    of_tip, inner = tree.sequence_of_tip(sequences), iter(range(len(sequences), len(tree.parents)))
    return [1 + (of_tip[node] if node in of_tip else next(inner)) for node in range(len(tree.parents))]


def _fit(results: DataSetResults, control: Control, number: int, on: TreeFits, one: CodemlFit, gain: float) -> Lines:
    tree, fit, numbers = on.tree, one.fit, _node_numbers(on.tree, results.alignment.names)
    branches = [f"{numbers[parent]:4d}..{numbers[node]:<3d}" for node, parent in enumerate(tree.parents[1:], start=1)]
    branches = [branch if branch[0] == " " else f" {branch}" for branch in branches]
    by_number = ["" if below else str(own) for own, below in zip(numbers, tree.children, strict=True)]
    by_name = list(map(quoted, tree.names))

    def drawn(values: Floats, form: str = ": {:.6f}", tips: list[str] = by_name) -> str:
        return tree.written(lambda node: tips[node] + form.format(values[node - 1]), ", ")

    lines = ["", f"TREE # {number:2d}:  {tree.written(by_number.__getitem__, ', ')}   MP score: {on.parsimony_score}"]
    lines.append(f"lnL(ntime:{one.n_times:3d}  np:{len(one.vector):3d}): {fit.lnL:13.6f} {gain:+14.6f}")
    lines += ["".join(branches)] * (control.fix_blength < 2) + [row(one.vector, "8.6f")]
    if one.errors is not None:
        lines += ["SEs for parameters:", row(one.errors, "8.6f")]
    lines += ["", f"tree length = {fit.tree_length:9.6f}", "", drawn(fit.branch_lengths, tips=by_number), ""]
    lines += [drawn(fit.branch_lengths), "", "Detailed output identifying parameters", "", *_parameters(one, control)]
    if not (control.model and one.site_model):
        lines += _branch_table(one, branches, 3 * len(results.alignment.columns) - one.synonymous_sites)
    if not one.site_model:
        lines += _distance_trees(fit, drawn if control.model else None)
    return lines + sites.main_section(results.alignment, control, one)


def _parameters(one: CodemlFit, control: Control) -> Lines:
    values = {name: parameter.estimate for name, parameter in one.fit.parameters.items()}
    lines = [f"kappa (ts/tv) = {values['kappa']:8.5f}", ""] * (not control.fix_kappa) + _frequencies(one.fit, values)
    if one.site_model == 7:
        lines += ["Parameters in M7 (beta):", f" p = {values['p']:9.5f}  q = {values['q']:9.5f}", ""]
    if one.site_model == 8:
        lines += ["Parameters in M8 (beta&w>1):"]
        lines += [f"  p0 = {values['p0']:9.5f}  p = {values['p']:9.5f} q = {values['q']:9.5f}"]
        lines += [f" (p1 = {values['p1']:9.5f}) w = {values['omega_s']:9.5f}", ""]
    if one.site_model:
        return lines + sites.class_table(one.fit, control)
    omegas = one.fit.classes[0].omegas
    return [
        *lines,
        f"w (dN/dS) for branches: {row(omegas, '.5f')}" if control.model else f"omega (dN/dS) = {omegas[0]:8.5f}",
    ]


def _frequencies(fit: ModelFit, values: dict[str, float]) -> Lines:
    if not any(name.startswith(("freq_", "fitness_")) for name in values):
        return []
    lines = ["Frequency parameters:"]
    for position in (position for position in ("", "1", "2", "3") if f"freq_T{position}" in values):
        ratios = np.array([values.get(f"freq_{base}{position}", 1.0) for base in BASES])
        shares = (f"{share:10.5f} ({base})" for share, base in zip(ratios / ratios.sum(), BASES, strict=True))
        lines.append(f"Position {position}:  " * bool(position) + "".join(shares))
    return [*lines, "", "Equilibrium codon frequencies (evolver-style):", *names.codon_rows(fit.codon_frequencies), ""]


def _branch_table(one: CodemlFit, branches: list[str], nonsynonymous: float) -> Lines:
    fit, synonymous = one.fit, one.synonymous_sites
    lines = ["", "dN & dS for each branch", ""]
    lines += [" branch          t       N       S   dN/dS      dN      dS  N*dN  S*dS", ""]
    for branch, t, omega, dn, ds in zip(branches, fit.branch_lengths, fit.branch_omegas, fit.dN, fit.dS, strict=True):
        lines.append(
            f"{branch} {t:8.3f} {nonsynonymous:7.1f} {synonymous:7.1f}{row((omega, dn, ds), '7.4f')}"
            + row((nonsynonymous * dn, synonymous * ds), "5.1f")
        )
    return lines


def _distance_trees(fit: ModelFit, drawn: Callable[..., str] | None) -> Lines:
    lines = ["", f"tree length for dN: {fit.dN.sum():12.4f}", f"tree length for dS: {fit.dS.sum():12.4f}"]
    if drawn:
        lines += ["", "dS tree:", drawn(fit.dS), "dN tree:", drawn(fit.dN), ""]
        lines += ["w ratios as labels for TreeView:", drawn(fit.branch_omegas, " #{:.5f} ")]
    return lines


def _comparison(table: Floats) -> Lines:
    lines = ["", "Tree comparisons (Kishino & Hasegawa 1989; Shimodaira & Hasegawa 1999)"]
    lines += [
        "Number of replicates: 10000",
        "",
        "  tree           li       Dli     +- SE     pKH       pSH    pRELL",
        "",
    ]
    for index, (lnl, deficit, error, p_kh, p_sh, p_rell) in enumerate(table):
        best = "*" if index == table[:, 0].argmax() else " "
        lines.append(
            f"{index + 1:6d}{best} {lnl:11.3f} {deficit:9.3f} {error:9.3f} {p_kh:7.3f} {p_sh:9.3f} {p_rell:8.3f}"
        )
    return [*lines, "", "(-1 for P values means N/A)"]
