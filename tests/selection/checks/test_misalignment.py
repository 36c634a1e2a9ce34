"""Misaligned stretches are found in simulated genes, and runs of true selection are left alone."""

import re
from dataclasses import replace

import numpy as np
import pytest

from jaxbeb.core.alignment import UNKNOWN_CELL
from jaxbeb.selection.checks import misalignment
from jaxbeb.selection.checks.misalignment import Stretch, find_stretches, masked
from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.models.modifiers import Modifiers
from tests.helpers import alignment_of, gene_of, twin_tree
from tests.reference import twin
from tests.reference.simulate import evolve

TREE = twin_tree("(((a #1:0.15,b:0.1):0.1,(c:0.1,d:0.15):0.1):0.05,((e:0.1,f:0.05):0.1,g:0.2):0.1,h:0.15);")
CLASSES = [(0.7, [0.1, 0.1]), (0.3, [1.0, 1.0])]
N_CODONS = 200
END_ERROR = 4  # codons; those at a stretch's end may fit the tree by chance


def clean(seed=0):
    return evolve(np.random.default_rng(seed), TREE, N_CODONS, CLASSES)[0]


def with_codons(row, first, codons):
    codons = ["---" if twin.AMINO_ACID.get(codon) == "*" else codon for codon in codons]
    return row[: 3 * first] + "".join(codons) + row[3 * (first + len(codons)) :]


def displaced(row, first, last, offset):
    return with_codons(row, first, twin.split(row[3 * first + offset : 3 * (last + 1) + offset]))


def unrelated(row, first, last, seed=0):
    return with_codons(row, first, np.random.default_rng(seed).choice(twin.CODONS, last + 1 - first))


def found_in(sequences, tree=TREE):
    """Each stretch's names, kind and ends."""
    gene = gene_of(tree, sequences)
    return [
        ("".join(gene.alignment.names[row] for row in stretch.rows), stretch.kind, stretch.first, stretch.last)
        for stretch in find_stretches(Fitter(gene).one_ratio())
    ]


def about(names, kind, first, last):
    return names, kind, pytest.approx(first, abs=END_ERROR), pytest.approx(last, abs=END_ERROR)


@pytest.mark.parametrize(
    ("offset", "kind"), [(1, "frameshift"), (-1, "frameshift"), (14, "frameshift"), (3, "shifted"), (-12, "shifted")]
)
def test_displaced_bases_are_found_and_named(offset, kind):
    sequences = clean()
    sequences["c"] = displaced(sequences["c"], 60, 79, offset)
    assert found_in(sequences) == [about("c", kind, 60, 79)]


@pytest.mark.parametrize(("first", "last"), [(0, 24), (175, 199)])
def test_a_wrong_exon_is_found_at_either_end(first, last):
    sequences = clean()
    sequences["f"] = unrelated(sequences["f"], first, last)
    assert found_in(sequences) == [about("f", "unrelated", first, last)]


def test_a_clade_shares_one_stretch():
    sequences = clean()
    for name in "ef":
        sequences[name] = displaced(sequences[name], 100, 119, 1)
    assert found_in(sequences) == [about("ef", "frameshift", 100, 119)]


def test_the_side_with_fewer_sequences_is_masked_wherever_the_root_is():
    tree = twin_tree("(h:0.15,(((a:0.15,b:0.1):0.1,(c:0.1,d:0.15):0.1):0.05,(e:0.1,f:0.05):0.2):0.2,g:0.2);")
    sequences = evolve(np.random.default_rng(0), tree, N_CODONS, CLASSES)[0]
    for name in "gh":
        sequences[name] = displaced(sequences[name], 100, 119, 1)
    assert found_in(sequences, tree) == [about("hg", "frameshift", 100, 119)]


def test_two_sequences_can_be_misaligned_at_one_place():
    sequences = clean()
    sequences["a"] = displaced(sequences["a"], 30, 54, 1)
    sequences["b"] = displaced(sequences["b"], 30, 54, -1)
    assert sorted(found_in(sequences)) == [about("a", "frameshift", 30, 54), about("b", "frameshift", 30, 54)]


