"""Read files that give each span of a recombinant alignment a tree of its own."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, islice
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Integers, as_ranges
from jaxbeb.core.bipartitions import topology
from jaxbeb.core.notices import Notice
from jaxbeb.core.tree import Tree
from jaxbeb.core.words import counted, listed
from jaxbeb.errors import InputError
from jaxbeb.io import nexus
from jaxbeb.io.gard_json import is_gard_json, read_gard_json
from jaxbeb.io.names import NameIndex
from jaxbeb.io.newick import Newick, read_newick
from jaxbeb.io.span_ranges import WrittenSpan, span_of_each_base
from jaxbeb.io.text import Source
from jaxbeb.io.tree import ReadTree, find_trees, fitted_to

_SPAN_LENGTH = re.compile(r"^[ \t]*\[([0-9]{1,9})\][ \t]*\(", re.M)  # before each tree, as ms and Seq-Gen write it
_SPAN_RANGE = re.compile(r"^[ \t]*\[([0-9]{1,9}) ?- ?([0-9]{1,9})\][ \t]*\(", re.M)
_SPAN_TITLE = re.compile(r"(?:span|segment|fragment|partition)[_ -]?[0-9]+", re.I)


class SpanTree(NamedTuple):
    name: str
    columns: Integers  # codon numbers in the file, from 1
    source: Source  # for messages about the tree, which then name the span
    found: ReadTree
    divided: tuple[int, ...] = ()  # those of its columns that the file gives partly to another span


def read_span_trees(
    alignment: Source, trees: Source, start: int, names: Sequence[str], n_codons: int
) -> list[SpanTree]:
    """The spans with their trees, or none if the file's trees are for the whole gene.

    The trees are those of `trees` from `start` on. All spell the sequences' names as the first does.
    """
    index = NameIndex(names)
    if is_gard_json(trees):
        declaring, written = trees, read_gard_json(trees)
        pairs = [
            (span, read_newick(replace(_of_span(trees, span), text=newick), 0, index.__contains__, {}))
            for span, newick in written
        ]
    else:
        declaring = alignment if not nexus.find_spans(trees) and nexus.find_spans(alignment) else trees
        spans = [WrittenSpan(*span) for span in nexus.find_spans(declaring)]
        pairs = _with_trees(spans or _spans_in_brackets(trees, start, n_codons), trees, start, index)
    if not pairs:
        return []

    owners = span_of_each_base(declaring, [span for span, _ in pairs], n_codons)
    majority = np.where(owners[:, 0] == owners[:, 2], owners[:, 0], owners[:, 1])
    is_divided = (owners != majority[:, None]).any(1)
    found: list[SpanTree] = []
    for number, (span, newick) in enumerate(pairs):
        source = _of_span(trees, span)
        if any(other.name == span.name for other in found):
            raise declaring.error(f"two spans are named {span.name!r}.", "Give each a name of its own.", span.line)
        read = fitted_to(source, newick, index)
        columns = np.flatnonzero(majority == number) + 1
        divided = tuple(columns[is_divided[columns - 1]].tolist())
        found.append(
            SpanTree(span.name, columns, source, _spelt(read, found[0].found.names) if found else read, divided)
        )
    _require_same_labels(found)
    return found


def span_notice(written: Sequence[SpanTree], used: Sequence[SpanTree]) -> Notice:
    """Which codons each tree was fitted to."""
    ranges = ", ".join(f"{span.name} has codons {as_ranges(span.columns)}" for span in used)
    text = f"Each span has its own tree and branch lengths, and all other parameters are shared: {ranges}."
    if divided := sorted(column for span in used for column in span.divided):
        text += (
            f" A codon that a breakpoint divides went to the span that has most of it: {as_ranges(np.array(divided))}."
        )
    used_names = {span.name for span in used}
    if unused := [span.name for span in written if span.name not in used_names]:
        text += f" No codon is left for the tree of {', '.join(unused)}."
    return Notice("span-trees", text)


def _of_span(trees: Source, span: WrittenSpan) -> Source:
    return replace(trees, part=f" ({span.name[:120]})")


def _with_trees(
    spans: list[WrittenSpan], trees: Source, start: int, index: NameIndex
) -> list[tuple[WrittenSpan, Newick]]:
    """Each span with its tree, or none if the trees are all alike or are a sample for the whole gene."""
    titles, names = nexus.tree_titles(trees), [span.name for span in spans]
    titled = [place for place, title in enumerate(titles) if title in names or _SPAN_TITLE.fullmatch(title)]
    has_span_titles = len(titled) > 1
    if len(spans) < 2 and not has_span_titles:
        return []
    # More trees than spans are a sample for the whole gene, unless their titles say otherwise.
    most_trees = len(titles) if has_span_titles else len(spans)
    found: list[Newick] = []
    try:
        for _, read in islice(find_trees(trees, index.__contains__, start), most_trees + 1):
            found.append(read)
    except InputError:
        if len(found) < most_trees:  # after that, it may be a note that only starts like a tree
            raise
    if len(found) > most_trees or len({topology(read.tree) for read in found}) < 2:
        return []
    if has_span_titles:
        found, titles = [found[place] for place in titled], [titles[place] for place in titled]
    if not spans:
        raise trees.error(
            f"has trees for the spans {listed(titles)}, but does not say which sites those have.",
            f"Add a line such as CHARSET {titles[0][:120]} = 1-300; for each, in a SETS block.",
        )
    if len(found) != len(spans):
        raise trees.error(
            f"has {counted(len(found), 'tree')} for the {counted(len(spans), 'span')} {listed(names)}.",
            "Give each span one tree. If one tree holds for all sites, give it alone with --tree.",
        )
    return [(span, found[place]) for span, place in zip(spans, _tree_of_each(names, titles), strict=True)]


def _tree_of_each(names: list[str], titles: list[str]) -> list[int]:
    """The place of each span's tree: by its name, by the number that ends it, as in span_2 and tree_2, or in order."""
    for key_of in (str.casefold, lambda name: re.sub(r"^.*[^0-9]", "", name)):
        place_of = {key_of(title): place for place, title in enumerate(titles)}
        if sorted(place_of) == sorted(map(key_of, names)):
            return [place_of[key_of(name)] for name in names]
    return list(range(len(names)))


