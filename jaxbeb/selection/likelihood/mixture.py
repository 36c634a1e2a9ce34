"""The likelihood of a mixture of site classes, and its derivatives in the class table, rates and lengths."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.runtime.devices import device_bytes, on_gpu
from jaxbeb.runtime.threads import available_cores, map_on_cores
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.kernel import Batching, Kernel
from jaxbeb.selection.likelihood.memory import BLOCK_BYTES, chunk_blocks

Result = TypeVar("Result")

_STORES_ON_GPU = 16  # those of a Hessian product, for two at a time, within half its memory
_LARGEST_LOG_RATIO = 200.0  # an empty class may fit a site immeasurably better than the mixture does


class Mixture(NamedTuple):
    """A point at which the likelihood is evaluated. Gradients and directions have the same form."""

    proportions: Floats  # [classes]
    omegas: Floats  # [classes, labels]
    mean_omegas: Floats  # [labels]; sets the scale of each kind of branch
    rates: Floats  # kappa, then any frequency parameters
    lengths: Floats  # [branches], in substitutions per codon


def mix(proportions: Floats, class_log_likelihoods: Floats) -> Floats:
    """log sum_k p_k f_kh, for [..., classes] and [..., classes, patterns]."""
    with np.errstate(divide="ignore"):
        terms = class_log_likelihoods + np.log(np.maximum(proportions, 0.0))[..., None]
        peak = np.maximum(terms.max(-2, keepdims=True), -1e300)
        terms -= peak
        return np.log(np.exp(terms, out=terms).sum(-2)) + peak[..., 0, :]


def likelihood_ratios(class_log_likelihoods: Floats, log_likelihoods: Floats) -> Floats:
    """f_kh / L_h. Times p_k, it is the posterior probability of class k at pattern h."""
    possible = np.where(np.isfinite(log_likelihoods), log_likelihoods, np.inf)
    return np.exp(np.minimum(class_log_likelihoods - possible, _LARGEST_LOG_RATIO))


class MixtureLikelihood:
    """A large gene is evaluated in chunks of patterns, so that the buffers grow with its tree but not its length."""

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

    def _by_chunk(self, function: Callable[[Kernel], Result], n_classes: int) -> list[Result]:
        """The cores share out the chunks, unless they are too few for that; then each chunk's classes."""
        if n_classes == 1 or len(self.kernels) >= 2 * available_cores():
            return map_on_cores(function, self.kernels)
        return list(map(function, self.kernels))

    def _log_likelihoods(self, points: Floats) -> Floats:
        return np.concatenate(self._by_chunk(lambda kernel: kernel.log_likelihoods(points), points.shape[1]), -1)

    def class_log_likelihoods(self, *mixtures: Mixture) -> Floats:
        """[classes, patterns], the classes of all the mixtures in turn. Proportions play no part."""
        return self._log_likelihoods(np.concatenate([self._points(one) for one in mixtures])[None])[0]

    def pattern_log_likelihoods(self, mixture: Mixture) -> Floats:
        return mix(mixture.proportions, self.class_log_likelihoods(mixture))

    def value_and_gradient(self, mixture: Mixture) -> tuple[float, Mixture]:
        return self._differentiate(mixture)

    def hessian_product(self, mixture: Mixture, direction: Mixture) -> Mixture:
        return self._differentiate(mixture, direction)[1]

    def pattern_scores(self, mixture: Mixture, direction: Mixture) -> Floats:
        """The derivative of each pattern's log-likelihood along `direction`."""
        values, slopes = self._log_likelihoods(np.stack([self._points(mixture), self._points(direction)]))
        return _scores(mixture, direction, likelihood_ratios(values, mix(mixture.proportions, values)), slopes)

    def _differentiate(self, mixture: Mixture, *direction: Mixture) -> tuple[float, Mixture]:
        """The log-likelihood, and its gradient or, given a direction, the gradient's derivative along it."""
        points = np.stack([self._points(one) for one in (mixture, *direction)])
        parts = self._by_chunk(partial(_differentiate, self.counts, points, (mixture, *direction)), points.shape[1])
        value, by_proportion, by_point = (np.sum(part, 0) for part in zip(*parts, strict=True))
        capacity, n_labels = self.kernels[0].label_capacity, len(mixture.mean_omegas)
        by_mean, by_rate, by_length = np.split(by_point.sum(0)[capacity:], [capacity, capacity + len(mixture.rates)])
        return float(value), Mixture(by_proportion, by_point[:, :n_labels], by_mean[:n_labels], by_rate, by_length)

    def _points(self, mixture: Mixture) -> Floats:
        n_classes, n_labels = mixture.omegas.shape
        capacity = self.kernels[0].label_capacity
        points = np.zeros((n_classes, 2 * capacity + len(mixture.rates) + len(mixture.lengths)))
        points[:, :n_labels] = mixture.omegas
        points[:, capacity : capacity + n_labels] = mixture.mean_omegas
        points[:, 2 * capacity :] = np.append(mixture.rates, mixture.lengths)
        return points


def _differentiate(
    all_counts: Floats, points: Floats, orders: tuple[Mixture, ...], kernel: Kernel
) -> tuple[float, Floats, Floats]:
    """One chunk's log-likelihood, and its derivatives in the proportions and in each class's point."""
    (mixture, *direction), counts = orders, all_counts[kernel.patterns]
    value, by_proportion = 0.0, mixture.proportions
    proportions = np.maximum(mixture.proportions, 0.0)[:, None]

    def weigh(by_class: Floats) -> Floats:
        nonlocal value, by_proportion
        log_likelihoods = mix(mixture.proportions, by_class[0])
        ratios = likelihood_ratios(by_class[0], log_likelihoods)
        value, weights = float(log_likelihoods @ counts), [proportions * ratios]
        if direction:
            ratio_slopes = ratios * (by_class[1] - _scores(mixture, direction[0], ratios, by_class[1]))
            weights.append(direction[0].proportions[:, None] * ratios + proportions * ratio_slopes)
            ratios = ratio_slopes
        by_proportion = ratios @ counts
        return np.stack(weights) * counts

    by_point = kernel.differentiate(points, weigh)[-1]
    return value, by_proportion, by_point


def _scores(mixture: Mixture, direction: Mixture, ratios: Floats, slopes: Floats) -> Floats:
    return direction.proportions @ ratios + mixture.proportions @ (ratios * slopes)
