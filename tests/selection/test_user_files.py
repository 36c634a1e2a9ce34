"""Stops, trees that are missing, site maps and limits, through the whole of `fit`."""

import itertools
import re

import dendropy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxbeb
from jaxbeb import InputError
from jaxbeb.core.neighbour_joining import join_neighbours, kimura_distances
from jaxbeb.runtime import memory
from jaxbeb.selection.site_map import read_site_map
from tests.helpers import alignment_of, command, fasta, mangled, source, table, twin_log_likelihood, with_lengths
from tests.reference.simulate import random_tree

QUICK = {"models": "M0", "se": "none"}


def distances_in(newick, names):
    tree = dendropy.Tree.get(data=newick, schema="newick", rooting="force-rooted")
    matrix, taxa = tree.phylogenetic_distance_matrix(), [tree.taxon_namespace.get_taxon(name) for name in names]
    return np.array([[matrix(a, b) for b in taxa] for a in taxa])


def splits(newick, names):
    tree = dendropy.Tree.get(data=newick, schema="newick")
    clades = (frozenset(leaf.taxon.label for leaf in node.leaf_iter()) for node in tree.nodes())
    return {min(clade, frozenset(names) - clade, key=sorted) for clade in clades if 1 < len(clade) < len(names) - 1}


@given(st.integers(0, 10_000), st.integers(3, 25))
@settings(max_examples=25)
def test_neighbour_joining_recovers_a_tree_from_its_distances_and_roots_it_halfway(seed, n_tips):
    true = random_tree(np.random.default_rng(seed), n_tips, 3.0)
    names = tuple(tip.name for tip in true.tips())
    distances = distances_in(true.newick() + ";", names)
    built = join_neighbours(distances, names).midpoint_rooted()
    np.testing.assert_allclose(distances_in(built.newick(), names), distances, atol=1e-9)
    depths = dendropy.Tree.get(data=built.newick(), schema="newick").calc_node_root_distances()
    assert max(depths) == pytest.approx(distances.max() / 2)


@pytest.mark.parametrize("seed", range(8))
def test_neighbour_joining_of_noisy_distances_agrees_with_dendropy(seed):
    rng, names = np.random.default_rng(seed), tuple(f"t{index}" for index in range(30))
    noise = rng.random((30, 30))
    distances = (1 + noise + noise.T) * (1 - np.eye(30))
    rows = [",".join(["", *names]), *(",".join([n, *map(str, row)]) for n, row in zip(names, distances, strict=True))]
    theirs = dendropy.PhylogeneticDistanceMatrix.from_csv(iter(rows)).nj_tree().as_string("newick")
    assert splits(join_neighbours(distances, names).newick(), names) == splits(theirs, names)


def test_kimuras_distance_uses_the_bases_that_both_sequences_have():
    # Of ten shared bases, two differ by a transition and one by a transversion.
    alignment = alignment_of({"a": "AAACCCGGGTTN---", "b": "AGACTCGGCT-TAAA", "c": "------------AAA"})
    expected = -np.log(1 - 2 * 0.2 - 0.1) / 2 - np.log(1 - 2 * 0.1) / 4
    distances = kimura_distances(alignment)
    assert (distances[0, 1], distances[1, 2]) == pytest.approx((expected, 0))
    assert 0 < distances[0, 2] < expected


def test_without_a_tree_one_is_built_and_the_result_says_so(selected_gene):
    true, _, alignment, tree = selected_gene
    built, known = jaxbeb.fit(alignment, **QUICK), jaxbeb.fit(alignment, tree, **QUICK)
    assert "neighbour joining" in built.notices[0] and list(built.inputs) == ["alignment"]
    assert built.fits["M0"].n_parameters == len(true.branches()) + 2
    assert built.fits["M0"].lnL > known.fits["M0"].lnL - 2
    with pytest.raises(InputError, match="holds no tree, and --branch-lengths fixed needs"):
        jaxbeb.fit(alignment, branch_lengths="fixed")


@pytest.mark.parametrize("rows", [["ATGAAA"] * 2, ["ATGAAA"] * 4, ["ATG---", "---AAA", "ATGAAG"]])
def test_a_tree_is_built_even_from_data_that_say_nothing(rows, tmp_path):
    (tmp_path / "gene.fa").write_text(fasta(dict(zip("abcd", rows, strict=False))))
    assert np.isfinite(jaxbeb.fit(tmp_path / "gene.fa", **QUICK).fits["M0"].lnL)


def test_a_masked_stop_is_the_same_as_an_unknown_codon(selected_gene, tmp_path):
    _, sequences, _, tree = selected_gene
    for codon in ("TGA", "NNN"):
        (tmp_path / codon).write_text(fasta(sequences | {"t2": sequences["t2"][:30] + codon + sequences["t2"][33:]}))
    with pytest.raises(InputError, match=r"'t2' has the stop codon TGA at codon 11.*--mask-stops"):
        jaxbeb.fit(tmp_path / "TGA", tree, **QUICK)
    masked = jaxbeb.fit(tmp_path / "TGA", tree, mask_stops=True, **QUICK)
    assert masked.fits["M0"].lnL == jaxbeb.fit(tmp_path / "NNN", tree, **QUICK).fits["M0"].lnL
    assert re.search("treated as missing.*'t2'.*codon 11", masked.notices[0])


