"""The simulator against the twin's transition probabilities, and its files."""

import re
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import jaxbeb
from jaxbeb import InputError
from jaxbeb.core.alignment import masked_like
from jaxbeb.selection.likelihood.frequency_models import given_frequencies
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.models.catalog import catalog
from tests.helpers import alignment_of, command, estimates, table, twin_tree
from tests.reference import twin
from tests.reference.simulate import random_frequencies

TREE = "((a:0.3,b #1:0.5):0.2,c:0.4,d:0.1);"
BRANCH_SITE = {"kappa": 3.0, "p0": 0.5, "p1": 0.3, "omega0": 0.1, "omega2": 6.0}


def misfit(gene, joint):
    """The chi-square p-value of the pairs of codons in a and b, with rare pairs pooled."""
    index = {codon: number for number, codon in enumerate(twin.CODONS)}
    pairs = Counter(zip(*(map(index.get, twin.split(gene[name])) for name in "ab"), strict=True))
    observed, expected = np.zeros((61, 61)), joint * pairs.total()
    observed[tuple(zip(*pairs, strict=True))] = list(pairs.values())
    common = expected > 5
    return stats.chisquare(
        *(np.append(counts[common], counts[~common].sum()) for counts in (observed, expected))
    ).pvalue


def joint_of_a_and_b(pi, kappa, omegas, means):
    along = twin.transition_function(kappa, pi, omegas, means)
    a, b = twin_tree(TREE).children[0].children
    return along(a).T @ np.diag(pi) @ along(b)


def test_each_class_follows_its_own_transition_probabilities():
    pi = random_frequencies(np.random.default_rng(3))
    gene = jaxbeb.simulate(tree=TREE, model="A", parameters=BRANCH_SITE, frequencies=pi.tolist(), codons=60_000).genes[
        0
    ]
    classes = twin.site_classes("A", **BRANCH_SITE)
    assert stats.chisquare(np.bincount(gene.class_of_site), [60_000 * share for share, _ in classes]).pvalue > 0.001
    for index, (_, omegas) in enumerate(classes):
        own = {
            name: "".join(np.array(twin.split(row))[gene.class_of_site == index])
            for name, row in gene.sequences.items()
        }
        assert misfit(own, joint_of_a_and_b(pi, 3.0, omegas, twin.means(classes))) > 0.001
        assert misfit(own, joint_of_a_and_b(pi, 3.0, omegas, [2.0, 3.0])) < 1e-6  # a wrong scale shows


@pytest.mark.parametrize("model", catalog())
def test_every_model_is_simulated_from_its_prior_with_the_twins_classes(model):
    gene = jaxbeb.simulate(tree=TREE, model=model, from_prior=True, codons=20).genes[0]
    expected = twin.site_classes(model, **{name: value for name, value in gene.parameters.items() if name != "kappa"})
    assert [one.proportion for one in gene.classes] == pytest.approx([share for share, _ in expected])
    np.testing.assert_allclose([one.omegas for one in gene.classes], [omegas for _, omegas in expected], atol=1e-9)
    assert {codon for row in gene.sequences.values() for codon in twin.split(row)} <= set(twin.CODONS)


def test_parameters_follow_their_priors_unless_given():
    options = {"model": "M2a", "from_prior": True, "priors": {"omega2": "uniform(2,3)"}, "parameters": {"omega0": 0.2}}
    drawn = [gene.parameters for gene in jaxbeb.simulate(tips=2, codons=1, replicates=400, **options).genes]
    assert {one["omega0"] for one in drawn} == {0.2}
    assert stats.kstest([one["omega2"] for one in drawn], stats.uniform(2, 1).cdf).pvalue > 0.001
    assert stats.kstest([one["p1"] for one in drawn], stats.beta(1, 2).cdf).pvalue > 0.001


def test_a_seed_fixes_each_replicate_however_many_there_are():
    def rows(**options):
        return [
            gene.sequences for gene in jaxbeb.simulate(tree=TREE, classes="0.5:0.2,0.5:2", codons=30, **options).genes
        ]

    first, second = rows(seed=5, replicates=2)
    assert [first] == rows(seed=5) != [second]
    assert [first] != rows(seed=6)


