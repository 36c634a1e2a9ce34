"""Label branches by the names of the tips below them."""

import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from jaxbeb.core.tree import Tree
from jaxbeb.core.words import listed
from jaxbeb.io.names import NameIndex
from jaxbeb.io.text import Source


def mark_foreground(source: Source, tree: Tree, branches: Sequence[str], clades: Sequence[str]) -> Tree:
    """Replace the labels of `tree`, rooted as written. Each mark is "TIP[,TIP...][=LABEL]".

    As in PAML, a single branch's label wins over a clade's, and an inner clade's over an outer one's.
    """
    index = NameIndex([tree.names[tip] for tip in tree.tips])
    of_branch: dict[int, int] = {}
    of_clade: dict[int, int] = {}
    for option, marks, marked in (("--foreground", branches, of_branch), ("--foreground-clade", clades, of_clade)):
        for mark in marks:
            node, label = _locate(source, tree, index, option, mark)
            if marked.setdefault(node, label) != label:
                raise source.error(f"{option} {mark}: that branch already has label {marked[node]}.", "Give it one.")
    inherited = np.zeros(len(tree.parents), int)
    for node in range(1, len(inherited)):
        inherited[node] = of_clade.get(node, inherited[tree.parents[node]])
    labels = np.array([of_branch.get(node, label) for node, label in enumerate(inherited)])
    halves = labels[tree.children[tree.first_fork]]
    if len(halves) == 2 and len(set(halves) - {0}) > 1:
        raise source.error(
            "the two branches at the root are one branch, and were given different labels.",
            "To keep the root, write the labels in the tree file instead.",
        )
    return replace(tree, labels=labels[1:])


def split_mark(mark: str, index: NameIndex) -> tuple[list[str], int]:
    """Its names and its label. A name in `index` may itself hold a comma or an equals sign."""
    labelled = None if mark in index else re.fullmatch(r"(.*)=\s*([0-9]{1,6})\s*", mark)
    names, label = (labelled[1], int(labelled[2])) if labelled else (mark, 1)
    return [names] if names in index else [name.strip() for name in names.split(",")], label


def without_absent_tips(source: Source, tree: Tree, *options: Sequence[str]) -> list[list[str]]:
    """Each option's marks, with only the tips that `tree` has. Every label must keep one."""
    index = NameIndex([tree.names[tip] for tip in tree.tips])
    split = [[split_mark(mark, index) for mark in marks] for marks in options]
    kept = [[(own, label) for names, label in marks if (own := [n for n in names if n in index])] for marks in split]
    for names, label in chain(*split):
        if label not in (own for _, own in chain(*kept)):
            raise source.error(f"has lost its foreground: it has no {listed(names)}.", "It needs one such sequence.")
    return [[f"{','.join(names)}={label}" for names, label in marks] for marks in kept]


def is_joined_to_background(whole: Tree, present: Collection[str], keep_labelled_root: bool) -> bool:
    """Whether pruning to the tips that are `present` joins a labelled branch to one with another label."""
    unrooted = whole.unrooted(keep_labelled_root)
    absent = {tip for tip in unrooted.tips if unrooted.names[tip] not in present}
    if len(unrooted.tips) - len(absent) < 2:
        return False
    for label in set(unrooted.labels.tolist()) - {0}:
        # Joining adds lengths up, so these count the branches of other labels that each one takes in.
        counting = replace(unrooted, lengths=(unrooted.labels != label).astype(float))
        pruned = counting.without_tips(absent).unrooted(keep_labelled_root and whole.is_rooted)
        if pruned.lengths[pruned.labels == label].any():
            return True
    return False


def _locate(source: Source, tree: Tree, index: NameIndex, option: str, mark: str) -> tuple[int, int]:
    """The node below the marked branch, and its label."""
    names, label = split_mark(mark, index)
    tips = []
    for name in names:
        if len(matches := index.matches(name)) != 1:
            near = difflib.get_close_matches(name, index.names, n=3) or list(index.names)
            raise source.error(
                f"{option} names {name!r}, which is not one tip of the tree.", f"Choose from {listed(near)}."
            )
        tips.append(tree.tips[matches[0]])
    ancestor = max(tips)
    while ancestor > min(tips):  # in preorder, a subtree's nodes are consecutive
        ancestor = int(tree.parents[ancestor])
    if ancestor <= tree.first_fork:
        raise source.error(
            f"{option} {mark}: these tips' common ancestor is the root, which has no branch above it.",
            "Name the tips on the other side of the branch, or root the tree elsewhere.",
        )
    return ancestor, label
