"""Kinds of parameter, and the box of coordinates in which they are optimised.

A coordinate is a shifted logarithm (or logit) that starts at 0. Ridges on which a product stays constant are
then nearly straight, and yet a bound, where estimates often lie, is reached in a finite step.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxbeb.core.arrays import Floats

Number = Any  # a float, a NumPy array, a Jet or a JAX tracer: anything with arithmetic
Values = Mapping[str, float]
Expm1 = Callable[[Number], Number]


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
        lower = max(lower, 1e-6)
        super().__init__(lower, upper, typical=(lower, min(upper, max(30.0, 2 * lower))), shift=0.02)


@dataclass(frozen=True)
class Proportion:
    """The share of sites in a class. A model's proportions sum to at most 1; the rest is the last class."""

    lower = 0.0
    upper = 1.0
    typical = (0.01, 0.95)
    _ODDS = 100.0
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
FREQUENCY_PREFIXES = ("freq_", "fitness_")  # which of these exist depends on the data, so the fit checks them


def is_shared(name: str) -> bool:
    """Whether a parameter belongs to the substitution model, which all codon models have."""
    return name == "kappa" or name.startswith(FREQUENCY_PREFIXES)


class ParameterSpace:
    """The map between a model's values and the coordinates of its free parameters.

    Proportions are broken off a stick from the last class backwards, so that one coordinate alone empties it.
    """

    def __init__(self, parameters: Mapping[str, Parameter], fixed: Values) -> None:
        self.free = {name: kind for name, kind in parameters.items() if name not in fixed}
        self.fixed = dict(fixed)
        self.omegas = [name for name, kind in self.free.items() if isinstance(kind, Omega)]
        self.upper = np.array([kind.extent for kind in self.free.values()])
        shares = [name for name, kind in parameters.items() if isinstance(kind, Proportion)]
        self.last_proportion = f"p{len(shares)}" if shares else None
        self.proportions = [*shares, self.last_proportion] if self.last_proportion else []
        self.free_shares = [name for name in shares if name in self.free]
        self._stick = 1.0 - sum(fixed.get(name, 0.0) for name in shares)

    def __len__(self) -> int:
        return len(self.free)

    def _breaks(self) -> list[tuple[str, str]]:
        """(the parameter whose coordinate makes the break, the proportion that is broken off)."""
        pieces = [*self.free_shares[1:], self.last_proportion or ""]
        return list(zip(self.free_shares, pieces, strict=False))[::-1]

    def values(self, coordinates: Any, expm1: Expm1 = np.expm1) -> dict[str, Number]:
        """Every parameter's value, and the last proportion. `coordinates[i]` may be any kind of Number."""
        own = {name: kind.value(coordinates[i], expm1) for i, (name, kind) in enumerate(self.free.items())}
        values, stick = own | self.fixed, self._stick
        for name, piece in self._breaks():
            values[piece] = stick * own[name]
            stick = stick - values[piece]
        if self.last_proportion:
            values[self.free_shares[0] if self.free_shares else self.last_proportion] = stick
        return values

    def coordinates(self, values: Values) -> Floats:
        """The point of the box nearest to `values`. Proportions that overfill the stick are scaled down."""
        own = {name: values[name] for name in self.free}
        if self.last_proportion:
            pieces = {name: own[name] for name in self.free_shares}
            pieces[self.last_proportion] = max(self._stick - sum(pieces.values()), 0.0)
            if pieces[self.last_proportion] < 1e-14:  # rounding in the sum
                pieces[self.last_proportion] = 0.0
            for name, piece in self._breaks():
                stick = sum(pieces.values())
                own[name] = pieces.pop(piece) / stick if stick > 0 else 0.5
        return np.clip([kind.coordinate(own[name]) for name, kind in self.free.items()], 0.0, self.upper)

    def typical_box(self) -> tuple[Floats, Floats]:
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
        """Which bound, "lower" or "upper", a free parameter or the last proportion lies on, if any."""
        kind = self.free.get(name, Proportion())
        lower, upper = (kind.lower, kind.upper) if isinstance(kind, Positive) else (0.0, self._stick)
        return "lower" if value <= lower + 1e-9 else "upper" if value >= upper - 1e-9 else None
