"""Alignments and trees in every dialect, and what is refused."""

import contextlib
import gzip
import re
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxbeb import InputError
from jaxbeb.core.genetic_code import find_genetic_code
from jaxbeb.io import text
from jaxbeb.io.alignment import read_alignment
from jaxbeb.io.tree import read_tree
from jaxbeb.selection.models.frequencies import count_frequencies
from tests.helpers import alignment_of, fasta, mangled, source, twin_tree
from tests.reference import twin
from tests.reference.simulate import random_tree


def read(content, code=1):
    return read_alignment(source(content, "gene.txt"), find_genetic_code(code))


def blocks(sequences, line, width=12, between="\n"):
    length = len(next(iter(sequences.values())))
    return between.join(
        "".join(line(name, row[start : start + width], start == 0) + "\n" for name, row in sequences.items())
        for start in range(0, length, width)
    )


def header(sequences, options=""):
    return f" {len(sequences)} {len(next(iter(sequences.values())))}{options}\n"


def dotted(sequences):
    first = next(iter(sequences.values()))
    return {
        name: row if index == 0 else "".join("." if a == b and a != "-" else a for a, b in zip(row, first, strict=True))
        for index, (name, row) in enumerate(sequences.items())
    }


def nexus(sequences, settings, matrix):
    count, length = header(sequences).split()
    return (
        f"#NEXUS\n[a; comment]\nBEGIN DATA;\nDIMENSIONS NTAX={count} NCHAR={length};\n"
        f"FORMAT DATATYPE=DNA GAP=- MISSING=? {settings};\nMATRIX\n{matrix};\nEND;\n"
    )


def unlabelled_nexus(sequences, settings, matrix):
    taxa = f"BEGIN TAXA; TAXLABELS {' '.join(map(repr, sequences))}; END;\nBEGIN CHARACTERS"
    return nexus(sequences, settings, matrix).replace("BEGIN DATA", taxa)


