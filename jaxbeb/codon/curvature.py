"""A first guess at the curvature of a model's log-likelihood, from counts of substitutions."""

import numpy as np

from jaxbeb.codon.objective import Objective
from jaxbeb.codon.substitution import frequency_scores, information_per_change
from jaxbeb.data.arrays import Floats
from jaxbeb.inference.ascent import Curvature
from jaxbeb.inference.jets import value_of


def length_information(objective: Objective, point: Floats) -> Floats:
    """A Poisson count informs the log of its mean by its size; on a long branch most of the count is hidden."""
    lengths = objective.estimate(point).lengths[: objective.n_lengths]
    return np.exp(point[len(objective.space) :]) / (1 + lengths / 2) ** 2


def guess_curvature(objective: Objective, point: Floats, searched: Floats | None) -> Curvature:
    """`searched` is the search's information in the model's coordinates and the log of each label's total length."""
    likelihood = objective.likelihood
    expansion = objective.expand(point)
    mixture, gene, codons = expansion.mixture, likelihood.gene, likelihood.gene.coverage
    visible = np.bincount(likelihood.labels, codons * mixture.lengths / (1 + mixture.lengths / 2) ** 2)

    # Each entry of the mixture as if it were estimated alone: proportions from sites, ratios from substitutions.
    nonsynonymous = gene.nonsynonymous_odds(mixture.rates) * mixture.omegas
    share = mixture.proportions[:, None] * visible * nonsynonymous / (1 + nonsynonymous) ** 2
    by_entry = np.concatenate([
        [visible.sum() / value_of(expansion.entries[0]) ** 2],
        0.3 * codons / (mixture.proportions + 0.01),
        (share / (mixture.omegas + 1e-3) ** 2).ravel(),
        np.zeros(len(mixture.mean_omegas)),
        visible.sum() * information_per_change(gene.substitution, mixture.rates) / mixture.rates**2,
    ])  # fmt: skip
    diagonal = np.append(by_entry @ expansion.jacobian**2 + 0.05, length_information(objective, point))
    curvature = Curvature.of_diagonal(diagonal)
    if searched is not None:
        curvature = _with_search(objective, point, diagonal, searched)
    if len(mixture.rates) == 1:
        return curvature
    # Estimated frequencies are informed by every codon at the root and every change, as in a multinomial.
    by_rate = frequency_scores(gene.substitution, mixture.rates) * np.sqrt(codons + visible.sum())
    scores = np.pad(expansion.jacobian[-len(mixture.rates) :].T @ by_rate, ((0, objective.n_lengths), (0, 0)))
    return curvature.plus(scores)


def _with_search(objective: Objective, point: Floats, diagonal: Floats, searched: Floats) -> Curvature:
    own, count = len(objective.model.space), len(objective.space)
    diagonal = np.append(searched.diagonal()[:own], diagonal[own:])
    basis, replaced = np.eye(len(point), len(searched)), diagonal[: len(searched)].copy()
    # For each label, the search's figure replaces the diagonal's in one direction: stretching all its branches.
    for label in range(len(searched) - own):
        stretching = -np.expm1(-point[count:]) * (objective.likelihood.labels == label)
        replaced[own + label] = diagonal[count:] @ stretching**2 + 1e-9
        basis[:, own + label] = np.append(np.zeros(count), diagonal[count:] * stretching / replaced[own + label])
    return Curvature(diagonal, basis, searched - np.diag(replaced))
