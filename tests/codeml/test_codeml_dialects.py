"""Headers and idle options that codeml takes, and the lines that scripts read from its main file.

Each accepted form gave the plain file's lnL in codeml 4.9j, and the expected lines are from its output on these inputs.
"""

import re
from pathlib import Path

import numpy as np
import pytest

from jaxbeb.errors import InputError
from jaxbeb.io.phylip import read_phylip, split_alignments
from jaxbeb.io.text import read_source
from tests.codeml.test_codeml import SEQUENCES, TREE, folder, run, write_inputs  # noqa: F401
from tests.helpers import command, phylip

pytestmark = pytest.mark.usefixtures("folder")

ROWS = {"a": "ATGAAACCC", "b": "ATGAAGCCT"}
SEQUENTIAL = "a  ATGAAACCC\nb  ATGAAGCCT\n"
INTERLEAVED = "a  ATG\nb  ATG\n\nAAACCC\nAAGCCT\n"
GAPPED = phylip({"a": "TTTAAA---TTTCCCAGTTAA", "b": "TTCAAGGGGTTCCCTAGTTGG", "c": "TTTACAGGGTTTCCCAGTTGG"})


def source_of(text):
    Path("gene.phy").write_text(text)
    return read_source(Path("gene.phy"))


def main_file(**options):
    """Its lines that are not blank."""
    write_inputs(Path(), **options)
    run()
    return [line.rstrip() for line in Path("mlc").read_text().splitlines() if line.strip()]


def lines_from(lines, first, count):
    start = next(index for index, line in enumerate(lines) if line.startswith(first))
    return lines[start : start + count]


HEADED = [
    "2 9I\n" + INTERLEAVED,
    "2 9i\na\nb\n\nATGAAA\nATGAAG\n\nCCC\nCCT\n",
    "2 9 [I]\n" + INTERLEAVED,
    "2 9 SI\n" + INTERLEAVED,
    "2 9 IS\na\nATGAAA\nCCC\nb\nATGAAG\nCCT\n",
    "2 9S\n" + SEQUENTIAL,
    "2 9GC\n" + SEQUENTIAL,
    "2 9 CG\n" + SEQUENTIAL,
    "2 9;\n" + SEQUENTIAL,
    "+2 +9.\n" + SEQUENTIAL,
    "2\n9\n" + SEQUENTIAL,
    "2 9 G\nG 1 3\n" + SEQUENTIAL,
    "2 9 G\nG 1\n111\n" + SEQUENTIAL,
    "2 9\n>a\nATGAAACCC\n>b\nATGAAGCCT\n",
]


@pytest.mark.parametrize("text", HEADED)
def test_headers_that_codeml_reads_are_read_alone_and_in_a_row(text):
    parts = split_alignments(source_of(text * 3))
    assert [part.text for part in parts] == [text] * 3
    read = read_phylip(parts[0])
    assert dict(zip(read.names, read.rows, strict=True)) == ROWS


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("2 6I", "announces 2 sequences of length 6"),  # codeml would cut the sequences short
        ("2 9M", "option M"),
        ("2 9G\nG 2 1 2", "option G"),
        ("2 9G\nG 1 2", "option G"),
        ("2 9G\nG 1\n112", "option G"),
    ],
)
def test_headers_that_would_change_the_data_are_refused(header, message):
    with pytest.raises(InputError, match=message):
        read_phylip(source_of(f"{header}\n{SEQUENTIAL}"))


@pytest.mark.parametrize(
    ("trees", "announced", "count"),
    [("5 240\n{0}", 240, 1), ("5\n{0}\n{0}\n", 5, 2), ("5 0\n{0}", 0, 1), ("5 240\n{0}\n// earlier\n{0}", 240, 1)],
)
def test_a_wrong_count_of_trees_is_a_notice(trees, announced, count):
    write_inputs(Path(), fix_blength=2)
    plain = run()["lnL"]
    write_inputs(Path(), trees.format(TREE), fix_blength=2)
    assert run()["lnL"] == plain * count
    assert f"announces {announced} trees, but it holds {count}" in Path("mlc").read_text()


@pytest.mark.parametrize(
    ("settings", "idle"),
    [
        ({}, {"Mgene": 1, "TipDate": "1 100", "fix_rho": 0, "rho": 0.3, "fix_alpha": 2}),
        ({}, {"Mgene": 4, "kappa": "", "omega": "0,4", "ncatG": "", "verbose": "", "RateAncestor": ""}),
        ({"CodonFreq": 0}, {"estFreq": 1}),
        ({"NSsites": 1}, {"fix_omega": 1, "omega": 5000, "ncatG": 0}),
        ({"fix_omega": 1, "cleandata": 1, "icode": 1}, {"fix_omega": 2, "cleandata": -1}),
        ({"runmode": -2}, {"clock": 1, "Mgene": 2, "model": 2, "fix_blength": 4, "treefile": "", "rho": 0.3}),
    ],
)
def test_idle_options_change_no_figure(settings, idle):
    write_inputs(Path(), **{"fix_blength": 2} | settings)
    plain = run()
    write_inputs(Path(), **{"fix_blength": 2} | settings | idle)
    assert run() == plain


