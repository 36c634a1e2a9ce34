"""Recognise files that give each span of a recombinant alignment a tree of its own."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from jaxbeb.core.tree import Tree
from jaxbeb.core.words import listed
from jaxbeb.errors import InputError
from jaxbeb.io import nexus
from jaxbeb.io.names import NameIndex
from jaxbeb.io.text import Source
from jaxbeb.io.tree import find_trees

_SPAN_LENGTH = re.compile(r"^[ \t]*\[([0-9]{1,9})\][ \t]*\(", re.M)  # before each tree, as ms and Seq-Gen write it
_SPAN_RANGE = re.compile(r"^[ \t]*(\[[0-9]{1,9} ?- ?[0-9]{1,9}\])[ \t]*\(", re.M)
_SPAN_TITLE = re.compile(r"(?:span|segment|fragment|partition)[_ -]?[0-9]+", re.I)


def refuse_span_trees(alignment: Source, trees: Source, start: int, names: Sequence[str], n_codons: int) -> None:
    """Refuse trees that differ from span to span: on any one of them, the other spans would mimic selection.

    The trees are those of `trees` from `start` on.
    """
    titles = nexus.tree_titles(trees)
    spans = nexus.find_spans(trees) or nexus.find_spans(alignment) or _spans_in_brackets(trees, start, n_codons)
    titled_spans = [title for title in titles if title in spans or _SPAN_TITLE.fullmatch(title)]
    if len(titled_spans) > 1:
        spans = titled_spans
    if len(spans) < 2:
        return
    # More trees than spans are a sample for the whole gene, unless their titles say otherwise.
    most_trees = len(titles) if len(titled_spans) > 1 else len(spans)
    found = []
    with suppress(InputError):  # notes that only start like a tree
        for _, read in islice(find_trees(trees, NameIndex(names).__contains__, start), most_trees + 1):
            found.append(read.tree)
    if len(found) <= most_trees and len(set(map(_topology, found))) > 1:
        raise trees.error(
            f"has different trees for the spans {listed(spans)}, and a fit takes one tree for all sites.",
            "Fit each span as an alignment of its own. If one tree holds for all sites, give it alone with --tree.",
        )


def _spans_in_brackets(trees: Source, start: int, n_codons: int) -> list[str]:
    """Before each Newick tree: its range of sites, or their number if these add up to the alignment."""
    if ranges := _SPAN_RANGE.findall(trees.text, start):
        return ranges
    lengths = [int(length) for length in _SPAN_LENGTH.findall(trees.text, start)]
    return [f"[{length}]" for length in lengths] if sum(lengths) in (n_codons, 3 * n_codons) else []


def _topology(tree: Tree) -> frozenset[int]:
    """Its splits, wherever the root is. Each has a bit for every tip on the side that lacks the first name."""
    bit_of = {name: 1 << rank for rank, name in enumerate(sorted(tree.names[tip] for tip in tree.tips))}
    below = [bit_of.get(name, 0) for name in tree.names]
    for node in range(len(below) - 1, 0, -1):
        below[tree.parents[node]] |= below[node]
    return frozenset(tips ^ below[0] if tips & 1 else tips for tips in below)
