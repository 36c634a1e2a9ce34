"""A standard error or an interval whose search stops short says so wherever it is shown."""

import json
from functools import partial

import numpy as np
import pytest

import jaxbeb
from jaxbeb.optimize import information, profile
from jaxbeb.optimize.ascent import Curvature, climb
from jaxbeb.selection.fit import intervals
from jaxbeb.selection.fit.explorer import Explorer


def fit_m2a(selected_gene, out):
    return jaxbeb.fit(*selected_gene[2:], models="M2a", grid_size=2, out=out)


def test_an_ordinary_fit_is_not_marked(selected_fit):
    assert "not converge" not in jaxbeb.summary(selected_fit)


def test_errors_are_marked_when_the_hessian_products_run_out(selected_gene, monkeypatch, tmp_path):
    monkeypatch.setattr(information, "MAX_PRODUCTS", 1)
    monkeypatch.setattr(information, "PRODUCTS_PER_PARAMETER", 0)
    results = fit_m2a(selected_gene, tmp_path)
    stored = json.loads((tmp_path / "results.json").read_text())["fits"]["M2a"]["parameters"]
    assert stored["omega2"]["se_converged"] is False
    assert any("standard errors did not converge for M2a" in notice for notice in results.notices)
    assert "(error not converged)" in jaxbeb.summary(results)
    assert "(error not converged)" in (tmp_path / "report.html").read_text()


def test_the_products_suffice_for_many_parameters_each_tied_to_its_own_nuisance():
    correlations = np.diag(np.linspace(0.3, 0.6, 120))
    matrix, kept = np.block([[np.eye(120), correlations], [correlations, np.eye(120)]]), np.arange(240) < 120
    profiled = information.profile_information(matrix.dot, kept, ~kept, [Curvature.of_diagonal(np.ones(240))], 1e-6)
    assert profiled.converged
    np.testing.assert_allclose(profiled.information, np.eye(120) - correlations**2, atol=1e-3)


def test_a_saddle_in_the_nuisance_coordinates_is_not_convergence():
    matrix, kept = np.array([[1.0, 0.5], [0.5, -1.0]]), np.array([True, False])
    guess = Curvature.of_diagonal(np.ones(2))
    assert not information.profile_information(matrix.dot, kept, ~kept, [guess], 1e-6).converged


def test_ends_are_marked_when_the_profile_steps_run_out(selected_gene, selected_fit, monkeypatch, tmp_path):
    monkeypatch.setattr(profile, "MAX_STEPS", 1)
    monkeypatch.setattr(profile, "_LONGEST_STRIDE", 0.01)
    results = fit_m2a(selected_gene, tmp_path)
    short, whole = (one.fits["M2a"].parameters["omega2"].interval for one in (results, selected_fit))
    assert whole.lower < short.lower < short.upper < whole.upper
    assert short.unconverged_ends == ["lower", "upper"]
    assert jaxbeb.load_results(tmp_path).fits["M2a"].parameters["omega2"].interval == short
    assert any("omega2 in M2a (lower and upper)" in notice for notice in results.notices)
    assert "upper end not converged]" in jaxbeb.summary(results)
    assert "upper end not converged]" in (tmp_path / "report.html").read_text()


def test_an_end_is_marked_when_its_climbs_run_out(selected_gene, monkeypatch):
    monkeypatch.setattr(profile, "climb", partial(climb, limit=1))
    monkeypatch.setattr(profile, "_AS_FORESEEN", -1.0)
    assert fit_m2a(selected_gene, None).fits["M2a"].parameters["omega2"].interval.unconverged_ends == ["lower", "upper"]


@pytest.mark.parametrize(("ridges", "unconverged"), [(1, ["upper"]), (2, [])])
def test_an_end_is_marked_when_a_ridge_is_left_unfollowed(ridges, unconverged, selected_gene, monkeypatch):
    best = fit_m2a(selected_gene, None).fits["M2a"].parameters["omega2"].estimate
    offered = []

    def one_rival_above_omega2(self, objective, name, end, bound, floor, thorough):
        if name != "omega2" or bound < best or offered:
            return None
        offered.append(intervals.refine(objective.holding(name, 1.1 * best), end.estimate))
        return offered[0]

    monkeypatch.setattr(Explorer, "held_rival", one_rival_above_omega2)
    monkeypatch.setattr(intervals, "MAX_RIDGES", ridges)
    assert fit_m2a(selected_gene, None).fits["M2a"].parameters["omega2"].interval.unconverged_ends == unconverged
