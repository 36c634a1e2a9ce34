"""The likelihood of a mixture of site classes, and its derivatives in the class table, rates and lengths."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxbeb.core.arrays import Floats, Integers, padded
from jaxbeb.runtime.devices import device_bytes, on_gpu
from jaxbeb.runtime.threads import available_cores, map_on_cores
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.kernel import Batching, ClassPoint, Kernel
from jaxbeb.selection.likelihood.memory import BLOCK_BYTES, chunk_blocks
from jaxbeb.selection.likelihood.site_rates import ONE_RATE, SiteRates
from jaxbeb.selection.likelihood.substitution import Rates

_STORES_ON_GPU = 16  # those of a Hessian product, for two at a time, within half its memory
_LOWEST_LOG = -1e300  # stands in for minus infinity, which cannot be subtracted from itself
_LARGEST_LOG_RATIO = 200.0  # an empty class may fit a site immeasurably better than the mixture does


class Mixture(NamedTuple):
    """A point at which the likelihood is evaluated. Gradients and directions have the same form."""

    proportions: Floats  # [classes]
    omegas: Floats  # [classes, labels]
    mean_omegas: Floats  # [labels]; sets the scale of each kind of branch
    rates: Rates
    lengths: Floats  # [branches], in substitutions per codon
    site_rates: SiteRates = ONE_RATE


class Crossed(NamedTuple):
    """Every pair of a rate class and an omega class. Those of one rate are together, so that they can share work."""

    proportions: Floats  # [pairs]
    omegas: Floats  # [pairs, labels]
    site_rates: Floats  # [pairs]


def crossed(mixture: Mixture) -> Crossed:
    shares, rates = mixture.site_rates
    return Crossed(
        np.outer(shares, mixture.proportions).ravel(),
        np.tile(mixture.omegas, (len(rates), 1)),
        np.repeat(rates, len(mixture.omegas)),
    )


def _crossed_proportions(mixture: Mixture, *direction: Mixture) -> Floats:
    """[orders, pairs]: the pairs' proportions and, given a direction, their derivatives along it."""
    shares = mixture.site_rates.shares
    slopes = [
        np.outer(one.site_rates.shares, mixture.proportions) + np.outer(shares, one.proportions) for one in direction
    ]
    return np.reshape([np.outer(shares, mixture.proportions), *slopes], (1 + len(direction), -1))


def mix(proportions: Floats, class_log_likelihoods: Floats) -> Floats:
    """log sum_k p_k f_kh, for [..., classes] and [..., classes, patterns]."""
    with np.errstate(divide="ignore"):
        terms = class_log_likelihoods + np.log(np.maximum(proportions, 0.0))[..., None]
        peak = np.maximum(terms.max(-2, keepdims=True), _LOWEST_LOG)
        terms -= peak
        return np.log(np.exp(terms, out=terms).sum(-2)) + peak[..., 0, :]


def likelihood_ratios(class_log_likelihoods: Floats, log_likelihoods: Floats) -> Floats:
    """f_kh / L_h. Times p_k, it is the posterior probability of class k at pattern h."""
    possible = np.where(np.isfinite(log_likelihoods), log_likelihoods, np.inf)
    return np.exp(np.minimum(class_log_likelihoods - possible, _LARGEST_LOG_RATIO))


