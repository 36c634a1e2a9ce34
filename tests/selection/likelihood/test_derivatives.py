"""Gradients and Hessian products against differences, for every model and at the awkward points."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxbeb.models import Beta
from jaxbeb.optimize.jets import Jet
from jaxbeb.selection.likelihood.beta import median_classes
from jaxbeb.selection.likelihood.mixture import MixtureLikelihood
from jaxbeb.selection.likelihood.objective import Estimate, Objective
from jaxbeb.selection.models.catalog import catalog
from tests.helpers import gene_of, sense_frequencies, with_lengths
from tests.reference import twin
from tests.reference.simulate import evolve, random_tree

ORDINARY = {"kappa": 2.3, "omega": 0.6, "p0": 0.5, "p1": 0.3, "omega0": 0.2, "omega2": 3.0, "p": 0.4, "q": 1.3}
ORDINARY |= {"omega_s": 2.5, "omega1": 0.9, "omega3": 0.4} | {f"omega_b{b}": 0.2 * b for b in range(1, 10)}
LABELS = (0, 1, 0, 0, 1, 1, 0, 0, 0)
CATALOG = catalog(LABELS)
CASES = {
    **{name: (name, "F3x4", {}, {}) for name in CATALOG},
    "repeated eigenvalues": ("M0", "Fequal", {"kappa": 1.0, "omega": 1.0}, {}),
    "zero frequencies": ("M2a", "F61", {}, {}),
    "every site switching": ("A", "F3x4", {"p0": 0.002, "p1": 0.001}, {}),
    "omega 999": ("M2a", "F3x4", {"omega2": 999.0}, {}),
    "omega 0": ("M1a", "F3x4", {"omega0": 0.0}, {}),
    "an empty class": ("M2a", "F3x4", {"p0": 0.6, "p1": 0.4}, {}),
    "zero branches": ("M1a", "F3x4", {}, {"inner": 0.0}),
    "very long branches": ("M2a", "F3x4", {}, {"inner": 50.0, "first tip": 12.0}),
    "a U-shaped beta": ("M8", "F3x4", {"p": 0.005, "q": 0.006}, {}),
    "a narrow beta": ("M7", "F3x4", {"p": 99.0, "q": 60.0}, {}),
}


def slope(function, point, direction, step):
    """Fourth-order, and one-sided so that it works on a bound."""
    weights = np.array([-25, 48, -36, 16, -3]) / (12 * step)
    return sum(weight * function(point + k * step * direction) for k, weight in enumerate(weights))


@pytest.mark.parametrize("case", CASES)
def test_value_gradient_and_hessian_product(case):
    model, frequencies, values, lengths = CASES[case]
    rng = np.random.default_rng(5)
    tree = random_tree(rng, 6, 1.5)
    sequences, _ = evolve(rng, tree, 30, [(1.0, [0.7])])
    for node in tree.branches():
        node.length = lengths.get("inner" if node.children else "first tip" if node.name == "t1" else "", node.length)
    labels = CATALOG[model].branch_labels(np.array(LABELS))
    for node, label in zip(tree.branches(), labels, strict=True):
        node.label = label
    gene = gene_of(tree, sequences, frequencies)
    assert frequencies != "F61" or not sense_frequencies(gene).all()
    objective = Objective(MixtureLikelihood(gene, gene.tree.labels), CATALOG[model], None)
    point = objective.coordinates(Estimate(ORDINARY | values, gene.tree.lengths))

    at = objective.estimate(point)
    classes = twin.site_classes(model, **at.values)
    expected = twin.log_likelihood(
        with_lengths(tree, at.lengths), sequences, at.values["kappa"], sense_frequencies(gene), classes
    )
    assert objective.value(point) == pytest.approx(expected, abs=1e-7)

    check_derivatives(objective, point, rng)


@pytest.mark.parametrize("frequencies", ["F3x4MG", "F61", "FMutSel0"])
def test_derivatives_in_estimated_frequencies(frequencies):
    rng = np.random.default_rng(6)
    tree = random_tree(rng, 4, 1.5)
    gene = replace(gene_of(tree, evolve(rng, tree, 60, [(1.0, [0.7])])[0], frequencies), estimate_freq=True)
    objective = Objective(MixtureLikelihood(gene, gene.tree.labels), CATALOG["M1a"], None)
    check_derivatives(
        objective, objective.coordinates(Estimate(gene.starting_rates | ORDINARY, gene.tree.lengths)), rng
    )


def check_derivatives(objective, point, rng):
    gradient, product = objective.derivatives(point)
    for _ in range(3):
        direction = rng.normal(size=len(point))
        direction = np.where(
            point == 0, np.abs(direction), np.where(point == objective.upper, -np.abs(direction), direction)
        )
        assert gradient @ direction == pytest.approx(slope(objective.value, point, direction, 1e-4), rel=1e-6, abs=1e-6)
        bend = slope(lambda x: objective.value_and_gradient(x)[1], point, direction, 1e-5)
        np.testing.assert_allclose(product(direction), bend, rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(
        objective.pattern_scores(point) @ objective.likelihood.counts, gradient, rtol=1e-8, atol=1e-8
    )


@pytest.mark.parametrize("p", [0.005, 0.1, 1.0, 7.0, 99.0])
@pytest.mark.parametrize("q", [0.005, 0.3, 1.0, 99.0])
def test_beta_medians_and_their_derivatives_match_scipy(p, q):
    def expected(logs):
        return stats.beta.ppf((np.arange(10) + 0.5) / 10, *np.exp(logs))

    logs = np.log([p, q])
    shapes = [variable.expm1() + 1 for variable in Jet.variables(logs, second_order=True)]
    medians = [omega for _, omega in median_classes(Beta(*shapes))]
    np.testing.assert_allclose([m.value for m in medians], expected(logs), rtol=1e-9, atol=1e-250)
    for direction in np.array([[1.0, 0], [0, 1], [1, 1]]):
        h = 2e-5
        up, down = expected(logs + h * direction), expected(logs - h * direction)
        np.testing.assert_allclose(
            [m.gradient @ direction for m in medians], (up - down) / (2 * h), rtol=1e-4, atol=1e-8
        )
        bend = (up - 2 * expected(logs) + down) / h**2
        np.testing.assert_allclose([direction @ m.hessian @ direction for m in medians], bend, rtol=1e-3, atol=2e-4)


@given(st.floats(0.2, 3), st.floats(0.2, 3))
def test_jets_follow_the_rules_of_calculus(a, b):
    def function(x, y):
        return (1 - x) * y / (x + y) - 2 / x + x**y + 2**x * y**3 - (y - 1) ** 2

    def differences(direction, h=1e-4):
        up, middle, down = (function(*(np.array([a, b]) + k * h * direction)) for k in (1, 0, -1))
        return (up - down) / (2 * h), (up - 2 * middle + down) / h**2

    found = function(*Jet.variables(np.array([a, b]), second_order=True))
    assert found.value == pytest.approx(function(a, b))
    for direction in np.array([[1.0, 0], [0, 1], [1, 1]]):
        exact = found.gradient @ direction, direction @ found.hessian @ direction
        assert exact == pytest.approx(differences(direction), rel=1e-4, abs=1e-4)