def test_half_a_sequence_out_of_frame_is_found_although_it_stretches_the_branch():
    sequences = clean()
    sequences["b"] = displaced(sequences["b"], 100, 199, -1)
    assert found_in(sequences) == [about("b", "frameshift", 100, 199)]


def test_small_batches_and_samples_find_the_same_stretches(monkeypatch):
    monkeypatch.setattr(misalignment, "_BATCH", 1)
    monkeypatch.setattr(misalignment, "_SAMPLE", 50)
    sequences = clean()
    sequences["c"] = displaced(displaced(sequences["c"], 20, 34, 1), 150, 164, 2)
    assert found_in(sequences) == [about("c", "frameshift", 20, 34), about("c", "frameshift", 150, 164)]


def test_subtrees_without_data_are_neither_counted_nor_masked():
    """Two spans, each with its own tree and rows, joined at the root."""
    left, right = clean(1), clean(2)
    left["c"] = displaced(left["c"], 60, 79, 1)
    gaps = "---" * N_CODONS
    sequences = {name: row + gaps for name, row in left.items()}
    sequences |= {f"{name}2": gaps + row for name, row in right.items()}
    second = re.sub("[a-h]", r"\g<0>2", TREE.newick())
    tree = twin_tree(f"({TREE.newick()}:0.1,{second}:0.1);")
    assert found_in(sequences, tree) == [about("c", "frameshift", 60, 79)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("omegas", [[0.4, 10.0], [8.0, 8.0]], ids=["one branch", "all branches"])
def test_a_run_of_selection_survives(omegas, seed):
    classes = [(0.6, [0.1, 0.1]), (0.25, [1.0, 1.0]), (0.15, omegas)]
    tree = twin_tree(TREE.newick().replace("#1:0.15", "#1:0.9") + ";")
    sequences, site_class = evolve(np.random.default_rng(seed), tree, N_CODONS, classes)
    order = np.roll(np.argsort(site_class == 2, kind="stable"), 80)
    clustered = {name: "".join(np.array(twin.split(row))[order]) for name, row in sequences.items()}
    assert found_in(clustered, tree) == []


def test_a_divergent_sequence_is_not_masked():
    tree = twin_tree(TREE.newick().replace("h:0.15", "h:5.0") + ";")
    assert found_in(evolve(np.random.default_rng(0), tree, N_CODONS, CLASSES)[0], tree) == []


def test_two_neighbouring_codons_are_no_stretch_even_among_identical_sequences():
    sequences = dict.fromkeys("abcdefgh", clean()["a"])
    assert found_in(sequences) == []
    sequences["d"] = unrelated(sequences["d"], 50, 51)
    assert found_in(sequences) == []


def test_a_gene_of_one_codon_has_no_stretch():
    assert found_in(dict.fromkeys("abcdefg", "AAA") | {"h": "CCC"}) == []


def test_masking_makes_only_the_stretches_unknown():
    alignment = alignment_of({"a": "AAACCCGGGTTT", "b": "AAACCCGGGTTT", "c": "AAACCCGGGTTT"})
    result = masked(alignment, [Stretch((0, 2), 1, 2, "unrelated", 20.0)])
    assert ["".join(result.codons(row)) for row in range(3)] == ["AAANNNNNNTTT", "AAACCCGGGTTT", "AAANNNNNNTTT"]
    assert not (alignment.cells == UNKNOWN_CELL).any()


def test_a_fit_with_modifiers_finds_the_same_stretch():
    sequences = clean()
    sequences["c"] = displaced(sequences["c"], 60, 79, 1)
    gene = replace(gene_of(TREE, sequences), modifiers=Modifiers("GTR", multiple_hits=True, rate_classes=2))
    (stretch,) = find_stretches(Fitter(gene).one_ratio())
    assert stretch[:4] == ((2,), pytest.approx(60, abs=END_ERROR), pytest.approx(79, abs=END_ERROR), "frameshift")
