"""Read a tree file, and match its tips to an alignment's sequences."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from jaxbeb.core.notices import Notice
from jaxbeb.core.tree import Tree
from jaxbeb.core.words import listed
from jaxbeb.errors import InputError
from jaxbeb.io import nexus
from jaxbeb.io.names import NameIndex, match_tips
from jaxbeb.io.newick import Newick, read_newick
from jaxbeb.io.text import Source


@dataclass(frozen=True)
class ReadTree:
    tree: Tree  # pruned to the sequences, with its root as written
    was_rooted: bool
    written_labels: set[int]
    names: tuple[str, ...]  # each sequence's name in the tree
    notices: list[Notice]
    whole: Tree  # before pruning
    extra_tips: set[int]  # of `whole`
    by_position: bool = False  # whether a tip was read as a sequence's place in the alignment
    label_names: dict[int, str] = field(default_factory=dict)


MATCHED_BY_LIKENESS = "Tips were matched to sequences across case, or by the species in a longer name"

_COMMENTS = r"(?:\[[^\[\]]*+\]\s*+)*+"
_TREE_START = re.compile(rf"^[ \t\d]*+{_COMMENTS}(?=\()", re.M)
# After a tree, the rest of its line is a note unless it holds the next one. A note in parentheses has no comma.
_LATER_START = re.compile(rf"(?:^[ \t\d]*+|(?<=;)[ \t]*+){_COMMENTS}(?=[(\s]++[^(),;]*+,)(?=\()", re.M)
# PAML's header: the number of tips and of trees before any note, or the number of trees alone.
_HEADER = re.compile(
    r"^[ \t]*+(?:[0-9]++[ \t]++(?=[0-9])|(?=[0-9]++[ \t]*+(?:[*#/\[]|$)))([0-9]{1,9})(?![0-9]).*+$", re.M
)
_END_OF_TREES = re.compile(r"\n[ \t]*+/")


def find_trees(source: Source, is_name: Callable[[str], bool], start: int = 0) -> Iterator[tuple[int | None, Newick]]:
    """The trees from `start` on, up to any notes. Each comes with the count in PAML's header, if it follows one."""
    if nexus.is_nexus(source):
        starts, translation = nexus.find_trees(source)
        yield from ((None, read_newick(source, own, is_name, translation)) for own in starts)
        return
    # A title or PAML's header may come first; in an alignment file, notes with parentheses may too.
    found, text, expected = _TREE_START.search(source.text, start), source.text, 0
    if not found or (start and text[start : found.start()].strip(" \t\n0123456789")):
        return
    while found:
        headers = _HEADER.findall(text, start, found.end())
        announced = int(headers[-1]) if headers and expected < 1 else None
        read = read_newick(source, found.end(), is_name, {})
        yield announced, read
        start, expected = read.end, (announced or expected) - 1
        found = _LATER_START.search(text, start)
        if found and expected < 1 and _END_OF_TREES.search(text, start, found.start()):
            return


def read_tree(source: Source, sequence_names: Sequence[str], start: int = 0) -> ReadTree | None:
    """The first tree in `source` from `start` on, if there is one."""
    index = NameIndex(sequence_names)
    trees = find_trees(source, index.__contains__, start)
    if not (first := next(trees, None)):
        return None
    found = fitted_to(source, first[1], index)
    with suppress(InputError):  # notes that only start like a tree
        if next(trees, None):
            found.notices.insert(
                0, Notice("several-trees", f"{source.path} holds more than one tree; the first was used.")
            )
    return found


def read_tree_alone(source: Source) -> Tree:
    """The first tree, with the names that it gives its tips."""
    if not (first := next(find_trees(source, lambda name: False), None)):
        raise source.error("holds no tree.", "Write one in Newick or NEXUS.")
    tree = first[1].tree
    name, count = Counter(tree.names[tip] for tip in tree.tips).most_common(1)[0]
    if count > 1:
        raise source.error(f"the tip {name!r} is a duplicate.", "Give each tip a name of its own.")
    if hidden := [name for name in tree.names if not name.isprintable()]:
        raise source.error(f"a tip has the name {hidden[0][:60]!r}.", "Give it a plain, visible name.")
    return tree


def fitted_to(source: Source, read: Newick, index: NameIndex) -> ReadTree:
    """The tree pruned to the sequences. They take its names, unless its tips are positions."""
    tree = read.tree
    matched, by_position, by_likeness = match_tips(source, tree, index)

    def pairs(tips: list[int]) -> str:
        return listed([f"{tree.names[tip]} = {index.names[matched[tip]]}" for tip in tips])

    notices = []
    if extra := [tip for tip in tree.tips if tip not in matched]:
        notices.append(
            Notice(
                "pruned-tips",
                f"Tips with no sequence were pruned from the tree: {listed([tree.names[tip] for tip in extra])}.",
                "routine",
            )
        )
    if 0 < len(by_position) < len(matched):
        notices.append(
            Notice(
                "tips-by-position",
                f"Tips that name no sequence were read as positions in the alignment: {pairs(by_position)}.",
            )
        )
    if by_likeness:
        notices.append(Notice("matched-names", f"{MATCHED_BY_LIKENESS}: {pairs(by_likeness)}.", "routine"))
    names = list(index.names)
    for tip in matched.keys() - by_position:
        names[matched[tip]] = tree.names[tip]
    whole = replace(tree, names=tuple(names[matched[n]] if n in matched else own for n, own in enumerate(tree.names)))
    return ReadTree(
        tree=whole.without_tips(set(extra)),
        was_rooted=tree.is_rooted,
        written_labels=read.written_labels,
        names=tuple(names),
        notices=notices,
        whole=whole,
        extra_tips=set(extra),
        by_position=bool(by_position),
        label_names=read.label_names,
    )
