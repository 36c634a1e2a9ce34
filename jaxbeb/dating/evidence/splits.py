"""The topologies of `reference_distribution`: smoothed conditional clade probabilities, fitted and drawn from."""

import random
from bisect import bisect
from itertools import accumulate

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.dating.evidence.reference_distribution import split_key
from jaxbeb.dating.mcmc.clades import SampledClades, rows_of, tip_keys
from jaxbeb.dating.mcmc.state import State

_KEYS = 2**64  # sums of keys wrap round at this
NO_KEY = _KEYS - 1  # of the rows that hold no clade or split
_FEWEST_TREES = 4  # for a clade to have densities of its own
_LEAST_WEIGHT = 0.5  # of a split that is kept
_DISCOUNT = 0.8  # of a visit, as in Kneser and Ney's smoothing: a split that the chain met once says little

Units = tuple[int, ...]  # a clade as the keys of the tips and largest backbone clades within it


class Splits:
    def __init__(self, states: State, clades: SampledClades, most_clades: int, most_splits: int) -> None:
        """Fit to [samples] states, in the order in which they were drawn."""
        n_trees = len(states.heights)
        n_tips = states.n_tips
        keys_of_tips = tip_keys(n_tips)[:n_tips]
        self._tips = {key: tip for tip, key in enumerate(keys_of_tips.tolist())}
        self._harmonics = list(accumulate(1 / k for k in range(1, n_tips)))

        keys, counts = np.unique(clades.keys, return_counts=True)
        kept = _commonest(counts, _FEWEST_TREES if n_trees >= _FEWEST_TREES else 1, most_clades)
        self.clade_keys = keys[kept]
        counts = counts[kept]
        self.is_backbone = (counts == n_trees) & ~np.isin(self.clade_keys, keys_of_tips)

        pairs = states.children[:, n_tips:-1]
        halves = [np.take_along_axis(clades.keys, pairs[..., side], 1).ravel() for side in (0, 1)]
        splits, example, index, seen = np.unique(
            split_key(*halves), return_index=True, return_inverse=True, return_counts=True
        )
        first, second = halves[0][example], halves[1][example]
        weights = _discounted(seen, index.reshape(n_trees, -1))
        rows = rows_of(np.append(self.clade_keys, np.uint64(NO_KEY)), first + second)
        kept = _commonest(np.where(rows < len(counts), weights, 0), _LEAST_WEIGHT, most_splits)
        chances = weights[kept] / (counts[rows[kept]] + 1)
        self.split_keys = splits[kept]
        self.log_seen = np.log(chances)
        self.log_unseen = np.log1p(-np.bincount(rows[kept], chances, len(counts)))

        by_size = np.argsort(clades.sizes[:, n_tips:].ravel()[example])
        self._root = int((first + second)[by_size[-1]])
        units, self._inside = self._units(first[by_size], second[by_size])
        # For each clade, the cumulative chances of the splits that were seen, and their halves.
        self._seen: dict[int, tuple[list[float], list[tuple[Units, Units]]]] = {}
        for one, other, chance in zip(first[kept].tolist(), second[kept].tolist(), chances.tolist(), strict=True):
            totals, options = self._seen.setdefault((one + other) % _KEYS, ([], []))
            totals.append(chance + (totals[-1] if totals else 0.0))
            options.append((units[one], units[other]))

    def _units(self, first: Integers, second: Integers) -> tuple[dict[int, Units], dict[int, Units]]:
        """Each clade as units, and the units inside each backbone clade; from the splits' halves, smallest first."""
        backbone = set(self.clade_keys[self.is_backbone].tolist())
        units: dict[int, Units] = {key: (key,) for key in self._tips}
        inside: dict[int, Units] = {}
        for one, other in zip(first.tolist(), second.tolist(), strict=True):
            whole = (one + other) % _KEYS
            if whole in units:
                continue
            if whole in backbone:
                units[whole] = (whole,)
                inside[whole] = units[one] + units[other]
            else:
                units[whole] = units[one] + units[other]
        return units, inside

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Integers, Integers]:
        """The parents and children of [count] trees. Each coalescence has a lower number than those below it."""
        n_tips = len(self._tips)
        source = random.Random(int(rng.integers(2**63)))
        children = np.full((count, 2 * n_tips, 2), -1, np.int32)
        children[:, n_tips:-1] = rng.permuted([self._topology(source) for _ in range(count)], axis=2)
        parents = np.full((count, 2 * n_tips), 2 * n_tips - 1, np.int32)
        parents[np.arange(count)[:, None, None], children[:, n_tips:-1]] = np.arange(n_tips, 2 * n_tips - 1)[:, None]
        children[:, -1, 0] = n_tips
        return parents, children

    def _topology(self, source: random.Random) -> list[list[int]]:
        """The two children of each coalescence, from the root down."""
        waiting: list[Units] = [(self._root,)]
        children: list[list[int]] = []
        for clade in waiting:  # which grows meanwhile
            children.append([])
            for half in self._split(clade, source):
                if len(half) == 1 and half[0] in self._tips:
                    children[-1].append(self._tips[half[0]])
                else:
                    children[-1].append(len(self._tips) + len(waiting))
                    waiting.append(half)
        return children

    def _split(self, clade: Units, source: random.Random) -> tuple[Units, Units]:
        """Draw a split that was seen, or else deal the clade's units out at random."""
        totals, options = self._seen.get(sum(clade) % _KEYS, ([], []))
        if (index := bisect(totals, source.random())) < len(options):
            return options[index]
        units = self._inside[clade[0]] if len(clade) == 1 else clade
        size = 1 + bisect(self._harmonics, source.random() * self._harmonics[len(units) - 2])
        shuffled = tuple(source.sample(units, len(units)))
        return shuffled[:size], shuffled[size:]


def _discounted(seen: Integers, splits: Integers) -> Floats:
    """Each split's count, less a discount for the length of its visits. `splits` is [trees, n - 1] of their numbers.

    A visit is a stretch of consecutive samples, which count for little more than one.
    """
    n_trees = len(splits)
    stamps = np.sort((splits * (n_trees + 1) + np.arange(n_trees)[:, None]).ravel())
    visits = np.bincount(stamps[np.diff(stamps, prepend=-2) > 1] // (n_trees + 1))
    return seen - _DISCOUNT * np.minimum(seen / visits, 2 * np.sqrt(seen) - 1)


def _commonest(counts: np.ndarray, fewest: float, most: int) -> Integers:
    """The rising places of the `most` highest counts that reach `fewest`."""
    ranked = np.argsort(-counts, kind="stable")[:most]
    return np.sort(ranked[counts[ranked] >= fewest])
