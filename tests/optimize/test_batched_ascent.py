"""optax's climbs, on a problem that steps up the gradient alone cannot solve in time."""

import numpy as np
from scipy import optimize

from jaxbeb.optimize.batched_ascent import batched_ascent

N_CLIMBS, SIZE = 3, 6


def test_each_climb_follows_its_own_narrow_ridge_to_scipys_bounded_optimum():
    rng = np.random.default_rng(0)
    rotations = np.linalg.qr(rng.normal(size=(N_CLIMBS, SIZE, SIZE)))[0]
    matrices = np.geomspace(1, 300, SIZE)[:, None] * rotations  # curvatures five orders of magnitude apart
    upper = np.full((N_CLIMBS, SIZE), 4.0)
    peaks = rng.uniform(1, 3, upper.shape)
    peaks[0, 0] = -1.0  # outside the box
    targets = np.einsum("cij,cj->ci", matrices, peaks)

    def function(point, data):
        matrix, target = data
        return -((matrix @ point - target) ** 2).sum() / 2

    ends = batched_ascent(function)(upper, upper / 8, (matrices**2).sum(1), (matrices, targets))
    expected = [optimize.lsq_linear(*data, (0, 4), method="bvls").x for data in zip(matrices, targets, strict=True)]
    assert expected[0].min() == 0
    np.testing.assert_allclose(ends, expected, atol=1e-3)