def test_the_files_are_fitted_back_to_their_parameters(tmp_path):
    options = ["--tips", 8, "--tree-length", 4, "--model", "M1a", "--genetic-code", 2, "--codons", 2000]
    values = {"kappa": 4, "p0": 0.7, "omega0": 0.15}
    given = [f"--parameter={name}={value}" for name, value in values.items()]
    assert command("simulate", *options, *given, "--frequencies", "1,2,3,4", "--out", tmp_path).exit_code == 0
    files = tmp_path / "simulated.fasta", tmp_path / "simulated.nwk"
    fit = jaxbeb.fit(*files, models="M1a", genetic_code=2, codon_freq="F1x4", estimate_freq=True).fits["M1a"]
    for name, value in (values | {"freq_T": 0.25, "freq_A": 0.75}).items():
        assert abs(fit.parameters[name].estimate - value) < 4 * fit.parameters[name].se
    assert fit.tree_length == pytest.approx(4, rel=0.06)
    assert Counter(row["omega"] for row in table(tmp_path / "true_sites.tsv"))["0.15"] == pytest.approx(1400, abs=80)


@pytest.mark.parametrize("codon_freq", ["F3x4", "F3x4MG", "FMutSel0"])
def test_a_stored_fit_gives_back_its_own_process(codon_freq, selected_gene, tmp_path):
    from jaxbeb.selection.inputs import read_inputs
    from jaxbeb.selection.simulate.inputs import read_design
    from jaxbeb.selection.simulate.settings import Simulation

    request = jaxbeb.FitRequest(
        alignment=selected_gene[2], tree=selected_gene[3], models="M1a", codon_freq=codon_freq, se="none", out=tmp_path
    )
    fit, inputs = jaxbeb.run(request).fits["M1a"], read_inputs(request)
    design = read_design(Simulation(from_fit=tmp_path, parameters={"omega0": 0.5}), seed=1).design
    assert (design.tree.newick(), design.n_codons) == (fit.tree, 120)
    assert design.values == {"kappa": estimates(fit)["kappa"], "p0": estimates(fit)["p0"], "omega0": 0.5}
    gene, simulated = Gene(inputs.alignment, inputs.tree, codon_freq), given_frequencies(design, {"kappa": 2.0})
    rates = gene.rates_of(estimates(fit))
    frequencies, factors = gene.substitution.frequencies_and_factors(rates, np)
    np.testing.assert_allclose(simulated.factors * simulated.frequencies, factors * frequencies, rtol=1e-9)


def test_missing_data_are_copied_base_by_base():
    real = alignment_of({"a": "ATG---AYC", "b": "ATGAAACCC"})
    masked = masked_like(alignment_of({"b": "TTTGGGCAC", "a": "CCCAAAGGG"}), real)
    assert [masked.codons(row) for row in (0, 1)] == [["TTT", "GGG", "CAC"], ["CCC", "NNN", "GNG"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give a tree.*give a model"),
        ({"tips": 4, "model": "M2a", "parameters": {"p0": 0.5}}, "needs a value for p1, omega0, omega2"),
        ({"tips": 4, "model": "M0", "parameters": {"omega2": 2}}, "no parameter 'omega2'"),
        ({"tips": 4, "model": "M1a", "parameters": {"p0": 0.5, "omega0": 2}}, "out of range"),
        ({"tips": 4, "model": "M2a", "from_prior": True, "parameters": {"p0": 0.5}}, "all of them, or for none"),
        ({"tips": 4, "model": "A", "from_prior": True}, "needs a foreground"),
        ({"tips": 4, "classes": "0.2:1,2:0.5"}, "add up to 2.2"),
        ({"tips": 4, "classes": "1:1", "frequencies": "1,2,3"}, "Give 4 for the bases"),
        ({"tree": "(a,b,c);", "classes": "1:1"}, "'a' has no length.*tree_length"),
        ({"tree": "(a:1e6,b:1,c:1);", "classes": "1:1"}, "past the limit of 50"),
        ({"tree": "(a:1,a:1,c:1);", "classes": "1:1"}, "'a' is a duplicate"),
        ({"tips": 20_000, "codons": 200_000, "replicates": 9999, "classes": "1:1"}, "GiB of memory"),
        ({"from_fit": "nowhere"}, "cannot be read"),
    ],
)
def test_a_bad_simulation_is_explained(options, message):
    with pytest.raises(InputError, match=re.compile(message, re.S)):
        jaxbeb.simulate(**options)
