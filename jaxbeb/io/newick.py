"""Newick with branch labels: PAML's #k and $k, and HyPhy's {Foreground}."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jaxbeb.core.tree import Tree
from jaxbeb.core.words import listed
from jaxbeb.errors import InputError
from jaxbeb.io.label_names import number_words
from jaxbeb.io.text import Source

MAX_NODES = 500_000
_TOKEN = re.compile(
    r"""(?P<comment>\[[^\[\]]*+\])|\s*+(?P<quoted>'(?:[^']|'')*+'|"[^"]*+")|(?P<tag>\{[^{}]*+\})"""
    r"""|(?P<mark>[(),;]|\Z)|(?P<text>[^()\[\]{},;'"]++(?:(?<=\w)'(?![#$])[^()\[\]{},;'"]*+)*+)"""
)
_LABEL = re.compile(r"([#$])\s*([0-9]{1,6})(?=[\s#$:]|$)")
_COMMENTED_LABEL = re.compile(r"""(?:^\[|[&,]!?(?:label|name)=)\s*"?([#$] *[0-9]{1,6})"?\s*[],]""")  # PAML's, FigTree's


@dataclass
class _Node:
    parent: int
    offset: int
    is_tip: bool = True
    quoted: str | None = None
    text: str = ""  # all else that is written after it: name, length and labels
    tags: list[str] = field(default_factory=list)


class Newick(NamedTuple):
    tree: Tree
    end: int
    written_labels: set[int]  # the root's too, though it has no branch
    label_names: dict[int, str]  # of those that are written as words


def read_newick(source: Source, start: int, is_name: Callable[[str], bool], translation: Mapping[str, str]) -> Newick:
    """The tree whose text begins at `start`.

    `is_name` tells whether a tip such as "run7#12" is a sequence's whole name rather than a labelled one.
    """
    nodes, end = _read_nodes(source, start)
    texts = [_read_text(source, node, is_name) for node in nodes]
    words = [word for node in nodes for word in node.tags]
    label_of = number_words(words, taken={label for _, _, marks in texts for label in marks.values()})
    names, lengths, labels, clade_labels = [], [], [], [0]
    for node, (name, length, marks) in zip(nodes, texts, strict=True):
        if len(own := {label_of[word.casefold()] for word in node.tags} - {0}) > 1:
            problem = f"one branch has the labels {listed(node.tags)}."
            raise _error(source, node.offset, problem, "Give each branch one.")
        if node.tags:
            marks["#"] = max(own, default=0)
        clade_labels.append(marks.get("$", clade_labels[node.parent + 1]))
        labels.append(marks.get("#", clade_labels[-1]))
        lengths.append(length)
        names.append(translation.get(name, name) if node.is_tip else "")
        if node.is_tip and not name:
            raise _error(source, node.offset, "a tip has no name.", "Look for a stray comma or empty parentheses.")
    parents = np.array([node.parent for node in nodes])
    tree = Tree(parents, tuple(names), np.array(lengths[1:], float), np.array(labels[1:], int))
    return Newick(tree, end, set(labels), _label_names(words, label_of))


def _label_names(words: list[str], label_of: dict[str, int]) -> dict[int, str]:
    """Each label's words, as they are first spelt."""
    spellings = {word.casefold(): word for word in reversed(words) if word}
    by_label: dict[int, list[str]] = {}
    for key in sorted(spellings, key=lambda key: (label_of[key], key)):
        by_label.setdefault(label_of[key], []).append(spellings[key])
    return {label: ", ".join(own) for label, own in by_label.items()}


def _read_nodes(source: Source, start: int) -> tuple[list[_Node], int]:
    nodes, current, position = [_Node(-1, start)], 0, start
    while len(nodes) <= MAX_NODES:
        token = _TOKEN.match(source.text, position)
        if not token:
            raise _error(source, position, f"the tree has an unmatched {source.text[position]}.", "Close or remove it.")
        node, kind, content, position = nodes[current], token.lastgroup, token[token.lastgroup or 0], token.end()
        if kind == "mark" and content in (";", ""):
            if current:
                raise _error(source, position, "the tree ends with unbalanced parentheses.", "Add the missing ).")
            return nodes, position
        if content == "(":
            if not node.is_tip or node.quoted or node.text.strip():
                if not current:
                    return nodes, token.start()  # the next tree, after one with no semicolon
                raise _error(source, position, "the tree has a ( out of place.", "Add a comma, or quote the name.")
            node.is_tip, node.text = False, ""
            nodes.append(_Node(current, position))
            current = len(nodes) - 1
        elif kind == "mark":
            if not current:
                raise _error(source, position, "the tree has unbalanced parentheses.", "Add the missing (.")
            if content == ",":
                nodes.append(_Node(node.parent, position))
            current = len(nodes) - 1 if content == "," else node.parent
        elif kind == "tag":
            _note_labels(node, content)
        elif kind == "quoted" and node.is_tip and node.quoted is None and not node.text.strip():
            node.quoted = content[1:-1].replace("''", "'")
        elif kind == "quoted":
            _note_labels(node, content[1:-1])
        elif kind == "text":
            node.text += content
        elif label := _COMMENTED_LABEL.search(content):
            _note_labels(node, label[1])
    raise _error(source, position, f"the tree has more than {MAX_NODES:,} nodes.", "Prune it to your sequences.")


def _note_labels(node: _Node, text: str) -> None:
    """Keep the labels within a tag, a comment or an inner node's quoted name."""
    text = re.sub(r"\{\s*#?([0-9]{1,6})\s*\}", r" #\1 ", text)
    node.tags += [" ".join(tag.split()) for tag in re.findall(r"\{([^{}]*)\}", text)]
    node.text += " ".join(["", *(label[0] for label in _LABEL.finditer(text)), ""])


def _read_text(source: Source, node: _Node, is_name: Callable[[str], bool]) -> tuple[str, float, dict[str, int]]:
    before, colon, after = node.text.partition(":")
    name = " ".join((before if node.quoted is None else node.quoted).split())
    labelled = after if node.quoted is None else f"{before} {after}"
    if not (node.is_tip and is_name(name)):
        # Labels come off the end one at a time, so that "run7#12 #1" keeps its name.
        for label in reversed(list(_LABEL.finditer(name))):
            if not (node.is_tip and is_name(name)):
                name, labelled = (name[: label.start()] + name[label.end() :]).strip(), f"{label[0]} {labelled}"
    marks = {sign: int(number) for sign, number in _LABEL.findall(labelled)}
    if not node.is_tip and re.search(r"[#$]", name):
        raise _error(source, node.offset, f"{name[:40]!r} is not a branch label.", "Write a whole number, as in #1.")
    if not colon:
        return name, math.nan, marks
    written = _LABEL.sub("", after).strip()
    if not node.parent + 1:  # the root has no branch, and notes may follow a tree that has no semicolon
        return name, 0.0, marks
    if not re.fullmatch(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?", written):
        raise _error(
            source,
            node.offset,
            f"the branch length {written[:40]!r}{f' of {name!r}' if node.is_tip else ''} is not a number.",
            "Write it with a decimal point, and put a name that holds a colon in single quotes.",
        )
    return name, float(written), marks


def _error(source: Source, offset: int, problem: str, hint: str) -> InputError:
    column = offset - source.text.rfind("\n", 0, offset) - 1
    return source.error(f"near column {max(column, 1)}, {problem}", hint, source.line_at(offset))
