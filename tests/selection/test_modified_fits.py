"""Whole fits with site rates, multiple hits and GTR, checked with the twin at the reported estimates."""

import itertools
import re

import numpy as np
import pytest

import jaxbeb
from jaxbeb.selection.study import replicates
from tests.helpers import estimates, python, twin_tree, with_lengths
from tests.reference import twin

TREE = "(a:0.5,b:0.7,c:0.9);"
OPTIONS = {"nucleotide_rates": "GTR", "multiple_hits": True, "rate_classes": 2, "codon_freq": "F3x4MG"}
THETAS = {"theta_AC": 0.5, "theta_AT": 0.2, "theta_CG": 0.7, "theta_CT": 1.4, "theta_GT": 0.3}
TRUTH = THETAS | {"omega": 0.4, "double_hits": 0.3, "triple_hits": 0.8, "rate_p0": 0.6, "rate_ratio0": 0.15}


@pytest.fixture(scope="module")
def modified_gene(tmp_path_factory):
    """(sequences, alignment path, tree path)"""
    out = tmp_path_factory.mktemp("modified")
    simulated = jaxbeb.simulate(tree=TREE, model="M0", parameters=TRUTH, codons=1500, out=out, **OPTIONS)
    return simulated.genes[0].sequences, out / "simulated.fasta", out / "simulated.nwk"


def test_estimates_are_near_the_truth_and_their_errors_are_those_of_the_twins_hessian(modified_gene):
    sequences, *files = modified_gene
    held = {name: THETAS[name] for name in ("theta_AT", "theta_CG", "theta_CT", "theta_GT")}  # to spare the twin
    fit = jaxbeb.fit(*files, models="M0", fix=held, checks="none", **OPTIONS).fits["M0"]
    names = [name for name in TRUTH if name not in held]
    for name in names:
        assert abs(fit.parameters[name].estimate - TRUTH[name]) < 3 * fit.parameters[name].se
    bases = twin.base_frequencies(sequences)

    def log_likelihood(x):
        values = held | dict(zip(names, x, strict=False))
        process = twin.process_of(values, twin.product_of(bases), bases)
        return process.by_site(with_lengths(tree, x[len(names) :]), sequences, [(1.0, [values["omega"]])]).sum()

    tree = twin_tree(fit.tree)
    point = np.array([*map(estimates(fit).get, names), *fit.branch_lengths])
    peak = log_likelihood(point)
    assert peak == pytest.approx(fit.lnL, abs=1e-7)
    steps = 1e-3 * np.diag(point)

    def fall(step):
        return 2 * peak - log_likelihood(point + step) - log_likelihood(point - step)

    falls = np.diag([fall(step) for step in steps])
    for i, j in itertools.combinations(range(len(point)), 2):
        falls[i, j] = falls[j, i] = (fall(steps[i] + steps[j]) - falls[i, i] - falls[j, j]) / 2
    covariance = steps @ np.linalg.inv(falls) @ steps
    errors = [fit.parameters[name].se for name in names]
    np.testing.assert_allclose(errors, np.sqrt(covariance.diagonal()[: len(names)]), rtol=3e-3)

    share, ratio = estimates(fit)["rate_p0"], estimates(fit)["rate_ratio0"]
    fast = 1 / (share * ratio + 1 - share)
    slopes = fast**2 * np.array([1 - ratio, -share])
    assert fit.parameters["rate1"].estimate == pytest.approx(fast)
    assert fit.parameters["rate1"].se == pytest.approx(np.sqrt(slopes @ covariance[4:6, 4:6] @ slopes), rel=3e-3)


