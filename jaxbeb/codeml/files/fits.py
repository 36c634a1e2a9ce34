"""The main file's account of each fit."""

from collections.abc import Callable, Sequence

from jaxbeb.codeml.control import Control
from jaxbeb.codeml.files import frequencies, names, sites
from jaxbeb.codeml.files.names import Lines, row
from jaxbeb.codeml.results import CodemlFit, DataSetResults, TreeFits
from jaxbeb.core.arrays import Floats
from jaxbeb.core.genetic_code import GeneticCode
from jaxbeb.core.tree import Tree, quoted
from jaxbeb.selection.results import ModelFit

# Scripts match these lines letter for letter, so the spelling and the blanks are codeml's.
_ROOTED = "This is a rooted tree.  Please check!"
_UNIT = "Note: Branch length is defined as number of nucleotide substitutions per codon (not per neucleotide site)."
_COMPARISON_KEY = (
    "pKH: P value for KH normal test (Kishino & Hasegawa 1989)",
    "pRELL: RELL bootstrap proportions (Kishino & Hasegawa 1989)",
    "pSH: P value with multiple-comparison correction (MC in table 1 of Shimodaira & Hasegawa 1999)",
    "(-1 for P values means N/A)",
)


def main_section(results: DataSetResults, control: Control, time_used: str) -> Lines:
    lines = []
    for number, tree in enumerate(results.trees, start=1):
        for fit, first in zip(tree.fits, results.trees[0].fits, strict=True):
            if control.is_batch:
                lines += ["", f"Model {fit.site_model}: {names.with_categories(fit)}", ""]
            lines += _fit(results, control, number, tree, fit, fit.fit.lnL - first.fit.lnL)
            if control.is_batch:
                lines += ["", time_used, ""]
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
    if tree.is_rooted and len(tree.tips) > 2:
        lines.append(_ROOTED)
    lines.append(f"lnL(ntime:{one.n_times:3d}  np:{len(one.vector):3d}): {fit.lnL:13.6f} {gain:+14.6f}")
    if control.fix_blength < 2:
        lines.append("".join(branches))
    lines.append(row(one.vector, "8.6f"))
    if one.errors is not None:
        lines += ["SEs for parameters:", row(one.errors, "8.6f")]
    if one.n_times:
        lines += ["", _UNIT]
    lines += ["", f"tree length = {fit.tree_length:9.6f}", "", drawn(fit.branch_lengths, tips=by_number), ""]
    lines += [drawn(fit.branch_lengths), "", "Detailed output identifying parameters", ""]
    lines += _parameters(one, control, results.alignment.code)
    if not (control.model and one.site_model):
        lines += _branch_table(one, branches, 3 * len(results.alignment.columns) - one.synonymous_sites)
    if not one.site_model:
        lines += _distance_trees(fit, drawn if control.model else None)
    return lines + sites.main_section(results.alignment, control, one)


def _parameters(one: CodemlFit, control: Control, code: GeneticCode) -> Lines:
    values = {name: parameter.estimate for name, parameter in one.fit.parameters.items()}
    lines = [] if control.fix_kappa else [f"kappa (ts/tv) = {values['kappa']:8.5f}", ""]
    lines += frequencies.main_section(one.fit, control, code)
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
    return [*lines, "", *_COMPARISON_KEY]