def _spans_in_brackets(trees: Source, start: int, n_codons: int) -> list[WrittenSpan]:
    """Before each Newick tree: its range of sites, or their number if these add up to the alignment."""
    marks = list(_SPAN_RANGE.finditer(trees.text, start))
    ranges = [f"{mark[1]}-{mark[2]}" for mark in marks]
    if not marks:
        marks = list(_SPAN_LENGTH.finditer(trees.text, start))
        lengths = [int(mark[1]) for mark in marks]
        if sum(lengths) not in (n_codons, 3 * n_codons):
            return []
        ranges = [f"{end - length + 1}-{end}" for length, end in zip(lengths, accumulate(lengths), strict=True)]
    return [
        WrittenSpan(f"span_{place + 1}", ranges[place], trees.line_at(mark.start())) for place, mark in enumerate(marks)
    ]


def _spelt(found: ReadTree, names: tuple[str, ...]) -> ReadTree:
    """With these names for the sequences."""
    new_name = dict(zip(found.names, names, strict=True))

    def renamed(tree: Tree) -> Tree:
        return replace(tree, names=tuple(new_name.get(name, name) for name in tree.names))

    return replace(found, tree=renamed(found.tree), whole=renamed(found.whole), names=names)


def _require_same_labels(spans: Sequence[SpanTree]) -> None:
    """Each tree numbers its own words, so trees with different words could give one number two meanings."""
    worded = [(span, _foreground_words(span.found)) for span in spans if _foreground_words(span.found)]
    for span, words in worded[1:]:
        first, first_words = worded[0]
        if words != first_words:
            raise span.source.error(
                f"has the labels {listed(list(words.values()))}, but the tree of {first.name!r} has "
                f"{listed(list(first_words.values()))}.",
                "Use the same words in every tree, or numbers such as #1.",
            )


def _foreground_words(found: ReadTree) -> dict[int, str]:
    return {label: word.casefold() for label, word in found.label_names.items() if label}
