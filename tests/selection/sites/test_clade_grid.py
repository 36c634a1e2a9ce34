"""BEB under the clade models, when an omega lies above the paper's grid."""

import itertools

import numpy as np
import pytest

import jaxbeb
from jaxbeb.selection.models.priors import parse_prior
from jaxbeb.selection.report import wording
from jaxbeb.selection.report.methods import methods
from tests.helpers import estimates, fasta, twin_tree
from tests.reference import twin
from tests.reference.simulate import evolve, write_gene
from tests.reference.twin import Node

SHARED_CLASSES = {"p0": 0.6, "p1": 0.25, "omega0": 0.1}


def simulate(folder, model, **values):
    """Sequences, whether each site is divergent, and the files. Tip e has label 1; with an omega4, c has label 2."""
    pair = [Node("a", 0.3), Node("b", 0.2)]
    other = [Node("c", 0.4, 2 if "omega4" in values else 0), Node("d", 0.3)]
    tree = Node(children=[Node("", 0.2, 0, pair), Node("", 0.3, 0, other), Node("e", 0.5, 1)])
    classes = twin.site_classes(model, **SHARED_CLASSES | values)
    sequences, site_class = evolve(np.random.default_rng(4), tree, 300, classes)
    return sequences, site_class == 2, write_gene(folder, tree, sequences)


@pytest.fixture(scope="module")
def fast_clade(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("clade"), "C", omega2=0.3, omega3=40.0)


@pytest.fixture(scope="module")
def results(fast_clade):
    return jaxbeb.fit(*fast_clade[2], models="C")


def test_the_widened_grid_finds_the_true_share_of_divergent_sites_and_codemls_does_not(fast_clade, results):
    _, divergent, files = fast_clade
    codemls = jaxbeb.fit(*files, models="C", se="none", beb_lengths="mle").fits["C"].beb
    np.testing.assert_allclose(codemls.grid["omega3"].values, np.arange(0.15, 3, 0.3))
    assert codemls.p_divergent.mean() > divergent.mean() + 0.2
    assert "lies outside its prior, uniform(0,3)" in wording.grid_notes(codemls)[0]
    # From gene to gene, this excess has a standard deviation of about 0.06.
    assert results.fits["C"].beb.p_divergent.mean() == pytest.approx(divergent.mean(), abs=0.1)


def test_the_grid_covers_the_interval_and_the_result_names_it(results):
    fit = results.fits["C"]
    axis = fit.beb.grid["omega3"]
    assert list(fit.beb.widened_axes) == ["omega3"] and fit.beb.held_at is None
    assert parse_prior(axis.distribution).upper > fit.parameters["omega3"].interval.upper
    assert f"omega3 from uniform(0,3) to {axis.distribution}" in wording.grid_notes(fit.beb)[0]
    paragraph = methods(results)[0]
    assert f"{axis.distribution} for omega3 in C" in paragraph and "log(1 + omega)" in paragraph


def test_the_widened_grid_matches_literal_loops(fast_clade):
    sequences, _, files = fast_clade
    fit = jaxbeb.fit(*files, models="C", se="none", grid_size=3).fits["C"]
    values, top = estimates(fit), parse_prior(fit.beb.grid["omega3"].distribution).upper
    ratio = (1 + top) ** (1 / 3)
    cells = [(ratio ** (k + 0.5) - 1, ratio ** (k + 1) - ratio**k) for k in range(3)]
    grid = [
        ({"omega3": w3}, width, twin.site_classes("C", p0, p1, omega0=w0, omega2=w2, omega3=w3))
        for (p0, p1), w0, w2, (w3, width) in itertools.product(
            twin.triangle(3), [1 / 6, 1 / 2, 5 / 6], [0.5, 1.5, 2.5], cells
        )
    ]
    held = twin_tree(fit.tree), sequences, values["kappa"], twin.f3x4(sequences)
    posterior, *_, log_marginal = twin.beb(*held, twin.means(twin.site_classes("C", **values)), grid)
    np.testing.assert_allclose(fit.beb.p_divergent, posterior[2], atol=1e-7)
    assert fit.beb.log_marginal_likelihood == pytest.approx(log_marginal, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "values", "widened"),
    [
        ("C", {"omega2": 10.0, "omega3": 0.1}, {"omega2"}),
        ("C", {"omega2": 0.3, "omega3": 0.1, "omega4": 40.0}, {"omega4"}),
        (
            "D",
            {"p0": 0.45, "p1": 0.2, "omega0": 4.0, "omega1": 20.0, "omega2": 0.01, "omega3": 5.0},
            {"omega0", "omega1", "omega3"},
        ),
    ],
)
def test_every_omega_of_a_clade_model_can_be_widened(model, values, widened, tmp_path):
    fit = jaxbeb.fit(*simulate(tmp_path, model, **values)[2], models=model, se="none", grid_size=4).fits[model]
    assert set(fit.beb.widened_axes) == widened
    for name, axis in fit.beb.widened_axes.items():
        assert parse_prior(axis.distribution).upper > max(values[name], fit.parameters[name].estimate)


def test_an_estimate_of_999_does_not_sit_at_the_top_of_the_grid(tmp_path):
    sequences, _, (_, tree) = simulate(tmp_path, "C", omega2=0.3, omega3=0.3)
    # The only changes on the branch to e are nonsynonymous.
    sequences["e"] = "TGG" * 8 + sequences["d"][24:]
    (tmp_path / "gene.fa").write_text(fasta(sequences))
    tree.write_text("((a,b),c,(d,e #1));")
    fit = jaxbeb.fit(tmp_path / "gene.fa", tree, models="C", se="none", grid_size=4).fits["C"]
    assert fit.parameters["omega3"].estimate == 999
    assert fit.beb.grid["omega3"].distribution == "uniform(0,10000)"
    assert np.median(fit.beb.p_divergent[:8]) > 0.9 and np.median(fit.beb.p_divergent) < 0.2


def test_a_shared_class_of_d_keeps_the_papers_prior_unless_the_data_rule_it_out(tmp_path):
    files = simulate(tmp_path, "D", omega1=1.7, omega2=0.1, omega3=1.0)[2]
    fit = jaxbeb.fit(*files, models="D", grid_size=3).fits["D"]
    omega1 = fit.parameters["omega1"]
    assert omega1.interval.lower < 1.5 < omega1.estimate
    assert fit.beb.grid["omega1"].distribution == "uniform(0.01,1.5)"
    assert wording.grid_notes(fit.beb)[-1].endswith("so the prior was kept.")


def test_estimates_inside_the_papers_grid_keep_codemls_figures(tmp_path):
    files = simulate(tmp_path, "C", omega2=0.1, omega3=1.5, p0=0.3)[2]
    default, codemls = (
        jaxbeb.fit(*files, models="C", se="none", grid_size=4, beb_lengths=rule).fits["C"].beb
        for rule in ("prior", "mle")
    )
    np.testing.assert_array_equal(default.p_divergent, codemls.p_divergent)
    assert wording.grid_notes(default) == []


@pytest.mark.parametrize(("prior", "refitted"), [("uniform(0,3)", True), ("uniform(990,998)", False)])
def test_a_users_prior_is_kept_with_a_notice_that_it_misses_the_estimate(prior, refitted, fast_clade):
    results = jaxbeb.fit(*fast_clade[2], models="C", se="none", grid_size=3, priors={"omega3": prior})
    beb = results.fits["C"].beb
    assert (beb.grid["omega3"].distribution, bool(beb.held_at)) == (prior, refitted)
    assert any(f"Your prior for omega3, {prior}, was used as given" in notice for notice in results.notices)
