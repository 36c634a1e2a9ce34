"""The optimiser, Schur complements and null distributions, on problems with known answers."""

import numpy as np
import pytest
from scipy import optimize

from jaxbeb.optimize.ascent import AscentResult, Curvature, Evaluation, best_step, climb, follow, follow_together
from jaxbeb.optimize.information import corrected, profile_information, standard_errors
from jaxbeb.optimize.profile import interval_end
from jaxbeb.selection.fit.ratio_tests import holm, p_value


def maximum_of(function, start, lower, upper, **options):
    def evaluate(point):
        return Evaluation(*function(point), lambda: Curvature.of_diagonal(np.ones(len(point))))

    return follow(climb(np.array(start, float), np.array(lower), np.array(upper), 1e-12, **options), evaluate)


def valley(point):
    return -optimize.rosen(point), -optimize.rosen_der(point)


@pytest.mark.parametrize("seed", range(20))
def test_bounded_least_squares_ends_exactly_on_scipys_bounds(seed):
    rng = np.random.default_rng(seed)
    matrix, target = rng.normal(size=(12, 8)) + rng.normal(size=(12, 1)), 3 * rng.normal(size=12)
    expected = optimize.lsq_linear(matrix, target, (0, 1), method="bvls").x

    def function(x):
        return -((matrix @ x - target) ** 2).sum() / 2, matrix.T @ (target - matrix @ x)

    result = maximum_of(function, rng.random(8), np.zeros(8), np.ones(8))
    assert result.converged
    np.testing.assert_allclose(result.point, expected, atol=1e-5)
    np.testing.assert_array_equal(result.point == 0, expected < 1e-12)


def test_a_curved_valley_is_followed_to_its_end():
    result = maximum_of(valley, [-1.2, 1, -1], [-3] * 3, [3] * 3)
    np.testing.assert_allclose(result.point, 1, atol=1e-4)


def test_running_out_of_evaluations_is_not_called_convergence():
    assert not maximum_of(valley, [-1.2, 1, -1], [-3] * 3, [3] * 3, limit=5).converged


def test_a_step_into_impossible_territory_is_taken_back():
    def poisson(x):
        return (np.log(x[0]) - 50 * x[0], 1 / x - 50) if x[0] > 0 else (-np.inf, x * np.nan)

    assert maximum_of(poisson, [1.0], [0.0], [5.0]).point[0] == pytest.approx(1 / 50, rel=1e-4)


def test_climbs_that_go_together_each_reach_their_own_maximum_unless_abandoned():
    peaks, asked = np.array([[0.5], [7.0], [3.0]]), []

    def evaluate(points):
        asked.append(list(points))
        offsets = {index: peaks[index] - point for index, point in points.items() if index != 2}
        unit = Curvature.of_diagonal(np.ones(1))
        return {index: Evaluation(-offset @ offset / 2, offset, lambda: unit) for index, offset in offsets.items()}

    results = follow_together([climb(np.zeros(1), np.zeros(1), np.full(1, 9.0), 1e-12) for _ in peaks], evaluate)
    assert {index: result.point[0] for index, result in results.items()} == pytest.approx({0: 0.5, 1: 7.0})
    assert (asked[0], asked[1], asked[-1]) == ([0, 1, 2], [0, 1], [1])


def test_few_products_give_the_inverse_block_of_a_large_matrix():
    rng = np.random.default_rng(1)
    root = np.eye(300) + 0.012 * rng.normal(size=(300, 300))
    matrix, calls = root @ root.T, []
    kept, guess = np.arange(300) < 3, Curvature.of_diagonal(matrix.diagonal())
    information = profile_information(lambda v: calls.append(1) or matrix @ v, kept, ~kept, [guess], 1e-6).information
    expected = np.sqrt(np.linalg.inv(matrix).diagonal()[:3])
    assert np.abs(expected / matrix.diagonal()[:3] ** -0.5 - 1).min() > 0.03
    np.testing.assert_allclose(standard_errors(information, np.eye(3), 1e-6), expected, rtol=1e-3)
    assert len(calls) < 20


def test_only_what_changes_along_a_flat_direction_loses_its_standard_error():
    information = np.array([[4.0, 4, 0], [4, 4, 0], [0, 0, 25]])  # only x + y and z are measured
    assert standard_errors(information, np.array([[1.0, 0, 0], [1, 1, 0], [0, 0, 1]]), 1e-6) == [
        None,
        pytest.approx(0.5),
        pytest.approx(0.2),
    ]


@pytest.mark.parametrize(
    ("statistic", "df", "mixture", "expected"),
    [(5.991, 2, False, 0.05), (3.841, 1, False, 0.05), (2.706, 1, True, 0.05), (5.412, 1, True, 0.01), (0, 1, True, 1)],
)
def test_critical_values_from_the_tables(statistic, df, mixture, expected):
    assert p_value(statistic, df, mixture) == pytest.approx(expected, rel=1e-3)


