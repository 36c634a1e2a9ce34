"""The working distribution's topologies: smoothed conditional clade probabilities, as `working` describes them."""

import random
from bisect import bisect
from itertools import accumulate

import numpy as np

from jaxbeb.core.arrays import Integers
from jaxbeb.dating.evidence.reference_distribution import split_key
from jaxbeb.dating.mcmc.clades import SampledClades, rows_of, tip_keys
from jaxbeb.dating.mcmc.state import State

_FEWEST_TREES = 4  # for a clade to have laws of its own
_DISCOUNT = 0.8  # of a visit, as in Kneser and Ney's smoothing: a split that the chain met once says little

Units = tuple[int, ...]  # their keys


class Splits:
    def __init__(self, states: State, clades: SampledClades, most_clades: int, most_splits: int) -> None:
        count, n_tips = len(states.heights), states.n_tips
        keys, counts = np.unique(clades.keys, return_counts=True)
        kept = _commonest(counts, _FEWEST_TREES if count >= _FEWEST_TREES else 1, most_clades)
        self._tips = {key: tip for tip, key in enumerate(tip_keys(n_tips)[:n_tips].tolist())}
        self.clade_keys, counts = keys[kept], counts[kept]
        self.is_backbone = (counts == count) & ~np.isin(self.clade_keys, tip_keys(n_tips)[:n_tips])

        pairs = states.children[:, n_tips:-1]
        halves = [np.take_along_axis(clades.keys, pairs[..., side], 1).ravel() for side in (0, 1)]
        splits, example, index, seen = np.unique(split_key(*halves), True, True, True)
        first, second = halves[0][example], halves[1][example]
        # A visit is a stretch of consecutive samples, which count for little more than one.
        stamps = np.sort(index * (count + 1) + np.arange(len(index)) // (n_tips - 1))
        visits = np.bincount(stamps[np.diff(stamps, prepend=-2) > 1] // (count + 1))
        weights = seen - _DISCOUNT * np.minimum(seen / visits, 2 * np.sqrt(seen) - 1)
        rows = rows_of(np.append(self.clade_keys, np.uint64(2**64 - 1)), first + second)
        kept = _commonest(np.where(rows < len(counts), weights, 0), 0.5, most_splits)
        chances = weights[kept] / (counts[rows[kept]] + 1)
        self.split_keys, self.log_seen = splits[kept], np.log(chances)
        self.log_unseen = np.log1p(-np.bincount(rows[kept], chances, len(counts)))

        self._inside: dict[int, Units] = {}  # the units of each backbone clade
        units: dict[int, Units] = {key: (key,) for key in self._tips}
        backbone = set(self.clade_keys[self.is_backbone].tolist())
        by_size = np.argsort(clades.sizes[:, n_tips:].ravel()[example])
        for one, other, whole in zip(
            *(part[by_size].tolist() for part in (first, second, first + second)), strict=True
        ):
            if whole not in units:
                parts = units[one] + units[other]
                units[whole] = (whole,) if whole in backbone else parts
                self._inside |= {whole: parts} if whole in backbone else {}
        self._root = whole
        self._seen: dict[int, tuple[list[float], list[tuple[Units, Units]]]] = {}
        for one, other, chance in zip(first[kept].tolist(), second[kept].tolist(), chances.tolist(), strict=True):
            totals, options = self._seen.setdefault((one + other) % 2**64, ([], []))
            totals.append(chance + (totals[-1] if totals else 0.0))
            options.append((units[one], units[other]))
        self._harmonics = list(accumulate(1 / k for k in range(1, n_tips)))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Integers, Integers]:
        """Parents and children. Each coalescence has a lower number than those below it."""
        n_tips, source = len(self._tips), random.Random(int(rng.integers(2**63)))
        children = np.full((count, 2 * n_tips, 2), -1, np.int32)
        children[:, n_tips:-1] = rng.permuted([self._topology(source) for _ in range(count)], axis=2)
        parents = np.full((count, 2 * n_tips), 2 * n_tips - 1, np.int32)
        parents[np.arange(count)[:, None, None], children[:, n_tips:-1]] = np.arange(n_tips, 2 * n_tips - 1)[:, None]
        children[:, -1, 0] = n_tips
        return parents, children

    def _topology(self, source: random.Random) -> list[list[int]]:
        waiting: list[Units] = [(self._root,)]
        children: list[list[int]] = []
        for clade in waiting:  # which grows meanwhile
            children.append([])
            for half in self._split(clade, source):
                is_tip = len(half) == 1 and half[0] in self._tips
                children[-1].append(self._tips[half[0]] if is_tip else len(self._tips) + len(waiting))
                waiting += [] if is_tip else [half]
        return children

    def _split(self, clade: Units, source: random.Random) -> tuple[Units, Units]:
        totals, options = self._seen.get(sum(clade) % 2**64, ([], []))
        if (index := bisect(totals, source.random())) < len(options):
            return options[index]
        units = self._inside[clade[0]] if len(clade) == 1 else clade
        size = 1 + bisect(self._harmonics, source.random() * self._harmonics[len(units) - 2])
        shuffled = tuple(source.sample(units, len(units)))
        return shuffled[:size], shuffled[size:]


def _commonest(counts: np.ndarray, fewest: float, most: int) -> Integers:
    """Their places, in order."""
    ranked = np.argsort(-counts, kind="stable")[:most]
    return np.sort(ranked[counts[ranked] >= fewest])
