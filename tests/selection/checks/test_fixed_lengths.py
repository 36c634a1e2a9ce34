"""Fixed branch lengths that are not on the gene's scale."""

import re

import pytest

import jaxbeb
from jaxbeb import InputError
from tests.helpers import fasta

TREE = "((a:0.12,b:0.15):0.2,c:0.2,(d:0.16,(e:0.1,f:0.13):0.11):0.14);"
OPTIONS = {"models": "M1a,M2a", "se": "none", "grid_size": 3}


@pytest.fixture(scope="module")
def null_gene():
    return fasta(jaxbeb.simulate(tree=TREE, classes="0.8:0.1,0.2:1", codons=400).genes[0].sequences)


def fit(folder, gene, factor, branch_lengths="fixed", **options):
    (folder / "gene").write_text(gene)
    (folder / "tree").write_text(re.sub(r"[.\d]+", lambda length: str(float(length[0]) * factor), TREE))
    return jaxbeb.fit(folder / "gene", folder / "tree", branch_lengths=branch_lengths, **OPTIONS | options)


@pytest.mark.parametrize("factor", [1 / 3, 10, 1000, 1e-6])
def test_lengths_in_another_unit_are_refused_with_their_factor(null_gene, tmp_path, factor):
    with pytest.raises(InputError, match=r"not this gene's substitutions.*proportional") as refusal:
        fit(tmp_path, null_gene, factor)
    assert float(re.search(r"multiplied by (\S+);", str(refusal.value))[1]) == pytest.approx(1 / factor, rel=0.2)


def test_lengths_that_are_a_little_long_cannot_pass_as_selection(null_gene, tmp_path):
    with pytest.raises(InputError, match="M1a v M2a passes only because"):
        fit(tmp_path, null_gene, 1.6)
    assert fit(tmp_path, null_gene, 1.6, "proportional").tests[0].p_value > 0.05
    assert fit(tmp_path, null_gene, 1).tests[0].p_value > 0.05


def test_m0_alone_gives_the_likelihood_of_any_lengths_with_a_notice(null_gene, tmp_path):
    results = fit(tmp_path, null_gene, 10, models="M0")
    assert results.fits["M0"].tree_length == pytest.approx(13.1) and "proportional" in results.notices[0]


def test_true_selection_stands_at_lengths_that_are_a_little_long(tmp_path):
    gene = jaxbeb.simulate(tree=TREE, classes="0.7:0.1,0.2:1,0.1:8", codons=400).genes[0]
    assert fit(tmp_path, fasta(gene.sequences), 1.4).tests[0].p_value < 1e-6