def test_an_idle_option_that_asks_for_something_has_a_notice():
    write_inputs(Path(), fix_blength=2, Mgene=1)
    assert "Mgene = 1 changes nothing" in command("codeml").stdout


def test_a_verbose_main_file_opens_as_codemls():
    lines = main_file(sequences=GAPPED, tree="(a,b,c);", cleandata=1, verbose=2)
    assert [" ".join(line.split()) for line in lines[:17]] == [
        "Before deleting alignment gaps",
        "3 21",
        "a TTT AAA --- TTT CCC AGT ???",
        "b TTC AAG GGG TTC CCT AGT ???",
        "c TTT ACA GGG TTT CCC AGT ???",
        "After deleting gaps. 15 sites",
        "3 15",
        "a TTT AAA TTT CCC AGT",
        "b TTC AAG TTC CCT AGT",
        "c TTT ACA TTT CCC AGT",
        "Printing out site pattern counts",
        "3 12 P",
        "a AAA AGT CCC TTT",
        "b ..G ... ..T ..C",
        "c .C. ... ... ...",
        "1 1 1 2",
        "Site-to-pattern map: 4 1 4 3 2",
    ]
    assert lines_from(lines, "Codon usage in sequences", 4)[1:] == [
        "-" * 86,
        "Phe TTT   2   0   2 | Ser TCT   0   0   0 | Tyr TAT   0   0   0 | Cys TGT   0   0   0",
        "    TTC   0   2   0 |     TCC   0   0   0 |     TAC   0   0   0 |     TGC   0   0   0",
    ]


@pytest.mark.parametrize(
    ("options", "first_word"),
    [
        ({"cleandata": 0}, "3"),
        ({"cleandata": 1, "verbose": 0}, "CODONML"),
        ({"cleandata": 0, "runmode": -2}, "Before"),
    ],
)
def test_gaps_are_said_to_be_deleted_only_where_codeml_says_so(options, first_word):
    assert main_file(sequences=GAPPED, tree="(a,b,c);", **options)[0].split()[0] == first_word


@pytest.mark.parametrize(
    ("tree", "names", "is_flagged"), [("((a,b),c);", "abc", True), ("(a,b,c);", "abc", False), ("(a,b);", "ab", False)]
)
def test_a_rooted_tree_is_flagged_above_its_likelihood(tree, names, is_flagged):
    lines = main_file(sequences=phylip({name: SEQUENCES[name] for name in names}), tree=tree, verbose=0)
    assert (lines_from(lines, "TREE #", 2)[1] == "This is a rooted tree.  Please check!") == is_flagged
    assert lines_from(lines, "Note: Branch length is defined as", 2)[1].startswith("tree length =")


def test_a_fixed_omega_stands_on_the_model_line():
    assert "Model: One dN/dS ratio,  omega = 1.000 fixed" in main_file(fix_omega=1, omega=1, fix_blength=2)


def test_fitnesses_and_base_frequencies_give_the_printed_codon_frequencies():
    given = [2, 1.2, 0.8, 1.5, *np.linspace(-1, 1, 19), 0.3]  # kappa, base ratios, fitnesses and omega; a fit is slow
    Path("in.codeml").write_text(" ".join(map(str, [-1, *given])))
    lines = main_file(CodonFreq=6, estFreq=1, fix_blength=2)

    def numbers(heading, n_lines):
        return np.array(re.findall(r"-?\d+\.\d+", " ".join(lines_from(lines, heading, 1 + n_lines)[1:])), float)

    bases, codons = numbers("Frequency parameters:", 1), numbers("Equilibrium codon frequencies", 16)
    mutation = np.einsum("i,j,k", bases, bases, bases).ravel()
    stops = [10, 11, 14]
    weights = np.delete(mutation, stops) * np.exp(numbers("fitness for 61 codons (amino acid G has fitness 0)", 1))
    np.testing.assert_allclose(weights / weights.sum(), np.delete(codons, stops), atol=1e-5)
    amino_acids = numbers("Equilibrium amino acid frequencies:", 2)
    assert amino_acids[[0, -1]] == pytest.approx([codons[52:56].sum(), codons[48:52].sum()], abs=1e-7)  # Ala and Val
