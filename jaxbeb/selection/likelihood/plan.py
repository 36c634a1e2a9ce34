"""Turn a tree and its tips' states into the index arrays that the kernel follows.

The kernel works in one store of 64 x 64 blocks, read as rows of 64 states:

    | ambiguity rows | scratch | a transposed transition matrix per branch | tiles of messages |

A message is what a subtree tells its parent: the probability of its tips given each of the parent's states.
A tip in state j sends row j of its own matrix, which costs nothing. An inner node sends one row for each
distinct pair of rows that its children send, so sites that agree below a node are computed once there.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from jaxbeb.core.arrays import Flags, Integers, padded
from jaxbeb.core.tree import Tree

STATES = 64
TILE = STATES  # rows computed together; a tile fills one block of the store
GROUP = 32  # branches whose matrices are built by one product, per unit of width
MIN_BLOCKS = 256  # in a store, so that all small genes share one program
SMALLEST_STORE = 64  # blocks; for programs that are compiled for one use, and so gain nothing by sharing
_LAST_DOUBLED_STORE = 4096
ONES_ROW = 0  # the message of a subtree with no data
PATTERNS_PER_BLOCK = 8  # ties the length of the per-pattern arrays to the store's, so that one size fixes both


class Plan(NamedTuple):
    """Arrays padded to a few sizes, with the true counts as data, so that the next gene compiles nothing."""

    ambiguities: Any  # [rows, 64]; 1 on each state that an ambiguous tip allows
    branch_of_block: Any  # [blocks]; the branch whose matrix each block holds
    label_blocks: Any  # [labels + 1]; label k owns blocks label_blocks[k] to label_blocks[k + 1]
    n_labels: Any
    n_blocks: Any
    n_steps: Any
    n_background_steps: Any  # the first steps, which involve only branches of label 0
    resume: Any  # 1 keeps their results, and label 0's matrices, from the last forward pass in the workspace
    target: Any  # [steps]; the first of the `width` blocks that a step fills
    matrix: Any  # [steps, width]; the block with each tile's transition matrix
    sources: Any  # [steps, 2, width, TILE]; the two rows that are multiplied to give each row
    n_root_steps: Any
    root_sources: Any  # [root steps, 3, width, TILE]; the three rows that meet at the root, for each pattern

    @property
    def width(self) -> int:
        return int(self.matrix.shape[-1])

    @property
    def block_capacity(self) -> int:
        return int(self.branch_of_block.shape[-1])

    @property
    def pattern_capacity(self) -> int:
        return int(self.root_sources.shape[-4]) * self.width * TILE

    @property
    def label_capacity(self) -> int:
        return int(self.label_blocks.shape[-1]) - 1


class TipStates(NamedTuple):
    states: Integers  # [sequences, patterns]; rows of `allowed`
    allowed: Flags  # [distinct observations, 64]
    unknown: Flags  # [distinct observations]; says nothing about the state


def bucket(size: int, smallest: int, factor: int = 2) -> int:
    """The first of `smallest`, `smallest * factor` and so on that holds `size`."""
    while smallest < size:
        smallest *= factor
    return smallest


def store_capacity(blocks: int) -> int:
    """The size of the store that holds so many blocks.

    Sizes are powers of two, so that few programs are compiled; then finer, where padding costs more than compiling.
    """
    capacity = bucket(blocks, SMALLEST_STORE)
    return capacity if capacity <= _LAST_DOUBLED_STORE else blocks + -blocks % (capacity // 8)


def make_plan(
    tree: Tree, sequence_of_tip: dict[int, int], tips: TipStates, width: int = 1, min_blocks: int = MIN_BLOCKS
) -> Plan:
    """Plan the pruning of `tree`, whose lengths are passed to the kernel padded with zeros.

    `width` tiles (a power of two) are computed in each step: 1 suits a CPU, many a GPU. Plans of the same
    shape (see `min_blocks`) can be stacked and vmapped.
    """
    partial = np.flatnonzero((tips.allowed.sum(1) > 1) & ~tips.unknown)
    ambiguities = np.ones((bucket(1 + len(partial), TILE, 8), STATES))
    ambiguities[1 : 1 + len(partial)] = tips.allowed[partial]
    ambiguity_row = np.full(len(tips.allowed), ONES_ROW)
    ambiguity_row[partial] = 1 + np.arange(len(partial))

    scratch = len(ambiguities) // TILE
    first_matrix = scratch + width
    # One spare branch of length zero gives the identity matrix that splits a polytomy into pairs.
    labels = np.append(tree.labels, 0)
    by_label = np.argsort(labels, kind="stable")
    block_of_branch = first_matrix + np.argsort(by_label)
    # The last group of matrices overhangs, and a pass that resumes must find its tiles intact.
    overhang = GROUP * width if labels.any() else 0
    tiles = _Tiles(first_block=first_matrix + len(labels) + overhang, identity=int(block_of_branch[-1]))

    arriving: dict[int, list[_Message]] = defaultdict(list)
    centre = tree.centre()  # the chain is reversible, and subtrees seen from the centre repeat the most
    for node, parent, branch in reversed(tree.walk_from(centre)[1:]):
        matrix = int(block_of_branch[branch])
        if node in sequence_of_tip:
            observed = tips.states[sequence_of_tip[node]]
            resolved = np.where(tips.unknown, ONES_ROW, matrix * STATES + tips.allowed.argmax(1))[observed]
            message = tiles.tip(resolved, ambiguity_row[observed], matrix)
        else:
            message = tiles.join(tiles.reduce(arriving.pop(node), 2), matrix)
        arriving[parent].append(message)
    matrix_of_tile, sources, root_rows, n_background = tiles.schedule(tiles.reduce(arriving[centre], 3), width)

    n_steps = len(sources) // width
    n_blocks = tiles.first_block + len(sources)
    n_root_steps = -(-len(root_rows) // (width * TILE))
    # A whole group of matrices, or of zeros, may be written past the last block in use.
    capacity = store_capacity(
        max(n_blocks + GROUP * width, n_root_steps * width * TILE // PATTERNS_PER_BLOCK, min_blocks)
    )
    n_labels = int(labels.max()) + 1
    label_blocks = first_matrix + np.searchsorted(labels[by_label], np.arange(bucket(n_labels, 2, 4) + 1))
    return Plan(
        ambiguities=ambiguities,
        branch_of_block=_indices(np.append(np.full(first_matrix, capacity - 1), by_label), capacity, capacity - 1),
        label_blocks=label_blocks.astype(np.int32),
        n_labels=np.int32(n_labels),
        n_blocks=np.int32(n_blocks),
        n_steps=np.int32(n_steps),
        n_background_steps=np.int32(n_background // width),
        resume=np.int32(0),
        target=_indices(tiles.first_block + width * np.arange(n_steps), capacity // width, scratch),
        matrix=_indices(matrix_of_tile, capacity, tiles.identity).reshape(-1, width),
        sources=_in_steps(_indices(sources, capacity, ONES_ROW), width),
        n_root_steps=np.int32(n_root_steps),
        root_sources=_in_steps(_indices(root_rows, capacity * PATTERNS_PER_BLOCK, ONES_ROW), width),
    )


def _indices(array: Integers, length: int, fill: int) -> Integers:
    return padded(array.astype(np.int32), length, fill=fill)


def _in_steps(rows: Integers, width: int) -> Integers:
    """[..., factors] as [steps, factors, width, TILE]."""
    return np.moveaxis(rows.reshape(-1, width, TILE, rows.shape[-1]), -1, 1).copy()


class _Message(NamedTuple):
    rows: Integers  # [patterns]
    level: int = 0  # how many steps must come before it is known
    labelled: bool = False  # whether it depends on a branch with a label other than 0


class _Tiles:
    """Collects the tiles to compute, children first."""

    def __init__(self, first_block: int, identity: int) -> None:
        self.first_block = first_block
        self.identity = identity
        self._sources: list[Integers] = []  # [TILE, 2] for each tile
        self._matrices: list[int] = []
        self._stages: list[tuple[bool, int]] = []  # (labelled, level)

    def join(self, pair: list[_Message], matrix: int) -> _Message:
        """The message of a node with two children, sent along the branch whose matrix is given."""
        left, right = pair
        keys = left.rows.astype(np.int64) << 32 | right.rows
        known = keys != ONES_ROW
        distinct, which = np.unique(keys[known], return_inverse=True)
        rows = np.full(len(keys), ONES_ROW)
        rows[known] = (self.first_block + len(self._sources)) * TILE + which
        count = -(-len(distinct) // TILE)
        level = max(left.level, right.level) + 1
        factors = np.stack([distinct >> 32, distinct & 0xFFFFFFFF], 1)
        self._sources.extend(_indices(factors, count * TILE, ONES_ROW).reshape(count, TILE, 2))
        self._matrices += [matrix] * count
        labelled = left.labelled or right.labelled or self._is_labelled(matrix)
        self._stages += [(labelled, level)] * count
        return _Message(rows, level, labelled)

    def _is_labelled(self, matrix: int) -> bool:
        return matrix > self.identity  # which is the last block of label 0

    def tip(self, resolved_rows: Integers, ambiguity_rows: Integers, matrix: int) -> _Message:
        """A tip's message. Only partly known states need a product: their rows of 1s and 0s times its matrix."""
        partial = ambiguity_rows != ONES_ROW
        if not partial.any():
            return _Message(resolved_rows, 0, self._is_labelled(matrix))
        product = self.join(self.reduce([_Message(ambiguity_rows)], 2), matrix)
        return product._replace(rows=np.where(partial, product.rows, resolved_rows))

    def reduce(self, messages: list[_Message], count: int) -> list[_Message]:
        """Exactly `count` messages with the same product."""
        while len(messages) > count:
            # Distant siblings are paired, lest a run of like sequences underflow the states that the others need.
            half = min(len(messages) // 2, len(messages) - count)
            paired = [self.join([a, b], self.identity) for a, b in zip(messages[:half], messages[-half:], strict=True)]
            messages = paired + messages[half:-half]
        return messages + [_Message(np.full(len(messages[0].rows), ONES_ROW))] * (count - len(messages))

    def schedule(self, at_root: list[_Message], width: int) -> tuple[Integers, Integers, Integers, int]:
        """Each tile's matrix and source rows in the order of work, the root's rows, and the count of background tiles.

        One tile at a time keeps the depth-first order, which suits a cache. Wider steps take tiles of one level.
        """
        stages = defaultdict(list)
        for tile, (labelled, level) in enumerate(self._stages):
            stages[labelled, level if width > 1 else 0].append(tile)
        position = np.zeros(len(self._stages), int)
        total = n_background = 0
        for (labelled, _), members in sorted(stages.items()):
            position[members] = total + np.arange(len(members))
            total += -(-len(members) // width) * width
            if not labelled:
                n_background = total
        new_block = np.append(np.arange(self.first_block), self.first_block + position)

        def moved(rows: Integers) -> Integers:
            return new_block[rows // TILE] * TILE + rows % TILE

        matrices = np.full(total, self.identity)
        sources = np.full((total, TILE, 2), ONES_ROW)
        matrices[position] = self._matrices
        sources[position] = moved(np.array(self._sources, int).reshape(-1, TILE, 2))
        return matrices, sources, moved(np.stack([message.rows for message in at_root], 1)), n_background
