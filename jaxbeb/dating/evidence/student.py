"""A multivariate Student t that is fitted by its moments."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from jaxbeb.core.arrays import Floats

DEGREES_OF_FREEDOM = 12
_SCALE = 0.9  # over the sample's covariance; 10 / 12 would match it, and a little wider is safer
# These keep the scale positive definite, even for a column that never varied.
_RIDGE_DIVISOR = 1e3
_LEAST_VARIANCE = 1e-10


class Student(NamedTuple):
    centre: Floats  # [dimensions]
    root: Floats  # [dimensions, dimensions]: the Cholesky factor of its scale

    @classmethod
    def fitted(cls, samples: Floats) -> Self:
        """Fit to [samples, dimensions]."""
        centred = samples - samples.mean(0)
        covariance = centred.T @ centred / len(samples)
        ridge = np.diag(np.diag(covariance) / _RIDGE_DIVISOR + _LEAST_VARIANCE)
        return cls(samples.mean(0), np.linalg.cholesky(_SCALE * covariance + ridge))

    @property
    def whitening(self) -> Floats:
        return np.asarray(np.linalg.inv(self.root), float)

    @property
    def log_constant(self) -> float:
        half = DEGREES_OF_FREEDOM / 2
        size = len(self.centre) / 2
        constant = math.lgamma(half + size) - math.lgamma(half) - size * math.log(DEGREES_OF_FREEDOM * math.pi)
        return constant - float(np.log(np.diag(self.root)).sum())

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        spread = np.sqrt(DEGREES_OF_FREEDOM / rng.chisquare(DEGREES_OF_FREEDOM, (count, 1)))
        return self.centre + spread * rng.standard_normal((count, len(self.centre))) @ self.root.T

    def log_density(self, values: Floats) -> Floats:
        return self.log_constant + log_kernel(np, (values - self.centre) @ self.whitening.T, len(self.centre))


def log_kernel(xp: Any, whitened: Any, dimensions: Any) -> Any:
    """The log density of [..., dimensions] whitened values, but for its constant. `xp` is NumPy or jax.numpy."""
    return -(DEGREES_OF_FREEDOM + dimensions) / 2 * xp.log1p((whitened**2).sum(-1) / DEGREES_OF_FREEDOM)
