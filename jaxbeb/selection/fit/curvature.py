"""A first guess at the curvature of a model's log-likelihood, from counts of substitutions and earlier fits."""

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.optimize.ascent import Curvature
from jaxbeb.optimize.jets import value_of
from jaxbeb.selection.likelihood.objective import Objective
from jaxbeb.selection.likelihood.substitution import frequency_scores, information_per_change


def _length_information(objective: Objective, point: Floats) -> Floats:
    """A Poisson count informs the log of its mean by its size; on a long branch most of the count is hidden."""
    lengths = objective.estimate(point).lengths[: objective.n_lengths]
    return np.exp(point[len(objective.space) :]) / (1 + lengths / 2) ** 2


def guess_curvature(
    objective: Objective, point: Floats, searched: Floats | None, learnt: Curvature | None = None
) -> Curvature:
    """`searched` is the search's information in the model's coordinates and the log of each label's total length.

    `learnt` is another fit's block for the rates and lengths, whose correlations differ little between models.
    """
    diagonal, own = _counted(objective, point), len(objective.model.space)
    shared = _with_frequencies(objective, point, diagonal[own:]) if learnt is None else learnt.rescaled(diagonal[own:])
    curvature = Curvature(diagonal, np.pad(shared.basis, ((own, 0), (0, 0))), shared.core)
    return curvature if searched is None else _with_search(objective, point, curvature, searched)


def _counted(objective: Objective, point: Floats) -> Floats:
    likelihood = objective.likelihood
    expansion = objective.expand(point)
    mixture, gene, codons = expansion.mixture, likelihood.gene, likelihood.gene.coverage
    visible = _visible(objective, mixture.lengths)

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
    return np.append(by_entry @ expansion.jacobian**2 + 0.05, _length_information(objective, point))


def _visible(objective: Objective, lengths: Floats) -> Floats:
    """For each label, the substitutions that later ones have not hidden."""
    counts = objective.likelihood.gene.coverage * lengths / (1 + lengths / 2) ** 2
    return np.bincount(objective.likelihood.labels, counts).astype(float)


def _with_frequencies(objective: Objective, point: Floats, diagonal: Floats) -> Curvature:
    """Estimated frequencies are informed by every codon at the root and every change, as in a multinomial."""
    gene, shared = objective.likelihood.gene, Curvature.of_diagonal(diagonal)
    if len(gene.rate_parameters) == 1:
        return shared
    mixture, _, jacobian, _ = objective.expand(point)
    by_rate = frequency_scores(gene.substitution, mixture.rates)
    by_rate *= np.sqrt(gene.coverage + _visible(objective, mixture.lengths).sum())
    scores = jacobian[-len(mixture.rates) :, len(objective.model.space) :].T @ by_rate
    return shared.plus(np.pad(scores, ((0, objective.n_lengths), (0, 0))))


def _with_search(objective: Objective, point: Floats, curvature: Curvature, searched: Floats) -> Curvature:
    """The search's figures replace those for the model's coordinates, and for stretching each label's branches."""
    own, count = len(objective.model.space), len(objective.space)
    curvature = curvature._replace(diagonal=np.append(searched.diagonal()[:own], curvature.diagonal[own:]))
    directions = np.eye(len(point), len(searched))
    for label in range(len(searched) - own):
        stretching = -np.expm1(-point[count:]) * (objective.likelihood.labels == label)
        directions[:, own + label] = np.append(np.zeros(count), stretching)
    basis, before = curvature.components(directions)
    return curvature.plus(basis, searched - before)
