"""Fixed parameters, starting values, profile intervals and estimated frequencies."""

import numpy as np
import pytest

import jaxbeb
from tests.helpers import estimates, twin_log_likelihood, twin_tree
from tests.reference import twin
from tests.reference.simulate import evolve, random_tree, write_gene


def test_a_fixed_parameter_stays_put_and_is_not_counted(selected_gene, selected_fit):
    results = jaxbeb.fit(*selected_gene[2:], models="M0,M1a,M2a", fix={"kappa": 2, "M2a:omega2": 3}, grid_size=3)
    for name, fit in results.fits.items():
        assert (fit.parameters["kappa"].estimate, fit.parameters["kappa"].no_se_reason) == (2, "fixed")
        assert fit.n_parameters == selected_fit.fits[name].n_parameters - 1 - (name == "M2a")
    m2a = results.fits["M2a"]
    assert twin_log_likelihood(
        "M2a", estimates(m2a) | {"omega2": 3}, twin_tree(m2a.tree), selected_gene[1]
    ) == pytest.approx(m2a.lnL)
    assert (list(m2a.beb.grid), [test.df for test in results.tests]) == (["p0,p1", "omega0"], [1])


def test_a_test_is_dropped_when_fixing_breaks_the_nesting(selected_gene):
    results = jaxbeb.fit(*selected_gene[2:], models="M1a,M2a", fix={"M2a:kappa": 9}, se="none")
    assert not results.tests
    assert "M1a v M2a was not tested" in results.notices[0]


def test_a_bad_start_cannot_spoil_the_fit(selected_gene, selected_fit):
    start = {"kappa": 50, "omega2": 900, "p0": 0.01, "omega": 20}
    for name, fit in jaxbeb.fit(*selected_gene[2:], models="M0,M2a", start=start, se="none").fits.items():
        assert fit.lnL == pytest.approx(selected_fit.fits[name].lnL, abs=1e-4)


@pytest.mark.parametrize(("model", "name"), [("M0", "omega"), ("M1a", "omega0"), ("M2a", "omega2"), ("M8", "omega_s")])
def test_refitting_at_an_intervals_ends_loses_1_92(model, name, selected_gene, selected_fit):
    fit = selected_fit.fits[model]
    interval = fit.parameters[name].interval
    assert interval.lower <= fit.parameters[name].estimate < interval.upper
    for end, is_open in ((interval.lower, interval.lower_is_open), (interval.upper, interval.upper_is_open)):
        loss = (
            fit.lnL
            - jaxbeb.fit(*selected_gene[2:], models=model, fix={name: end}, se="none", grid_size=2).fits[model].lnL
        )
        assert loss < 1.92 if is_open else loss == pytest.approx(1.9207, abs=0.03)


@pytest.mark.parametrize(("frequencies", "extra"), [("F1x4", 3), ("F3x4", 9), ("F61", 60)])
def test_estimated_frequencies_beat_counted_ones_and_give_the_twins_likelihood(frequencies, extra, selected_gene):
    counted, estimated = (
        jaxbeb.fit(*selected_gene[2:], models="M0", codon_freq=frequencies, estimate_freq=flag, se="none").fits["M0"]
        for flag in (False, True)
    )
    assert (estimated.n_parameters - counted.n_parameters, estimated.converged) == (extra, True)
    assert estimated.lnL > counted.lnL
    values, pi = estimates(estimated), estimated.codon_frequencies[np.isin(twin.ALL_CODONS, twin.CODONS)]
    expected = twin.log_likelihood(
        twin_tree(estimated.tree), selected_gene[1], values["kappa"], pi, [(1.0, [values["omega"]])]
    )
    assert estimated.lnL == pytest.approx(expected, abs=1e-6)


def test_a_class_that_the_data_do_not_need_can_have_any_omega(tmp_path):
    rng = np.random.default_rng(3)
    tree = random_tree(rng, 5, 2.0)
    files = write_gene(tmp_path, tree, evolve(rng, tree, 80, twin.site_classes("M1a", p0=0.7, omega0=0.1))[0])
    fits = jaxbeb.fit(*files, models="M1a,M2a-rel").fits
    assert fits["M2a-rel"].lnL - fits["M1a"].lnL < 1.92
    interval = fits["M2a-rel"].parameters["omega2"].interval
    assert (interval.lower_is_open, interval.upper_is_open) == (True, True)


@pytest.mark.parametrize("se", ["hessian", "scores"])
def test_with_everything_fixed_a_fit_is_an_evaluation(se, selected_gene):
    tree, sequences, *files = selected_gene
    values = {"kappa": 2.0, "omega": 0.3}
    fit = jaxbeb.fit(*files, models="M0", fix=values, branch_lengths="fixed", se=se).fits["M0"]
    assert (fit.lnL, fit.n_parameters) == (pytest.approx(twin_log_likelihood("M0", values, tree, sequences)), 0)
