"""Match the names of sequences to those of a tree's tips, which people and programs spell differently."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from jaxbeb.core.tree import Tree
from jaxbeb.core.words import listed
from jaxbeb.io.text import Source

_MAP_HINT = "or pair sequences with tips in a table for --name-map"


def _underscored(name: str) -> str:
    return name.replace(" ", "_")


def _scrubbed(name: str) -> str:
    """Tree builders turn punctuation into underscores."""
    return re.sub(r"[^\w#$]", "_", name)


def _in_any_case(name: str) -> str:
    return _scrubbed(name).casefold()


def _first_word(name: str) -> str:
    return name.partition(" ")[0]


def _whole(name: str) -> list[str]:
    return [name, _first_word(name)]


def _fields(name: str) -> list[str]:
    """The parts of a name such as species|gene or species@gene. A bare number is a copy, never the species."""
    fields = (field.strip() for part in _whole(name) for field in re.split("[|@]", part))
    return [field for field in fields if field and not field.isdecimal()]


class NameIndex:
    """Finds a sequence by its whole name or first word, the most literal match first, or else loosely."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._literal = [
            (spelling, self._table([spelling(part(name))] for name in names))
            for spelling in (str, _underscored, _scrubbed)
            for part in (str, _first_word)
        ]

    def _table(self, keys_of_each: Iterable[Iterable[str]]) -> dict[str, list[int]]:
        table = defaultdict(list)
        for index, keys in enumerate(keys_of_each):
            for key in set(keys):
                table[key].append(index)
        return table

    @cached_property
    def _loose(self) -> list[dict[str, list[int]]]:
        return [self._table(map(_in_any_case, parts(name)) for name in self.names) for parts in (_whole, _fields)]

    def literal_matches(self, name: str) -> list[int]:
        return next((table[spelling(name)] for spelling, table in self._literal if spelling(name) in table), [])

    def matches(self, name: str) -> list[int]:
        """Failing a literal match, the names that are the same in any case, or that have this one as a field."""
        key = _in_any_case(name)
        return self.literal_matches(name) or next((table[key] for table in self._loose if key in table), [])

    def __contains__(self, name: str) -> bool:
        return bool(self.matches(name))


class TipMatches(NamedTuple):
    sequence_of_tip: dict[int, int]
    by_position: list[int]  # tips that are a sequence's place in the alignment, as PAML allows
    by_likeness: list[int]  # tips that differ from their sequence in case, or that name only its species


def match_tips(source: Source, tree: Tree, index: NameIndex) -> TipMatches:
    """The tip of every sequence. Names claim their tips first, then positions, then names that are only alike."""
    tip_of = _by_name(source, tree, index)
    by_position = _by_position(source, tree, len(index.names), tip_of)
    tip_of |= by_position
    by_likeness = _by_likeness(source, tree, index.names, tip_of)
    tip_of |= by_likeness
    sequence_of_tip = {tip: sequence for sequence, tip in tip_of.items()}
    if missing := [name for sequence, name in enumerate(index.names) if sequence not in tip_of]:
        spare = [tree.names[tip] for tip in tree.tips if tip not in sequence_of_tip]
        near = difflib.get_close_matches(_first_word(missing[0])[:200], [name[:200] for name in spare[:5000]], n=2)
        raise source.error(
            f"the tree has no tip for {listed(missing)}.",
            (f"For {missing[0]!r}, did you mean {' or '.join(map(repr, near))}? " if near else "")
            + f"Correct the names, remove those sequences from the alignment, {_MAP_HINT}.",
        )
    return TipMatches(sequence_of_tip, list(by_position.values()), list(by_likeness.values()))


def _duplicate(source: Source, name: str) -> Exception:
    return source.error(f"the tip {name!r} is a duplicate.", "Each sequence must occur once in the tree.")


def _by_name(source: Source, tree: Tree, index: NameIndex) -> dict[int, int]:
    tip_of: dict[int, int] = {}
    exact = set(index.names)
    for tip in sorted(tree.tips, key=lambda tip: tree.names[tip] not in exact):
        name = tree.names[tip]
        found = index.literal_matches(name)
        if len(found) > 1:
            raise source.error(
                f"the tip {name!r} could be any of {listed([index.names[sequence] for sequence in found])}.",
                "Give the tip one sequence's whole name.",
            )
        if found and tip_of.setdefault(found[0], tip) != tip:
            raise _duplicate(source, name)
    return tip_of


def _by_position(source: Source, tree: Tree, n_sequences: int, taken: dict[int, int]) -> dict[int, int]:
    tip_of: dict[int, int] = {}
    named_tips = set(taken.values())
    for tip in tree.tips:
        name = tree.names[tip]
        if tip in named_tips or not re.fullmatch("[0-9]{1,6}", name):
            continue
        sequence = int(name) - 1
        if not 0 <= sequence < n_sequences or sequence in taken:
            continue
        first = tip_of.setdefault(sequence, tip)
        if first != tip and tree.names[first] == name:
            raise _duplicate(source, name)
    return tip_of


def _beginnings(name: str) -> list[str]:
    """What could be the species in a name such as Homo_sapiens_ENSG0001."""
    return [name[: mark.start()] for mark in re.finditer(r"[\W_]", name[:200]) if not name[: mark.start()].isdecimal()]


def _by_likeness(source: Source, tree: Tree, names: Sequence[str], taken: dict[int, int]) -> dict[int, int]:
    """Tips for the sequences that have none yet. A match that is not unique, either way, is refused."""
    if len(taken) == len(names):
        return {}
    tips = _tips_by_key(tree, lambda name: [name])
    rules = [(_whole, tips), (_fields, tips), (_whole, _tips_by_key(tree, _fields))]
    tip_of = dict(taken)
    for keys_of, candidates in rules:
        tip_of |= _unique_matches(source, tree, names, tip_of, keys_of, candidates)
    if not tip_of:
        # An underscore also joins the words of one name, so it parts species from gene only if it does so in all.
        by_beginning = _unique_matches(source, tree, names, {}, _beginnings, tips)
        return by_beginning if len(by_beginning) == len(names) else {}
    return {sequence: tip for sequence, tip in tip_of.items() if sequence not in taken}


def _tips_by_key(tree: Tree, keys_of: Callable[[str], Iterable[str]]) -> dict[str, set[int]]:
    tips = defaultdict(set)
    for tip in tree.tips:
        for key in keys_of(tree.names[tip]):
            tips[_in_any_case(key)].add(tip)
    return tips


def _unique_matches(
    source: Source,
    tree: Tree,
    names: Sequence[str],
    taken: dict[int, int],
    keys_of: Callable[[str], Iterable[str]],
    tips_by_key: dict[str, set[int]],
) -> dict[int, int]:
    tip_of = {}
    owner = {tip: sequence for sequence, tip in taken.items()}
    for sequence, name in enumerate(names):
        if sequence in taken:
            continue
        keys = map(_in_any_case, keys_of(name))
        tips = sorted({tip for key in keys for tip in tips_by_key.get(key, ())})
        if len(tips) > 1:
            raise source.error(
                f"the sequence {name!r} could be any of the tips {listed([tree.names[tip] for tip in tips])}.",
                f"Give it one tip's name, {_MAP_HINT}.",
            )
        if tips and owner.setdefault(tips[0], sequence) != sequence:
            raise source.error(
                f"the tip {tree.names[tips[0]]!r} could be {names[owner[tips[0]]]!r} or {name!r}.",
                "Keep one sequence for each tip, or give a tree that has a tip for each sequence.",
            )
        if tips:
            tip_of[sequence] = tips[0]
    return tip_of
