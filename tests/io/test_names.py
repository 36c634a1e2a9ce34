"""Sequences' names beside the tips of a tree, name maps, and the words that label branches."""

import dendropy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbeb import InputError
from jaxbeb.core.tree import quoted
from jaxbeb.dating.inputs import read_dated_inputs
from jaxbeb.dating.settings import EvidenceRequest
from jaxbeb.io.name_map import NameMap
from jaxbeb.io.tree import read_tree
from jaxbeb.selection.inputs import read_inputs
from jaxbeb.selection.settings import FitRequest
from tests.helpers import fasta, source

SPECIES = ["Pan_alba", "Mus_nigra", "Bos_rufa", "Sus_minor"]
TREE = "((Sus_minor,Mus_nigra),Pan_alba,(Bos_rufa,Ovis_parva));"


@pytest.mark.parametrize(
    "spelling",
    ["{0}|g{1}.t1", "ENSG0{1}|{0}", "{0}@{1}", "sp|Q{1}|{0} partial cds", "{0}_ENSG0{1}", "{0}.g{1}", "{2}", "{3}|x"],
)
def test_a_sequence_finds_its_species_with_a_notice(spelling):
    names = [spelling.format(name, k, name.upper(), name.lower().replace("_", " ")) for k, name in enumerate(SPECIES)]
    found = read_tree(source(TREE), names)
    assert list(found.names) == SPECIES and f"Sus_minor = {names[3]}" in found.notices[-1]


def test_a_gene_trees_tips_find_sequences_named_by_species():
    assert read_tree(source("(b|g2,c|g3,a|g1);"), list("abc")).names == ("a|g1", "b|g2", "c|g3")


def test_an_exact_name_wins_over_one_in_another_case():
    found = read_tree(source("((a,A),b,C);"), ["A", "b", "c"])
    assert found.tree.unrooted().newick() == "(A,b,C);" and not found.by_position


@pytest.mark.parametrize(
    ("names", "tree", "message"),
    [
        (["a|g1", "a|g2", "b|g3"], "(a,b,c);", r"the tip 'a' could be 'a\|g1' or 'a\|g2'"),
        (["a", "a|g2", "b"], "(a,b,c);", r"the tip 'a' could be 'a' or 'a\|g2'"),
        (["a|b", "c", "d"], "(a,b,c,d);", r"'a\|b' could be any of the tips 'a', 'b'"),
        (["ab", "c", "d"], "(Ab,aB,c,d);", "'ab' could be any of the tips 'Ab', 'aB'"),
        (["Canis_lupus_dingo", "b", "c"], "(Canis_lupus,b,c);", "no tip for 'Canis_lupus_dingo'.*--name-map"),
        (["x|7", "b", "c"], "(7,b,c);", r"no tip for 'x\|7'"),
    ],
)
def test_a_match_that_is_not_unique_is_refused(names, tree, message):
    with pytest.raises(InputError, match=message):
        read_tree(source(tree), names)


@pytest.mark.parametrize(
    "text",
    [
        "g1\tPan alba\ng2\tMus\nunused\tBos\n",
        "My genes\ngene,species\n>g1,Pan alba\n>g2,Mus\n",
        '"","gene","species"\n"1","G1","Pan alba"\n"2","G2","Mus"\n',
        "kept\tkept\nPan alba\tg1\nMus\tg2\n",
        "species;gene\nPan alba;g1\nMus;g2\nMus;unused\n",
    ],
)
def test_a_name_map_is_read_in_either_order_and_may_be_cut_down(text):
    names, expected = ["g2 partial cds", "kept", "g1"], ("Mus", "kept", "Pan alba")
    whole = NameMap(source(text))
    assert whole.renamed(names)[0] == NameMap(whole.only(names)).renamed(names)[0] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g1\ta\ng1\tb\n", "line 2: 'g1' becomes 'b', but 'a' on line 1"),
        ("g1\ta\ng2\ta\n", "gives 'g1', 'g2' the same name"),
        ("g1\ng2\n", "two columns"),
        ("g1 a\ng2 Pan alba\n", "line 2: has more than two cells"),
    ],
)
def test_a_bad_name_map_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        NameMap(source(text)).renamed(["g1", "g2"])


