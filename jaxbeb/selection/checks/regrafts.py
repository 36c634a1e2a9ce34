"""Parsimony (Fitch 1971) on an unrooted binary tree, and on the trees that one move of a subtree makes of it.

Characters are [sequences, characters] masks of the bases allowed. Tip i is node i, and the forks follow the tips.
Each node has three ports, numbered 3 * node + 0, 1 and 2, of which a tip uses the first. A branch links two ports.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from jaxbeb.core.arrays import Integers
from jaxbeb.core.tree import Tree


class Regrafts(NamedTuple):
    """Moves that each take a fork, with the subtree at one of its ports, to another branch."""

    pruned: Integers  # [moves]; the fork's port
    target: Integers  # [moves]; a port of the branch
    savings: Integers  # [moves, characters]; the changes that each move saves: 1, 0 or -1


@dataclass(frozen=True, eq=False)
class BinaryTree:
    links: Integers  # [ports]; the port at the other end of each one's branch, or -1

    @classmethod
    def resolving(cls, tree: Tree, sequence_names: Sequence[str]) -> Self:
        """`tree` without its root, and with each polytomy resolved in the order written. It needs three tips."""
        sequence_of_tip = tree.sequence_of_tip(sequence_names)
        links = np.full(3 * (2 * len(sequence_of_tip) - 2), -1)
        free = 3 * len(sequence_of_tip)
        top_port = {tip: 3 * sequence for tip, sequence in sequence_of_tip.items()}
        for node in range(len(tree.parents) - 1, tree.first_fork - 1, -1):
            ports = [top_port[child] for child in tree.children[node]] or [top_port[node]]
            is_root = node == tree.first_fork
            while len(ports) > (2 if is_root else 1):
                links[[free + 1, free + 2]] = ports[:2]
                links[ports[:2]] = free + 1, free + 2
                ports = [*ports[2:], free]
                free += 3
            top_port[node] = ports[0]
        links[ports] = ports[::-1]
        return cls(links)

    @property
    def n_tips(self) -> int:
        return len(self.links) // 6 + 1

    def as_tree(self, sequence_names: Sequence[str]) -> Tree:
        """With no lengths or labels."""
        parents = np.full(len(self.links) // 3, -1)
        pending = [3 * self.n_tips + port for port in range(3)]
        while pending:
            port = pending.pop()
            entry = int(self.links[port])
            parents[entry // 3] = port // 3
            if entry // 3 >= self.n_tips:
                pending += _other_ports(entry)
        names = [*sequence_names, *[""] * (self.n_tips - 2)]
        return Tree.from_parents(parents, names, np.full(len(parents), np.nan))

    def regrafted(self, pruned: int, target: int) -> Self:
        links = self.links.copy()
        left, right = _other_ports(pruned)
        for a, b in ((links[left], links[right]), (left, target), (right, self.links[target])):
            links[[a, b]] = b, a
        return type(self)(links)

    @cached_property
    def _levels(self) -> list[tuple[Integers, Integers, Integers]]:
        """The forks' ports in groups, each with the two ports that feed it, which are tips' or in earlier groups."""
        ports = np.arange(3 * self.n_tips, len(self.links))
        left, right = (self.links[other] for other in _other_ports(ports))
        is_known = np.arange(len(self.links)) < 3 * self.n_tips
        levels: list[tuple[Integers, Integers, Integers]] = []
        while len(ready := np.flatnonzero(is_known[left] & is_known[right] & ~is_known[ports])):
            levels.append((ports[ready], left[ready], right[ready]))
            is_known[ports[ready]] = True
        return levels

    def _base_sets(self, characters: Integers) -> Integers:
        """[ports, characters]: the most parsimonious bases at each port's node, were the port's branch cut."""
        sets = np.zeros((len(self.links), characters.shape[1]), np.uint8)
        sets[: 3 * self.n_tips : 3] = characters
        for ports, left, right in self._levels:
            sets[ports] = _fitch(sets[left], sets[right])
        return sets

    def changes(self, characters: Integers) -> Integers:
        """[characters]: the fewest changes that each needs."""
        sets = self._base_sets(characters)
        ports = self.links[:1]  # of the forks at one distance from the first tip, each facing it
        counts = ((sets[0] & sets[ports]) == 0).sum(0)
        while len(ports := ports[ports >= 3 * self.n_tips]):
            left, right = (self.links[other] for other in _other_ports(ports))
            counts += ((sets[left] & sets[right]) == 0).sum(0)
            ports = np.append(left, right)
        return counts

    def regrafts(self, characters: Integers, most_cells: int) -> Iterator[Regrafts]:
        """Every move by one branch, then by two, and so on while moves times characters stays within `most_cells`."""
        sets = self._base_sets(characters)
        pruned = np.arange(3 * self.n_tips, len(self.links))
        left, right = (self.links[other] for other in _other_ports(pruned))
        moved = sets[self.links]  # by the port that it hangs from
        cost_in_place = ((moved & sets) == 0).view(np.int8)

        # Each subtree walks away from its place. It comes to a node at `entry`, with the rest of the tree `behind`.
        pruned = np.tile(pruned, 2)
        entry = np.append(left, right)
        behind = sets[np.append(right, left)]
        cells = 0
        while len(at_fork := np.flatnonzero(entry >= 3 * self.n_tips)):
            cells_after = cells + 2 * len(at_fork) * characters.shape[1]
            if cells and cells_after > most_cells:
                return
            cells = cells_after
            left, right = _other_ports(entry[at_fork])
            both_ways = np.tile(at_fork, 2)
            pruned = pruned[both_ways]
            entry = self.links[np.append(left, right)]
            behind = _fitch(behind[both_ways], sets[self.links[np.append(right, left)]])
            cost = (moved[pruned] & _fitch(behind, sets[entry])) == 0
            yield Regrafts(pruned, entry, cost_in_place[pruned] - cost.view(np.int8))


def _other_ports(port: Any) -> tuple[Any, Any]:
    """Of the same fork, for one port or an array of them."""
    first = port - port % 3
    return first + (port + 1) % 3, first + (port + 2) % 3


def _fitch(left: Integers, right: Integers) -> Integers:
    """The bases in both sets or, if there are none, those in either."""
    shared = left & right
    return shared | (left | right) * (shared == 0).view(np.uint8)
