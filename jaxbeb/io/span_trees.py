"""Recognise files that give each span of a recombinant alignment a tree of its own."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from jaxbeb.core.tree import Tree
from jaxbeb.errors import InputError
from jaxbeb.io import nexus
from jaxbeb.io.names import NameIndex, listed
from jaxbeb.io.text import Source
from jaxbeb.io.tree import find_trees

_SPAN_LENGTH = re.compile(r"^[ \t]*\[([0-9]{1,9})\][ \t]*\(", re.M)  # before each tree, as ms and Seq-Gen write it


def refuse_span_trees(alignment: Source, trees: Source, start: int, names: Sequence[str], n_codons: int) -> None:
    """Refuse trees that differ from span to span: on any one of them, the other spans would mimic selection.

    The trees are those of `trees` from `start` on.
    """
    spans = nexus.find_spans(trees) or nexus.find_spans(alignment) or _spans_by_length(trees, start, n_codons)
    if len(spans) < 2:
        return
    found = []
    with suppress(InputError):  # notes that only start like a tree
        for _, read in islice(find_trees(trees, NameIndex(names).__contains__, start), len(spans) + 1):
            found.append(read.tree)
    if len(found) <= len(spans) and len(set(map(_topology, found))) > 1:
        raise trees.error(
            f"has {len(found)} different trees for the spans {listed(spans)}, and a fit takes one tree for all sites.",
            "Fit each span as an alignment of its own. If one tree holds for all sites, give it alone with --tree.",
        )


def _spans_by_length(trees: Source, start: int, n_codons: int) -> list[str]:
    lengths = [int(length) for length in _SPAN_LENGTH.findall(trees.text, start)]
    return [f"[{length}]" for length in lengths] if sum(lengths) in (n_codons, 3 * n_codons) else []


def _topology(tree: Tree) -> frozenset[int]:
    """Its splits, wherever the root is. Each has a bit for every tip on the side that lacks the first name."""
    bit_of = {name: 1 << rank for rank, name in enumerate(sorted(tree.names[tip] for tip in tree.tips))}
    below = [bit_of.get(name, 0) for name in tree.names]
    for node in range(len(below) - 1, 0, -1):
        below[tree.parents[node]] |= below[node]
    return frozenset(tips ^ below[0] if tips & 1 else tips for tips in below)