DIALECTS = {
    "fasta": fasta,
    "wrapped lower-case RNA": lambda s: fasta(
        {name: re.sub("(.{7})", "\\1\n", row.lower().replace("t", "u")) for name, row in s.items()}
    ),
    "relaxed phylip": lambda s: header(s) + "".join(f"{name} {row}\n" for name, row in s.items()),
    "strict phylip": lambda s: header(s) + "".join(f"{name:<10}{row}\n" for name, row in s.items()),
    "interleaved phylip": lambda s: header(s) + blocks(s, lambda name, part, first: f"{name * first:<12}{part}"),
    "paml": lambda s: (
        header(s, " GC")
        + "".join(f"\n{name}\n{' '.join(twin.split(row))}  60\n" for name, row in dotted(s).items())
        + "\n// Notes (a cat tag)\n"
    ),
    "paml patterns": lambda s: (
        header(s, " P") + "".join(f"{name}  {row}\n" for name, row in s.items()) + " 1" * (len(s[min(s)]) // 3) + "\n"
    ),
    "nexus": lambda s: nexus(s, "", "".join(f"'{name}' {row}\n" for name, row in s.items())),
    "interleaved nexus": lambda s: nexus(
        s, "INTERLEAVE MATCHCHAR=.", blocks(dotted(s), lambda name, part, _: f"{name} {part} [1]")
    ),
    "nexus without labels": lambda s: unlabelled_nexus(s, "NOLABELS", blocks(s, lambda name, row, _: row, 10**6)),
    "wrapped nexus without labels": lambda s: unlabelled_nexus(
        s, "LABELS=NO", "".join(re.sub("(.{7})", "\\1\n", row) + " [a row]\n" for row in s.values())
    ),
    "interleaved nexus without labels": lambda s: unlabelled_nexus(
        s, "NOLABELS INTERLEAVE", blocks(s, lambda name, part, _: part)
    ),
    "clustal": lambda s: "CLUSTAL W\n\n" + blocks(s, lambda name, part, _: f"{name}   {part} 12", between="  ** *\n\n"),
    "mega": lambda s: (
        "#MEGA\n!Title x;\n!Format Identical=.;\n\n" + blocks(dotted(s), lambda name, part, _: f"#{name} {part}")
    ),
}


@st.composite
def alignments(draw):
    names = draw(st.lists(st.from_regex(r"[sS][a-z0-9_.]{0,8}q", fullmatch=True), min_size=2, max_size=5, unique=True))
    cells = st.lists(
        st.sampled_from([*twin.CODONS, "---", "ACN", "RCY"]), min_size=(n := draw(st.integers(3, 12))), max_size=n
    )
    return {name: "ATG" + "".join(draw(cells)) for name in names}


@pytest.mark.parametrize("dialect", DIALECTS)
@given(sequences=alignments())
def test_an_alignment_reads_back_from_every_dialect(dialect, sequences):
    alignment = read(DIALECTS[dialect](sequences)).alignment
    assert alignment.names == tuple(sequences)
    bits = {symbol: sum(1 << "TCAG".index(base) for base in twin.IUPAC.get(symbol, symbol)) for symbol in "TCAG-NRY"}
    expected = [[bits[a] << 8 | bits[b] << 4 | bits[c] for a, b, c in twin.split(row)] for row in sequences.values()]
    assert alignment.cells.tolist() == expected


SMALL = {"one": "ATGAAACCCGGGTTTACA", "two": "ATGAAG---GGGTTCACA", "three": "ATGAAACCAGGGTTTACN"}
TREES = [
    "3 1\n((one:0.1,'two' #1:2e-3)95$2:0.3,three{Foreground}[&x]:1);",
    "#NEXUS\nbegin trees;\ntranslate 1 one, 2 two, 3 'three';\ntree t = [&U] (1:0.1,2,3);\nend;",
]


@settings(max_examples=600)
@given(st.sampled_from([write(SMALL) for write in DIALECTS.values()]).flatmap(mangled))
def test_a_mangled_alignment_is_read_or_refused(content):
    try:
        alignment = read(content).alignment
    except InputError as error:
        assert str(error).startswith("gene.txt")
        assert error.hint
    else:
        assert alignment.cells.shape == (len(set(alignment.names)), len(alignment.columns))


@settings(max_examples=600)
@given(st.sampled_from(TREES).flatmap(mangled))
def test_a_mangled_tree_is_read_or_refused(content):
    with contextlib.suppress(InputError):
        if found := read_tree(source(content), list(SMALL)):
            tree = found.tree.unrooted()
            assert sorted(tree.names[tip] for tip in tree.tips) == sorted(found.names)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (">a\nATGTAACCC\n>b\nATGAAACCC\n", r"'a' has the stop codon TAA at codon 2.*--genetic-code 6"),
        (">a\nATGCCCAAA\n>b\nATGTRAAAA\n", r"'b' has the stop codon TRA at codon 2"),
        (">a\nATGCCCAAA\n>b\nATGCCCA*A\n", r"'b' has the symbol '\*' at codon 3"),
        (">a\nATGCCC\n>b\nATG\n>c\nATGCCC\n", r"'b' has length 3, but 'a' has 6"),
        (">a\nATGC\n>b\nATGC\n", r"4 bases.*multiple of 3"),
        (">a\nATG\n>a\nATG\n", r"'a' is a duplicate"),
        (">a\nMKFLEQPILEFF\n>b\nMKFLEQPILEFF\n", r"protein"),
        (">a\nATG\n", r"At least two"),
        (">a\x1b[2J\nATG\n>b\nATG\n", r"sequence 1 has the name 'a\\x1b"),
        (">a\n---\n>b\nNNN\n", r"no codon that is free of gaps"),
        ("(a,b);", r"a tree, not an alignment"),
        ("3 6\none  ATGAAA\ntwo  ATG\nthree  ATGAAA\n", r"line 3: 'two' has.* length 3"),
        ("2 6\none  ATGAAA\ntwo  ATGAAA\nthree  ATGAAA\n", r"line 4: more sequence follows"),
        ("2 999999999999\na  ATG\nb  ATG\n", r"past the limit"),
        ("2 6 P\na  ATGAAA\nb  ATGAAA\n", r"option P needs a whole number"),
        ("2 6 G\nG 2 1 1\na  ATGAAA\nb  ATGAAA\n", r"option G"),
        (nexus(SMALL, "NOLABELS", "\n".join(SMALL.values())), r"no labels, and TAXLABELS names 0 of its 3"),
        (unlabelled_nexus({"a": "ATGAAA", "b": "ATGAAA"}, "NOLABELS", "ATG\nAAAATGAAA"), r"'a' has 12 sites"),
        (nexus(SMALL, "TRANSPOSE", "1 AAA"), r"TRANSPOSE"),
    ],
)
def test_a_bad_alignment_is_refused_with_its_place(content, message):
    with pytest.raises(InputError, match=f"gene.txt.*{message}"):
        read(content)


