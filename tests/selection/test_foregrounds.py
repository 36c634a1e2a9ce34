"""Branch, branch-site and clade models, and the ways of marking branches."""

import json
import re

import numpy as np
import pytest

import jaxbeb
from jaxbeb.output.storage import to_json
from jaxbeb.selection.inputs import read_inputs
from tests.helpers import estimates, fasta, twin_log_likelihood, twin_tree
from tests.reference import twin
from tests.reference.simulate import evolve, write_gene
from tests.reference.twin import Node

MODELS = ["M0-null", "M0", "M1a", "M2a-rel", "M3-2", "M3", "branch", "free-ratio", "A-null", "A", "B", "C", "D"]


def episode(folder, omega2, length=0.7):
    """Five tips, with a burst of selection on the branch to e."""
    pair = [Node("a", 0.3), Node("b", 0.2)]
    other = [Node("c", 0.4), Node("d", 0.3)]
    tree = Node(children=[Node("", 0.2, 0, pair), Node("", 0.3, 0, other), Node("e", length, 1)])
    classes = twin.site_classes("A", p0=0.6, p1=0.25, omega0=0.1, omega2=omega2)
    sequences, site_class = evolve(np.random.default_rng(4), tree, 250, classes)
    return sequences, site_class >= 2, write_gene(folder, tree, sequences)


@pytest.fixture(scope="module")
def gene(tmp_path_factory):
    return episode(tmp_path_factory.mktemp("episode"), omega2=9.0)


@pytest.fixture(scope="module")
def results(gene):
    return jaxbeb.fit(*gene[2], models=MODELS, se="none", grid_size=3, beb_lengths="mle")


@pytest.mark.parametrize("model", MODELS)
def test_the_reported_tree_and_estimates_give_the_reported_likelihood(model, gene, results):
    fit, tree = results.fits[model], twin_tree(results.fits[model].tree)
    for index, node in enumerate(tree.branches() if model == "free-ratio" else []):
        node.label = index
    assert fit.converged
    assert twin_log_likelihood(model, estimates(fit), tree, gene[0]) == pytest.approx(fit.lnL, abs=1e-6)


def test_each_test_has_the_manuals_degrees_of_freedom_and_only_one_is_of_selection(results):
    assert {f"{test.null} {test.alternative}": test.df for test in results.tests} == {
        "M0-null M0": 1, "M0 M3-2": 2, "M0 M3": 4, "M0 branch": 1, "M0 free-ratio": 6, "branch free-ratio": 5,
        "M1a A": 2, "A-null A": 1, "M3-2 B": 2, "M1a C": 3, "M2a-rel C": 1, "M3 D": 1,
    }  # fmt: skip
    assert [(test.null, test.p_value < 0.01) for test in results.tests if test.of_selection] == [("A-null", True)]
    assert all(results.fits[t.alternative].lnL > results.fits[t.null].lnL - 1e-7 for t in results.tests)
    assert np.all(np.diff([one.omegas[0] for one in results.fits["M3"].classes]) >= 0)
    text = jaxbeb.summary(results)
    assert "Label #1 marks 1 of 7 branches, those above e" in text
    assert "Not a test of positive selection" in text


@pytest.mark.parametrize("model", ["A", "C", "D"])
def test_beb_matches_literal_loops(model, gene, results):
    fit, sequences = results.fits[model], gene[0]
    values = estimates(fit)
    held = twin_tree(fit.tree), sequences, values["kappa"], twin.f3x4(sequences)
    posterior, _, _, marginals, log_marginal = twin.beb(
        *held, twin.means(twin.site_classes(model, **values)), twin.beb_grid(model, 3)
    )
    np.testing.assert_allclose(fit.beb.class_probabilities, posterior.T, atol=1e-7)
    assert fit.beb.log_marginal_likelihood == pytest.approx(log_marginal, abs=1e-6)
    stored = json.loads(to_json(results))["fits"][model]["beb"]
    reported, absent = ("p_positive", "p_divergent") if model == "A" else ("p_divergent", "p_positive")
    np.testing.assert_allclose(stored[reported], posterior[2:].sum(0), atol=1e-7)
    assert absent not in stored
    for name, marginal in marginals.items():
        np.testing.assert_allclose(fit.beb.grid[name].posterior, list(marginal.values()), atol=1e-7)


