"""Which class each site belongs to: at the estimates (NEB), or averaged over a grid of parameter values (BEB)."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.runtime.threads import map_on_cores
from jaxbeb.selection.fit.optimum import Optimum
from jaxbeb.selection.likelihood.beta import median_classes
from jaxbeb.selection.likelihood.mixture import likelihood_ratios, mix
from jaxbeb.selection.models.model import Beta, CodonModel
from jaxbeb.selection.models.priors import Prior, beta_masses, midpoints
from jaxbeb.selection.results import GridAxis, SitePosteriors
from jaxbeb.selection.sites.grid import CHUNK, GridSums, omega_functions

_NEGLIGIBLE = 1e-10  # the posterior mass of all the grid points that are left out of the site sums
_CHUNKS_AT_ONCE = 32  # whose moments are held before they are added up


def naive(optimum: Optimum) -> SitePosteriors:
    """NEB: Bayes' rule, with the estimates taken as known."""
    model = optimum.objective.model
    mixture = optimum.mixture
    by_class = optimum.objective.likelihood.class_log_likelihoods(mixture)
    ratios = likelihood_ratios(by_class, mix(mixture.proportions, by_class))
    posterior = np.maximum(mixture.proportions, 0)[:, None] * ratios
    names = model.table(optimum.estimate.values, median_classes).names
    return _summarised(optimum, names, posterior[:, None] * omega_functions(mixture.omegas[:, -1], np).T[..., None])


def bayes(optimum: Optimum, priors: Mapping[str, Prior], size: int) -> SitePosteriors:
    """BEB, on a grid of `size` points to an axis.

    Kappa and the synonymous branch lengths stay at `optimum`; nothing is rescaled for a grid point.
    """
    likelihood = optimum.objective.likelihood
    grid = _Grid(optimum.objective.model, priors, size)
    table = likelihood.class_log_likelihoods(optimum.mixture._replace(omegas=grid.omega_sets))
    sums = GridSums(table, grid.omega_sets[:, -1], likelihood.counts)

    def in_chunks(points: Integers) -> list[Integers]:
        return [points[start : start + CHUNK] for start in range(0, len(points), CHUNK)]

    everywhere = in_chunks(np.arange(len(grid.log_prior)))
    log_joint = grid.log_prior + np.concatenate(map_on_cores(lambda at: sums.log_likelihoods(*grid.at(at)), everywhere))
    weights = np.exp(log_joint - log_joint.max())
    log_marginal = float(log_joint.max() + np.log(weights.sum()))
    weights /= weights.sum()

    moments = np.zeros((len(grid.names), 4, len(likelihood.counts)))
    relevant = in_chunks(np.flatnonzero(weights > _NEGLIGIBLE / len(weights)))
    for start in range(0, len(relevant), _CHUNKS_AT_ONCE):
        chunks = relevant[start : start + _CHUNKS_AT_ONCE]
        moments += np.sum(map_on_cores(lambda at: sums.moments(*grid.at(at), weights[at]), chunks), 0)
    summary = _summarised(optimum, grid.names, moments)
    return replace(summary, log_marginal_likelihood=log_marginal, grid=grid.marginals(weights))


def _summarised(optimum: Optimum, names: list[str], moments: Floats) -> SitePosteriors:
    """The record of each site's posteriors.

    `moments` is [classes, 4, patterns]: each class's posterior times the `omega_functions` of its last label.
    """
    model = optimum.objective.model
    by_site = moments[..., optimum.objective.likelihood.gene.patterns.of_site]
    posteriors, by_omega, by_square, above_one = by_site.swapaxes(0, 1)  # each [classes, sites]
    probabilities = np.minimum(posteriors.T, 1.0)
    is_selected = np.isin(names, model.selected)
    if model.divergent:
        return SitePosteriors(tuple(names), probabilities, p_divergent=np.minimum(posteriors[is_selected].sum(0), 1.0))
    p_positive = np.minimum(above_one[is_selected].sum(0), 1.0)
    mean = by_omega.sum(0)
    spread = np.sqrt(np.maximum(by_square.sum(0) - mean**2, 0.0))
    return SitePosteriors(tuple(names), probabilities, p_positive=p_positive, mean_omega=mean, sd_omega=spread)


def _equal_bins(size: int, beta: Beta) -> list[tuple[Any, float]]:
    """A beta's classes on the grid: the same omegas for all shapes, each with the mass of its interval."""
    return list(zip(beta_masses(beta.p, beta.q, size), midpoints(size).tolist(), strict=True))


class _Grid:
    """A model's class table over the product of its priors' grids.

    Each axis keeps a dimension of its own, so an entry is only as large as the axes it depends on.
    """

    def __init__(self, model: CodonModel, priors: Mapping[str, Prior], size: int) -> None:
        self._priors = priors
        self._axes = {key: prior.grid(size) for key, prior in self._priors.items()}
        self._shape = tuple(len(masses) for _, masses in self._axes.values())
        with np.errstate(divide="ignore"):
            self.log_prior = reduce(np.add.outer, [np.log(masses) for _, masses in self._axes.values()]).ravel()
        values: dict[str, Any] = dict(model.fixed)
        for axis, (key, (points, _)) in enumerate(self._axes.items()):
            for name, column in zip(key.split(","), points.T, strict=True):
                values[name] = column.reshape([-1 if other == axis else 1 for other in range(len(self._shape))])
        table = model.table(values, partial(_equal_bins, size))
        self.names = table.names
        self._proportions = [np.broadcast_to(proportion, self._shape) for proportion in table.proportions]

        sets = [np.stack(np.broadcast_arrays(*row), -1) for row in table.omegas]
        flat = [omegas.reshape(-1, model.n_labels) for omegas in sets]
        self.omega_sets, rows = np.unique(np.concatenate(flat), axis=0, return_inverse=True)
        by_class = np.split(rows.ravel(), np.cumsum([len(omegas) for omegas in flat])[:-1])
        self._rows = [
            np.broadcast_to(own.reshape(omegas.shape[:-1]), self._shape)
            for own, omegas in zip(by_class, sets, strict=True)
        ]

    def at(self, points: Integers) -> tuple[Floats, Integers]:
        """Proportions and rows of `omega_sets`, as [points, classes]."""
        index = np.unravel_index(points, self._shape)
        proportions = np.stack([part[index] for part in self._proportions], 1)
        rows = np.stack([part[index] for part in self._rows], 1)
        return proportions, rows

    def marginals(self, weights: Floats) -> dict[str, GridAxis]:
        """Each axis with its prior and posterior, from the posterior `weights` of all the points."""
        shaped = weights.reshape(self._shape)
        marginals = {}
        for axis, (key, (points, masses)) in enumerate(self._axes.items()):
            posterior = shaped.sum(tuple(other for other in range(shaped.ndim) if other != axis))
            marginals[key] = GridAxis(str(self._priors[key]), points if "," in key else points[:, 0], masses, posterior)
        return marginals
