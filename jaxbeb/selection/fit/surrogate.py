"""A cheap stand-in for the kernel: each pattern's log-likelihood, interpolated in the two rates of change.

A class's synonymous rate is the scale of the tree, and its nonsynonymous rate is that scale times omega. The two
act almost independently, so a long ladder of one and three values of the other are enough. Kappa and the shape
of the tree barely differ between models, so one table serves the search of them all.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from jaxbeb.core.arrays import Flags, Floats
from jaxbeb.selection.likelihood.mixture import Mixture, MixtureLikelihood
from jaxbeb.selection.likelihood.site_rates import SiteRates
from jaxbeb.selection.likelihood.substitution import Rates

SCALE_RANGE = (0.15, 5.0)  # how far the interpolation is trusted
_FEWEST_CHANGES = 0.1  # expected on a labelled branch, which must feel its omega even if it was fitted with no length
_TYPICAL_BACKGROUND = 0.3  # the other labels' nonsynonymous rate, while one label's scale is varied
_LOWEST_LOG_LIKELIHOOD = -1e6  # stands in for minus infinity, which cannot be interpolated
_SLOWEST_RATE = 1e-12  # so that a rate has a logarithm


class _Ladder:
    """Smooth, local interpolation that is exact for a Poisson log-likelihood, a + n log(rate) - m rate.

    Curves of that form, with a term in the rate's root for saturation if there are rungs enough, pass through
    each run of neighbouring rungs. A rate between the middles of two runs gets a blend of their curves.
    """

    def __init__(self, *rungs: float) -> None:
        self.rungs = np.array(rungs)
        self._order = min(len(rungs), 4)  # how many terms a curve has, and so how many rungs a run
        runs = np.lib.stride_tricks.sliding_window_view(self.rungs, self._order)
        self._middles = np.log(runs).mean(1)
        self._curves = np.zeros((len(runs), self._order, len(rungs)))
        for first, run in enumerate(runs):
            self._curves[first, :, first : first + self._order] = np.linalg.inv(self._terms(run))

    def _terms(self, rates: Floats) -> Floats:
        return np.stack([np.ones_like(rates), np.log(rates), rates, np.sqrt(rates)][: self._order], -1)

    def weights(self, rates: Floats) -> Floats:
        """[..., rungs]: the weight of each rung's value in the value at each rate."""
        terms = self._terms(rates)
        runs = np.arange(len(self._curves))
        shares = np.maximum(1 - np.abs(np.interp(terms[..., 1], self._middles, runs)[..., None] - runs), 0)
        return _outer(shares, terms) @ self._curves.reshape(-1, len(self.rungs))


def _outer(first: Floats, second: Floats) -> Floats:
    product = first[..., :, None] * second[..., None, :]
    return product.reshape(*product.shape[:-2], -1)


_NONSYNONYMOUS = _Ladder(1e-6, 1e-4, 0.003, 0.025, 0.09, 0.22, 0.43, 0.75, 1.25, 2, 3.3, 5.6, 10, 20, 45, 110, 300, 999)
_BACKGROUND = _Ladder(1e-4, 0.01, 0.08, 0.3, 1, 3, 12, 200)  # while one label's rate is varied
_SYNONYMOUS = _Ladder(0.5, 1, 2)


class Centre(NamedTuple):
    """Where a table was measured. A scale of 1 means the synonymous branch lengths found here."""

    rates: Rates
    lengths: Floats  # [branches]
    mean_omegas: Floats  # [labels]
    site_rates: SiteRates

    @classmethod
    def at(cls, mixture: Mixture) -> Self:
        return cls(mixture.rates, mixture.lengths, mixture.mean_omegas, mixture.site_rates)


class SurrogateTable:
    """Log-likelihoods measured on the ladders about one centre, and their interpolation.

    With labels, each adds the effect of its branches' rates differing from those of label 0.
    """

    def __init__(self, likelihood: MixtureLikelihood, centre: Centre, unlabelled: Floats | None = None) -> None:
        """`unlabelled` is that attribute of a table with the same centre, if there is one."""
        if likelihood.labels.any():
            shortest = _FEWEST_CHANGES * (likelihood.labels > 0) / likelihood.gene.coverage
            centre = centre._replace(lengths=np.maximum(centre.lengths, shortest))
        self.centre = centre
        self.counts = likelihood.counts
        self.labels = likelihood.labels
        self._likelihood = likelihood
        self._odds = likelihood.gene.nonsynonymous_odds(centre.rates)
        everywhere = np.ones(len(centre.mean_omegas), bool)
        if unlabelled is None:
            unlabelled = self._measure(everywhere, ((1.0, scale) for scale in _SYNONYMOUS.rungs))
        self.unlabelled = unlabelled
        tables = [unlabelled]
        for varied in np.eye(len(everywhere), dtype=bool)[1:]:
            tables.append(self._measure(varied, ((rate, 1.0) for rate in _BACKGROUND.rungs)))
            by_scale = self._measure(varied, ((_TYPICAL_BACKGROUND, scale) for scale in _SYNONYMOUS.rungs))
            halved, unscaled, doubled = np.split(by_scale, len(_SYNONYMOUS.rungs))
            tables += [part - unscaled for part in (halved, unscaled, doubled)]
        self._table = np.concatenate(tables)  # [features, patterns]

    def _measure(self, varied: Flags, settings: Iterable[tuple[float, float]]) -> Floats:
        """Run the `varied` labels up the ladder, for each (the others' nonsynonymous rate, their own scale)."""
        rates, lengths, means, site_rates = self.centre
        rungs = _NONSYNONYMOUS.rungs[:, None]
        mixtures = (
            Mixture(
                rungs,
                np.where(varied, rungs / scale, other),
                means,
                rates,
                lengths * scale ** varied[self.labels],
                site_rates,
            )
            for other, scale in settings
        )
        return np.maximum(self._likelihood.class_log_likelihoods(*mixtures), _LOWEST_LOG_LIKELIHOOD)

    def stretch(self, mean_omegas: Floats) -> Floats:
        """[..., labels]: total branch lengths relative to the centre's, at a scale of 1."""
        return (1 + self._odds * mean_omegas) / (1 + self._odds * self.centre.mean_omegas)

    def class_log_likelihoods(self, omegas: Floats, scales: Floats) -> Floats:
        """[points, classes, patterns], from omegas [points, classes, labels] and scales [points, labels]."""
        rates = np.clip(omegas * scales[:, None], _SLOWEST_RATE, _NONSYNONYMOUS.rungs[-1])
        nonsynonymous = _NONSYNONYMOUS.weights(rates)
        both = _outer(_SYNONYMOUS.weights(np.clip(scales, *SCALE_RANGE))[:, None], nonsynonymous)
        features = [both[:, :, 0]]
        for label in range(1, omegas.shape[-1]):
            background = _BACKGROUND.weights(np.clip(rates[..., 0], *_BACKGROUND.rungs[[0, -1]]))
            features.append(_outer(background, nonsynonymous[:, :, label] - nonsynonymous[:, :, 0]))
            features.append(both[:, :, label] - both[:, :, 0])
        flat = np.concatenate(features, -1).reshape(-1, len(self._table))
        return (flat @ self._table).reshape(*omegas.shape[:2], -1)
