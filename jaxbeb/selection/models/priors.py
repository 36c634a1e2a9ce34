"""Priors for Bayes empirical Bayes, and their grids (Yang, Wong and Nielsen 2005)."""

import math
import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from jaxbeb.core.arrays import Floats

_QUADRATURE_NODES = 64  # across one triangle of the grid


def midpoints(size: int) -> Floats:
    """The middles of `size` equal parts of (0, 1)."""
    return (np.arange(size) + 0.5) / size


def beta_masses(p: Floats | float, q: Floats | float, size: int) -> list[Floats]:
    """The probability that beta(p, q) gives to each of `size` equal parts of (0, 1)."""
    from scipy.special import betainc

    edges = np.linspace(0, 1, size + 1)
    # Past the mean, differences of the upper tail keep the digits that differences near 1 would lose.
    return [
        np.where(
            low * (p + q) < p,
            betainc(p, q, high) - betainc(p, q, low),
            betainc(q, p, 1 - low) - betainc(q, p, 1 - high),
        )
        for low, high in pairwise(edges)
    ]


@dataclass(frozen=True)
class Uniform:
    lower: float
    upper: float

    dimensions = 1

    def __post_init__(self) -> None:
        if not 0 <= self.lower < self.upper < math.inf:
            raise ValueError(f"{self} needs 0 <= lower < upper")

    def __str__(self) -> str:
        return f"uniform({self.lower:.15g},{self.upper:.15g})"

    def grid(self, size: int) -> tuple[Floats, Floats]:
        """Points [n, dimensions] and their probabilities."""
        return self.lower + (self.upper - self.lower) * midpoints(size)[:, None], np.full(size, 1 / size)

    def misses(self, estimate: float) -> bool:
        """Whether an estimate lies outside the range."""
        return not self.lower <= estimate <= self.upper


class ExtensibleUniform(Uniform):
    """A default prior on an omega, which BEB widens if the estimate lies above it."""

    def misses(self, estimate: float) -> bool:
        """Whether an estimate lies above the range. The lower end stands for 0, so none lies below."""
        return estimate > self.upper


class LogSpacedUniform(Uniform):
    """The same density on cells of equal width in log(1 + omega), so that a wide range still tells 1 from 5."""

    def grid(self, size: int) -> tuple[Floats, Floats]:
        low, high = np.log1p([self.lower, self.upper])
        edges = np.expm1(np.linspace(low, high, size + 1))
        centres = np.expm1(low + (high - low) * midpoints(size))
        return centres[:, None], np.diff(edges) / (self.upper - self.lower)


class FineNearOne(Uniform):
    """The same density on cells that widen from the lower end, so that an omega of 1.2 is told from 1 and from 1.5."""

    def grid(self, size: int) -> tuple[Floats, Floats]:
        edges = self.lower + (self.upper - self.lower) * np.linspace(0, 1, size + 1) ** 2
        return (edges[:-1] + edges[1:])[:, None] / 2, np.diff(edges) / (self.upper - self.lower)


@dataclass(frozen=True, init=False)
class Dirichlet:
    """Over two or three proportions. Dirichlet(2, 1) is the paper's density 2 p0."""

    concentrations: tuple[float, ...]

    def __init__(self, *concentrations: float) -> None:
        object.__setattr__(self, "concentrations", concentrations)
        if len(concentrations) not in (2, 3) or not all(0.01 <= value <= 1000 for value in concentrations):
            raise ValueError(f"{self} needs two or three numbers, each from 0.01 to 1000")

    def __str__(self) -> str:
        return f"dirichlet({','.join(f'{value:.15g}' for value in self.concentrations)})"

    @property
    def dimensions(self) -> int:
        return len(self.concentrations) - 1

    def grid(self, size: int) -> tuple[Floats, Floats]:
        """Points [n, dimensions] and their probabilities: the whole mass of each cell, as in the paper's figure 1."""
        if self.dimensions == 1:
            a, b = self.concentrations
            return midpoints(size)[:, None], np.array(beta_masses(a, b, size))
        index = np.arange(size**2)  # equations 8 and 9
        row = np.sqrt(index).astype(int)
        column, inverted = np.divmod(index - row**2, 2)
        corners = np.stack([column, size - 1 - row], 1)
        points = (1 + 3 * corners + inverted[:, None]) / (3 * size)
        if set(self.concentrations) == {1}:
            return points, np.full(size**2, 1 / size**2)
        masses = self._triangle_masses(corners, inverted.astype(bool), size)
        return points, masses / masses.sum()

    def _triangle_masses(self, corners: Floats, inverted: np.ndarray, size: int) -> Floats:
        """Each triangle's probability.

        The integral is over p0's quantiles and exact in p1, so a density that is infinite on an edge is no trouble.
        """
        from scipy.special import betainc, betaincinv

        a, b, c = self.concentrations
        nodes, weights = np.polynomial.legendre.leggauss(_QUADRATURE_NODES)
        left, bottom = corners.T[:, :, None] / size
        low, high = betainc(a, b + c, left), betainc(a, b + c, left + 1 / size)
        p0 = np.clip(betaincinv(a, b + c, low + (high - low) * (nodes + 1) / 2), left, left + 1 / size)
        slanted = bottom + 1 / size - (p0 - left)
        level = np.where(inverted[:, None], bottom + 1 / size, bottom)
        slanted_share, level_share = (
            betainc(b, c, np.clip(p1 / np.maximum(1 - p0, 1e-300), 0, 1)) for p1 in (slanted, level)
        )
        on_long_edge = ~inverted & (corners.sum(1) == size - 1)
        slanted_share[on_long_edge] = 1.0
        return np.abs(slanted_share - level_share) @ weights * (high - low)[:, 0]


Prior = Uniform | Dirichlet


def parse_prior(text: str) -> Prior:
    """Read "uniform(1,21)", "dirichlet(2,1,1)" or "beta(2,1)", which is the Dirichlet over two proportions."""
    number = r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?\s*"
    if found := re.fullmatch(rf"\s*([a-z]+)\s*\(({number}(?:,{number})+)\)\s*", text.lower()):
        family = found[1]
        numbers = [float(item) for item in found[2].split(",")]
        if family in ("uniform", "u") and len(numbers) == 2:
            return Uniform(*numbers)
        if family == "dirichlet" or (family == "beta" and len(numbers) == 2):
            return Dirichlet(*numbers)
    raise ValueError(
        f"{text!r:.60} is not a prior; write 'uniform(LOW,HIGH)', 'beta(A,B)' or 'dirichlet(A,B,C)', in quotes"
    )
