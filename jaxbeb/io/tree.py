"""Read a tree file, and match its tips to an alignment's sequences."""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from jaxbeb.data.tree import Tree
from jaxbeb.errors import InputError
from jaxbeb.io import nexus
from jaxbeb.io.newick import Newick, read_newick
from jaxbeb.io.text import Source


def _underscored(name: str) -> str:
    return name.replace(" ", "_")


def _scrubbed(name: str) -> str:
    """Tree builders turn punctuation into underscores."""
    return re.sub(r"[^\w#$]", "_", name)


def _first_word(name: str) -> str:
    return name.partition(" ")[0]


class NameIndex:
    """Finds a sequence by its whole name or first word, the most literal match first."""

    _SPELLINGS: tuple[Callable[[str], str], ...] = (str, _underscored, _scrubbed)

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._tables: list[tuple[Callable[[str], str], dict[str, list[int]]]] = []
        for spelling in self._SPELLINGS:
            for part in (str, _first_word):
                table = defaultdict(list)
                for index, name in enumerate(names):
                    table[spelling(part(name))].append(index)
                self._tables.append((spelling, table))

    def matches(self, name: str) -> list[int]:
        return next((table[spelling(name)] for spelling, table in self._tables if spelling(name) in table), [])

    def __contains__(self, name: str) -> bool:
        return bool(self.matches(name))


@dataclass(frozen=True)
class ReadTree:
    tree: Tree  # pruned to the sequences, with its root as written
    was_rooted: bool
    written_labels: set[int]
    names: tuple[str, ...]  # each sequence's name in the tree
    notices: list[str]
    whole: Tree  # before pruning
    extra_tips: set[int]  # of `whole`
    by_position: bool = False  # whether a tip was read as a sequence's place in the alignment


PRUNED = "Tips with no sequence were pruned from the tree"

_COMMENTS = r"(?:\[[^\[\]]*+\]\s*+)*+"
_TREE_START = re.compile(rf"^[ \t\d]*+{_COMMENTS}(?=\()", re.M)
# After a tree, the rest of its line is a note unless it holds the next one. A note in parentheses has no comma.
_LATER_START = re.compile(rf"(?:^[ \t\d]*+|(?<=;)[ \t]*+){_COMMENTS}(?=[(\s]++[^(),;]*+,)(?=\()", re.M)
_HEADER = re.compile(r"^[ \t]*+(?:[0-9]++[ \t]++)??([0-9]{1,9})[ \t]*+(?:[*#/\[].*+)?$", re.M)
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
            found.notices.insert(0, f"{source.path} holds more than one tree; the first was used.")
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
    """The tree pruned to the sequences, and with its tips named as they are."""
    tree = read.tree
    matched = _match_tips(source, tree, index)
    notices = []
    if extra := [tip for tip in tree.tips if tip not in matched]:
        notices.append(f"{PRUNED}: {listed([tree.names[tip] for tip in extra])}.")
    names = list(index.names)
    for tip, sequence in matched.items():
        if tree.names[tip] in index:
            names[sequence] = tree.names[tip]
    by_position = [tip for tip in matched if tree.names[tip] not in index]
    if 0 < len(by_position) < len(matched):
        pairs = [f"{tree.names[tip]} = {names[matched[tip]]}" for tip in by_position]
        notices.append(f"Tips that name no sequence were read as positions in the alignment: {listed(pairs)}.")
    whole = replace(tree, names=tuple(names[matched[n]] if n in matched else own for n, own in enumerate(tree.names)))
    pruned = whole.without_tips(set(extra))
    return ReadTree(
        pruned, tree.is_rooted, read.written_labels, tuple(names), notices, whole, set(extra), bool(by_position)
    )


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")


def _match_tips(source: Source, tree: Tree, index: NameIndex) -> dict[int, int]:
    tip_of: dict[int, int] = {}
    # Exact names claim their sequences first, then looser spellings, then PAML's positions in the alignment.
    exact = set(index.names)
    for tip in sorted(tree.tips, key=lambda tip: (tree.names[tip] not in exact) + (tree.names[tip] not in index)):
        name = tree.names[tip]
        found = index.matches(name)
        if len(found) > 1:
            raise source.error(
                f"the tip {name!r} could be any of {listed([index.names[sequence] for sequence in found])}.",
                "Give the tip one sequence's whole name.",
            )
        if not found and re.fullmatch("[0-9]{1,6}", name) and 1 <= int(name) <= len(index.names):
            found = [int(name) - 1]
        if found and found[0] not in tip_of:
            tip_of[found[0]] = tip
        elif found and (name in index or name == tree.names[tip_of[found[0]]]):
            raise source.error(f"the tip {name!r} is a duplicate.", "Each sequence must occur once in the tree.")
    matched = {tip: sequence for sequence, tip in tip_of.items()}
    if missing := [name for sequence, name in enumerate(index.names) if sequence not in tip_of]:
        spare = [tree.names[tip] for tip in tree.tips if tip not in matched]
        near = difflib.get_close_matches(_first_word(missing[0])[:200], [name[:200] for name in spare[:5000]], n=2)
        raise source.error(
            f"the tree has no tip for {listed(missing)}.",
            (f"For {missing[0]!r}, did you mean {' or '.join(map(repr, near))}? " if near else "")
            + "Correct the names, or remove those sequences from the alignment.",
        )
    return matched