def test_holms_correction_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize(("hits", "misses"), [(12, 30), (1, 4), (0, 9)])
def test_the_profile_of_a_ratio_of_poisson_means_is_a_binomials(hits, misses):
    # The coordinates are 10 + the logs of the ratio and of the second mean.
    def evaluate(point):
        means = np.exp([point.sum() - 20, point[1] - 10])
        residuals = [hits, misses] - means
        value = [hits, misses] @ np.log(means) - means.sum()
        return Evaluation(value, residuals.cumsum(), lambda: Curvature.of_diagonal(np.full(2, 5.0)))

    def binomial(log_ratio):
        return hits * log_ratio - (hits + misses) * np.logaddexp(0, log_ratio)

    upper = np.full(2, 20.0)
    peak = follow(climb(np.full(2, 10.0), np.zeros(2), upper, 1e-10), evaluate)
    best = peak.point[0] - 10
    for side in (-1, 1):
        expected = -10
        if hits or side > 0:
            expected = optimize.brentq(lambda x: binomial(best) - binomial(x) - 1.92073, best, 10 * side)
        assert interval_end(evaluate, peak, peak.value, upper, 0, side).point[0] - 10 == pytest.approx(
            expected, abs=0.01
        )


def dense(curvature):
    return np.diag(curvature.diagonal) + curvature.basis @ curvature.core @ curvature.basis.T


def correlated(rng, size):
    root = np.eye(size) + 0.4 * rng.normal(size=(size, size)) / np.sqrt(size)
    return 30 * root @ root.T


@pytest.mark.parametrize("seed", range(5))
def test_a_curvature_hands_on_its_correlations(seed):
    rng = np.random.default_rng(seed)
    curvature = Curvature.of_diagonal(rng.uniform(1, 9, 20)).plus(rng.normal(size=(20, 4)))
    units = rng.uniform(0.1, 10, 17)
    handed = curvature.trailing(3).rescaled(curvature.diagonal[3:] * units**2)
    np.testing.assert_allclose(dense(handed), dense(curvature)[3:, 3:] * np.outer(units, units), atol=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_the_best_step_is_scipys_wherever_the_point_touches_the_box(seed):
    rng = np.random.default_rng(seed)
    matrix, gradient = correlated(rng, 6), 10 * rng.normal(size=6)
    lower = rng.choice([0.0, -1.0, -2.0], 6)
    root = np.linalg.cholesky(matrix)
    expected = optimize.lsq_linear(root.T, np.linalg.solve(root, gradient), (lower, lower + 2), method="bvls").x
    step, gain = best_step(Curvature.of_matrix(matrix), gradient, lower, lower + 2)
    np.testing.assert_allclose(step, expected, atol=1e-3)
    assert gain == pytest.approx(expected @ (gradient - matrix @ expected / 2), rel=1e-5)


@pytest.mark.parametrize("side", [-1, 1])
def test_after_the_standard_errors_an_interval_of_a_quadratic_takes_one_evaluation(side):
    matrix, centre, calls = correlated(np.random.default_rng(1), 40), np.full(40, 5.0), []
    kept, guess = np.arange(40) < 2, Curvature.of_diagonal(matrix.diagonal())
    curvature = corrected(guess, kept, profile_information(matrix.dot, kept, ~kept, [guess], 1e-6), 1e-6)

    def evaluate(point):
        calls.append(point)
        return Evaluation((centre - point) @ matrix @ (point - centre) / 2, matrix @ (centre - point), lambda: guess)

    end = interval_end(
        evaluate, AscentResult(centre, 0.0, True, 0 * centre, curvature), 0.0, 2 * centre, 0, side, regular=True
    )
    assert end.point[0] - 5 == pytest.approx(side * 1.96 * np.linalg.inv(matrix)[0, 0] ** 0.5, rel=3e-3)
    assert len(calls) == 1


def test_a_guess_that_is_far_too_stiff_does_not_end_the_products_early():
    matrix, kept = np.array([[1.0, 0.5], [0.5, 1.0]]), np.array([True, False])
    guesses = [Curvature.of_diagonal(np.array([1.0, stiffness])) for stiffness in (1e4, 1.0)]
    assert profile_information(matrix.dot, kept, ~kept, guesses, 1e-6).information == pytest.approx(0.75)


def test_an_interval_backs_away_from_where_the_data_are_impossible():
    def evaluate(point):
        value = -((point[0] - 5) ** 2) * 2 if point[0] < 6.2 else -np.inf
        return Evaluation(value, 4 * (5 - point), lambda: Curvature.of_diagonal(np.full(1, 4.0)))

    peak = AscentResult(np.full(1, 5.0), 0.0, True, np.zeros(1), Curvature.of_diagonal(np.full(1, 0.1)))
    assert interval_end(evaluate, peak, 0.0, np.full(1, 20.0), 0, 1).point[0] == pytest.approx(5 + 1.96 / 2, abs=0.01)


def test_one_climb_that_ends_on_a_lower_ridge_does_not_cut_an_interval_short():
    strays = [-50.0]

    def evaluate(point):
        value = -((point[0] - 5) ** 2) / 8 + (strays.pop() if strays else 0.0)
        return Evaluation(value, (5 - point) / 4, lambda: Curvature.of_diagonal(np.full(1, 0.25)))

    peak = AscentResult(np.full(1, 5.0), 0.0, True, np.zeros(1), Curvature.of_diagonal(np.full(1, 0.25)))
    assert interval_end(evaluate, peak, 0.0, np.full(1, 20.0), 0, 1).point[0] == pytest.approx(5 + 2 * 1.96, abs=0.01)
