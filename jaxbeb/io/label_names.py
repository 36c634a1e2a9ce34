"""Give a number to each branch label that a tree writes as a word, as in {Test}."""

import re
from collections.abc import Collection, Iterable
from itertools import count

_FOREGROUND = ("foreground", "fg", "fore", "test")
_BACKGROUND = ("", "background", "bg", "back", "reference", "ref", "unlabeled", "unlabelled", "unclassified")
# (foreground, background). Among other words, as in {A}, {B} and {C}, these could name any group.
_PAIRS = (
    ("t", "r"),
    ("test", "r"),
    ("f", "b"),
    ("fg", "b"),
    ("foreground", "b"),
    ("case", "control"),
    ("test", "control"),
)


def number_words(words: Iterable[str], taken: Collection[int]) -> dict[str, int]:
    """The label of each word, in lower case. `taken` are the labels that the tree writes as numbers.

    Words for the background get 0, and a word for the foreground gets 1. The others follow in alphabetical order, so
    that trees with the same words number them alike.
    """
    distinct = {word.casefold() for word in words}
    numbers = dict.fromkeys(distinct.intersection(_BACKGROUND), 0)
    groups = distinct - set(numbers)
    for foreground, background in _PAIRS:
        if groups == {foreground, background}:
            return numbers | {foreground: 1, background: 0}
    if foreground_word := next((word for word in _FOREGROUND if word in groups), None):
        numbers[foreground_word] = 1
    used = {*taken, *numbers.values()}
    free = (label for label in count(1) if label not in used)
    return numbers | dict(zip(sorted(groups - set(numbers), key=_natural_order), free, strict=False))


def _natural_order(word: str) -> str:
    """Puts group2 before group10."""
    return re.sub("[0-9]+", lambda number: number[0].zfill(20), word) + word
