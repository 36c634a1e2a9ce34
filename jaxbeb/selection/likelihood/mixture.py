"""The likelihood of a mixture of site classes, and its derivatives in the class table, rates and lengths."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from jaxbeb.core.arrays import Floats, Integers, padded
from jaxbeb.runtime.devices import device_bytes, on_gpu
from jaxbeb.runtime.threads import available_cores, map_on_cores
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.kernel import Batching, ClassPoint, Kernel
from jaxbeb.selection.likelihood.memory import BLOCK_BYTES, chunk_blocks
from jaxbeb.selection.likelihood.substitution import Rates

Result = TypeVar("Result")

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

    def _by_chunk(self, function: Callable[[Kernel], Result], n_classes: int) -> list[Result]:
        """Map over the chunks. The cores share those out or, if they are too few, each chunk's classes."""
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
        of_chunk = partial(_differentiate_chunk, self.counts, points, (mixture, *direction))
        parts = self._by_chunk(of_chunk, points.shape[1])
        value, by_proportion, by_point = (np.sum(part, 0) for part in zip(*parts, strict=True))
        layout = self.kernels[0].layout
        n_labels = len(mixture.mean_omegas)
        shared = layout.unravel(by_point.sum(0))  # all but the omegas are the same in every class
        return float(value), Mixture(
            proportions=by_proportion,
            omegas=layout.unravel(by_point).omegas[:, :n_labels],
            mean_omegas=shared.mean_omegas[:n_labels],
            rates=shared.rates,
            lengths=shared.lengths,
        )

    def _points(self, mixture: Mixture) -> Floats:
        """[classes, size]: each class's flat `ClassPoint`."""
        kernel = self.kernels[0]
        n_classes = len(mixture.omegas)
        point = ClassPoint(
            omegas=padded(mixture.omegas, n_classes, kernel.label_capacity),
            mean_omegas=padded(mixture.mean_omegas, kernel.label_capacity),
            rates=mixture.rates,
            lengths=mixture.lengths,
        )
        return kernel.layout.ravel(point, leading=(n_classes,))


def _differentiate_chunk(
    all_counts: Floats, points: Floats, orders: tuple[Mixture, ...], kernel: Kernel
) -> tuple[float, Floats, Floats]:
    """One chunk's log-likelihood, and its derivatives in the proportions and in each class's point."""
    mixture, *direction = orders
    counts = all_counts[kernel.patterns]
    value = 0.0
    by_proportion = mixture.proportions
    proportions = np.maximum(mixture.proportions, 0.0)[:, None]

    def weigh(by_class: Floats) -> Floats:
        nonlocal value, by_proportion
        log_likelihoods = mix(mixture.proportions, by_class[0])
        ratios = likelihood_ratios(by_class[0], log_likelihoods)
        value = float(log_likelihoods @ counts)
        weights = [proportions * ratios]
        if direction:
            ratio_slopes = ratios * (by_class[1] - _scores(mixture, direction[0], ratios, by_class[1]))
            weights.append(direction[0].proportions[:, None] * ratios + proportions * ratio_slopes)
            ratios = ratio_slopes
        by_proportion = ratios @ counts
        return np.stack(weights) * counts

    by_point = kernel.differentiate(points, weigh)[-1]
    return value, by_proportion, by_point


def _scores(mixture: Mixture, direction: Mixture, ratios: Floats, slopes: Floats) -> Floats:
    """Each pattern's derivative along `direction`, from its classes' `likelihood_ratios` and derivatives."""
    return direction.proportions @ ratios + mixture.proportions @ (ratios * slopes)
