"""Trace logs and NEXUS trees, as Tracer, TreeAnnotator and FigTree read them."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from jaxbeb.core.arrays import Floats, Integers

_BEAST_NAMES = {
    "log_joint": "joint",
    "log_prior": "prior",
    "log_likelihood": "likelihood",
    "log_coalescent": "coalescent",
    "root_height": "treeModel.rootHeight",
    "tmrca": "age(root)",
    "tree_length": "treeLength",
    "ucld_sigma": "ucld.sigma",
    "ucld_cv": "ucld.cv",
    "mean_rate": "meanRate",
    "rate_cv": "coefficientOfVariation",
    "p_invariant": "pInv",
    **{f"rate_{pair}": f"gtr.{pair}" for pair in ("ac", "ag", "at", "cg", "gt")},
    **{f"frequency_{base}": f"frequencies{number}" for number, base in enumerate("acgt", start=1)},
}


def beast_columns(series: Mapping[str, Floats], clock: str, coalescent: str, group_ends: Integers) -> dict[str, Floats]:
    """Under the names that BEAUti gives them, the densities first."""
    names = _BEAST_NAMES | {
        "clock_rate": "clock.rate" if clock == "strict" else f"{clock}.mean",
        "pop_size": f"{coalescent}.popSize" + "1" * (coalescent == "skyline"),
        "growth_rate": f"{coalescent}.growthRate",
        "ancestral_proportion": "expansion.ancestralProportion",
        "t50": "logistic.t50",
    }
    ordered = dict.fromkeys(["log_joint", "log_prior", "log_likelihood", *series])
    found = {names.get(key, key.replace("pop_size_", "skyline.popSize")): series[key] for key in ordered}
    sizes = np.moveaxis(np.diff(group_ends, prepend=0), -1, 0) if coalescent == "skyline" else ()
    return found | {f"skyline.groupSize{number}": own for number, own in enumerate(sizes, start=1)}


def trace_log(columns: Mapping[str, Floats], thinning: int) -> str:
    rows = np.column_stack(list(columns.values())).tolist()
    lines = ("\t".join([str(index * thinning), *(f"{value:.12g}" for value in row)]) for index, row in enumerate(rows))
    return "\n".join(["# Samples of jaxbeb, after burn-in", "\t".join(["state", *columns]), *lines, ""])


def numbered_newick(parents: Integers, heights: Floats, notes: Sequence[str]) -> str:
    """Tips are numbered from 1, and each node's note follows it. The root's parent is no node's number."""
    count, above, own = len(heights), parents.tolist(), heights.tolist()
    below: list[list[str]] = [[] for _ in range(count)]
    ready = list(range(count // 2 + 1))
    for node in ready:  # which grows meanwhile
        text = (f"({','.join(below[node])})" if below[node] else str(node + 1)) + notes[node]
        below[node].clear()
        if 0 <= (parent := above[node]) < count:
            below[parent].append(f"{text}:{own[parent] - own[node]!r}")
            ready += [parent] * (len(below[parent]) == 2)
    return text + ";"


def nexus_trees(names: Sequence[str], trees: Iterable[tuple[str, str]]) -> str:
    """From each tree's title and `numbered_newick`."""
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
