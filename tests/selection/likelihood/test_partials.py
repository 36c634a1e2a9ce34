"""The inside-outside pass, against the twin on alignments in which the other tips are unknown."""

import numpy as np
import pytest

from jaxbeb.selection.likelihood import partials
from jaxbeb.selection.likelihood.mixture import MixtureLikelihood
from jaxbeb.selection.likelihood.partials import (
    Transitions,
    class_passes,
    log_likelihoods_without_each_sequence,
    side_log_likelihoods,
)
from jaxbeb.selection.likelihood.site_rates import SiteRates
from tests.helpers import gene_of, mixture_of, sense_frequencies, twin_tree
from tests.reference import twin
from tests.reference.simulate import evolve

KAPPA = 2.5
CLASSES = [(0.6, [0.1, 0.1]), (0.0, [0.5, 2.0]), (0.4, [1.0, 6.0])]
TREES = {
    "binary": "((a:0.1,b #1:0.3):0.2,(c:0.2,(d:0.05,e:9.0) #1:0.1):0.1,f:0.4);",
    "polytomies": "((a:0.1,b:0.2,c #1:0.1,(d:0.1,e:0.1):0.2,f:0.3,g:0.1):0.1,h:0.2,i:0.1,j:0.3);",
    "zero lengths": "(((a:0.0,b:0.2):0.0,c #1:0.1):0.1,(d:0.0,e:0.1,f:0.2,g:0.1,h:0.3):0.0,i:0.2);",
    "two tips": "(a:0.1,b #1:0.2);",
}


def rough_gene(newick):
    """With gaps, ambiguous bases, an empty column, and codons of frequency zero."""
    tree = twin_tree(newick)
    sequences, _ = evolve(np.random.default_rng(1), tree, 12, CLASSES, KAPPA)
    sequences["a"] = "---" + sequences["a"][3:8] + "N" + sequences["a"][9:]
    sequences["b"] = sequences["b"][:12] + "NNY" + sequences["b"][15:]
    sequences = {name: row + "---" + row[-3:] for name, row in sequences.items()}
    return tree, sequences, gene_of(tree, sequences)


def with_only(names, tree, sequences, gene, classes=CLASSES):
    """The twin's log-likelihood of each site, with the other sequences unknown."""
    kept = {name: row if name in names else "-" * len(row) for name, row in sequences.items()}
    return np.logaddexp.reduce(twin.joint_by_class(tree, kept, KAPPA, sense_frequencies(gene), classes), 0)


@pytest.mark.parametrize("shape", TREES)
def test_each_side_has_the_likelihood_of_its_tips_alone(shape, monkeypatch):
    monkeypatch.setattr(partials, "_MOST_PATTERNS", 5)
    tree, sequences, gene = rough_gene(TREES[shape])
    sides = side_log_likelihoods(gene, gene.tree.labels, mixture_of(gene, CLASSES, KAPPA))
    sites = gene.patterns.of_site
    np.testing.assert_allclose(sides.whole[sites], with_only(sequences, tree, sequences, gene), atol=1e-8)
    for branch, node in enumerate(tree.branches()):
        below = {tip.name for tip in node.tips()}
        rest = set(sequences) - below
        np.testing.assert_allclose(sides.below[branch, sites], with_only(below, tree, sequences, gene), atol=1e-8)
        np.testing.assert_allclose(sides.rest[branch, sites], with_only(rest, tree, sequences, gene), atol=1e-8)


def test_codons_of_frequency_zero_are_ruled_out_of_ambiguous_cells():
    tree = twin_tree("(a:0.1,b:0.2,c:0.3);")
    sequences = {"a": "AAACCCANN", "b": "AACCCAACC", "c": "ACC---CAC"}
    gene = gene_of(tree, sequences)
    assert (sense_frequencies(gene) == 0).any()
    classes = [(1.0, [0.5])]
    found = log_likelihoods_without_each_sequence(gene, gene.tree.labels, mixture_of(gene, classes, KAPPA))
    expected = [with_only(set("abc") - {name}, tree, sequences, gene, classes).sum() for name in "abc"]
    np.testing.assert_allclose(found, expected)