def test_pattern_counts_repeat_their_columns():
    counted = read("2 9 P\na  ATGAAACCC\nb  ...AAG...\n\n 2 0\n 1\n").alignment
    np.testing.assert_array_equal(counted.cells, alignment_of({"a": "ATGATGCCC", "b": "ATGATGCCC"}).cells)


def test_only_a_final_stop_is_masked_and_the_code_decides_what_is_one():
    found = read(">a\nATGTGA---\n>b\nATGAAATAG\n")
    np.testing.assert_array_equal(found.alignment.cells, alignment_of({"a": "ATG------", "b": "ATGAAA---"}).cells)
    assert "2 of 2" in found.notices[0]
    mitochondrial = alignment_of({"a": "TGAATATANACN", "b": "TGGATGAAAACA"}, code="vertebrate mitochondrial")
    assert mitochondrial.residues(0) == "WMYT"


@pytest.mark.parametrize(
    ("endings", "expected"),
    [
        ("TAN NAA --- NNN TRR", "--- --- --- --- ---"),
        ("TAA TGN CAA CAA CAA", "--- --- CAA CAA CAA"),
        ("TA- NAG CAA --- ---", "--- --- CAA --- ---"),
        ("TAY TAY TAA --- ---", "TAY TAY --- --- ---"),  # it cannot be a stop
        ("TA- TAC TAC TAT TAC", "TA- TAC TAC TAT TAC"),  # a sequence that breaks off
    ],
)
@pytest.mark.parametrize("after", ["", "------"])
def test_an_ambiguous_codon_is_missing_where_the_gene_seems_to_end(endings, expected, after):
    found = read(fasta({f"s{k}": f"TANATG{codon}{after}" for k, codon in enumerate(endings.split())})).alignment
    assert [found.codons(k)[2] for k in range(5)] == expected.replace("-", "N").split()
    assert found.codons(0)[0] == "TAN"


def test_windows_files_and_gzip_read_as_the_plain_file(tmp_path, monkeypatch):
    plain = fasta(SMALL)
    (tmp_path / "a.fa.gz").write_bytes(gzip.compress(plain.replace("\n", "\r\n").encode("utf-8-sig")))
    assert text.read_source(tmp_path / "a.fa.gz").text == plain
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"A" * 2**21) * 5000)
    with pytest.raises(InputError, match="over 400 times its size"):
        text.read_source(tmp_path / "bomb.gz")
    monkeypatch.setattr(text, "MAX_BYTES", 2**20)
    with pytest.raises(InputError, match="more than 1 MiB"):
        text.read_source(tmp_path / "bomb.gz")


def test_an_ambiguous_base_is_shared_in_proportion_to_the_frequencies():
    # Third positions: A, A, C, T and Y. At the fixed point Y is split evenly, like the C and T that are seen.
    counts = count_frequencies(alignment_of({"a": "CCACCACCCCCTCCY", "b": "CCACCACCCCCTCCY"}))
    np.testing.assert_allclose(counts.by_position[2], [0.3, 0.3, 0.4, 0])
    np.testing.assert_allclose(counts.codons[20:24], [0.3, 0.3, 0.4, 0])


def tree_of(newick, names="abcd"):
    found = read_tree(source(newick, "tree.nwk"), list(names))
    return found.tree.unrooted(found.was_rooted)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("4 1\n((1,2)#1,3,4); // (notes)", "((a,b) #1,c,d);"),
        ("((a:1 #1,b # 2:1)95'#3':2,c[#1]:1,d{Foreground}:1e0)", "((a #1:1.0,b #2:1.0) #3:2.0,c #1:1.0,d #1:1.0);"),
        ("((a{0},b{2})[&label=\"#1\",x=2],(c,d)'Node1{Foreground}');", "(a,b #2,(c,d) #1);"),
        ("((a #0,b)$1,c,d);", "((a,b #1) #1,c,d);"),
        ("[&R] ((a:1,b:1):2,(c:1,d:1):3):9;", "(a:1.0,b:1.0,(c:1.0,d:1.0):5.0);"),
        ("((a,b)#1,(c,d)#1);", "(a,b,(c,d) #1);"),
        ("((a,b)#1,(c,d));", "((a,b) #1,(c,d));"),
        ("(((a:1 #1,x:1):2,b:1):1,c:1,(d:1):1);", "((a #1:3.0,b:1.0):1.0,c:1.0,d:2.0);"),
        ("((a,b)#1,(c,d),x);", "((a,b) #1,c,d);"),
        ("#NEXUS\nbegin trees; translate 1 d, 2 c, 3 b, 4 a; tree t = [&U] (1,2 #1,(3,4)); end;", "(d,c #1,(b,a));"),
    ],
)
def test_labels_roots_and_extra_tips(written, expected):
    assert tree_of(written).newick() == expected


