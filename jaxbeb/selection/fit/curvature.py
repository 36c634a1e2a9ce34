"""A first guess at the curvature of a model's log-likelihood, from counts of substitutions and earlier fits."""

import jax
import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.optimize.ascent import Curvature
from jaxbeb.selection.likelihood.objective import Entries, Objective
from jaxbeb.selection.likelihood.site_rates import SiteRates
from jaxbeb.selection.likelihood.substitution import frequency_scores, information_per_change

_SITE_INFORMATION = 0.3  # the share of a multinomial's that is left, since a site's class is not observed
_RATE_INFORMATION = 0.15  # the same for a site's rate class, which differences in omega also hide
# Added to proportions, omegas and rates, whose information would be infinite at 0.
_PROPORTION_FLOOR = 0.01
_OMEGA_FLOOR = 1e-3
_RATE_FLOOR = 0.05
_TINY = 1e-300
_LEAST_INFORMATION = 0.05  # in any coordinate, so that the first step in it is finite


def _length_information(objective: Objective, point: Floats) -> Floats:
    """The information in each free length's coordinate: its count of substitutions, less those that are hidden."""
    lengths = objective.estimate(point).lengths[: objective.n_lengths]
    return np.exp(point[len(objective.space) :]) / (1 + lengths / 2) ** 2


def guess_curvature(
    objective: Objective, point: Floats, searched: Floats | None, learnt: Curvature | None = None
) -> Curvature:
    """The curvature from which a climb at `point` starts.

    `searched` is the search's information in the model's coordinates and the log of each label's total length.
    `learnt` is another fit's block for the rates and lengths, whose correlations differ little between models.
    """
    diagonal = _counted(objective, point)
    own = len(objective.model.space)
    shared = _with_frequencies(objective, point, diagonal[own:]) if learnt is None else learnt.rescaled(diagonal[own:])
    curvature = Curvature(diagonal, np.pad(shared.basis, ((own, 0), (0, 0))), shared.core)
    return curvature if searched is None else _with_search(objective, point, curvature, searched)


def _counted(objective: Objective, point: Floats) -> Floats:
    """The information in each coordinate, were each entry of the mixture estimated alone.

    Proportions are informed by sites, and ratios by substitutions.
    """
    expansion = objective.expand(point)
    mixture = expansion.mixture
    gene = objective.likelihood.gene
    visible = _visible(objective, mixture.lengths)
    odds = gene.nonsynonymous_odds(mixture.rates) * mixture.omegas
    by_log_omega = mixture.proportions[:, None] * visible * odds / (1 + odds) ** 2
    per_change = information_per_change(gene.substitution, mixture.rates)
    shares, site_rates = mixture.site_rates
    by_entry = Entries(
        length_scale=visible.sum() / expansion.length_scale**2,
        proportions=_SITE_INFORMATION * gene.coverage / (mixture.proportions + _PROPORTION_FLOOR),
        omegas=by_log_omega / (mixture.omegas + _OMEGA_FLOOR) ** 2,
        mean_omegas=0.0,
        rates=jax.tree.map(lambda by_log, rate: visible.sum() * by_log / (rate**2 + _TINY), per_change, mixture.rates),
        site_rates=SiteRates(
            shares=_RATE_INFORMATION * gene.coverage / (shares + _PROPORTION_FLOOR),
            rates=_RATE_INFORMATION * visible.sum() * shares / (site_rates + _RATE_FLOOR),
        ),
    )
    by_parameter = objective.layout.ravel(by_entry) @ expansion.jacobian**2 + _LEAST_INFORMATION
    return np.append(by_parameter, _length_information(objective, point))


def _visible(objective: Objective, lengths: Floats) -> Floats:
    """For each label, the substitutions that later ones have not hidden."""
    counts = objective.likelihood.gene.coverage * lengths / (1 + lengths / 2) ** 2
    return np.bincount(objective.likelihood.labels, counts).astype(float)


def _with_frequencies(objective: Objective, point: Floats, diagonal: Floats) -> Curvature:
    """The curvature in the rates and lengths: the diagonal, and a multinomial's in any frequency terms.

    Those are informed by every codon at the root and every change.
    """
    gene = objective.likelihood.gene
    shared = Curvature.of_diagonal(diagonal)
    if not gene.rate_names.frequency_terms:
        return shared
    expansion = objective.expand(point)
    by_term = frequency_scores(gene.substitution, expansion.mixture.rates)
    by_term *= np.sqrt(gene.coverage + _visible(objective, expansion.mixture.lengths).sum())
    slopes = objective.layout.unravel(expansion.jacobian.T).rates.frequency_terms  # [parameters, terms]
    scores = slopes[len(objective.model.space) :] @ by_term
    return shared.plus(np.pad(scores, ((0, objective.n_lengths), (0, 0))))


def _with_search(objective: Objective, point: Floats, curvature: Curvature, searched: Floats) -> Curvature:
    """The search's figures replace those for the model's coordinates, and for stretching each label's branches."""
    own = len(objective.model.space)
    count = len(objective.space)
    curvature = curvature._replace(diagonal=np.append(searched.diagonal()[:own], curvature.diagonal[own:]))
    directions = np.eye(len(point), len(searched))
    for label in range(len(searched) - own):
        stretching = -np.expm1(-point[count:]) * (objective.likelihood.labels == label)
        directions[:, own + label] = np.append(np.zeros(count), stretching)
    basis, before = curvature.components(directions)
    return curvature.plus(basis, searched - before)
