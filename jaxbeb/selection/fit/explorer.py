"""Fit a mixture exactly from the places that the search on a surrogate table points to."""

import copy
from collections.abc import Mapping, Sequence
from itertools import chain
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

# A table with labels is rougher, so it gets twice each of these.
RIVAL_MARGIN = 1.0  # optima that the search puts this close to its best are fitted too
MAX_RIVALS = 3
MISFIT = 2.0  # a table that misjudges the best fit by this much is measured again there

# With no synonymous change omega is 999, and synonymous lengths are far from those of any null model.
_LARGEST_MEAN = 3.0

# For the ends of intervals
_WITHIN_REACH = 2 * DEVIATIONS**2  # optima this far below the best, four times an interval's fall, may lie in one
_HELD_MARGIN = RIVAL_MARGIN / 2
_PLATEAU_WIDTH = 1.0  # in any coordinate; a search that moves further from an exact fit has crossed a plateau
_CLEARLY_ABOVE = 0.02  # a rival must pass the interval's floor by more than the error of a rough climb


class Explorer:
    """Keeps one gene's surrogate tables, first measured at the one-ratio fit and then at better ones."""

    def __init__(self, one_ratio: Optimum, free_lengths: bool, warm_start: WarmStart) -> None:
        self._free_lengths = free_lengths
        self._warm_start = warm_start
        self._unlabelled = one_ratio.objective.likelihood
        mixture = one_ratio.mixture
        self._first_centre = Centre.at(mixture)._replace(mean_omegas=np.minimum(mixture.mean_omegas, _LARGEST_MEAN))
        centres = [self._first_centre]
        if mixture.mean_omegas.max() > _LARGEST_MEAN:  # either table can show an optimum that the other hides
            centres.append(Centre.at(mixture))
        self._surrogates = {self._unlabelled: [SurrogateTable(self._unlabelled, centre) for centre in centres]}
        self._searched: dict[CodonModel, Values] = {}  # the optimum on the table, of nested models that are not fitted
        self._other_optima: dict[CodonModel, list[Values]] = {}  # of each fitted model, that an interval could reach

    def forked(self) -> Self:
        """A copy whose new tables are its own."""
        other = copy.copy(self)
        other._surrogates = dict(self._surrogates)
        other._searched = dict(self._searched)
        other._other_optima = dict(self._other_optima)
        return other

    def best_fit(
        self, objective: Objective, fitted: Mapping[str, Optimum], guide: Optimum, also: Sequence[Values]
    ) -> Optimum:
        """The best exact fit from the search's candidates.

        The search starts from the nested models' optima and from `also`; `guide` gives the rates and the tree's shape.
        """
        model = objective.model
        likelihood = objective.likelihood
        surrogates = self._surrogates_of(likelihood)
        roughness = min(model.n_labels, 2)
        margin = RIVAL_MARGIN * roughness
        known = [*self._known_points(model, fitted), *also]
        by_table = [self._search(table, model).candidates(known) for table in surrogates]
        first, *others = sorted(chain(*by_table), key=lambda candidate: -candidate.lnL)
        best = self._refined(objective, first, guide)
        height = min(first.lnL, best.lnL)  # the table may have flattered its favourite
        rivals = [other for other in others[: MAX_RIVALS * roughness] if other.lnL > height - margin]
        # M0's tree is too far from any mixture's to show a class that gains only a little.
        if surrogates[0].centre is self._first_centre or abs(best.lnL - first.lnL) > MISFIT * roughness:
            mixture = best.mixture
            remeasured = SurrogateTable(likelihood, Centre.at(mixture))
            rivals += self._search(remeasured, model).rivals(best.estimate.values, known, margin)[:MAX_RIVALS]
            if len(surrogates) == 1 and mixture.mean_omegas.max() < _LARGEST_MEAN:
                self._surrogates[likelihood] = [remeasured]
        self._other_optima[model] = [
            one.values for one in (first, *others, *rivals) if one.lnL > height - _WITHIN_REACH
        ]
        for rival in rivals:
            best = best.or_better(self._refined(objective, rival, best, best.lnL))
        if likelihood is self._unlabelled:
            # Tables measured at different omegas disagree on heights, so neither can rule out the other's favourite.
            for favourite, *_ in by_table:
                if favourite is not first:
                    best = best.or_better(self._refined(objective, favourite, guide))
        return best

    def held_rival(
        self, objective: Objective, name: str, end: Optimum, bound: float, floor: float, thorough: bool
    ) -> Optimum | None:
        """A fit above `floor` with one parameter held at `bound`, or else as at `end`, if the search sees one.

        `end` is a fit at `floor` itself, and so shows where the table puts that height. Unless `thorough`,
        the search starts only from the model's other optima.
        """
        reached = end.estimate
        surrogate = self._surrogates_of(objective.likelihood)[0]
        known = self._known_points(objective.model, {}) + self._other_optima.get(objective.model, [])
        at_end = objective.holding(name, reached.values[name])
        at_bound = objective.holding(name, bound)
        search = self._search(surrogate, at_end.model)
        (near,) = search.candidates([reached.values], thorough=False)

        trials = []
        beyond = self._search(surrogate, at_bound.model).candidates([*known, reached.values], thorough=False)[0]
        if beyond.lnL > near.lnL - _HELD_MARGIN:
            trials.append((at_bound, beyond))
        # The exact climb was rough, and may have stopped on a plateau that the search went on across.
        moved = at_end.model.space.coordinates(near.values) - at_end.model.space.coordinates(reached.values)
        if np.abs(moved).max() > _PLATEAU_WIDTH:
            trials.append((at_end, near))
        if rivals := search.rivals(reached.values, known, _HELD_MARGIN, thorough):
            trials.append((at_end, rivals[0]))
        fits = (self._refined(held, candidate, end, floor, ROUGHLY) for held, candidate in trials)
        return next((fit for fit in fits if fit.lnL > floor + _CLEARLY_ABOVE), None)

    def _surrogates_of(self, likelihood: MixtureLikelihood) -> list[SurrogateTable]:
        """The tables for these labels: usually one, and one for each place that a root between labels may take."""
        if likelihood not in self._surrogates:
            shared = self._surrogates[self._unlabelled][0]
            rates, lengths, mean, site_rates = shared.centre
            means = mean.repeat(likelihood.labels.max() + 1)
            self._surrogates[likelihood] = [
                SurrogateTable(likelihood, Centre(rates, placed, means, site_rates), shared.unlabelled)
                for placed in (root_placements(likelihood, lengths) if self._free_lengths else [lengths])
            ]
        return self._surrogates[likelihood]

    def _known_points(self, model: CodonModel, fitted: Mapping[str, Optimum]) -> list[Values]:
        """The nested models' optima; site models that were not asked for are found on the table alone."""
        known = []
        for nested in model.nested:
            null = catalog().get(nested.name)
            if nested.name in fitted:
                known.append(nested.embed(fitted[nested.name].estimate.values))
            elif null and null.is_mixture and null.n_labels == 1:
                if null not in self._searched:
                    search = self._search(self._surrogates[self._unlabelled][0], null)
                    self._searched[null] = search.candidates(self._known_points(null, {}))[0].values
                known.append(nested.embed(self._searched[null]))
        return [{**model.central_values, **values} for values in known]

    def _search(self, surrogate: SurrogateTable, model: CodonModel) -> Search:
        return Search(surrogate, model, self._free_lengths)

    def _refined(
        self,
        objective: Objective,
        candidate: Candidate,
        guide: Optimum,
        to_beat: float = -np.inf,
        tolerance: float = TOLERANCE,
    ) -> Optimum:
        """The exact fit that starts from a candidate.

        `guide` gives what the search held: the rates and, unless the root has a place, the tree's shape.
        """
        likelihood = objective.likelihood
        base = guide.estimate
        lengths = candidate.lengths
        if not root_parts_labels(likelihood):
            lengths = rescaled(base.lengths, likelihood.labels, like=lengths)
        return refine(
            objective,
            Estimate({**base.values, **candidate.values}, lengths),
            candidate.information(),
            to_beat,
            tolerance,
            warm_start=self._warm_start,
            guide=guide,
        )