def test_sequences_are_left_out_in_the_order_of_the_alignment():
    tree, sequences, _ = rough_gene(TREES["binary"])
    sequences = dict(reversed(sequences.items()))
    gene = gene_of(tree, sequences)
    found = log_likelihoods_without_each_sequence(gene, gene.tree.labels, mixture_of(gene, CLASSES, KAPPA))
    expected = [with_only(set(sequences) - {name}, tree, sequences, gene).sum() for name in sequences]
    np.testing.assert_allclose(found, expected)


def test_site_rates_agree_with_the_kernel():
    _, _, gene = rough_gene(TREES["binary"])
    site_rates = SiteRates(np.array([0.75, 0.25]), np.array([0.4, 2.8]))
    mixture = mixture_of(gene, CLASSES, KAPPA)._replace(site_rates=site_rates)
    expected = MixtureLikelihood(gene, gene.tree.labels).pattern_log_likelihoods(mixture)
    np.testing.assert_allclose(side_log_likelihoods(gene, gene.tree.labels, mixture).whole, expected, atol=1e-8)


def test_a_large_star_loses_no_state_to_underflow():
    tree = twin.Node(children=[twin.Node(f"t{tip}", 0.001) for tip in range(500)])
    codons = ["AAA"] * 200 + ["CCC"] * 300
    gene = gene_of(tree, {tip.name: codon for tip, codon in zip(tree.tips(), codons, strict=True)})
    found = log_likelihoods_without_each_sequence(gene, gene.tree.labels, mixture_of(gene, [(1.0, [1.0])], KAPPA))

    pi = sense_frequencies(gene)
    possible = pi > 0
    matrix = twin.transition_function(KAPPA, pi, [1.0], [1.0])(tree.children[0])
    to_first, to_last = (np.log(matrix[possible, twin.CODONS.index(codon)]) for codon in ("AAA", "CCC"))
    everything = np.log(pi[possible]) + 200 * to_first + 300 * to_last
    expected = [np.logaddexp.reduce(everything - own) for own in (to_first, to_last)]
    np.testing.assert_allclose(found[[0, -1]], expected, rtol=1e-6)


@pytest.mark.parametrize("others", ["c:0.1", "c:0.1,d:0.1,e:0.1"])
def test_an_impossible_site_becomes_possible_without_the_sequence_that_contradicts(others):
    tree = twin_tree(f"(a:0.0,b:0.0,{others});")
    sequences = {tip.name: "AAA" for tip in tree.tips()} | {"a": "AAC"}
    gene = gene_of(tree, sequences)
    found = log_likelihoods_without_each_sequence(gene, gene.tree.labels, mixture_of(gene, [(1.0, [1.0])], KAPPA))
    assert np.isfinite(found[:2]).all()
    assert np.isneginf(found[2:]).all()


def test_the_partials_at_every_node_multiply_to_the_whole_likelihood():
    tree, sequences, gene = rough_gene(TREES["polytomies"])
    classes = [(1.0, [0.3, 2.0])]
    (only,) = class_passes(gene, gene.tree.labels, mixture_of(gene, classes, KAPPA))
    expected = with_only(sequences, tree, sequences, gene, classes)
    for node, rest in only.partials.rests():
        above = only.partials.descended(node, rest)
        below = only.partials.below(node)
        whole = np.log((above.values * below.values).sum(1)) + above.log_scale + below.log_scale
        np.testing.assert_allclose(whole[gene.patterns.of_site], expected, atol=1e-8)


def test_three_changes_on_a_very_short_branch_keep_their_digits():
    generator = np.pad(twin.rate_matrix(KAPPA, 0.2, twin.EQUAL), (0, 3))
    start, end = twin.CODONS.index("AAA"), twin.CODONS.index("CCC")
    length = 1e-9
    first_term = np.linalg.matrix_power(generator * length, 3)[start, end] / 6
    found = Transitions(generator).backward(np.array([length]))[0, end, start]
    np.testing.assert_allclose(found, first_term, rtol=1e-6)