def test_dn_and_ds_count_changes_per_site_of_each_kind(gene, results):
    fit, pi = results.fits["branch"], twin.f3x4(gene[0])
    values = estimates(fit)
    synonymous, neutral = (-pi @ np.diag(twin.rate_matrix(values["kappa"], omega, pi)) for omega in (0, 1))
    sites = 3 * np.array([synonymous, neutral - synonymous]) / neutral
    np.testing.assert_allclose(sites @ [fit.dS, fit.dN], fit.branch_lengths)
    np.testing.assert_allclose(fit.dN / fit.dS, [values["omega0"]] * 6 + [values["omega1"]])


def test_beb_does_not_collapse_when_omega2_is_far_above_its_prior(tmp_path):
    _, selected, files = episode(tmp_path, omega2=900.0, length=0.5)
    default, codemls = (jaxbeb.fit(*files, models="A", beb_lengths=rule).fits["A"] for rule in ("prior", "mle"))
    assert default.lnL == codemls.lnL
    assert default.beb.held_at["omega2"] == 11
    assert np.median(codemls.beb.p_positive[~selected]) > 0.5
    assert np.median(default.beb.p_positive[~selected]) < 0.2 < 0.5 < np.median(default.beb.p_positive[selected])
    assert default.parameters["omega2"].interval.upper_is_open


@pytest.mark.parametrize("model", ["M2a", "M8"])
def test_site_models_do_not_collapse_without_synonymous_changes(model, tmp_path):
    tree = Node(children=[Node(name, 0.05) for name in "abcd"])
    classes = [(0.95, [0.0]), (0.05, [999.0])]
    sequences, site_class = evolve(np.random.default_rng(1), tree, 200, classes)
    files = write_gene(tmp_path, tree, sequences)
    default, codemls = (
        jaxbeb.fit(*files, models=model, se="none", beb_lengths=rule).fits[model] for rule in ("prior", "mle")
    )
    assert (
        np.median(default.beb.p_positive[site_class == 0])
        < 0.1
        < 0.4
        < np.median(codemls.beb.p_positive[site_class == 0])
    )


def test_the_beb_rule_changes_nothing_inside_the_priors_range(tmp_path):
    gene, options = episode(tmp_path, omega2=3.0), {"models": "A", "se": "none"}
    default, codemls = (jaxbeb.fit(*gene[2], beb_lengths=rule, **options).fits["A"].beb for rule in ("prior", "mle"))
    assert default.held_at is None
    np.testing.assert_array_equal(default.p_positive, codemls.p_positive)


def test_each_branch_finds_the_episode_and_agrees_with_a_single_fit(gene, results, tmp_path):
    scan = jaxbeb.fit(*gene[2], models="A-null,A", each_branch=True, se="none", out=tmp_path)
    tests = {scan.branches.names[one.branch - 1]: one.tests[0] for one in scan.each_branch}
    assert list(tests) == ["a,b", "a", "b", "c,d", "c", "d", "e"]
    assert [name for name, test in tests.items() if test.p_holm < 0.05] == ["e"]
    assert tests["e"].p_holm == pytest.approx(7 * tests["e"].p_value)
    assert scan.each_branch[-1].fits["A"].lnL == pytest.approx(results.fits["A"].lnL, abs=1e-4)
    assert "Sites under positive selection in A on e" in jaxbeb.summary(scan)
    assert len((tmp_path / "each_branch.tsv").read_text().splitlines()) == 8
    assert to_json(jaxbeb.load_results(tmp_path)) == to_json(scan)


