"""A multivariate Student t that is fitted by its moments."""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from jaxbeb.core.arrays import Floats

DEGREES_OF_FREEDOM = 12


class Student(NamedTuple):
    centre: Floats
    root: Floats  # the Cholesky factor of its scale

    @classmethod
    def fitted(cls, samples: Floats) -> Self:
        centred = samples - samples.mean(0)
        covariance = centred.T @ centred / len(samples)
        return cls(samples.mean(0), np.linalg.cholesky(0.9 * covariance + np.diag(np.diag(covariance) / 1e3 + 1e-10)))

    @property
    def whitening(self) -> Floats:
        return np.asarray(np.linalg.inv(self.root), float)

    @property
    def log_constant(self) -> float:
        half, size = DEGREES_OF_FREEDOM / 2, len(self.centre) / 2
        constant = math.lgamma(half + size) - math.lgamma(half) - size * math.log(DEGREES_OF_FREEDOM * math.pi)
        return constant - float(np.log(np.diag(self.root)).sum())

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        spread = np.sqrt(DEGREES_OF_FREEDOM / rng.chisquare(DEGREES_OF_FREEDOM, (count, 1)))
        return self.centre + spread * rng.standard_normal((count, len(self.centre))) @ self.root.T

    def log_density(self, values: Floats) -> Floats:
        return self.log_constant + log_kernel(np, (values - self.centre) @ self.whitening.T, len(self.centre))


def log_kernel(xp: Any, whitened: Any, dimensions: Any) -> Any:
    return -(DEGREES_OF_FREEDOM + dimensions) / 2 * xp.log1p((whitened**2).sum(-1) / DEGREES_OF_FREEDOM)