def test_tips_match_first_words_underscores_and_names_that_look_like_labels():
    names = ["Homo sapiens", "AB12.1 Pan, partial cds", "run7#12", "it's (odd)"]
    tree = tree_of("(Homo_sapiens,AB12.1,run7#12 #1,'it''s (odd)');", names)
    assert tree.newick() == "(Homo_sapiens,AB12.1,'run7#12' #1,'it''s (odd)');"


def written(node, dialect, numbers, is_root=False):
    inner = f"({','.join(written(child, dialect, numbers) for child in node.children)})" if node.children else ""
    label = dialect.label.format(node.label) if node.label else ""
    name = dialect.inner if inner else dialect.tip.format(name=node.name, number=numbers[node.name])
    return inner + ("" if is_root else dialect.order.format(name=name, label=label, length=node.length))


class Dialect(NamedTuple):
    label: str
    order: str = "{name}{label}:{length!r}"
    inner: str = ""
    tip: str = "{name}"
    file: str = "{tree};\n"


TREE_DIALECTS = {
    "PAML": Dialect(" #{}", "{name}: {length!r}{label}\n", tip="{number}", file=" {count} 1\n\n{tree}; // (note)"),
    "RAxML": Dialect("#{}", "{name}:{length!r}[87]{label}", file="{tree}:0.0;"),
    "IQ-TREE": Dialect(" #{}", "{name}{label}:{length:.17e}", inner="95.2/100"),
    "HyPhy": Dialect("{{{}}}", inner="Node7", file="{tree}"),
    "NHX": Dialect("#{}", "{name}{label}:{length!r}[&&NHX:S=x:B=9]", tip="'{name}'"),
    "FigTree": Dialect(
        '[&!color=#ff0000,label="#{}"]',
        tip="{number}",
        file="#NEXUS\nbegin trees;\n translate {table};\n tree t1 = [&U] {tree};\nend;\nbegin figtree;\nset a;\nend;",
    ),
}


@pytest.mark.parametrize("dialect", TREE_DIALECTS)
@settings(max_examples=20)
@given(st.integers(0, 10_000), st.integers(3, 12))
def test_a_labelled_tree_reads_back_from_every_dialect(dialect, seed, n_tips):
    rng, dialect = np.random.default_rng(seed), TREE_DIALECTS[dialect]
    tree = random_tree(rng, n_tips, 2.0)
    for node in tree.branches():
        node.label = int(rng.integers(3))
    numbers = {f"t{index + 1}": number for number, index in enumerate(rng.permutation(n_tips), start=1)}
    table = ", ".join(f"{number} {name}" for name, number in numbers.items())
    text = dialect.file.format(tree=written(tree, dialect, numbers, is_root=True), count=n_tips, table=table)
    assert twin_tree(tree_of(text, list(numbers)).newick()) == tree


def test_a_ladder_deeper_than_pythons_stack():
    newick = "(" * 5000 + "t0" + "".join(f",t{index})" for index in range(1, 5001)) + ";"
    tree = tree_of(newick, [f"t{index}" for index in range(5001)])
    assert (tree.n_branches, tree.newick().count(",")) == (2 * 5001 - 3, 5000)


@pytest.mark.parametrize(
    ("newick", "message"),
    [
        ("((a,b),c,d;", "unbalanced parentheses"),
        ("(a,b),c,d);", "unbalanced parentheses"),
        ("(a,b,c,\n'd);", "line 2.*unmatched '"),
        ("(a,b,c,dd);", "no tip for 'd'.*did you mean 'dd'"),
        ("(a,b,c,d,a);", "'a' is a duplicate"),
        ("(a,b,,c,d);", "no name"),
        ("(a:0.1.2,b,c,d);", "'0.1.2' of 'a' is not a number"),
        ("((a,b)#x,c,d);", "not a branch label"),
    ],
)
def test_a_bad_tree_is_refused_with_its_place(newick, message):
    with pytest.raises(InputError, match=f"tree.nwk.*{message}"):
        tree_of(newick)
