"""Fit a mixture exactly from the places that the search on a surface points to."""

import copy
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from jaxbeb.optimize.profile import DEVIATIONS, ROUGHLY
from jaxbeb.selection.fit.optimum import TOLERANCE, Optimum, WarmStart, refine
from jaxbeb.selection.fit.search import Candidate, Search
from jaxbeb.selection.fit.starting_lengths import rescaled, root_parts_labels, root_placements
from jaxbeb.selection.fit.surrogate import Centre, SurrogateTable
from jaxbeb.selection.likelihood.mixture import MixtureLikelihood
from jaxbeb.selection.likelihood.objective import Estimate, Objective
from jaxbeb.selection.models.catalog import catalog
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.parameters import Values

# A surface with labels is rougher, so it gets twice each of these.
RIVAL_MARGIN = 1.0  # optima that the search puts this close to its best are fitted too
MAX_RIVALS = 3
MISFIT = 2.0  # a surface that misjudges the best fit by this much is measured again there

# With no synonymous change omega is 999, and synonymous lengths are far from those of any null model.
_LARGEST_MEAN = 3.0


class Explorer:
    """Keeps one gene's surfaces, first measured at the one-ratio fit and then at better ones."""

    def __init__(self, one_ratio: Optimum, free_lengths: bool, warm_start: WarmStart) -> None:
        mixture, self._free_lengths, self._warm_start = one_ratio.mixture, free_lengths, warm_start
        self._unlabelled = one_ratio.objective.likelihood
        self._first_centre = Centre(mixture.rates, mixture.lengths, np.minimum(mixture.mean_omegas, _LARGEST_MEAN))
        self._surfaces = {self._unlabelled: [SurrogateTable(self._unlabelled, self._first_centre)]}
        self._searched: dict[CodonModel, Values] = {}
        self._summits: dict[CodonModel, list[Values]] = {}  # those of each fitted model that an interval could reach

    def forked(self) -> Self:
        """A copy whose new surfaces are its own."""
        other = copy.copy(self)
        other._surfaces, other._searched = dict(self._surfaces), dict(self._searched)
        other._summits = dict(self._summits)
        return other

    def best_fit(
        self, objective: Objective, fitted: Mapping[str, Optimum], guide: Optimum, also: Sequence[Values]
    ) -> Optimum:
        """Start from the nested models' optima and from `also`; `guide` gives the rates and the tree's shape."""
        model, likelihood = objective.model, objective.likelihood
        surfaces, roughness = self._surfaces_of(likelihood), min(model.n_labels, 2)
        known, margin = [*self._known_points(model, fitted), *also], RIVAL_MARGIN * roughness
        found = [candidate for surface in surfaces for candidate in self._search(surface, model).candidates(known)]
        first, *others = sorted(found, key=lambda candidate: -candidate.lnL)
        best = self._polished(objective, first, guide)
        height = min(first.lnL, best.lnL)  # the surface may have flattered its favourite
        rivals = [other for other in others[: MAX_RIVALS * roughness] if other.lnL > height - margin]
        # M0's tree is too far from any mixture's to show a class that gains only a little.
        if surfaces[0].centre is self._first_centre or abs(best.lnL - first.lnL) > MISFIT * roughness:
            surface = SurrogateTable(
                likelihood, Centre(best.mixture.rates, best.mixture.lengths, best.mixture.mean_omegas)
            )
            rivals += self._search(surface, model).rivals(best.estimate.values, known, margin)[:MAX_RIVALS]
            if len(surfaces) == 1 and best.mixture.mean_omegas.max() < _LARGEST_MEAN:
                self._surfaces[likelihood] = [surface]
        self._summits[model] = [one.values for one in (first, *others, *rivals) if one.lnL > height - 2 * DEVIATIONS**2]
        for rival in rivals:
            best = best.or_better(self._polished(objective, rival, best, best.lnL))
        return best

    def held_rival(
        self, objective: Objective, name: str, end: Optimum, bound: float, floor: float, thorough: bool
    ) -> Optimum | None:
        """A fit above `floor` with one parameter held at `bound`, or else as at `end`, if the search sees one.

        `end` is a fit at `floor` itself, and so shows where the surface puts that height. Unless `thorough`,
        the search starts only from the model's other optima.
        """
        reached = end.estimate
        surface, known = self._surfaces_of(objective.likelihood)[0], self._known_points(objective.model, {})
        known += self._summits.get(objective.model, [])
        at_end, at_bound = (objective.holding(name, value) for value in (reached.values[name], bound))
        search = self._search(surface, at_end.model)
        (near,) = search.candidates([reached.values], thorough=False)
        beyond = self._search(surface, at_bound.model).candidates([*known, reached.values], thorough=False)[:1]
        trials = [(at_bound, candidate) for candidate in beyond if candidate.lnL > near.lnL - RIVAL_MARGIN / 2]
        rivals = search.rivals(reached.values, known, RIVAL_MARGIN / 2, thorough)[:1]
        # The exact climb was rough, and may have stopped on a plateau that the search went on across.
        moved = at_end.model.space.coordinates(near.values) - at_end.model.space.coordinates(reached.values)
        trials += [(at_end, candidate) for candidate in [near] * bool(np.abs(moved).max() > 1) + rivals]
        fits = (self._polished(held, candidate, end, floor, ROUGHLY) for held, candidate in trials)
        return next((fit for fit in fits if fit.lnL > floor + 0.02), None)

    def _surfaces_of(self, likelihood: MixtureLikelihood) -> list[SurrogateTable]:
        if likelihood not in self._surfaces:
            shared = self._surfaces[self._unlabelled][0]
            rates, lengths, mean = shared.centre
            means = mean.repeat(likelihood.labels.max() + 1)
            self._surfaces[likelihood] = [
                SurrogateTable(likelihood, Centre(rates, placed, means), shared.unlabelled)
                for placed in (root_placements(likelihood, lengths) if self._free_lengths else [lengths])
            ]
        return self._surfaces[likelihood]

    def _known_points(self, model: CodonModel, fitted: Mapping[str, Optimum]) -> list[Values]:
        """The nested models' optima; site models that were not asked for are found on the surface alone."""
        known = []
        for nested in model.nested:
            null = catalog().get(nested.name)
            if nested.name in fitted:
                known.append(nested.embed(fitted[nested.name].estimate.values))
            elif null and null.is_mixture and null.n_labels == 1:
                if null not in self._searched:
                    search = self._search(self._surfaces[self._unlabelled][0], null)
                    self._searched[null] = search.candidates(self._known_points(null, {}))[0].values
                known.append(nested.embed(self._searched[null]))
        return [{**model.central_values, **values} for values in known]

    def _search(self, surface: SurrogateTable, model: CodonModel) -> Search:
        return Search(surface, model, self._free_lengths)

    def _polished(
        self,
        objective: Objective,
        candidate: Candidate,
        guide: Optimum,
        to_beat: float = -np.inf,
        tolerance: float = TOLERANCE,
    ) -> Optimum:
        """`guide` gives what the search held: the rates and, unless the root has a place, the tree's shape."""
        likelihood, lengths, base = objective.likelihood, candidate.lengths, guide.estimate
        if not root_parts_labels(likelihood):
            lengths = rescaled(base.lengths, likelihood.labels, like=lengths)
        return refine(
            objective,
            Estimate({**base.values, **candidate.values}, lengths),
            candidate.information,
            to_beat,
            tolerance,
            warm_start=self._warm_start,
            guide=guide,
        )
