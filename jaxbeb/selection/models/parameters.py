"""Kinds of parameter, and the box of coordinates in which they are optimised.

A coordinate is a shifted logarithm (or logit) that starts at 0. Ridges on which a product stays constant are
then nearly straight, and yet a bound, where estimates often lie, is reached in a finite step.
"""

import math
import string
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxbeb.core.arrays import Floats

Number = Any  # a float, a NumPy array, a Jet or a JAX tracer: anything with arithmetic
Values = Mapping[str, float]
Expm1 = Callable[[Number], Number]

_SMALLEST_OMEGA = 1e-6  # codeml's
_LARGEST_TYPICAL_OMEGA = 30.0
_OMEGA_SHIFT = 0.02  # below this an omega's coordinate is linear, since such omegas all mean "hardly any change"
_ROUNDING = 1e-14  # in a sum of proportions
_ON_BOUND = 1e-9  # a value this close to a bound is reported as on it


@dataclass(frozen=True)
class Positive:
    """A parameter between two positive bounds. The search for the optimum draws from the `typical` range."""

    lower: float
    upper: float
    typical: tuple[float, float]
    shift: float = 0.0

    @property
    def extent(self) -> float:
        return self.coordinate(self.upper)

    def coordinate(self, value: float) -> float:
        return math.log((min(max(value, self.lower), self.upper) + self.shift) / (self.lower + self.shift))

    def value(self, coordinate: Number, expm1: Expm1) -> Number:
        return self.lower + (self.lower + self.shift) * expm1(coordinate)


class Omega(Positive):
    """A dN/dS ratio. As in codeml, a lower bound of 0 stands for 1e-6."""

    def __init__(self, lower: float = 0.0, upper: float = 999.0) -> None:
        lower = max(lower, _SMALLEST_OMEGA)
        typical = lower, min(upper, max(_LARGEST_TYPICAL_OMEGA, 2 * lower))
        super().__init__(lower, upper, typical, _OMEGA_SHIFT)


@dataclass(frozen=True)
class Proportion:
    """The share of sites in a class.

    Proportions whose names differ only in their number, as p0 and p1 do, form a `Simplex`: they sum to at most 1, and
    the rest is the last class.
    """

    lower = 0.0
    upper = 1.0
    typical = (0.01, 0.95)
    _ODDS = 100.0  # the coordinate is a logit between odds of about 1:100 and 100:1, and linear beyond
    # No share takes quite everything, so ratios such as p0 / (p0 + p1) stay defined.
    _MOST = 1 - 1e-10

    @property
    def extent(self) -> float:
        return 2 * math.log(self._ODDS)

    def coordinate(self, value: float) -> float:
        share = min(max(value / self._MOST, 0.0), 1.0)
        return math.log((1 + (self._ODDS - 1) * share) * self._ODDS / (self._ODDS - (self._ODDS - 1) * share))

    def value(self, coordinate: Number, expm1: Expm1) -> Number:
        rise = expm1(coordinate)
        return rise / (rise + (1 + self._ODDS)) * (self._MOST * self._ODDS / (self._ODDS - 1))


Parameter = Positive | Proportion
KAPPA = Positive(1e-4, 999, typical=(1, 5))
CODON_RATIO = Positive(math.exp(-29), math.exp(29), typical=(0.5, 2), shift=1e-3)
LONGEST_BRANCH = 50.0
LENGTH_SCALE = "length_scale"  # multiplies branch lengths that are proportional to the tree's


