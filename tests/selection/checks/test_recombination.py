"""The screen for recombination, on genes whose spans are known."""

import numpy as np
import pytest

from jaxbeb.core.bipartitions import topology
from jaxbeb.io.tree import read_tree_alone
from jaxbeb.selection.checks.recombination import screen
from tests.helpers import alignment_of, source, twin_tree
from tests.reference.simulate import evolve

SHAPE = "((({}:0.2,{}:0.2):0.3,{}:0.3):0.3,({}:0.2,{}:0.2):0.3,(({}:0.2,{}:0.2):0.3,{}:0.3):0.3);"
GIVEN, SWAPPED, OTHER = (SHAPE.format(*order) for order in ("abcdefgh", "fbcdeagh", "adcbefgh"))
ORDINARY = [(0.7, [0.1]), (0.3, [1.0])]


def tree_of(newick):
    return read_tree_alone(source(newick))


def gene(seed, *parts):
    """Each part is (Newick text, codons, the factor on its branch lengths)."""
    rng, pieces = np.random.default_rng(seed), []
    for newick, n_codons, speed in parts:
        tree = twin_tree(newick)
        for node in tree.branches():
            node.length *= speed
        pieces.append(evolve(rng, tree, n_codons, ORDINARY)[0])
    return {name: "".join(piece[name] for piece in pieces) for name in "abcdefgh"}


def test_the_spans_and_their_trees_are_found_with_the_foreground():
    alignment = alignment_of(gene(1, (SWAPPED, 120, 1), (GIVEN, 150, 1), (OTHER, 130, 1)))
    found = screen(alignment, tree_of(GIVEN.replace("a:", "a #1:")))
    assert found.p_value < 0.01
    assert [topology(span.tree) for span in found.spans] == [topology(tree_of(one)) for one in (SWAPPED, GIVEN, OTHER)]
    np.testing.assert_array_equal(np.concatenate([span.sites for span in found.spans]), np.arange(400))
    np.testing.assert_allclose([span.sites[0] for span in found.spans], [0, 120, 270], atol=10)
    for span in found.spans:
        assert np.array(span.tree.names[1:])[span.tree.labels == 1].tolist() == ["a"]
    assert screen(alignment, tree_of(GIVEN)).p_value == found.p_value


@pytest.mark.parametrize(
    ("parts", "missing"),
    [
        ([(GIVEN, 200, 1)], 0),
        ([(GIVEN, 80, 1), (GIVEN, 40, 10), (GIVEN, 80, 1)], 0),
        ([(SWAPPED, 200, 1)], 0),
        ([(GIVEN, 200, 1)], 100),
    ],
    ids=["clean", "a cluster of fast sites", "a wrong tree", "a partial sequence"],
)
def test_a_gene_with_one_tree_is_rarely_significant(parts, missing):
    p_values = []
    for seed in range(12):
        sequences = gene(seed, *parts)
        sequences["a"] = "---" * missing + sequences["a"][3 * missing :]
        found = screen(alignment_of(sequences), tree_of(GIVEN))
        p_values.append(found.p_value)
        assert found.p_value <= 0.01 or not found.spans
    assert np.sum(np.array(p_values) <= 0.05) <= 2


@pytest.mark.parametrize(
    ("rows", "newick"),
    [
        (["AAACCC", "AAGCCT", "AAGCCC"], "(a,b,c);"),
        (["AAACCC", "AAGCCC", "AAACCT", "---CCC"], "(a,b,(c,d));"),
        (["AAACCC", "AAACCC", "AAGCCC", "AAGCCC"], "(a,b,(c,d));"),
    ],
)
def test_too_little_data_gives_a_p_value_of_one(rows, newick):
    assert screen(alignment_of(dict(zip("abcd", rows, strict=False))), tree_of(newick)) == (1.0, [])
