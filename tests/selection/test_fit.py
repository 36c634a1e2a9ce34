"""Whole fits, checked with the twin at the reported estimates."""

import json

import numpy as np
import pytest
from scipy import stats

import jaxbeb
from jaxbeb.output.storage import to_json
from tests.helpers import estimates, twin_log_likelihood, twin_tree, with_lengths
from tests.reference import twin
from tests.reference.simulate import evolve, random_tree, write_gene
from tests.reference.twin import Node

MODELS = ["M0", "M1a", "M2a", "M7", "M8a", "M8"]


@pytest.mark.parametrize("model", MODELS)
def test_the_reported_tree_and_estimates_give_the_reported_likelihood(model, selected_gene, selected_fit):
    fit = selected_fit.fits[model]
    assert fit.converged
    assert twin_log_likelihood(model, estimates(fit), twin_tree(fit.tree), selected_gene[1]) == pytest.approx(
        fit.lnL, abs=1e-7
    )
    assert fit.n_parameters == 11 + 1 + dict(zip(MODELS, [1, 2, 4, 2, 3, 4], strict=True))[model]


def test_tests_name_and_use_their_null_distributions(selected_fit):
    tests = {(test.null, test.alternative): test for test in selected_fit.tests}
    assert list(tests) == [("M1a", "M2a"), ("M7", "M8"), ("M8a", "M8")]
    for (null, alternative), test in tests.items():
        assert test.statistic == pytest.approx(2 * (selected_fit.fits[alternative].lnL - selected_fit.fits[null].lnL))
    assert tests["M7", "M8"].p_value == pytest.approx(stats.chi2.sf(tests["M7", "M8"].statistic, 2))
    assert tests["M8a", "M8"].p_value == pytest.approx(stats.chi2.sf(tests["M8a", "M8"].statistic, 1) / 2)
    assert "mixture" in tests["M8a", "M8"].null_distribution


def test_standard_errors_match_the_twins_full_hessian_and_scores(tmp_path):
    rng = np.random.default_rng(2)
    tree = Node(children=[Node("a", 0.5), Node("b", 0.8), Node("c", 1.1)])
    sequences, _ = evolve(rng, tree, 400, twin.site_classes("M1a", p0=0.6, omega0=0.15))
    files, names, pi = write_gene(tmp_path, tree, sequences), ["kappa", "p0", "omega0"], twin.f3x4(sequences)
    fits = {se: jaxbeb.fit(*files, models="M1a", se=se).fits["M1a"] for se in ("hessian", "scores")}
    point = np.array([*map(estimates(fits["hessian"]).get, names), *fits["hessian"].branch_lengths])

    def by_site(x):
        classes = twin.site_classes("M1a", p0=x[1], omega0=x[2])
        return np.logaddexp.reduce(twin.joint_by_class(with_lengths(tree, x[3:]), sequences, x[0], pi, classes), 0)

    def scores(x):
        return np.array([(by_site(x + step) - by_site(x - step)) / 2e-4 for step in 1e-4 * np.eye(6)])

    at_peak = scores(point)
    hessian = np.array([(scores(point + step) - scores(point - step)).sum(1) / 2e-4 for step in 1e-4 * np.eye(6)])
    assert at_peak.sum(1) @ np.linalg.solve(-hessian, at_peak.sum(1)) < 1e-4
    for se, information in (("hessian", -hessian), ("scores", at_peak @ at_peak.T)):
        found = [fits[se].parameters[name].se for name in names]
        np.testing.assert_allclose(found, np.sqrt(np.linalg.inv(information).diagonal()[:3]), rtol=2e-3)


def test_neb_is_bayes_rule_at_the_estimates(selected_gene, selected_fit):
    sequences, fit = selected_gene[1], selected_fit.fits["M8"]
    classes = twin.site_classes("M8", **estimates(fit))
    joint = np.exp(
        twin.joint_by_class(twin_tree(fit.tree), sequences, estimates(fit)["kappa"], twin.f3x4(sequences), classes)
    )
    posterior, omegas = joint / joint.sum(0), np.array([row[0] for _, row in classes])
    np.testing.assert_allclose(fit.neb.class_probabilities, posterior.T, atol=1e-8)
    np.testing.assert_allclose(fit.neb.p_positive, posterior[-1], atol=1e-8)
    np.testing.assert_allclose(fit.neb.sd_omega**2, omegas**2 @ posterior - (omegas @ posterior) ** 2, atol=1e-7)


