"""Simulation with site rates, multiple hits, GTR and CF3x4."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import expm

import jaxbeb
from jaxbeb.selection.models.modifiers import Modifiers
from jaxbeb.selection.simulate import inputs
from jaxbeb.selection.simulate.settings import Simulation
from tests.helpers import ROOT, command, estimates, table
from tests.reference import twin
from tests.selection.simulate.test_simulator import misfit

BASES = np.array([[0.15, 0.2, 0.35, 0.3], [0.3, 0.2, 0.35, 0.15], [0.3, 0.15, 0.4, 0.15]])
VALUES = {"theta_AC": 0.5, "theta_AT": 0.2, "theta_CG": 0.7, "theta_CT": 1.4, "theta_GT": 0.3}
VALUES |= {"double_hits": 0.4, "triple_hits": 0.9}
OPTIONS = {"nucleotide_rates": "GTR", "multiple_hits": True}
N_CHANGED = np.array([[sum(x != y for x, y in zip(a, b, strict=True)) for b in twin.CODONS] for a in twin.CODONS])
OLD_RESULTS = ROOT / "tests/stored/schema-1-sites.json"


@pytest.mark.parametrize("codon_freq", ["F3x4", "F3x4MG", "CF3x4"])
def test_each_rate_class_has_the_twins_share_of_sites_and_of_multiple_changes(codon_freq):
    n_codons, length = 30_000, 0.2
    gene = jaxbeb.simulate(
        tree=f"(a:0,b:{length});",
        classes="0.6:0.2,0.4:2",
        site_rates="0.25:5,0.75:1",
        parameters=VALUES,
        frequencies=BASES.ravel().tolist(),
        codon_freq=codon_freq,
        codons=n_codons,
        **OPTIONS,
    ).genes[0]
    assert gene.site_rates == pytest.approx([0.5, 2.5])
    counts = np.bincount(2 * gene.rate_class_of_site + gene.class_of_site)
    assert stats.chisquare(counts, n_codons * np.outer([0.75, 0.25], [0.6, 0.4]).ravel()).pvalue > 0.001

    bases = twin.cf3x4(BASES) if codon_freq == "CF3x4" else BASES
    process = twin.process_of(VALUES, twin.product_of(bases), None if codon_freq == "F3x4" else bases)
    codons = {name: np.array(twin.split(row)) for name, row in gene.sequences.items()}
    n_changed = N_CHANGED[tuple([twin.CODONS.index(codon) for codon in codons[name]] for name in "ab")]

    def joint(process, rate):
        generators = process.generator(0.2, 0.92), process.generator(2.0, 0.92)
        return process.pi[:, None] * np.tensordot([0.6, 0.4], expm(np.array(generators) * rate * length), 1)

    def agreement(observed, joint):
        return stats.chisquare(observed, observed.sum() * np.bincount(N_CHANGED.ravel(), joint.ravel())).pvalue

    for rate_class, rate in enumerate([0.5, 2.5]):
        own = gene.rate_class_of_site == rate_class
        observed = np.bincount(n_changed[own])
        assert agreement(observed, joint(process, rate)) > 0.001
        assert agreement(observed, joint(replace(process, double=0.2), rate)) < 1e-4  # a wrong rate shows
        assert misfit({name: "".join(row[own]) for name, row in codons.items()}, joint(process, rate)) > 0.001


def test_the_files_give_each_sites_rate(tmp_path):
    options = (
        "--tips 3 --classes 1:0.5 --codons 40 --rate-classes 2 --parameter rate_p0=0.5 --parameter rate_ratio0=0.25"
    )
    assert "Rate classes of simulated.fasta" in command("simulate", *options.split(), "--out", tmp_path).stdout
    rows = table(tmp_path / "true_sites.tsv")
    assert {(row["rate_class"], row["rate"]) for row in rows} == {("0", "0.4"), ("1", "1.6")}
    stored = jaxbeb.load_results(tmp_path).genes[0]
    assert stored.rate_class_of_site.tolist() == [int(row["rate_class"]) for row in rows]


def test_a_seed_gives_the_sequences_that_it_gave_before_there_were_modifiers():
    gene = jaxbeb.simulate(tree="(a:1,b:1);", classes="0.5:0.2,0.5:2", codons=8, seed=3).genes[0]
    assert gene.sequences == {"a": "AGTCTTCAAGCGAACGTGGGGCCC", "b": "AGTCTTCAAGCGATGGTGGGGACT"}


def test_a_stored_fit_gives_its_modifiers_unless_others_are_set(selected_gene, tmp_path):
    options = {"rate_classes": 2, "codon_freq": "CF3x4", "se": "none", "checks": "none"} | OPTIONS
    fit = jaxbeb.fit(*selected_gene[2:], models="M0", out=tmp_path, json_only=True, **options).fits["M0"]

    def design(**settings):
        return inputs.read_design(Simulation(from_fit=tmp_path, **settings), seed=1).design

    assert design().modifiers == Modifiers("GTR", True, 2)
    assert design().values == {name: estimates(fit)[name] for name in ("omega", *design().modifiers.parameters)}
    np.testing.assert_allclose(design().mutation_frequencies, twin.cf3x4(twin.base_frequencies(selected_gene[1])))
    assert design(frequencies="1,2,3,4").modifiers == design().modifiers
    assert set(design(nucleotide_rates="HKY", multiple_hits=False, rate_classes=1).values) == {"kappa", "omega"}
    assert design(site_rates="0.9:1,0.1:4").values["rate_ratio0"] == 0.25
    with pytest.raises(jaxbeb.InputError, match="needs a value for rate_p0, rate_p1, rate_ratio0, rate_ratio1"):
        design(rate_classes=3)


def test_results_from_before_the_modifiers_have_none():
    assert "rate_classes" not in jaxbeb.load_results(OLD_RESULTS).settings
    assert inputs.read_design(Simulation(from_fit=OLD_RESULTS, model="M2a"), seed=1).design.modifiers == Modifiers()


def test_a_fit_with_a_tree_for_each_span_is_refused(monkeypatch):
    results = jaxbeb.load_results(OLD_RESULTS)
    object.__setattr__(results, "spans", ("first", "second"))
    monkeypatch.setattr(inputs, "load_results", lambda path: results)
    with pytest.raises(jaxbeb.InputError, match="each span of this fit has its own tree"):
        jaxbeb.simulate(from_fit=OLD_RESULTS, model="M2a")


def test_a_study_fits_without_the_rate_variation_that_it_simulates():
    simulate = {"tips": 5, "tree_length": 5, "model": "M0", "parameters": {"omega": 0.5}, "codons": 150}
    fit = {"models": "M0,M3-2", "checks": "none"}
    study = jaxbeb.study(simulate=simulate | {"site_rates": "0.7:1,0.3:20"}, fit=fit, replicates=2)
    assert study.tests[0].significant.value == 1  # it is mistaken for variation in omega
    assert {one.parameter for one in study.estimates} == {"kappa", "omega"}


def test_a_modifiers_rate_can_be_drawn_from_a_prior():
    options = {"model": "M0", "from_prior": True, "priors": {"double_hits": "uniform(0,0.3)"}} | OPTIONS
    values = {name: value for name, value in VALUES.items() if name != "double_hits"}
    first, second = jaxbeb.simulate(tips=2, codons=1, replicates=2, parameters=values, **options).genes
    assert 0.3 > first.parameters["double_hits"] != second.parameters["double_hits"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"multiple_hits": True}, "needs a value for double_hits, triple_hits"),
        ({"parameters": {"double_hits": 0.1}}, "needs --multiple-hits"),
        ({"nucleotide_rates": "GTR", "parameters": {"kappa": 2}}, "in place of kappa"),
        ({"site_rates": "0.5:1,0.6:2"}, "add up to 1.1"),
        ({"site_rates": "0.5,0.5"}, "a proportion and then a rate"),
        ({"site_rates": "1:0,0:1"}, "a rate above 0"),
        ({"site_rates": "0.5:1,0.5:2", "rate_classes": 2}, "not both"),
        ({"site_rates": "0.5:1,0.5:2", "parameters": {"rate_p0": 0.2}}, "already set by site_rates"),
        ({"codon_freq": "CF3x4", "frequencies": [1] * 61}, "takes those of bases"),
        ({"codon_freq": "CF3x4", "from_fit": OLD_RESULTS}, "give frequencies too"),
    ],
)
def test_a_bad_modifier_is_explained(options, message):
    with pytest.raises(jaxbeb.InputError, match=re.compile(message, re.S)):
        jaxbeb.simulate(tips=3, classes="1:1", **options)