class Simplex:
    """Proportions that add up to 1. All but the last are parameters, named by a stem and a number from 0.

    They are broken off a stick from the last class backwards, so that one coordinate alone empties it.
    """

    def __init__(self, stem: str, parameters: Sequence[str], fixed: Values) -> None:
        self.stem = stem
        self.parameters = list(parameters)
        self.last = f"{stem}{len(parameters)}"
        self.free = [name for name in parameters if name not in fixed]
        self.stick = 1.0 - sum(fixed.get(name, 0.0) for name in parameters)  # what the fixed ones leave

    @property
    def names(self) -> list[str]:
        return [*self.parameters, self.last]

    def _breaks(self) -> list[tuple[str, str]]:
        """(the parameter whose coordinate makes the break, the proportion that is broken off)."""
        return list(zip(self.free, [*self.free[1:], self.last], strict=False))[::-1]

    def proportions(self, fractions: Mapping[str, Number]) -> dict[str, Number]:
        """The free proportions and the last, from the fraction of the stick that each break takes."""
        proportions: dict[str, Number] = {}
        stick = self.stick
        for name, piece in self._breaks():
            proportions[piece] = stick * fractions[name]
            stick = stick - proportions[piece]
        proportions[self.free[0] if self.free else self.last] = stick
        return proportions

    def fractions(self, proportions: Values) -> dict[str, float]:
        """The inverse of `proportions`. Those that overfill the stick are scaled down."""
        pieces = {name: proportions[name] for name in self.free}
        rest = self.stick - sum(pieces.values())
        pieces[self.last] = 0.0 if rest < _ROUNDING else rest
        fractions = {}
        for name, piece in self._breaks():
            stick = sum(pieces.values())
            fractions[name] = pieces.pop(piece) / stick if stick > 0 else 0.5
        return fractions


class ParameterSpace:
    """The map between a model's values and the coordinates of its free parameters."""

    def __init__(self, parameters: Mapping[str, Parameter], fixed: Values) -> None:
        self.free = {name: kind for name, kind in parameters.items() if name not in fixed}
        self.fixed = dict(fixed)
        self.omegas = [name for name, kind in self.free.items() if isinstance(kind, Omega)]
        self.upper = np.array([kind.extent for kind in self.free.values()])
        by_stem = defaultdict(list)
        for name, kind in parameters.items():
            if isinstance(kind, Proportion):
                by_stem[name.rstrip(string.digits)].append(name)
        self.simplexes = [Simplex(stem, names, fixed) for stem, names in by_stem.items()]
        self.proportions = [name for simplex in self.simplexes for name in simplex.names]

    def __len__(self) -> int:
        return len(self.free)

    def values(self, coordinates: Any, expm1: Expm1 = np.expm1) -> dict[str, Number]:
        """Every parameter's value, and each last proportion. `coordinates[i]` may be any kind of Number."""
        free = {name: kind.value(coordinates[i], expm1) for i, (name, kind) in enumerate(self.free.items())}
        values = free | self.fixed
        for simplex in self.simplexes:
            values |= simplex.proportions(free)
        return values

    def coordinates(self, values: Values) -> Floats:
        """The point of the box nearest to `values`."""
        free = {name: values[name] for name in self.free}
        for simplex in self.simplexes:
            free |= simplex.fractions(values)
        return np.clip([kind.coordinate(free[name]) for name, kind in self.free.items()], 0.0, self.upper)

    def with_last_proportions(self, values: Values) -> dict[str, float]:
        """The values, and the proportion that they leave to the last class of each simplex."""
        last = {simplex.last: 1 - sum(values[name] for name in simplex.parameters) for simplex in self.simplexes}
        return {**values, **last}

    def typical_box(self) -> tuple[Floats, Floats]:
        """The lower and upper coordinates of the parameters' typical ranges."""
        lower, upper = np.reshape([list(map(kind.coordinate, kind.typical)) for kind in self.free.values()], (-1, 2)).T
        return lower, upper

    def settled_values(self, coordinates: Floats) -> dict[str, float]:
        """Values as floats, exactly on a bound where the coordinate is."""
        values = {name: float(value) for name, value in self.values(coordinates).items()}
        for (name, kind), coordinate in zip(self.free.items(), coordinates, strict=True):
            if isinstance(kind, Positive) and coordinate >= kind.extent:
                values[name] = float(kind.upper)
        return values

    def bound_reached(self, name: str, value: float) -> str | None:
        """Which bound, "lower" or "upper", a free parameter or a last proportion lies on, if any."""
        if isinstance(kind := self.free.get(name), Positive):
            lower, upper = kind.lower, kind.upper
        else:
            lower, upper = 0.0, next(simplex.stick for simplex in self.simplexes if name in simplex.names)
        if value <= lower + _ON_BOUND:
            return "lower"
        return "upper" if value >= upper - _ON_BOUND else None