def test_options_name_a_sequence_by_either_of_its_names(tmp_path):
    (tmp_path / "gene").write_text(fasta({f"g{k}": "ATGAAA" for k in range(4)}))
    (tmp_path / "tree").write_text(TREE)
    (tmp_path / "map").write_text("".join(f"g{k},{name}\n" for k, name in enumerate(SPECIES)))
    files = {"alignment": tmp_path / "gene", "tree": tmp_path / "tree", "name_map": tmp_path / "map"}
    for reference in ("g1", "Mus_nigra"):
        inputs = read_inputs(FitRequest.checked({**files, "reference": reference, "foreground": "pan_alba"}))
        assert inputs.sites.reference == "Mus_nigra" and "Pan_alba #1" in inputs.tree.newick()
    assert list(inputs.alignment.names) == SPECIES and "name_map" in inputs.files


def test_a_name_map_parted_by_blanks_may_have_bars_in_its_names():
    assert NameMap(source("lcl|1 a\nlcl|2 b\n")).renamed(["lcl|2", "lcl|1"])[0] == ("b", "a")


def test_options_name_a_species_on_a_gene_tree(tmp_path):
    (tmp_path / "gene").write_text(fasta({f"{name}|g": "ATGAAA" for name in "abcd"}) + "((a|g,b|g),c|g,d|g);")
    request = FitRequest.checked({"alignment": tmp_path / "gene", "reference": "c", "foreground": ["b", "absent"]})
    inputs = read_inputs(request, in_scan=True)
    assert (inputs.sites.reference, inputs.tree.newick()) == ("c|g", "((a|g,b|g #1),c|g,d|g);")
    assert not inputs.foreground_is_joined


def test_a_name_map_finds_the_dates_too(tmp_path):
    (tmp_path / "rows").write_text(fasta({"g1": "ATGAAA", "g2": "ATGAAC", "c": "ATGAAC"}))
    (tmp_path / "dates").write_text("c,2003\nb,2002\na,2001\n")
    (tmp_path / "map").write_text("g1,b\ng2,a\n")
    files = {"alignment": tmp_path / "rows", "dates": tmp_path / "dates", "name_map": tmp_path / "map"}
    alignment = read_dated_inputs(EvidenceRequest.checked(files)).alignment
    assert (alignment.names, alignment.dates.tolist()) == (("b", "a", "c"), [2002, 2001, 2003])


@given(st.text(st.characters(min_codepoint=33, max_codepoint=126), min_size=1, max_size=6))
def test_another_program_reads_any_name_that_we_write(name):
    tree = dendropy.Tree.get(data=f"({quoted('s' + name)}:1,x:1);", schema="newick", preserve_underscores=True)
    assert tree.leaf_nodes()[0].taxon.label == "s" + name


@pytest.mark.parametrize(
    ("words", "labels"),
    [
        (("T", "R", "R"), [1, 0, 0]),
        (("B", "F", "b"), [0, 1, 0]),
        (("Ref", "Test", "Unclassified"), [0, 1, 0]),
        (("control", "case", "control"), [0, 1, 0]),
        (("C", "B", "A"), [3, 2, 1]),
        (("T", "R", "G"), [3, 2, 1]),
        (("Group10", "Group2", "Group1"), [3, 2, 1]),
        (("Alpine", "Foreground", "Background"), [2, 1, 0]),
        (("1", "Marine", "3"), [1, 2, 3]),
    ],
)
def test_words_for_labels_get_numbers_and_keep_their_names(words, labels):
    found = read_tree(source("(a{%s},b{%s},c{%s});" % words), list("abc"))  # noqa: UP031
    assert found.tree.labels.tolist() == labels
    for word, label in zip(words, labels, strict=True):
        assert word.isdecimal() or word.casefold() in found.label_names[label].casefold().split(", ")


def test_a_branch_with_two_labels_is_refused():
    with pytest.raises(InputError, match="one branch has the labels 'Marine', 'Large'"):
        read_tree(source("(a{Marine}{Large},b,c);"), list("abc"))
