"""A model's log-likelihood as a function of one vector of coordinates in a box."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbeb.core.arrays import Flags, Floats
from jaxbeb.optimize import jets
from jaxbeb.optimize.jets import Jet
from jaxbeb.optimize.layout import Layout
from jaxbeb.selection.likelihood.beta import median_classes
from jaxbeb.selection.likelihood.mixture import Mixture, MixtureLikelihood
from jaxbeb.selection.likelihood.site_rates import SiteRates
from jaxbeb.selection.likelihood.substitution import Rates
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.parameters import LENGTH_SCALE, LONGEST_BRANCH, ParameterSpace, Positive, Values


@dataclass(frozen=True, eq=False)
class Estimate:
    values: Values  # the model's parameters and the shared rate parameters, by name
    lengths: Floats


class Entries(NamedTuple):
    """All that a model's parameters decide of a `Mixture`. Gradients in them have the same form."""

    length_scale: Any  # []; multiplies branch lengths that are held
    proportions: Any  # [classes]
    omegas: Any  # [classes, labels]
    mean_omegas: Any  # [labels]
    rates: Rates
    site_rates: SiteRates

    def mixture(self, lengths: Floats) -> Mixture:
        return Mixture(self.proportions, self.omegas, self.mean_omegas, self.rates, lengths, self.site_rates)


class Expansion(NamedTuple):
    """A mixture and how it moves with the coordinates."""

    mixture: Mixture
    length_scale: float
    entries: list[Any]  # the flat `Entries`, as Jets and constants
    jacobian: Floats  # [entries, parameters]
    length_slopes: Floats  # [free lengths]; also their second derivatives


