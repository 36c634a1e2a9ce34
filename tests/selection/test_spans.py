"""Spans with their own trees, joined into one gene."""

import numpy as np
import pytest

from jaxbeb.io.tree import read_tree_alone
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.mixture import MixtureLikelihood
from jaxbeb.selection.spans import Span, carried_labels, joined, with_lengths
from tests.helpers import alignment_of, mixture_of, source
from tests.reference import twin
from tests.reference.simulate import evolve, random_tree


def tree_of(newick):
    return read_tree_alone(source(newick + ";"))


@pytest.mark.parametrize("n_tips", [3, 7])
def test_the_joined_likelihood_is_that_of_each_span_on_its_own_tree(n_tips):
    rng = np.random.default_rng(n_tips)
    classes = twin.site_classes("A", p0=0.5, p1=0.3, omega0=0.1, omega2=4.0)
    trees = [random_tree(rng, n_tips, length) for length in (1.0, 3.0, 2.0)]
    for tree in trees:
        tree.branches()[rng.integers(n_tips)].label = 1
    parts = [evolve(rng, tree, size, classes)[0] for tree, size in zip(trees, (10, 40, 25), strict=True)]
    sequences = {name: "".join(part[name] for part in parts) for name in parts[0]}
    sites = np.split(np.arange(75), [10, 50])
    spans = [Span(f"span_{k + 1}", sites[k], tree_of(tree.newick())) for k, tree in enumerate(trees)]

    gene = Gene(*joined(alignment_of(sequences), spans))
    by_pattern = MixtureLikelihood(gene, gene.tree.labels).pattern_log_likelihoods(mixture_of(gene, classes, 2.2))

    pi = twin.f3x4(sequences)
    joint = [twin.joint_by_class(tree, part, 2.2, pi, classes) for tree, part in zip(trees, parts, strict=True)]
    np.testing.assert_allclose(by_pattern[gene.patterns.of_site], np.logaddexp.reduce(np.hstack(joint), 0), atol=1e-8)


def test_rows_and_branches_follow_the_spans_and_lengths_split_back():
    alignment = alignment_of({"a": "AAACCC", "b": "AAGCCT", "c": "AATCCA"})
    spans = [Span("x", np.array([0]), tree_of("(a:1,b:2,c:3)")), Span("y", np.array([1]), tree_of("((c:5,a:6):4,b:7)"))]
    stacked, tree = joined(alignment, spans)
    assert stacked.names == ("a [x]", "b [x]", "c [x]", "a [y]", "b [y]", "c [y]")
    assert [stacked.codons(row) for row in (1, 4)] == [["AAG", "NNN"], ["NNN", "CCT"]]
    assert tree.newick() == "('a [x]':1.0,'b [x]':2.0,'c [x]':3.0,('c [y]':5.0,'a [y]':6.0):4.0,'b [y]':7.0);"
    doubled = [span.tree.newick() for span in with_lengths(spans, 2 * tree.lengths)]
    assert doubled == ["(a:2.0,b:4.0,c:6.0);", "((c:10.0,a:12.0):8.0,b:14.0);"]


@pytest.mark.parametrize(
    ("labelled", "expected"),
    [
        ("(a #1,b,(c,(d,e)))", "(c,e,(d,(b,a #1)))"),
        ("((a,b) #1,c,(d,e))", "(a,b,(d,(c,e)) #1)"),
        ("((a,b) #1,c,(d,e))", "((a,c),b,(d,e))"),
        ("((a,b),(c,(d,e)) #2)", "((a,b) #2,d,(c,e))"),
        ("(((a,b),c) $1,d,(e,f))", "(((a #1,c #1) #1,b #1) #1,e,(d,f))"),
        ("(((a,b),c) $1,d,(e,f))", "(((a #1,c #1) #1,d),e,(b #1,f))"),
        ("(a #1,b #1,(c #1,(d,(e,f)) #1) #1)", "(a #1,c #1,(b #1,(e,(d,f)) #1) #1)"),
        ("((((a,b),c) $2,d) $1,e,f)", "((((a #2,c #2) #2,d #1) #1,b #2) #1,e,f)"),
    ],
)
def test_labels_are_carried_to_the_same_split_or_within_a_labelled_clade(labelled, expected):
    bare = tree_of(expected.replace(" #1", "").replace(" #2", ""))
    assert carried_labels(tree_of(labelled), bare).newick() == expected + ";"