def inputs_for(folder, newick, **options):
    (folder / "gene.fa").write_text(fasta(dict.fromkeys("abcde", "ATGAAA")) + newick)
    return read_inputs(jaxbeb.FitRequest(alignment=folder / "gene.fa", **options))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "(a,b #1,((c,d),e));"),
        ({"foreground": "c,d"}, "(a,b,((c,d) #1,e));"),
        ({"foreground": ["a", "d=2"]}, "(a #1,b,((c,d #2),e));"),
        ({"foreground": "a,b"}, "((a,b) #1,(c,d),e);"),
        ({"foreground": "e, c"}, "(a,b,((c,d),e) #1);"),
        ({"foreground_clade": "a,b"}, "((a #1,b #1) #1,(c,d),e);"),
        ({"foreground_clade": ["c,d=2", "c,e"], "foreground": "c=0"}, "(a,b,((c,d #2) #2,e #1) #1);"),
    ],
)
def test_foregrounds_by_tip_names_replace_the_trees_labels(options, expected, tmp_path):
    assert inputs_for(tmp_path, "((a,b #1),((c,(d,extra)),e));", **options).tree.newick() == expected


def test_a_foreground_adds_the_branch_site_test_and_all_foreground_is_refused(tmp_path):
    assert [model.name for model in inputs_for(tmp_path, "(a #1,b,c,d,e);").selection.models][-3:] == [
        "M8",
        "A-null",
        "A",
    ]
    with pytest.raises(jaxbeb.InputError, match="every branch is foreground"):
        inputs_for(tmp_path, "(a,b,c,d,e)$1;", models="A")
    assert "only site models" in inputs_for(tmp_path, "(a,b,c,d,e)$1;").notices[-1]


def test_holding_m0s_lengths_keeps_each_tests_degrees_of_freedom(gene):
    held = jaxbeb.fit(*gene[2], models="M0-null,M0,M3,branch", branch_lengths="m0", se="none")
    assert [(test.alternative, test.df) for test in held.tests] == [("M0", 1), ("M3", 4), ("branch", 1)]


def test_m0s_lengths_cannot_place_a_root_between_labels(tmp_path):
    with pytest.raises(jaxbeb.InputError, match="M0 cannot tell where"):
        inputs_for(tmp_path, "((a,b)#1,(c,d,e));", branch_lengths="M0")


@pytest.mark.parametrize("newick", ["(a,b,c,d,e,x #1);", "(x,(a,b,c,d,e)#1);", "(a,b,c,d,e)#1;"])
def test_a_label_that_is_lost_is_reported(newick, tmp_path):
    assert any("Label #1 marks no branch" in notice for notice in inputs_for(tmp_path, newick).notices)


def test_a_foreground_without_data_is_reported(gene, tmp_path):
    (tmp_path / "gene.fa").write_text(fasta(gene[0] | {"e": "-" * 750}))
    results = jaxbeb.fit(tmp_path / "gene.fa", gene[2][1], models="M0,branch", se="none")
    assert any("label 1 have no changes or no data" in notice for notice in results.notices)


@pytest.mark.parametrize(("model", "first"), [("branch", 0), ("C", 2)])
def test_a_tree_needs_no_background_and_its_words_name_the_omegas(tmp_path, model, first):
    shape = "((a{0},b{0}){0},(c{1},(d{1},e{1}){1}){1});"
    truth = re.sub(r"([a-e]|\))(?!;)", r"\1:0.4", shape).format("", "#1")
    gene = jaxbeb.simulate(tree=truth, classes="0.5:0.05,0.5:0.2:2", codons=80).genes[0]
    fits = {}
    for name, marks in {"plain": ("", " #1"), "named": ("{Group10}", "{Group9}")}.items():
        (tmp_path / name).write_text(fasta(gene.sequences) + shape.format(*marks))
        fits[name] = jaxbeb.fit(tmp_path / name, models=model, se="none", grid_size=3)
    plain, named = (results.fits[model] for results in fits.values())
    assert named.lnL == pytest.approx(plain.lnL, abs=1e-3) and named.n_parameters == plain.n_parameters
    fast = named.parameters[f"omega{first + 1}"].estimate
    assert fast == pytest.approx(plain.parameters[f"omega{first + 1}"].estimate, rel=0.02)
    assert f"omega{first + 1} {{Group9}} {fast:.3f}" in jaxbeb.summary(fits["named"])
    assert fits["named"].to_frame("branches").set_index("tips")["label_name"]["a"] == "Group10"
    assert fits["named"].to_frame("parameters").set_index("label_name")["estimate"]["Group9"] == fast