def test_proportional_lengths_take_the_best_common_factor(selected_gene, tmp_path):
    true, sequences, alignment, _ = selected_gene
    shape = np.array([node.length for node in true.branches()])
    (tmp_path / "years.nwk").write_text(with_lengths(true, 1e7 * shape).newick() + ";")
    fit = jaxbeb.fit(alignment, tmp_path / "years.nwk", models="M1a", branch_lengths="proportional").fits["M1a"]
    values = {name: parameter.estimate for name, parameter in fit.parameters.items()}
    scale = values.pop("length_scale")
    np.testing.assert_allclose(fit.branch_lengths, scale * 1e7 * shape)
    lower, peak, upper = (
        twin_log_likelihood("M1a", values, with_lengths(true, factor * fit.branch_lengths), sequences)
        for factor in (0.99, 1, 1.01)
    )
    assert (fit.n_parameters, fit.lnL) == (4, pytest.approx(peak, abs=1e-7))
    assert abs(upper - lower) < 0.05 * (2 * peak - upper - lower)
    # Allowing for the other parameters can only widen the error that this curvature gives.
    assert 1 < fit.parameters["length_scale"].se / (0.01 * scale / np.sqrt(2 * peak - upper - lower)) < 1.3


POSITIONS = np.array([1, 0, 2, 3])  # the reference has a gap in column 2
SITE_MAPS = [
    "1\t10\n3\t11a\n",
    "1      10\n2      ?\n3      11a   \n\n// EOF\n",
    "column,label\n1,10\n2,NA\n3,11a\n4,\n,\n",
    'My numbering\n\n"site";"label"\n"3";"11a"\n1.0;10\n',
    "# from the structure\nposition\tlabel\n1\t10\n2\t11a\n",
    "# position,label\n1,10\n2,11a\n",
    "label,column\n10,1\n11a,3\n",
    "Numbering for structure 2 of the protein\n1 10\n3 11a",
]


@pytest.mark.parametrize("text", SITE_MAPS)
def test_a_site_map_is_read_however_it_was_saved(text):
    assert read_site_map(source(text), POSITIONS).labels == {"label": ("10", None, "11a", None)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,a\n1,b", "line 1: '0' is no alignment column.*from 1 to 4"),
        ("position,pdb\n4,a", "line 2: '4' is no reference position.*from 1 to 3"),
        ("1,a\n1,b", "line 2: alignment column 1 is also on line 1"),
        ("1,a\n2-3,b", "line 2: '2-3' is no alignment column"),
        ("column,pdb\nNaN,24\n2,25\n", "line 2: 'NaN' is no alignment column"),
        ("1,\x1b[2J\n", "line 1: has a control character"),
        ("1\n2\n", "only one column"),
        ("column,pdb\n1,a,b", "line 2: has more cells"),
        ('1,"a\n2,b', "cannot be read as a table"),
    ],
)
def test_a_bad_site_map_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=f"map.csv.*{message}"):
        read_site_map(source(text, "map.csv"), POSITIONS)


@settings(max_examples=300)
@given(st.sampled_from(SITE_MAPS).flatmap(mangled))
def test_a_mangled_site_map_is_read_or_refused(text):
    try:
        labels = read_site_map(source(text), POSITIONS).labels
    except InputError as error:
        assert error.hint
    else:
        assert {len(own) for own in labels.values()} == {4}


def test_sites_keep_all_their_numbers_when_columns_are_dropped(selected_gene, tmp_path):
    _, sequences, _, tree = selected_gene
    (tmp_path / "gene.fa").write_text(fasta(sequences | {"t3": "------" + sequences["t3"][6:]}))
    (tmp_path / "map.csv").write_text("position,pdb,note\n" + "".join(f"{n},{n + 500},=1+1\n" for n in range(1, 119)))
    arguments = ["--reference", "t3", "--drop-gap-columns", "--models", "M2a", "--se", "none", "--grid-size", 3]
    done = command(
        "fit", tmp_path / "gene.fa", "--tree", tree, "--site-map", tmp_path / "map.csv", "--out", tmp_path, *arguments
    )
    first = table(tmp_path / "sites.tsv")[0]
    assert [first[key] for key in ("column", "position", "map_pdb", "map_note")] == ["3", "1", "501", "'=1+1"]
    listed = re.findall(r"^ +(\d+) +(\d+) [A-Z] +(\d+) +=1\+1 +[01]\.\d{3}", done.stdout, re.M)
    assert listed and all(int(column) - 2 == int(position) == int(pdb) - 500 for column, position, pdb in listed)
    assert jaxbeb.load_results(tmp_path).sites.numberings["pdb"][-1] == "618"


def test_a_job_too_large_for_the_machine_is_refused_with_an_estimate(tmp_path, monkeypatch):
    names = [f"t{index}" for index in range(3000)]
    (tmp_path / "gene.fa").write_text(fasta(dict(zip(names, itertools.cycle(["ATGAAA" * 100, "ATGAAG" * 100])))))
    (tmp_path / "gene.nwk").write_text(f"({','.join(names)});")
    monkeypatch.setattr(memory, "memory_limit", lambda: memory.GIB)
    with pytest.raises(
        InputError, match=r"3,000 sequences of 200 codons needs about \d\.\d GiB.* 1.0 GiB is available"
    ):
        jaxbeb.fit(tmp_path / "gene.fa", tmp_path / "gene.nwk")
