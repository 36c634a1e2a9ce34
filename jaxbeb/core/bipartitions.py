"""Compare trees by the way their branches part the tips. A set of tips is an integer with a bit for each."""

from jaxbeb.core.tree import Tree


def tips_below(tree: Tree) -> list[int]:
    """[nodes]. The bits follow the order of the tips' names, so trees on the same tips agree on them."""
    bit_of = {name: 1 << rank for rank, name in enumerate(sorted(tree.names[tip] for tip in tree.tips))}
    below = [bit_of.get(name, 0) for name in tree.names]
    for node in range(len(below) - 1, 0, -1):
        below[tree.parents[node]] |= below[node]
    return below


def bipartitions(tree: Tree) -> list[int]:
    """[branches]: the tips on the side that lacks the first name, which do not depend on where the root is."""
    every, *below = tips_below(tree)
    return [tips ^ every if tips & 1 else tips for tips in below]


def topology(tree: Tree) -> frozenset[int]:
    """Equal for trees that are the same once unrooted."""
    return frozenset(bipartitions(tree)) - {0}
