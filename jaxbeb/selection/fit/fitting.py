"""Maximum-likelihood fits with a checked optimum."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Self

import numpy as np

from jaxbeb.core.arrays import Integers
from jaxbeb.runtime.threads import map_on_cores
from jaxbeb.selection.fit.explorer import Explorer
from jaxbeb.selection.fit.optimum import SAME_FIT, Optimum, WarmStart, no_warm_start, refine
from jaxbeb.selection.fit.starting_lengths import (
    parsimony_lengths,
    rescaled,
    root_placements,
    starting_lengths,
    starts_for_a_wrong_tree,
)
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.mixture import MixtureLikelihood
from jaxbeb.selection.likelihood.objective import Estimate, Objective
from jaxbeb.selection.models.catalog import M0
from jaxbeb.selection.models.model import CodonModel, Nested
from jaxbeb.selection.models.parameters import LENGTH_SCALE, LONGEST_BRANCH, Positive

RESTARTS = 6  # of a model with an omega for each branch
_RESTART_LOG_OMEGA = (-1, 2.5)  # the mean and standard deviation of their random starts
_RESTART_LOG_STRETCH = (0, 0.5)  # and of the factors on their branch lengths
_STARTING_OMEGA = 0.4  # of M0
_SHORTEST_SCALED = 1e-9  # the least length to which a common scale may shrink the longest branch
_WORTH_A_REFIT = 10 * SAME_FIT  # what a null must gain at its alternative's estimates
_SAME_POINT = 1e-5  # in log-likelihood, between a null's optimum and the same point in the alternative

Fits = Mapping[str, Optimum]


class Fitter:
    """Fits models to one gene. All build on the fit of `base`, which is M0 with any shared parameters fixed."""

    def __init__(
        self, gene: Gene, branch_lengths: str = "estimate", base: CodonModel = M0, warm_start: WarmStart = no_warm_start
    ) -> None:
        self.gene = gene
        self.labels = gene.tree.labels
        self._branch_lengths = branch_lengths
        self._base = base
        self._warm_start = warm_start
        self.unlabelled = MixtureLikelihood(gene, np.zeros(gene.tree.n_branches, int))
        self._likelihoods = {self.unlabelled.labels.tobytes(): self.unlabelled}
        self._one_ratio: Optimum | None = None
        self._explorer: Explorer | None = None
        self._ranges = {}
        if branch_lengths == "proportional":
            longest = float(gene.tree.lengths.max())
            self._ranges[LENGTH_SCALE] = Positive(
                _SHORTEST_SCALED / longest, LONGEST_BRANCH / longest, typical=(0.5, 2)
            )

    def forked(self, labels: Integers) -> Self:
        """A fitter for another thread, and perhaps other foregrounds, which keeps all that does not depend on them."""
        other = copy.copy(self)
        other.labels = labels
        other._likelihoods = dict(self._likelihoods)
        other._explorer = self._explorer and self._explorer.forked()
        return other

    def likelihood(self, model: CodonModel) -> MixtureLikelihood:
        """The likelihood that all models with this one's branch labels share."""
        labels = model.branch_labels(self.labels)
        if labels.tobytes() not in self._likelihoods:
            self._likelihoods[labels.tobytes()] = MixtureLikelihood(self.gene, labels)
        return self._likelihoods[labels.tobytes()]

    def objective(self, model: CodonModel) -> Objective:
        held = None if self._branch_lengths == "estimate" else self.gene.tree.lengths
        if self._branch_lengths == "M0":
            held = None if model is self._base else self.one_ratio().estimate.lengths
        return Objective(self.likelihood(model), model, held, self._ranges)

    def _one_ratio_starts(self) -> list[Estimate]:
        values = {**self.gene.starting_rates, "omega": _STARTING_OMEGA}
        held = self.objective(self._base).held_lengths
        if self._ranges:
            values[LENGTH_SCALE] = parsimony_lengths(self.gene).sum() / self.gene.tree.lengths.sum()
        starts = [Estimate(values, one) for one in (starting_lengths(self.gene) if held is None else [held])]
        if self._base.starts:
            starts.append(Estimate({**values, **self._base.starts}, starts[0].lengths))
        return starts

    def one_ratio(self) -> Optimum:
        """The fit of `base`, which is made once."""
        if not self._one_ratio:
            objective = self.objective(self._base)
            optima = map_on_cores(partial(refine, objective, warm_start=self._warm_start), self._one_ratio_starts())
            best = reduce(Optimum.or_better, optima)
            if objective.n_lengths:
                for lengths in starts_for_a_wrong_tree(self.gene, best.estimate.lengths):
                    best = best.or_better(refine(objective, replace(best.estimate, lengths=lengths), to_beat=best.lnL))
            self._one_ratio = with_best_site_rates(best)
        return self._one_ratio

    def explorer(self) -> Explorer:
        if not self._explorer:
            self._explorer = Explorer(self.one_ratio(), self._branch_lengths == "estimate", self._warm_start)
        return self._explorer

    def fit_all(
        self,
        models: Sequence[CodonModel],
        starting: Callable[[CodonModel], None] | None = None,
        known: Fits | None = None,
    ) -> dict[str, Optimum]:
        """Fit the models that are not `known`, simplest first, so that none ends below one that is nested in it."""
        fitted = dict(known or {})
        ordered = [model for model in simplest_first(models) if model.name not in fitted]
        for model in ordered:
            if starting:
                starting(model)
            fitted[model.name] = self.fit(model, fitted)
        for model in reversed(ordered):
            for nested in model.nested:
                if nested.test and nested.name in fitted:
                    fitted[nested.name] = self._learn_from(fitted[model.name], nested, fitted[nested.name])
        for model in ordered:
            fitted[model.name] = _in_order(self._at_least_nested(fitted[model.name], fitted))
        return {model.name: fitted[model.name] for model in models}

    def fit(self, model: CodonModel, fitted: Fits, *near: Optimum) -> Optimum:
        """One model's best fit, given those already `fitted`. `near` are fits to start from, besides the search's."""
        best = self.one_ratio()
        if model is not self._base:
            objective = self.objective(model)
            nested = [embedded(model, fitted[n.name].estimate, n) for n in model.nested if n.name in fitted]
            if near:
                base = near[0].estimate
            elif nested:
                base = nested[-1]
            else:
                base = embedded(model, best.estimate)
            if model.is_mixture and len(model.space):
                guide = near[0] if near else max([best, *_alike(model, fitted)], key=lambda fit: fit.lnL)
                best = self.explorer().best_fit(objective, fitted, guide, [fit.estimate.values for fit in near])
            else:
                best = self._climb(objective, base)
            if model.starts:
                best = best.or_better(refine(objective, Estimate({**base.values, **model.starts}, base.lengths)))
            best = with_best_site_rates(best)
        return self._at_least_nested(best, fitted)

    def _at_least_nested(self, optimum: Optimum, fitted: Fits) -> Optimum:
        """The fit, or one from a nested model's optimum if that is as good."""
        objective = optimum.objective
        # In reverse, so that of several equal fits the simplest has the last word.
        for nested in reversed(objective.model.nested):
            if nested.name in fitted and optimum.lnL < fitted[nested.name].lnL + SAME_FIT:
                start = embedded(objective.model, fitted[nested.name].estimate, nested)
                if not np.array_equal(objective.coordinates(start), optimum.point):
                    optimum = refine(objective, start).or_better(optimum)
        return optimum

    def _learn_from(self, alternative: Optimum, nested: Nested, null: Optimum) -> Optimum:
        """Refit the null if the alternative's estimates show a better optimum of it, which would inflate the test."""
        found = alternative.estimate
        own = null.estimate
        objective = null.objective
        if alternative.lnL < null.lnL + SAME_FIT:
            return null
        starts = [Estimate({**own.values, **nested.project(found.values)}, found.lengths)]
        if objective.n_lengths:
            starts.append(Estimate(own.values, rescaled(found.lengths, objective.likelihood.labels, like=own.lengths)))
        for start in starts:
            if objective.value(objective.coordinates(start)) > null.lnL + _WORTH_A_REFIT:
                null = refine(objective, start)
        return null

    def _climb(self, objective: Objective, base: Estimate) -> Optimum:
        """Fit a model that has no mixture to search."""
        placements = root_placements(objective.likelihood, base.lengths) if objective.n_lengths else [base.lengths]
        starts = [replace(base, lengths=placed) for placed in placements]
        if objective.model.label_per_branch:
            # Neighbouring branches can trade changes of one kind or the other, which gives many shallow optima.
            rng = np.random.default_rng(0)
            names = list(objective.model.space.free)
            for _ in range(RESTARTS):
                omegas = dict(zip(names, np.exp(rng.normal(*_RESTART_LOG_OMEGA, len(names))).tolist(), strict=True))
                stretches = np.exp(rng.normal(*_RESTART_LOG_STRETCH, len(base.lengths)))
                lengths = (base.lengths + 1 / self.gene.coverage) * stretches
                starts.append(Estimate({**base.values, **omegas}, lengths))
        first = refine(objective, starts[0], warm_start=self._warm_start)
        others = map_on_cores(partial(refine, objective, to_beat=first.lnL, warm_start=self._warm_start), starts[1:])
        return reduce(Optimum.or_better, others, first)