class Objective:
    """The coordinates are the model's free parameters, the free rate parameters, then any free branch lengths.

    A length t has the coordinate log(1 + t * codons), about the log of one more than its number of substitutions.
    """

    def __init__(
        self,
        likelihood: MixtureLikelihood,
        model: CodonModel,
        held_lengths: Floats | None,
        ranges: Mapping[str, Positive] | None = None,
    ) -> None:
        """`ranges` replace the rate parameters'. With one for LENGTH_SCALE, a free factor multiplies held lengths."""
        self.likelihood = likelihood
        self.model = model
        self.held_lengths = held_lengths
        self._ranges = ranges or {}
        gene = likelihood.gene
        table = np.zeros((model.n_classes, model.n_labels))
        site_rates = SiteRates(*np.zeros((2, gene.modifiers.rate_classes)))
        self.layout = Layout(Entries(1.0, table[:, 0], table, table[0], gene.substitution.start, site_rates))
        self.space = ParameterSpace({**model.parameters, **gene.rate_parameters, **self._ranges}, model.fixed)
        self.n_lengths = gene.tree.n_branches if held_lengths is None else 0
        self.shared_coordinates = list(self.space.free)[len(model.space) :], self.n_lengths
        self._codons = gene.coverage
        self.upper = np.append(self.space.upper, np.full(self.n_lengths, np.log1p(LONGEST_BRANCH * self._codons)))

    def holding(self, name: str, value: float) -> "Objective":
        """The same objective with one parameter fixed."""
        return Objective(self.likelihood, self.model.fix(**{name: value}), self.held_lengths, self._ranges)

    def coordinates(self, estimate: Estimate) -> Floats:
        lengths = np.log1p(estimate.lengths[: self.n_lengths] * self._codons)
        return np.minimum(np.append(self.space.coordinates(estimate.values), lengths), self.upper)

    def is_inside(self, point: Floats) -> Flags:
        return (point > 0) & (point < self.upper)

    def estimate(self, point: Floats) -> Estimate:
        values = self.space.settled_values(point[: len(self.space)])
        return Estimate(values, values.get(LENGTH_SCALE, 1.0) * self._lengths(point))

    def _lengths(self, point: Floats) -> Floats:
        if self.held_lengths is not None:
            return self.held_lengths
        free = point[len(self.space) :]
        return np.where(free < self.upper[len(self.space) :], np.expm1(free) / self._codons, LONGEST_BRANCH)

    def value_jets(self, point: Floats, second_order: bool = False) -> dict[str, Any]:
        """Every parameter's value by name: a Jet in the coordinates, or a constant if it is fixed."""
        return self.space.values(Jet.variables(point[: len(self.space)], second_order), Jet.expm1)

    def expand(self, point: Floats, second_order: bool = False) -> Expansion:
        values = self.value_jets(point, second_order)
        gene = self.likelihood.gene
        table = self.model.table(values, median_classes)
        entries = self.layout.elements(
            Entries(
                length_scale=values.get(LENGTH_SCALE, 1.0),
                proportions=table.proportions,
                omegas=table.omegas,
                mean_omegas=table.mean_omegas(),
                rates=jax.tree.map(values.__getitem__, gene.rate_names),
                site_rates=SiteRates(*gene.modifiers.site_rates(values)),
            )
        )
        flat, jacobian = jets.values_and_jacobian(entries, len(self.space))
        here = self.layout.unravel(flat)
        mixture = here.mixture(here.length_scale * self._lengths(point))
        length_slopes = np.exp(point[len(self.space) :]) / self._codons
        return Expansion(mixture, float(here.length_scale), entries, jacobian, length_slopes)

    def _push(self, expansion: Expansion, direction: Floats) -> Mixture:
        """A direction in the coordinates, as one in the mixture."""
        change = self.layout.unravel(expansion.jacobian @ direction[: len(self.space)])
        if self.held_lengths is None:
            return change.mixture(direction[len(self.space) :] * expansion.length_slopes)
        return change.mixture(change.length_scale * self.held_lengths)

    def _by_entry(self, gradient: Mixture) -> Floats:
        """A gradient in the mixture, as one in the flat `Entries`."""
        by_scale = 0.0 if self.held_lengths is None else gradient.lengths @ self.held_lengths
        return self.layout.ravel(
            Entries(
                by_scale,
                gradient.proportions,
                gradient.omegas,
                gradient.mean_omegas,
                gradient.rates,
                gradient.site_rates,
            )
        )

    def _pull(self, expansion: Expansion, gradient: Mixture) -> Floats:
        """A gradient in the mixture, as one in the coordinates."""
        by_length = gradient.lengths[: self.n_lengths] * expansion.length_slopes
        return np.append(self._by_entry(gradient) @ expansion.jacobian, by_length)

    def value(self, point: Floats) -> float:
        return float(self.likelihood.pattern_log_likelihoods(self.expand(point).mixture) @ self.likelihood.counts)

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        expansion = self.expand(point)
        value, gradient = self.likelihood.value_and_gradient(expansion.mixture)
        return value, self._pull(expansion, gradient)

    def derivatives(self, point: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """The gradient, and a function that multiplies by the exact Hessian."""
        expansion = self.expand(point, second_order=True)
        by_mixture = self.likelihood.value_and_gradient(expansion.mixture)[1]
        gradient = self._pull(expansion, by_mixture)
        count = len(self.space)
        bend_of_table = jets.weighted_hessian(expansion.entries, self._by_entry(by_mixture), count)

        def product(direction: Floats) -> Floats:
            inner = self.likelihood.hessian_product(expansion.mixture, self._push(expansion, direction))
            bend = np.append(bend_of_table @ direction[:count], gradient[count:] * direction[count:])
            return self._pull(expansion, inner) + bend

        return gradient, product

    def pattern_scores(self, point: Floats) -> Floats:
        """[coordinates, patterns]: the gradient of each pattern's log-likelihood."""
        expansion = self.expand(point)
        directions = (self._push(expansion, 1.0 * (np.arange(len(point)) == axis)) for axis in range(len(point)))
        scores = [self.likelihood.pattern_scores(expansion.mixture, direction) for direction in directions]
        return np.reshape(scores, (len(point), len(self.likelihood.counts)))