class MixtureLikelihood:
    """One gene's likelihood under any `Mixture`, with these `labels` [branches].

    A large gene is evaluated in chunks of patterns, so that the buffers grow with its tree but not its length.
    """

    def __init__(self, gene: Gene, labels: Integers, batching: Batching | None = None) -> None:
        self.gene = gene
        self.labels = labels
        self.counts = gene.patterns.counts.astype(float)
        lanes, width = batching or Batching.for_device(on_gpu())
        blocks = chunk_blocks(gene.tree.n_branches)
        # A GPU takes as long for a full step as for a nearly empty one, so its chunks are as large as it can hold.
        blocks = max(blocks, min(device_bytes() // (_STORES_ON_GPU * lanes * BLOCK_BYTES), width * blocks))
        chunks = gene.chunked_plans(labels, width, blocks)
        self.kernels = [Kernel(gene, labels, patterns, plan, lanes) for patterns, plan in chunks]

    def _by_chunk[Result](self, function: Callable[[Kernel], Result], n_classes: int) -> list[Result]:
        """Map over the chunks. The cores share those out or, if they are too few, each chunk's classes."""
        if n_classes == 1 or len(self.kernels) >= 2 * available_cores():
            return map_on_cores(function, self.kernels)
        return list(map(function, self.kernels))

    def _log_likelihoods(self, points: Floats) -> Floats:
        return np.concatenate(self._by_chunk(lambda kernel: kernel.log_likelihoods(points), points.shape[1]), -1)

    def class_log_likelihoods(self, *mixtures: Mixture) -> Floats:
        """[classes, patterns], the omega classes of all the mixtures in turn, each summed over the site rates.

        The classes' proportions play no part.
        """
        points = [self._points(one) for one in mixtures]
        by_pair = self._log_likelihoods(np.concatenate(points)[None])[0]
        if len(by_pair) == sum(len(one.omegas) for one in mixtures):
            return by_pair
        parts = np.split(by_pair, np.cumsum([len(own) for own in points])[:-1])
        return np.concatenate(
            [
                mix(one.site_rates.shares, part.reshape(-1, len(one.omegas), len(self.counts)).swapaxes(0, 1))
                for one, part in zip(mixtures, parts, strict=True)
            ]
        )

    def pattern_log_likelihoods(self, mixture: Mixture) -> Floats:
        return mix(mixture.proportions, self.class_log_likelihoods(mixture))

    def value_and_gradient(self, mixture: Mixture) -> tuple[float, Mixture]:
        return self._differentiate(mixture)

    def hessian_product(self, mixture: Mixture, direction: Mixture) -> Mixture:
        return self._differentiate(mixture, direction)[1]

    def pattern_scores(self, mixture: Mixture, direction: Mixture) -> Floats:
        """The derivative of each pattern's log-likelihood along `direction`."""
        values, slopes = self._log_likelihoods(np.stack([self._points(mixture), self._points(direction)]))
        proportions = _crossed_proportions(mixture, direction)
        return _scores(proportions, likelihood_ratios(values, mix(proportions[0], values)), slopes)

    def _differentiate(self, mixture: Mixture, *direction: Mixture) -> tuple[float, Mixture]:
        """The log-likelihood, and its gradient or, given a direction, the gradient's derivative along it."""
        orders = mixture, *direction
        points = np.stack([self._points(one) for one in orders])
        of_chunk = partial(_differentiate_chunk, self.counts, points, _crossed_proportions(*orders))
        parts = self._by_chunk(of_chunk, points.shape[1])
        value, by_pair, by_point = (np.sum(part, 0) for part in zip(*parts, strict=True))

        # A pair's proportion is a product, so its derivative of each order meets the factors' of the other.
        n_classes, n_labels = mixture.omegas.shape
        meetings = list(zip(by_pair.reshape(len(orders), -1, n_classes), reversed(orders), strict=True))
        by_proportion = np.sum([one.site_rates.shares @ slopes for slopes, one in meetings], 0)
        by_share = np.sum([slopes @ one.proportions for slopes, one in meetings], 0)

        layout = self.kernels[0].layout
        own = layout.unravel(by_point.reshape(-1, n_classes, layout.size))
        shared = layout.unravel(by_point.sum(0))
        return float(value), Mixture(
            proportions=by_proportion,
            omegas=own.omegas.sum(0)[:, :n_labels],
            mean_omegas=shared.mean_omegas[:n_labels],
            rates=shared.rates,
            lengths=shared.lengths,
            site_rates=SiteRates(by_share, own.site_rate.sum(1)),
        )

    def _points(self, mixture: Mixture) -> Floats:
        """[pairs, size]: the flat `ClassPoint` of each of the `crossed` classes."""
        kernel = self.kernels[0]
        _, omegas, site_rates = crossed(mixture)
        point = ClassPoint(
            omegas=padded(omegas, len(omegas), kernel.label_capacity),
            mean_omegas=padded(mixture.mean_omegas, kernel.label_capacity),
            rates=mixture.rates,
            site_rate=site_rates,
            lengths=mixture.lengths,
        )
        return kernel.layout.ravel(point, leading=(len(omegas),))


def _differentiate_chunk(
    all_counts: Floats, points: Floats, proportions: Floats, kernel: Kernel
) -> tuple[float, Floats, Floats]:
    """One chunk's log-likelihood, and its derivatives: in the proportions, of each order; and in each class's point.

    `proportions` is [orders, classes].
    """
    counts = all_counts[kernel.patterns]
    value = 0.0
    by_proportion = proportions
    present = np.maximum(proportions[0], 0.0)[:, None]

    def weigh(by_class: Floats) -> Floats:
        nonlocal value, by_proportion
        log_likelihoods = mix(proportions[0], by_class[0])
        ratios = [likelihood_ratios(by_class[0], log_likelihoods)]
        value = float(log_likelihoods @ counts)
        weights = [present * ratios[0]]
        if len(proportions) > 1:
            ratios.append(ratios[0] * (by_class[1] - _scores(proportions, ratios[0], by_class[1])))
            weights.append(proportions[1][:, None] * ratios[0] + present * ratios[1])
        by_proportion = np.array([own @ counts for own in ratios])
        return np.stack(weights) * counts

    by_point = kernel.differentiate(points, weigh)[-1]
    return value, by_proportion, by_point


def _scores(proportions: Floats, ratios: Floats, slopes: Floats) -> Floats:
    """Each pattern's derivative along a direction, from its classes' `likelihood_ratios` and derivatives.

    `proportions` is [2, classes]: their values, and their own derivatives.
    """
    return proportions[1] @ ratios + proportions[0] @ (ratios * slopes)