def test_neb_and_beb_under_rate_classes_match_literal_loops(selected_gene):
    sequences = selected_gene[1]
    options = {"rate_classes": 2, "fix": {"rate_p0": 0.6, "rate_ratio0": 0.3}, "beb_lengths": "mle", "grid_size": 3}
    fit = jaxbeb.fit(*selected_gene[2:], models="M2a", se="none", checks="none", **options).fits["M2a"]
    tree, process = twin_tree(fit.tree), twin.process_of(estimates(fit), twin.f3x4(sequences))
    classes = twin.site_classes("M2a", **estimates(fit))
    joint = np.exp(process.joint_by_class(tree, sequences, classes))
    np.testing.assert_allclose(fit.neb.class_probabilities, (joint / joint.sum(0)).T, atol=1e-8)

    posterior, mean, sd, _, log_marginal = twin.beb_of(
        lambda omegas: process.site_log_likelihoods(tree, sequences, omegas, twin.means(classes)),
        twin.beb_grid("M2a", d=3),
    )
    np.testing.assert_allclose(fit.beb.class_probabilities, posterior.T, atol=1e-8)
    np.testing.assert_allclose([fit.beb.mean_omega, fit.beb.sd_omega], [mean, sd], atol=1e-6)
    assert fit.beb.log_marginal_likelihood == pytest.approx(log_marginal, abs=1e-7)


def test_a_class_that_never_changes_has_a_rate_without_an_error(tmp_path):
    jaxbeb.simulate(tips=8, tree_length=8, classes="1:0.5", site_rates="0.4:0,0.6:1", codons=60, out=tmp_path)
    files = tmp_path / "simulated.fasta", tmp_path / "simulated.nwk"
    fit = jaxbeb.fit(*files, models="M0", rate_classes=2, checks="none").fits["M0"]
    assert fit.on_bound == ("rate_ratio0",)
    assert (fit.parameters["rate0"].se, fit.parameters["rate0"].no_se_reason) == (None, "on its lower bound")
    assert fit.parameters["rate1"].se > 0


def test_the_bootstrap_simulates_the_fitted_modifiers_under_the_null_and_the_effect(selected_gene, monkeypatch):
    simulate, designs = replicates.simulate, []
    monkeypatch.setattr(replicates, "simulate", lambda design, seed: designs.append(design) or simulate(design, seed))
    results = jaxbeb.fit(*selected_gene[2:], models="M0-null,M0", se="none", checks="none", bootstrap=1, **OPTIONS)
    null = estimates(results.fits["M0-null"])
    assert [design.model.name for design in designs] == ["M0-null", "M0"]
    for design in designs:
        assert list(design.modifiers.parameters) == [*THETAS, "double_hits", "triple_hits", "rate_p0", "rate_ratio0"]
        assert all(design.values[name] == null[name] for name in design.modifiers.parameters)
    assert results.bootstraps[0].effect_statistics[0] > results.bootstraps[0].null_statistics[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fix": {"double_hits": 0}}, "All have kappa; .*needs --multiple-hits"),
        ({"start": {"M0:theta_AC": 1}}, "needs --nucleotide-rates GTR"),
        ({"fix": {"rate_p1": 0.2}, "rate_classes": 2}, "All have kappa rate_p0 rate_ratio0; .*but the last"),
        ({"fix": {"rate0": 0.2}, "rate_classes": 2}, "the rest follows"),
        ({"fix": {"rate_p0": 0.7, "rate_p1": 0.7}, "rate_classes": 3}, "of the rate classes add up to more than 1"),
        ({"fix": {"rate_ratio0": 2}, "rate_classes": 2}, "out of range"),
        ({"rate_classes": 11}, "less than or equal to 10"),
    ],
)
def test_a_wrong_setting_of_a_modifier_is_explained(options, message, selected_gene):
    with pytest.raises(jaxbeb.InputError, match=re.compile(message, re.S)):
        jaxbeb.fit(*selected_gene[2:], models="M0", **options)


def test_kappa_under_gtr_is_refused_before_jax_loads(selected_gene):
    script = (
        "import sys, jaxbeb\n"
        "try: jaxbeb.fit(*sys.argv[1:], nucleotide_rates='GTR', fix={'kappa': 2})\n"
        "except jaxbeb.InputError as error: print(error.hint, 'jax' in sys.modules)"
    )
    printed = python("-c", script, *selected_gene[2:]).stdout
    assert printed.startswith("All have theta_AC theta_AT") and printed.endswith("in place of kappa. False\n")