def with_best_site_rates(optimum: Optimum) -> Optimum:
    """The fit, or a better one from another distribution of site rates, which the search holds at an earlier fit's."""
    objective = optimum.objective
    for site_rates in objective.likelihood.gene.modifiers.site_rate_starts():
        start = replace(optimum.estimate, values={**optimum.estimate.values, **site_rates})
        optimum = optimum.or_better(refine(objective, start, to_beat=optimum.lnL))
    return optimum


def _alike(model: CodonModel, fitted: Fits) -> list[Optimum]:
    """The fits whose rates and lengths should be close to this model's."""
    nested = {one.name for one in model.nested}
    return [fit for name, fit in fitted.items() if name in nested or fit.objective.model.n_labels == 1]


def simplest_first(models: Sequence[CodonModel]) -> list[CodonModel]:
    """The models in the order of fitting: each after those that are nested in it."""
    waiting = sorted(models, key=lambda model: (model.n_labels, model.has_beta, len(model.space)))
    ordered = []
    while waiting:
        names = {model.name for model in waiting}
        ready = (model for model in waiting if not any(nested.name in names for nested in model.nested))
        ordered.append(next(ready, waiting[0]))
        waiting.remove(ordered[-1])
    return ordered


def embedded(model: CodonModel, simpler: Estimate, nested: Nested | None = None) -> Estimate:
    """A simpler model's estimate as a point of `model`.

    Parameters that it lacks get central values; in a model of one class, omegas start from M0's.
    """
    values = nested.embed(simpler.values) if nested else simpler.values
    fallback = model.central_values
    if not model.is_mixture and "omega" in values:
        fallback = dict.fromkeys(fallback, values["omega"])
    return Estimate({**fallback, **values}, simpler.lengths)


def contains(alternative: Optimum, nested: Nested, null: Optimum) -> bool:
    """Whether the null's optimum is a point of the alternative model, which fixed parameters can prevent."""
    objective = alternative.objective
    start = embedded(objective.model, null.estimate, nested)
    return abs(objective.value(objective.coordinates(start)) - null.lnL) < _SAME_POINT


def _in_order(optimum: Optimum) -> Optimum:
    """The same fit, with its interchangeable classes in order of omega."""
    objective, estimate = optimum.objective, optimum.estimate
    values = objective.model.sorted_classes(estimate.values)
    return optimum if values == estimate.values else refine(objective, replace(estimate, values=values))
