"""Refit a test's two models on altered data or under a wider model, starting from their fits."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.selection.fit.optimum import Optimum, continued, refine
from jaxbeb.selection.fit.search import with_last_class
from jaxbeb.selection.fit.site_rate_search import searched_site_rates
from jaxbeb.selection.fit.starting_lengths import parsimony_lengths
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.mixture import MixtureLikelihood
from jaxbeb.selection.likelihood.objective import Estimate, Objective
from jaxbeb.selection.models.model import Nested
from jaxbeb.selection.models.modifiers import is_shared
from jaxbeb.selection.models.parameters import Values
from jaxbeb.selection.results import RatioTest

# In log-likelihood. A check needs no standard errors, and its statistic to a few hundredths only near the threshold.
ROUGH = 0.02
_FINE = 1e-3
_IN_DOUBT = (0.5, 15.0)  # statistics that are fitted finely, since they are neither plainly nil nor plainly significant
_WORTH_A_CLIMB = 0.05  # what another start must promise
_WORTH_FOLLOWING = 1.0  # an alternative that plainly will not gain this much over its null is given up
# (omega, share of sites) of a class that is added to the null's fit
_NEW_CLASSES = (2.0, 0.15), (4.0, 0.03), (10.0, 0.01), (10.0, 0.1), (50.0, 0.01)


class FittedPair(NamedTuple):
    """A null and its alternative, fitted to the same data."""

    nested: Nested
    null: Optimum
    alternative: Optimum

    @classmethod
    def of_test(cls, test: RatioTest, optima: Mapping[str, Optimum]) -> Self:
        alternative = optima[test.alternative]
        nested = next(one for one in alternative.objective.model.nested if one.test and one.name == test.null)
        return cls(nested, optima[test.null], alternative)

    @property
    def gene(self) -> Gene:
        return self.null.objective.likelihood.gene

    @property
    def statistic(self) -> float:
        gain = self.alternative.lnL - self.null.lnL
        return 2 * gain if gain > _FINE else 0.0

    @property
    def converged(self) -> bool:
        is_given_up = self.alternative.lnL < self.null.lnL + _WORTH_FOLLOWING
        return self.null.converged and (self.alternative.converged or is_given_up)


def refitted(pair: FittedPair, gene: Gene, fixed: Values | None = None, like: Optimum | None = None) -> FittedPair:
    """The same test on `gene`, whose data, tree, labels and modifiers may all differ. Branch lengths are estimated.

    `fixed` replaces the shared parameters that the models hold. `like` is another null's fit with the same modifiers.
    """
    null_objective, objective = _objectives(pair, gene, fixed)
    is_same_tree = np.array_equal(gene.tree.parents, pair.gene.tree.parents)
    has_new_rates = gene.modifiers.rate_classes > pair.gene.modifiers.rate_classes
    even_rates = gene.modifiers.site_rate_starts()[0] if has_new_rates else {}

    before = pair.null.estimate
    kappa = {"kappa": before.values["kappa"]} if "kappa" in before.values else {}
    values = {**gene.starting_rates, **gene.modifiers.starts(**kappa), **before.values, **even_rates}
    start = Estimate(values, before.lengths if is_same_tree else parsimony_lengths(gene))
    if like and not np.array_equal(gene.tree.parents, like.objective.likelihood.gene.tree.parents):
        like = None
    if like:
        start = Estimate({**values, **_shared_values(like)}, like.estimate.lengths)
    null = _climbed(null_objective, start, like or pair.null, has_new_rates)

    # The alternative keeps its own classes, and moves in all else as the null has.
    own = pair.alternative.estimate
    lengths = null.estimate.lengths
    if is_same_tree:
        lengths = np.maximum(own.lengths + lengths - before.lengths, lengths / 2)
    start = Estimate({**own.values, **_shared_values(null), **even_rates}, lengths)
    alternative = _climbed(objective, start, null, has_new_rates, to_beat=null.lnL + _WORTH_FOLLOWING)
    return _finished(_mended(FittedPair(pair.nested, null, alternative)))


def _shared_values(optimum: Optimum) -> dict[str, float]:
    return {name: optimum.estimate.values[name] for name in optimum.objective.likelihood.gene.rate_parameters}


def _objectives(pair: FittedPair, gene: Gene, fixed: Values | None) -> list[Objective]:
    likelihoods: dict[bytes, MixtureLikelihood] = {}
    objectives = []
    for model in (pair.null.objective.model, pair.alternative.objective.model):
        labels = model.branch_labels(gene.tree.labels)
        if labels.tobytes() not in likelihoods:
            likelihoods[labels.tobytes()] = MixtureLikelihood(gene, labels)
        if fixed is not None:
            own = {name: value for name, value in model.fixed.items() if not is_shared(name)}
            model = replace(model, fixed={**own, **fixed})
        objectives.append(Objective(likelihoods[labels.tobytes()], model, held_lengths=None))
    return objectives


def _climbed(
    objective: Objective, start: Estimate, guide: Optimum, has_new_rates: bool, to_beat: float = -np.inf
) -> Optimum:
    """The nearest optimum or, if the site rates are new to this test, the best that their search leads to."""
    climb = partial(refine, objective, to_beat=to_beat, tolerance=ROUGH)
    if not has_new_rates:
        return climb(start, guide=guide)
    optimum = climb(searched_site_rates(objective, start).estimate, guide=guide)
    found = searched_site_rates(objective, optimum.estimate)
    if found.lnL > optimum.lnL + _WORTH_A_CLIMB:
        return optimum.or_better(climb(found.estimate, guide=optimum))
    return optimum


def _mended(pair: FittedPair) -> FittedPair:
    """Each model refitted from the other's estimates, if those show that it stopped at a lower optimum."""
    nested, null, alternative = pair
    if pair.statistic < max(_IN_DOUBT):
        alternative = _or_from_best(alternative, _null_with_new_class(pair))
    found = alternative.estimate
    null = _or_from_best(null, [Estimate({**null.estimate.values, **nested.project(found.values)}, found.lengths)])
    return FittedPair(nested, null, alternative)


