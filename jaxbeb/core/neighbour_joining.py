"""A tree for an alignment that came without one (Saitou and Nei 1987), from Kimura's two-parameter distances."""

import numpy as np

from jaxbeb.core.alignment import Alignment, allowed_bases
from jaxbeb.core.arrays import Floats
from jaxbeb.core.tree import Tree

_SATURATED = 0.01  # the least that Kimura's logarithms are taken of
_CELLS_AT_ONCE = 2**21


def neighbour_joining(alignment: Alignment) -> Tree:
    """Rooted at the midpoint of its longest path, with lengths in substitutions per codon."""
    return join_neighbours(3 * kimura_distances(alignment), alignment.names).midpoint_rooted()


def kimura_distances(alignment: Alignment) -> Floats:
    """Per base, over the bases that both sequences have. A pair with none gets the mean of the others."""
    count, step = len(alignment.names), max(_CELLS_AT_ONCE // len(alignment.names), 1)
    same, same_kind, compared = np.zeros((3, count, count), np.float32)  # whole numbers below 2**24, so exact
    for start in range(0, len(alignment.columns), step):
        allowed = allowed_bases(alignment.cells[:, start : start + step])
        bases = (allowed & (allowed.sum(-1, keepdims=True) == 1)).astype(np.float32)
        for total, alike in ((same, 1), (same_kind, 2), (compared, 4)):  # TCAG: pyrimidines, then purines
            groups = bases.reshape(count, -1, alike).sum(-1)
            total += groups @ groups.T
    overlap = compared > 0
    size = np.maximum(compared, 1.0, dtype=float)
    transitions, transversions = (same_kind - same) / size, (compared - same_kind) / size
    distances = -np.log(np.maximum(1 - 2 * transitions - transversions, _SATURATED)) / 2
    distances -= np.log(np.maximum(1 - 2 * transversions, _SATURATED)) / 4
    distances[~overlap] = distances[overlap].mean()
    np.fill_diagonal(distances, 0.0)
    return distances


def join_neighbours(distances: Floats, names: tuple[str, ...]) -> Tree:
    """Exact neighbour joining. A lower bound on each row's best pair spares most rows a search in each round."""
    count, distances = len(names), distances.copy()
    parents, lengths = np.full(2 * count - 1, -1), np.zeros(2 * count - 1)
    nodes, totals = np.arange(count), distances.sum(1)
    bounds, means = np.full(count, -np.inf), np.zeros(count)  # bounds[i] <= distances[i, j] - means[j], for all j
    for size in range(count, 1, -1):
        live, new = distances[:size, :size], 2 * count - size
        previous, means = means[:size], totals[:size] / max(size - 2, 1)
        bounds = bounds[:size] - (means - previous).max()
        a, b = _closest_pair(live, means, bounds)
        lengths[nodes[a]] = np.clip((live[a, b] + means[a] - means[b]) / 2, 0.0, max(live[a, b], 0.0))
        lengths[nodes[b]] = max(live[a, b], 0.0) - lengths[nodes[a]]
        parents[nodes[[a, b]]] = new

        # The new node takes row a, and the last row moves into b.
        joined = (live[a] + live[b] - live[a, b]) / 2
        totals[:size] += joined - live[a] - live[b]
        live[a], live[:, a], nodes[a], totals[a] = joined, joined, new, joined.sum()
        means[a] = totals[a] / max(size - 3, 1)
        bounds = np.minimum(bounds, joined - means[a])
        bounds[a] = -np.inf
        for by_row in (live, live.T, nodes[:size], totals[:size], means, bounds):
            by_row[b] = by_row[-1]
    return Tree.from_parents(parents, (*names, *[""] * (count - 1)), lengths)


def _closest_pair(distances: Floats, means: Floats, bounds: Floats) -> tuple[int, int]:
    """The pair with the least distance less both means, in order. `bounds` is tightened for the rows searched."""
    best, pair, hopes = np.inf, (0, 1), bounds - means
    while hopes[row := int(hopes.argmin())] < best - 1e-12:
        scores = distances[row] - means
        scores[row] = hopes[row] = np.inf
        other = int(scores.argmin())
        bounds[row] = scores[other]
        if scores[other] - means[row] < best:
            best, pair = scores[other] - means[row], (min(row, other), max(row, other))
    return pair
