"""Coordinates, nesting and priors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxbeb.models import Dirichlet, Proportion, Uniform
from jaxbeb.selection.likelihood.beta import median_classes
from jaxbeb.selection.models.catalog import catalog
from jaxbeb.selection.models.parameters import ParameterSpace
from jaxbeb.selection.models.priors import parse_prior
from tests.reference import twin

LABELS = (0, 1, 0)
CATALOG = catalog(LABELS)


@given(st.sampled_from(list(CATALOG)), st.lists(st.floats(0, 1), min_size=8, max_size=8))
def test_every_point_of_the_box_is_a_mixture_and_its_values_map_back(name, shares):
    model = CATALOG[name]
    values = model.space.settled_values(model.space.upper * shares[: len(model.space)])
    table = model.table(values, median_classes)
    assert sum(table.proportions) == pytest.approx(1)
    assert min(table.proportions) > -1e-15
    assert model.space.settled_values(model.space.coordinates(values)) == pytest.approx(values, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "nested"), [(name, nested) for name, model in CATALOG.items() for nested in model.nested]
)
def test_a_nested_model_embeds_as_the_same_distribution_of_omega(name, nested):
    def moments(model, values):
        table = model.table(model.space.settled_values(model.space.coordinates(values)), median_classes)
        omegas = np.array(table.omegas)[:, model.branch_labels(np.array(LABELS))]
        return np.array([table.proportions @ omegas**power for power in (1, 2, 3)])

    null = CATALOG[nested.name]
    values = null.space.settled_values(0.3 * null.space.upper * np.linspace(0.8, 1, len(null.space)))
    np.testing.assert_allclose(
        moments(CATALOG[name], CATALOG[name].central_values | nested.embed(values)), moments(null, values), rtol=1e-7
    )


def test_fixing_one_proportion_leaves_the_rest_of_the_stick_to_the_others():
    space = CATALOG["M2a"].fix(p1=0.25).space
    values = space.settled_values(space.coordinates({"p0": 0.6, "omega0": 0.1, "omega2": 2}))
    assert [values[name] for name in ("p0", "p1", "p2")] == pytest.approx([0.6, 0.25, 0.15])


def test_each_simplex_has_a_stick_of_its_own():
    space = ParameterSpace(dict.fromkeys(["p0", "q0", "p1", "q1"], Proportion()), fixed={"q0": 0.9})
    given = {"p0": 0.6, "p1": 0.3, "q0": 0.9, "q1": 0.04}
    expected = given | {"p2": 0.1, "q2": 0.06}
    assert space.settled_values(space.coordinates(given)) == pytest.approx(expected)
    assert space.with_last_proportions(given) == pytest.approx(expected)
    assert (space.bound_reached("q2", 0.1), space.bound_reached("p2", 0.1)) == ("upper", None)


def test_the_papers_grids():
    np.testing.assert_allclose(Uniform(1, 11).grid(10)[0][:, 0], np.arange(1.5, 11))
    np.testing.assert_allclose(parse_prior("beta(2, 1)").grid(10)[1], np.arange(1, 20, 2) / 100)
    np.testing.assert_allclose(Dirichlet(1, 1, 1).grid(10)[0], list(twin.triangle(10)))


@pytest.mark.parametrize("concentrations", [(2, 1, 1), (0.3, 0.5, 0.2), (6, 3, 1.5), (1, 1, 0.05)])
def test_each_triangle_carries_its_share_of_dirichlet_draws(concentrations):
    points, masses = Dirichlet(*concentrations).grid(5)
    draws = stats.dirichlet.rvs(concentrations, 200_000, random_state=1)
    centres = np.column_stack([points, 1 - points.sum(1)])
    nearest = ((draws[:, None] - centres) ** 2).sum(-1).argmin(1)
    np.testing.assert_allclose(masses, np.bincount(nearest, minlength=25) / len(draws), atol=0.004)


@pytest.mark.parametrize(
    "text", ["uniform(3,1)", "uniform(1)", "gamma(1,2)", "dirichlet(1,0,1)", "beta(1,2,3)", "2*p0"]
)
def test_a_meaningless_prior_is_refused(text):
    with pytest.raises(ValueError, match=r"needs|not a prior"):
        parse_prior(text)