def _finished(pair: FittedPair) -> FittedPair:
    """The pair, with both climbs taken further if its statistic is in doubt."""
    lowest, highest = _IN_DOUBT
    if not lowest < pair.statistic < highest:
        return pair
    return FittedPair(pair.nested, continued(pair.null, _FINE), continued(pair.alternative, _FINE))


def _or_from_best(optimum: Optimum, starts: list[Estimate]) -> Optimum:
    """The fit, or the one from the best of these starts if that is already higher."""
    objective = optimum.objective
    values = [objective.value(objective.coordinates(start)) for start in starts]
    if not max(values) > optimum.lnL + _WORTH_A_CLIMB:
        return optimum
    return refine(objective, starts[int(np.argmax(values))], tolerance=ROUGH, guide=optimum)


def _null_with_new_class(pair: FittedPair) -> list[Estimate]:
    """The null's fit as a point of the alternative: as it is, and with a few selected classes in turn."""
    objective = pair.alternative.objective
    space = objective.model.space
    values = {**pair.alternative.estimate.values, **pair.nested.embed(pair.null.estimate.values)}
    plain = Estimate(values, pair.null.estimate.lengths)
    if not (space.omegas and objective.model.is_mixture):
        return [plain]
    added = (with_last_class(space, values, omega, share, space.omegas[-1]) for omega, share in _NEW_CLASSES)
    return [plain, *(_at_same_synonymous_lengths(objective, plain, own) for own in added)]


def _at_same_synonymous_lengths(objective: Objective, estimate: Estimate, values: dict[str, float]) -> Estimate:
    """Other values, with the lengths that leave the other classes' rates of change as they were."""
    gene = objective.likelihood.gene
    odds = gene.nonsynonymous_odds(gene.rates_of(values))

    def mean_rates(own: Estimate) -> Floats:
        return 1 + odds * objective.expand(objective.coordinates(own)).mixture.mean_omegas

    moved = replace(estimate, values=values)
    stretches = mean_rates(moved) / mean_rates(estimate)
    return replace(moved, lengths=estimate.lengths * stretches[objective.likelihood.labels])
