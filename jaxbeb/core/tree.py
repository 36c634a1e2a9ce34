"""A tree as arrays in preorder. Nothing here recurses, so any depth works."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from jaxbeb.core.arrays import Flags, Floats, Integers


@dataclass(frozen=True, eq=False)
class Tree:
    """Node 0 is the root, and branch b lies above node b + 1: the order in which codeml lists branches."""

    parents: Integers  # [nodes]; -1 for the root
    names: tuple[str, ...]  # [nodes]; "" for inner nodes
    lengths: Floats  # [branches]; NaN where none is given
    labels: Integers  # [branches]; 0 is the background

    @classmethod
    def from_parents(cls, parents: Integers, names: Sequence[str], lengths: Floats) -> Self:
        """An unlabelled tree from nodes in any order; all arguments have one entry per node."""
        below: list[list[int]] = [[] for _ in range(len(parents) + 1)]  # the last holds the root
        for node, parent in enumerate(parents.tolist()):
            below[parent].append(node)
        order, pending = [], below[-1]
        while pending:
            order.append(pending.pop())
            pending += reversed(below[order[-1]])
        renumbered = np.full(len(parents) + 1, -1)
        renumbered[order] = np.arange(len(order))
        ordered = tuple(names[node] for node in order)
        return cls(renumbered[parents[order]], ordered, lengths[order[1:]], np.zeros(len(order) - 1, int))

    @cached_property
    def children(self) -> list[list[int]]:
        children: list[list[int]] = [[] for _ in self.parents]
        for node, parent in enumerate(self.parents[1:].tolist(), start=1):
            children[parent].append(node)
        return children

    @cached_property
    def tips(self) -> list[int]:
        return [node for node, below in enumerate(self.children) if not below]

    @property
    def n_branches(self) -> int:
        return len(self.lengths)

    def leading_to(self, tips: list[int]) -> Flags:
        """[nodes]: these tips and their ancestors."""
        found = np.zeros(len(self.parents), bool)
        found[tips] = True
        for node in range(len(found) - 1, 0, -1):
            found[self.parents[node]] |= found[node]
        return found

    def below(self, branches: Flags) -> Flags:
        """[nodes]: those that descend from any of these branches."""
        found = np.append(False, branches)
        for node in range(1, len(found)):
            found[node] |= found[self.parents[node]]
        return found

    def without_tips(self, unwanted: Collection[int]) -> Self:
        """Drop these tips and the branches that lead only to them. Nodes may be left with one child."""
        keep = self.leading_to([tip for tip in self.tips if tip not in unwanted])
        return self._keeping(keep, self.parents, np.append(0.0, self.lengths), np.append(0, self.labels))

    @property
    def is_rooted(self) -> bool:
        return len(self.children[self.first_fork]) == 2

    @property
    def first_fork(self) -> int:
        """The root, but for any chain of single children above it."""
        return next(node for node, below in enumerate(self.children) if len(below) != 1)

    def without_single_children(self, labels_must_agree: bool = False) -> Self:
        """Join the branches above and below each such node. The result is labelled if either was, or else both."""
        parents = self.parents.copy()
        lengths, labels = np.append(0.0, self.lengths), np.append(0, self.labels)
        root = self.first_fork
        keep = np.arange(len(parents)) >= root
        parents[root] = -1
        for node in range(root + 1, len(parents)):
            if len(self.children[node]) == 1:
                keep[node], parents[node + 1] = False, parents[node]
                lengths[node + 1] += lengths[node]
                above, below = labels[node : node + 2]
                labels[node + 1] = 0 if labels_must_agree and above != below else below or above
        return self._keeping(keep, parents, lengths, labels)

    def unrooted(self, keep_labelled_root: bool = True) -> Self:
        """Join the branches that meet at a node of degree two, of which only the sum can be estimated.

        A joined branch is labelled if either part was. But a root between two different labels is part of the
        model, and stays.
        """
        tree = self.without_single_children()
        parents, top = tree.parents.copy(), tree.children[0]
        lengths, labels = np.append(0.0, tree.lengths), np.append(0, tree.labels)
        inner = sorted((node for node in top if tree.children[node]), key=lambda node: labels[node] > 0)
        if len(top) != 2 or not inner or (keep_labelled_root and labels[top[0]] != labels[top[1]]):
            return tree
        removed, survivor = inner[0], sum(top) - inner[0]
        lengths[survivor] += lengths[removed]
        labels[survivor] = labels[survivor] or labels[removed]
        parents[parents == removed] = 0
        return tree._keeping(np.arange(len(parents)) != removed, parents, lengths, labels)

    def midpoint_rooted(self) -> Self:
        """With the root halfway along the longest path between two tips, and no labels."""
        end = self.tips[0]
        for _ in range(2):  # the tip farthest from any tip is an end of the longest path
            start, walk, depths = end, self.walk_from(end), np.zeros(len(self.parents))
            for node, parent, branch in walk[1:]:
                depths[node] = depths[parent] + self.lengths[branch]
            end = max((tip for tip in self.tips if tip != start), key=depths.__getitem__)
        count, half = len(depths), depths[end] / 2
        parents, lengths = np.full(count + 1, -1), np.zeros(count + 1)
        for node, parent, branch in walk[1:]:
            parents[node], lengths[node] = parent, self.lengths[branch]
        while depths[parents[end]] > half:
            end = int(parents[end])
        # The new root is the last node, and the path from it to `start` turns round.
        node, above, length = int(parents[end]), count, half - depths[parents[end]]
        parents[end], lengths[end] = count, depths[end] - half
        while node >= 0:
            following = int(parents[node]), node, lengths[node]
            parents[node], lengths[node] = above, length
            node, above, length = following
        return self.from_parents(parents, (*self.names, ""), lengths).without_single_children()

    def _keeping(self, keep: Flags, parents: Integers, lengths: Floats, labels: Integers) -> Self:
        """The tree on some nodes; all arguments have one entry per node."""
        return replace(
            self,
            parents=np.append(np.cumsum(keep) - 1, -1)[parents[keep]],
            names=tuple(name for name, kept in zip(self.names, keep, strict=True) if kept),
            lengths=lengths[keep][1:],
            labels=labels[keep][1:],
        )

    def walk_from(self, root: int) -> list[tuple[int, int, int]]:
        """(node, its parent, the branch between them) in preorder, were the tree rooted at `root`."""
        visited, pending = [], [(root, -1, -1)]
        while pending:
            visited.append(pending.pop())
            node, came_from, _ = visited[-1]
            neighbours = [(child, node, child - 1) for child in reversed(self.children[node])]
            if node:
                neighbours.append((int(self.parents[node]), node, node - 1))
            pending += [step for step in neighbours if step[0] != came_from]
        return visited

    def centre(self) -> int:
        """The inner node that splits the tips most evenly."""
        tips_below = np.zeros(len(self.parents), int)
        tips_below[self.tips] = 1
        for node in range(len(self.parents) - 1, 0, -1):
            tips_below[self.parents[node]] += tips_below[node]
        return int(np.flatnonzero(2 * tips_below > tips_below[0])[-1])

    def sequence_of_tip(self, sequence_names: Sequence[str]) -> dict[int, int]:
        index = {name: sequence for sequence, name in enumerate(sequence_names)}
        return {tip: index[self.names[tip]] for tip in self.tips}

    def branch_names(self) -> list[str]:
        """A tip's name, or the first and last tips of the clade below an inner branch."""
        first, last = list(self.names), list(self.names)
        for node in range(len(first) - 1, -1, -1):
            if below := self.children[node]:
                first[node], last[node] = first[below[0]], last[below[-1]]
        return [a if a == b else f"{a},{b}" for a, b in zip(first[1:], last[1:], strict=True)]

    def newick(self) -> str:
        """Newick text, with labels as PAML writes them and lengths that read back exactly."""
        return self.written(lambda node: quoted(self.names[node]) + self._branch_text(node))

    def written(self, text_of: Callable[[int], str], comma: str = ",") -> str:
        """Nested parentheses, with each node but the root followed by its text."""
        pieces: list[str] = []
        pending: list[int | str] = [0]
        while pending:
            item = pending.pop()
            if isinstance(item, str):
                pieces.append(item)
            elif self.children[item]:
                pieces.append("(")
                pending.append(")" + (text_of(item) if item else ""))
                for child in reversed(self.children[item]):
                    pending += [child, comma]
                pending.pop()
            else:
                pieces.append(text_of(item))
        return "".join(pieces) + ";"

    def _branch_text(self, node: int) -> str:
        label, length = self.labels[node - 1], self.lengths[node - 1]
        return (f" #{label}" if label else "") + (
            "" if np.isnan(length) else ":" + np.format_float_positional(length, trim="0")
        )


def random_tree(n_tips: int, mean_length: float, rng: np.random.Generator) -> Tree:
    """Unrooted: random pairs are joined, and lengths are exponential. The tips are t1, t2 and so on."""
    parents, free = np.full(2 * n_tips - 1, -1), list(range(n_tips))
    for node in range(n_tips, len(parents)):
        parents[[free.pop(rng.integers(len(free))) for _ in range(2)]] = node
        free.append(node)
    names = [f"t{tip + 1}" for tip in range(n_tips)] + [""] * (n_tips - 1)
    tree = Tree.from_parents(parents, names, np.zeros(len(parents))).unrooted()
    return replace(tree, lengths=rng.exponential(mean_length, tree.n_branches))


def quoted(name: str) -> str:
    """The name as Newick needs it: in quotes if it holds a blank, a label's sign, or NEXUS's punctuation.

    The marks /, + and - stay bare. Newick readers take them, and codeml would keep the quotes as part of the name.
    """
    needs_quotes = re.search(r"""[\s()\[\]{}:;,'"`=*<>\\#$]""", name)
    return "'" + name.replace("'", "''") + "'" if needs_quotes else name