@pytest.mark.parametrize(
    ("model", "options", "grid"),
    [
        ("M2a", {"grid_size": 7}, {"d": 7}),
        ("M8", {"grid_size": 4}, {"d": 4}),
        (
            "M8",
            {"grid_size": 3, "priors": {"p0": "beta(2,1)", "omega_s": "uniform(1,21)"}},
            {"d": 3, "top": 21, "p0_density": lambda p0: 2 * p0},
        ),
    ],
)
def test_beb_matches_literal_loops(model, options, grid, selected_gene):
    sequences, fit = selected_gene[1], jaxbeb.fit(*selected_gene[2:], models=model, se="none", **options).fits[model]
    values = estimates(fit)
    held = twin_tree(fit.tree), sequences, values["kappa"], twin.f3x4(sequences)
    expected = twin.beb(*held, twin.means(twin.site_classes(model, **values)), twin.beb_grid(model, **grid))
    posterior, mean, sd, marginals, log_marginal = expected
    np.testing.assert_allclose(fit.beb.class_probabilities, posterior.T, atol=1e-8)
    np.testing.assert_allclose(
        [fit.beb.p_positive, fit.beb.mean_omega, fit.beb.sd_omega], [posterior[-1], mean, sd], atol=1e-6
    )
    assert fit.beb.log_marginal_likelihood == pytest.approx(log_marginal, abs=1e-7)
    for name, marginal in marginals.items():
        np.testing.assert_allclose(
            [fit.beb.grid[name].values, fit.beb.grid[name].posterior], np.array(list(marginal.items())).T, atol=1e-8
        )


@pytest.mark.parametrize("seed", range(4))
def test_without_selection_no_fit_is_below_its_nulls_and_every_missing_se_has_a_reason(seed, tmp_path):
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, 5, 0.8)
    results = jaxbeb.fit(*write_gene(tmp_path, tree, evolve(rng, tree, 40, [(1.0, [0.2])])[0]), grid_size=2)
    for test in results.tests:
        assert results.fits[test.alternative].lnL > results.fits[test.null].lnL - 1e-7
    for fit in results.fits.values():
        for name, parameter in fit.parameters.items():
            assert (
                (parameter.se > 0 and not parameter.bound) if parameter.no_se_reason is None else parameter.se is None
            )
            assert (name in fit.on_bound) == ("bound" in (parameter.no_se_reason or ""))
    assert results.fits["M2a"].on_bound
    json.loads(to_json(results), parse_constant=pytest.fail)


def test_identical_sequences_identify_nothing(tmp_path):
    tree = random_tree(np.random.default_rng(0), 4, 1.0)
    results = jaxbeb.fit(*write_gene(tmp_path, tree, {tip.name: "ATGGCCAAATTTCCG" for tip in tree.tips()}), grid_size=2)
    assert {fit.tree_length for fit in results.fits.values()} == {0}
    assert {test.p_value for test in results.tests} == {1}
    assert results.fits["M0"].parameters["omega"].no_se_reason == "not identified"
    np.testing.assert_allclose(results.fits["M2a"].beb.p_positive, 1 / 3)


def test_branch_lengths_can_be_fixed_or_held_at_m0s(selected_gene, selected_fit):
    tree, sequences, *files = selected_gene
    fixed = jaxbeb.fit(*files, models="M2a", branch_lengths="fixed", se="none").fits["M2a"]
    assert fixed.branch_lengths.tolist() == [node.length for node in tree.branches()]
    assert fixed.n_parameters == 5
    assert twin_log_likelihood("M2a", estimates(fixed), tree, sequences) == pytest.approx(fixed.lnL, abs=1e-7)
    held = jaxbeb.fit(*files, models="M2a", branch_lengths="M0", se="none").fits["M2a"]
    np.testing.assert_array_equal(held.branch_lengths, selected_fit.fits["M0"].branch_lengths)
    assert held.lnL < selected_fit.fits["M2a"].lnL


def test_the_same_input_gives_the_same_bytes(selected_gene, selected_fit):
    assert to_json(jaxbeb.fit(*selected_gene[2:], grid_size=4)) == to_json(selected_fit)


def test_a_model_fitted_alone_reaches_the_same_optimum(selected_gene, selected_fit):
    alone = jaxbeb.fit(*selected_gene[2:], models="M8", se="none")
    assert alone.fits["M8"].lnL == pytest.approx(selected_fit.fits["M8"].lnL, abs=1e-4)
    assert not alone.tests
    assert "not evidence of selection" in jaxbeb.summary(alone)


def test_a_change_that_fixed_lengths_make_impossible_is_refused_by_codon(tmp_path):
    tree = Node(children=[Node("a"), Node("b"), Node("c", 0.1)])
    files = write_gene(tmp_path, tree, {"a": "ATGCCC", "b": "ATGCCA", "c": "ATGCCC"})
    with pytest.raises(jaxbeb.InputError, match=r"codon 2 has probability zero.*length 0"):
        jaxbeb.fit(*files, branch_lengths="fixed")
