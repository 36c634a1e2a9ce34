"""Files that give each span its own tree."""

import json

import pytest

from jaxbeb import InputError
from jaxbeb.core.arrays import as_ranges
from jaxbeb.io.span_trees import read_span_trees, span_notice
from tests.helpers import source

ONE, SAME, OTHER = "((a,b),c,d);", "((d,c),(b,a));", "((a,c),b,d);"


def with_sets(sets, *trees, titles="ttt"):
    charsets = "".join(f"charset {one};\n" for one in sets)
    commands = "".join(f"tree {title} = {tree}\n" for title, tree in zip(titles, trees, strict=False))
    return f"#NEXUS\nbegin sets;\n{charsets}end; begin trees; {commands} end;"


def gard_json(*parts):
    data = {str(key): {"bps": [sites], "tree": tree.rstrip(";")} for key, (sites, tree) in enumerate(parts)}
    return json.dumps({"breakpointData": dict(reversed(data.items()))}, indent=1)


def read(trees, alignment=""):
    return read_span_trees(source(alignment, "gene.nex"), source(trees, "trees.nex"), 0, list("abcd"), n_codons=10)


def described(spans):
    return [(span.name, as_ranges(span.columns), span.found.tree.newick()) for span in spans]


HALVES = ["span_1 = 1-12", "span_2 = 13-30"]


@pytest.mark.parametrize(
    ("trees", "alignment"),
    [
        (with_sets(HALVES, ONE, OTHER), ""),
        (ONE + OTHER, with_sets(HALVES)),
        (with_sets(["span_1 = 1 - 4 [codons]", "'span_2' = 5-10"], ONE, OTHER), ""),
        (with_sets(["span_1 = 1-11", "span_2 = 12-."], ONE, OTHER), ""),
        (with_sets(["span_1 = 1-13", "span_2 = 14-30"], ONE, OTHER), ""),
        (with_sets(HALVES, OTHER, ONE, titles=["tree_2", "tree_1"]), ""),
        (with_sets(HALVES, SAME, OTHER, ONE, titles=["all", "span_2", "span_1"]), ""),
        (with_sets([*HALVES, "third = 3-30\\3; charpartition p = x: 1-12, y: 13-30"], ONE, OTHER), ""),
        (ONE + OTHER, "#NEXUS begin sets; charpartition p = span_1: 1-12, span_2: 13-.; end;"),
        (f"[12]{ONE}\n[18]{OTHER}", ""),
        (f"[1-12] {ONE}\n[13 - 30] {OTHER}", ""),
        (gard_json(([1, 12], ONE), ([13, 30], OTHER)), ""),
    ],
)
def test_each_form_gives_the_same_spans(trees, alignment):
    assert described(read(trees, alignment)) == [("span_1", "1-4", ONE), ("span_2", "5-10", OTHER)]


def test_a_span_may_have_several_ranges_and_a_divided_codon_is_reported():
    spans = read(with_sets(["ends = 1-7 23-30", "middle = 8-22"], ONE, OTHER.upper()))
    assert described(spans) == [("ends", "1-2, 8-10", ONE), ("middle", "3-7", OTHER)]
    assert "ends has codons 1-2, 8-10, middle has codons 3-7" in span_notice(spans, spans)
    assert "most of it: 3, 8." in span_notice(spans, spans)


@pytest.mark.parametrize(
    "trees",
    [
        with_sets(HALVES, ONE),
        with_sets(HALVES, ONE, SAME),
        with_sets(HALVES, ONE, OTHER, ONE),
        with_sets(["first = 1-30\\3", "second = 2-30\\3"], ONE, OTHER),
        f"[1]{ONE}\n[2]{OTHER}",
    ],
)
def test_trees_for_the_whole_gene_are_not_spans(trees):
    assert read(trees) == []


@pytest.mark.parametrize(
    ("trees", "message"),
    [
        (with_sets(["x = 1-15", "y = 13-30"], ONE, OTHER), r"line 4.*'x' \(1-15\) and 'y' \(13-30\) overlap at nuc"),
        (with_sets(["x = 1-9", "y = 13-30"], ONE, OTHER), "line 3.*no span has nucleotides 10-12, after 'x'"),
        (with_sets(["x = 2-9", "y = 10-30"], ONE, OTHER), "no span has nucleotide 1, before 'x'"),
        (with_sets(["x = 1-9", "y = 10-33"], ONE, OTHER), "line 4.*'y'.*beyond the end"),
        (with_sets(["x = 0-11", "y = 12-29"], ONE, OTHER), "'0-11' in the span 'x'"),
        (with_sets(["x = 1-9", "x = 10-30"], ONE, OTHER), "two spans are named 'x'"),
        (with_sets(["x = 1-9", "y = 10-18", "z = 19-30"], ONE, OTHER), "2 trees for the 3 spans 'x', 'y', 'z'"),
        (with_sets([], ONE, OTHER, titles=["span_1", "span_2"]), "'span_2', but does not say which sites"),
        (with_sets(HALVES, ONE, "((a,c),b);"), r"\(span_2\).*'d'"),
        (with_sets(HALVES, ONE, "((a,c),b,d;"), "unbalanced"),
        (with_sets(HALVES, "((a{Bats},b{Cats}),c,d);", "((a,c),b{Cats},d);"), "'cats', but the tree of 'span_1'"),
        (gard_json(([1, 12], ONE), ([13, 30], OTHER))[:-9], "line.*not valid JSON"),
        ('{"breakpointData": {"0": {"bps": [[1, 30]]}}}', "does not give each span"),
    ],
)
def test_bad_spans_are_refused_with_their_place(trees, message):
    with pytest.raises(InputError, match=f"trees.nex.*{message}"):
        read(trees)
