"""Trace logs and NEXUS trees, as Tracer, TreeAnnotator and FigTree read them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.model.parameters import layout_for

_DERIVED_COLUMNS = {  # the table of parameters names the rest
    "log_joint": "joint",
    "log_prior": "prior",
    "log_likelihood": "likelihood",
    "log_coalescent": "coalescent",
    "root_height": "treeModel.rootHeight",
    "tmrca": "age(root)",
    "tree_length": "treeLength",
    "ucld_cv": "ucld.cv",
    "mean_rate": "meanRate",
    "rate_cv": "coefficientOfVariation",
    **{f"frequency_{base}": f"frequencies{number}" for number, base in enumerate("acgt", start=1)},
}


def beast_columns(series: Mapping[str, Floats], clock: str, coalescent: str, group_ends: Integers) -> dict[str, Floats]:
    """One run's series under BEAUti's names, the densities first. `group_ends` is [samples, groups]."""
    rows = layout_for(group_ends.shape[-1]).rows
    names = _DERIVED_COLUMNS | {row.name: row.beast_column.format(coalescent=coalescent) for row in rows}
    if clock != "strict":
        names["clock_rate"] = f"{clock}.mean"
    if coalescent == "skyline":
        names["pop_size"] = "skyline.popSize1"
    ordered = dict.fromkeys(["log_joint", "log_prior", "log_likelihood", *series])
    found = {names.get(key) or key: series[key] for key in ordered}
    if coalescent == "skyline":
        for number, sizes in enumerate(np.moveaxis(np.diff(group_ends, prepend=0), -1, 0), start=1):
            found[f"skyline.groupSize{number}"] = sizes
    return found


def trace_log(columns: Mapping[str, Floats], thinning: int) -> str:
    """The text of a .log file, whose states are `thinning` sweeps apart."""
    rows = np.column_stack(list(columns.values())).tolist()
    lines = ("\t".join([str(index * thinning), *(f"{value:.12g}" for value in row)]) for index, row in enumerate(rows))
    return "\n".join(["# Samples of jaxbeb, after burn-in", "\t".join(["state", *columns]), *lines, ""])


def numbered_newick(parents: Integers, heights: Floats, notes: Sequence[str]) -> str:
    """A tree as Newick, with its tips numbered from 1 and a note after each node. The root's parent is no node."""
    count = len(heights)
    above = parents.tolist()
    ages = heights.tolist()
    below: list[list[str]] = [[] for _ in range(count)]
    ready = list(range(count // 2 + 1))
    for node in ready:  # which grows meanwhile
        text = (f"({','.join(below[node])})" if below[node] else str(node + 1)) + notes[node]
        below[node].clear()
        if 0 <= (parent := above[node]) < count:
            below[parent].append(f"{text}:{ages[parent] - ages[node]!r}")
            if len(below[parent]) == 2:
                ready.append(parent)
    return text + ";"


def nexus_trees(names: Sequence[str], trees: Iterable[tuple[str, str]]) -> str:
    """The text of a .trees file, from each tree's title and `numbered_newick`."""
    labels = [name if name.isascii() and name.isalnum() else "'" + name.replace("'", "''") + "'" for name in names]
    lines = [
        f"#NEXUS\n\nBegin taxa;\n\tDimensions ntax={len(names)};\n\tTaxlabels",
        *(f"\t\t{label}" for label in labels),
        "\t\t;\nEnd;\n\nBegin trees;\n\tTranslate",
        ",\n".join(f"\t\t{number} {label}" for number, label in enumerate(labels, start=1)),
        "\t\t;",
        *(f"tree {title} = [&R] {newick}" for title, newick in trees),
        "End;\n",
    ]
    return "\n".join(lines)
