"""A fit's options, on a file that gives each span its own tree."""

import numpy as np
import pytest

import jaxbeb
from jaxbeb.selection.inputs import read_inputs
from jaxbeb.selection.settings import FitRequest
from tests.helpers import fasta

SEQUENCES = {"a": "AAACCCGGG", "b": "AAGCCTGGG", "c": "---CCAGGA", "d": "AATCCCGGT", "e": "AACCCCGGC"}
TREES = ("(((a,b),c),d,e)", "(d,e,((a,c),b))", "(a,b,(c,(d,e)))")


@pytest.fixture
def inputs_of(tmp_path):
    def read(trees=TREES, **options):
        (tmp_path / "gene.fasta").write_text(fasta(SEQUENCES))
        (tmp_path / "gene.nwk").write_text("".join(f"[3]{tree};\n" for tree in trees))
        return read_inputs(FitRequest(alignment=tmp_path / "gene.fasta", tree=tmp_path / "gene.nwk", **options))

    return read


def newicks(inputs):
    return [span.tree.newick() for span in inputs.spans]


def notice(inputs, kind):
    (found,) = (one for one in inputs.notices if one.kind == kind)
    return found


def test_the_tree_is_joined_and_the_fitted_alignment_goes_with_it(inputs_of):
    inputs = inputs_of()
    assert inputs.alignment.names == tuple("abcde")
    assert inputs.tree.n_branches == 21
    assert sorted(inputs.fitted_alignment.names) == sorted(filter(None, inputs.tree.names))
    assert "span_3 has codons 3" in notice(inputs, "span-trees")


def test_a_span_whose_columns_are_all_dropped_is_left_out(inputs_of):
    inputs = inputs_of(drop_gap_columns=True)
    assert [(span.name, span.sites.tolist()) for span in inputs.spans] == [("span_2", [0]), ("span_3", [1])]
    assert "No codon is left for the tree of span_1" in notice(inputs, "span-trees")


def test_a_named_foreground_is_the_same_branch_in_every_span_wherever_the_root_is(inputs_of):
    assert newicks(inputs_of(foreground_clade=["a,c"])) == [
        "(((a #1,b #1) #1,c #1) #1,d,e);",
        "(d,e,((a #1,c #1) #1,b #1) #1);",
        "(a #1,b #1,(c #1,(d,e) #1) #1);",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"foreground": ["a,b"]}, r"\(span_2\): no branch.*'span_1'"),
        ({"foreground_clade": ["a,b"]}, r"\(span_2\): no branch"),
        ({"each_branch": True}, "--each-branch needs one"),
        ({"branch_lengths": "fixed"}, r"\(span_1\).*no length"),
    ],
)
def test_options_that_some_span_cannot_follow_are_refused(inputs_of, options, message):
    with pytest.raises(jaxbeb.InputError, match=message):
        inputs_of(**options)


def test_a_span_without_the_files_label_gets_a_warning(inputs_of):
    inputs = inputs_of([TREES[0], *(tree.replace("a", "a #1") for tree in TREES[1:])])
    assert "'span_1'" in notice(inputs, "unlabelled-span")
    assert inputs.sites.foreground_codons == ("AAA:1", "CCC:1", "GGG:1")


def test_names_are_mapped_and_tips_pruned_in_every_span(inputs_of, tmp_path):
    (tmp_path / "names.tsv").write_text("a\tHuman\n")
    trees = ["(((Human:1,x:1):1,b:1):1,c:1,(d:1,e:1):1)", *["((Human:1,c:1):1,b:1,((d:1,x:1):2,e:1):1)"] * 2]
    inputs = inputs_of(trees, name_map=tmp_path / "names.tsv", branch_lengths="fixed")
    assert newicks(inputs)[:2] == [
        "((Human:2.0,b:1.0):1.0,c:1.0,(d:1.0,e:1.0):1.0);",
        "((Human:1.0,c:1.0):1.0,b:1.0,(d:3.0,e:1.0):1.0);",
    ]
    assert "'x'" in notice(inputs, "pruned-tips")
    np.testing.assert_array_equal(inputs.tree.lengths, np.concatenate([span.tree.lengths for span in inputs.spans]))
