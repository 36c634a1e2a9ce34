"""`jaxbeb codeml`, on part of the bundled gene. The figures in tests/reference/codeml-4.9j.json are codeml's own."""

import json
import re
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from Bio.Phylo.PAML import codeml
from scipy import optimize

from jaxbeb.cli.example import EXAMPLE
from jaxbeb.codeml.control_file import _OPTIONS
from tests.helpers import ROOT, command, phylip, python
from tests.reference import twin
from tests.reference.simulate import evolve

RECORDED = ROOT / "tests/reference" / "codeml-4.9j.json"
_lines = (EXAMPLE / "gene.fasta").read_text().split()
SEQUENCES = dict(zip("abcde", (row[:240] for row in _lines[1::2]), strict=False))
TREE = "((a:0.3,b:0.2) #1:0.2,c:0.4,(d:0.3,e:0.5):0.1);"
BASE = {"seqfile": "gene.phy", "treefile": "gene.nwk", "outfile": "mlc", "seqtype": 1, "CodonFreq": 2, "model": 0}

# The options, then the tree file if it is another.
CASES = {
    "sites": {"NSsites": "0 1 2 7 8"},
    "branch": {"model": 2, "getSE": 1},
    "branch-site": {"model": 2, "NSsites": 2, "fix_kappa": 1, "kappa": 2.5},
    "branch-site null": {"model": 2, "NSsites": 2, "fix_omega": 1, "omega": 1},
    "clade": {"model": 3, "NSsites": 2},
    "pairwise": {"runmode": -2},
    "free ratios": {"model": 1, "CodonFreq": 1},
    "four beta classes": {"NSsites": 8, "fix_blength": 2},
    "four free classes": {"NSsites": 3, "fix_blength": 2},
    "proportional lengths": {"NSsites": 1, "fix_blength": 3, "CodonFreq": 0},
    "fixed omega": {"NSsites": 2, "fix_omega": 1, "omega": 3, "fix_blength": 2},
    "mutation and selection": {"CodonFreq": 6, "estFreq": 1, "fix_blength": 2},
    "stops": {"icode": 1, "NSsites": 1, "fix_blength": 2},
    "stops dropped": {"icode": 1, "cleandata": 1, "NSsites": 1, "fix_blength": 2},
    "two trees": {"tree": f"5 2\n{TREE} // a note\n((1,3),(2,(4,5)));\n(1,2,3,4,5);\n"},
}
# Where many values fit equally well, and the two programs stop at different ones.
UNIDENTIFIED = {
    "branch-site": ("parameters",),
    "clade": ("parameters",),
    "four beta classes": ("parameters",),
    "four free classes": ("parameters", "sites", "branches"),
}


def write_inputs(folder, tree=f"5 1\n{TREE}\n", sequences=None, **options):
    (folder / "gene.phy").write_text(sequences or phylip(SEQUENCES))
    (folder / "gene.nwk").write_text(tree)
    (folder / "codeml.ctl").write_text("".join(f"{name} = {value} \n" for name, value in (BASE | options).items()))


def figures(folder):
    """The numbers that scripts take from the two files. This made the stored figures too."""
    main, rst = (folder / "mlc").read_text(), (folder / "rst").read_text()

    def rows(pattern, text=main):
        return [[float(x) for x in re.findall(r"-?\d+\.?\d*", row)] for row in re.findall(pattern, text, re.M)]

    return {
        "lnL": rows(r"^lnL(?:\(.*\):| =) *(\S+)"),
        "counts": rows(r"^(?:lnL\(ntime.*\)|ns = .*|TREE #.*|.*\d\.\.\d+ +\d+\.\..*)"),
        "parameters": rows(r"^lnL\(.*\n(?:.*\d\.\.\d.*\n)?(.*)"),
        "errors": rows(r"^SEs for parameters:\n(.*)"),
        "branches": rows(r"^ +\d+\.\.\d+ +(\d+\.\d{3} .*)"),
        "pairs": rows(r"^t=.*") + rows(r"^[a-e] +(.*\(.*)"),
        "trees": rows(r"^ +\d[* ] +(-\d+\.\d{3} .*)"),
        "sites": rows(r"^ *\d*0 [A-Z*-]   (.*) \( ?\d+\)", rst),
    }


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(*arguments):
    done = command("codeml", *arguments)
    assert (done.exit_code, done.stderr) == (0, "")
    return figures(Path())


@pytest.mark.parametrize("case", CASES)
def test_the_files_hold_codemls_figures(case, folder):
    write_inputs(folder, **CASES[case])
    ours, theirs = run("--beb-lengths", "mle"), json.loads(RECORDED.read_text())[case]
    assert ours["counts"] == theirs["counts"]
    gains = np.subtract(ours["lnL"], theirs["lnL"])
    assert gains.min() > -2e-3 and gains.max() < (0.02 if case == "four free classes" else 2e-3)
    for part in theirs.keys() - {"counts", "lnL", *UNIDENTIFIED.get(case, ())}:
        assert len(ours[part]) == len(theirs[part])
        for own, other in zip(ours[part], theirs[part], strict=True):
            np.testing.assert_allclose(own, other, rtol=0.02, atol=0.02, err_msg=part)


@pytest.mark.parametrize("case", ["sites", "branch", "branch-site", "clade", "pairwise"])
def test_biopython_runs_and_parses_it(case, folder):
    write_inputs(folder)
    client = codeml.Codeml("gene.phy", "gene.nwk", working_dir="work", out_file="out")
    options = {"seqtype": 1, "CodonFreq": 2, "model": 0, "NSsites": 0} | CASES[case]
    client.set_options(**options | {"NSsites": str(options["NSsites"]).split()})
    parsed = client.run(command=Path(sysconfig.get_path("scripts"), "jaxbeb-codeml"))
    recorded = json.loads(RECORDED.read_text())[case]
    if case == "pairwise":
        pair = parsed["pairwise"]["b"]["a"]
        assert list(pair.values()) == pytest.approx(recorded["lnL"][0] + recorded["pairs"][0], rel=2e-3)
        return
    fits = list(parsed["NSsites"].values())
    assert [fit["lnL"] for fit in fits] == pytest.approx(np.ravel(recorded["lnL"]), abs=2e-3)
    last, expected = fits[-1]["parameters"], recorded["parameters"][-1]
    assert fits[-1]["tree length"] == pytest.approx(sum(expected[:7]), rel=0.5 if case == "clade" else 0.01)
    assert re.fullmatch(r"\(\(a: [\d.]+, b: .*;", fits[-1]["tree"])
    if case == "sites":
        assert list(parsed["NSsites"]) == [0, 1, 2, 7, 8]
        assert (last["p0"], last["w"]) == pytest.approx((expected[8], expected[11]), rel=0.01)
    elif case == "branch":
        assert last["omega"] == pytest.approx(expected[8:], rel=0.01)
        assert last["branches"]["6..7"]["omega"] == pytest.approx(expected[9], rel=0.01)
        assert "#" in fits[0]["omega tree"] and len(last["SEs"].split()) == 10
    else:
        first = last["site classes"][0]
        assert len(last["site classes"]) == (3 if case == "clade" else 4)
        assert [first["proportion"], *first["branch types"].values()] == pytest.approx(
            [expected[-5], *[expected[-3]] * 2] if case == "clade" else [expected[-4], *[expected[-2]] * 2], abs=1e-3
        )


@pytest.mark.parametrize("length", [0.0, 0.02, 4.0, 60.0])
def test_pairs_from_identical_to_saturated_fit_as_well_as_scipy_on_the_twin(length, folder):
    def tree(t):
        return twin.Node(children=[twin.Node("a", t), twin.Node("b", 0.0)])

    pair = evolve(np.random.default_rng(2), tree(length), 150, [(1.0, [0.2])])[0]
    write_inputs(folder, sequences=phylip(pair), runmode=-2)
    run()
    found, point = re.search(r"lnL =(.*)\n(.*)", (folder / "mlc").read_text()).groups()

    def loss(logs):
        t, kappa, omega = np.exp(logs)
        return -twin.log_likelihood(tree(t), pair, kappa, twin.f3x4(pair), [(1.0, [omega])])

    bounds = np.log([(1e-5, 50), (0.4, 999), (0.001, 99)])
    best = min(optimize.minimize(loss, np.log([t, 2, 0.3]), bounds=bounds).fun for t in (0.1, 5))
    assert float(found) > -best - 2e-5
    assert float(found) == pytest.approx(-loss(np.log(np.array(point.split(), float))), abs=1e-4)


def test_pairwise_errors_are_those_of_the_observed_information(folder):
    pair = {name: SEQUENCES[name] for name in "ab"}
    write_inputs(folder, sequences=phylip(pair), runmode=-2, getSE=1)
    errors = run()["errors"][0]
    point = np.array(re.search(r"lnL =.*\n(.*)", (folder / "mlc").read_text())[1].split(), float)

    def lnl(t, kappa, omega):
        tree = twin.Node(children=[twin.Node("a", t), twin.Node("b", 0.0)])
        return twin.log_likelihood(tree, pair, kappa, twin.f3x4(pair), [(1.0, [omega])])

    steps = 1e-3 * np.diag(point)
    hessian = [
        [
            sum(i * j * lnl(*point + i * u + j * v) for i in (1, -1) for j in (1, -1)) / (4 * u.sum() * v.sum())
            for v in steps
        ]
        for u in steps
    ]
    assert errors == pytest.approx(np.sqrt(np.linalg.inv(-np.array(hessian)).diagonal()), rel=1e-3)


def test_given_values_are_evaluated_without_fitting(folder):
    write_inputs(folder, NSsites=2, fix_blength=2)
    (folder / "in.codeml").write_text("-1 3 0.5 0.3 0.2 4\nkappa, p0, p1, w0, w2\n")
    found = run()
    tree = twin.Node(children=[
        twin.Node(length=0.2, children=[twin.Node("a", 0.3), twin.Node("b", 0.2)]),
        twin.Node("c", 0.4),
        twin.Node(length=0.1, children=[twin.Node("d", 0.3), twin.Node("e", 0.5)]),
    ])  # fmt: skip
    classes = twin.site_classes("M2a", p0=0.5, p1=0.3, omega0=0.2, omega2=4)
    assert found["lnL"] == [[pytest.approx(twin.log_likelihood(tree, SEQUENCES, 3, twin.f3x4(SEQUENCES), classes))]]
    assert found["parameters"] == [[3, 0.5, 0.3, 0.2, 4]]
    (folder / "in.codeml").write_text("-1 3 0.5 0.3 0.2 0.5\n")
    assert "parameter 5 of a fit is 0.5, outside its range" in command("codeml").stderr


def test_frequency_parameters_read_back_from_the_parameter_line(folder):
    write_inputs(folder, CodonFreq=7, estFreq=1, fix_blength=2)
    fitted = run()
    (folder / "in.codeml").write_text(" ".join(map(str, [-1, *np.maximum(fitted["parameters"][0], -20)])))
    assert run()["lnL"] == [[pytest.approx(fitted["lnL"][0][0], abs=1e-3)]]


def test_several_alignments_equal_separate_runs(folder):
    parts = [SEQUENCES, {name: SEQUENCES[name][:150] for name in "eacb"}, {name: SEQUENCES[name] for name in "acde"}]
    trees = [TREE, "((a,b) #1,c,e);", "(a,c,(d,e));"]  # the label is lost where its branch joins an unlabelled one
    alone = []
    for sequences, tree in zip(parts, trees, strict=True):
        write_inputs(folder, tree, phylip(sequences), model=2)
        alone.append(run())
    together = "\n".join(map(phylip, parts))
    for how, tree in (
        ("maintree 1", f"5 1\n{TREE}"),
        ("separate_trees", "".join(f"4 1\n{tree}\n\n" for tree in trees)),
    ):
        write_inputs(folder, tree, together, model=2, ndata=f"3 {how}")
        found = run()
        assert found["counts"] == [row for one in alone for row in one["counts"]]
        np.testing.assert_allclose(found["lnL"], [one["lnL"][0] for one in alone], atol=1e-4)
        assert re.findall(r"^Data set (\d)$", (folder / "mlc").read_text(), re.M) == ["1", "2", "3"]
    write_inputs(folder, TREE, together, ndata="3 maintree 0")
    run()
    assert (folder / "genetrees.trees").read_text().split("\n\n")[2] == "4 1\n(a:0.5,c:0.4,(d:0.3,e:0.5):0.1);"


def test_beb_says_where_it_departs_and_the_environment_restores_codemls_rule(folder, monkeypatch):
    # The foreground's only changes are nonsynonymous, so its omega is 999.
    row = SEQUENCES["a"]
    changed = re.sub("(?<=^.{30}).{12}", "TGGTGGTGGTGG", row)
    write_inputs(folder, "(a #1,b,c);", phylip({"a": changed, "b": row, "c": SEQUENCES["b"]}), model=2, NSsites=2)
    ours, notice = run(), re.compile("Notice: .*depart from codeml's.*--beb-lengths mle")
    assert notice.search((folder / "mlc").read_text())
    monkeypatch.setenv("JAXBEB_BEB_LENGTHS", "mle")
    theirs = run()
    assert not notice.search((folder / "mlc").read_text())
    assert ours["lnL"] == theirs["lnL"] and ours["sites"] != theirs["sites"]


def test_a_control_file_is_read_as_it_was_meant(folder):
    write_inputs(folder, omega=0.5, fix_omega=1, RateAncestor=1)
    clean = run()
    (folder / "typed.ctl").write_bytes(
        b"\xef\xbb\xbf  seqfile=gene.phy * data\r\ntreefile = gene.nwk\r\n\toutfile =mlc\r\n* seqtype = 2\r\n// no\r\n"
        b"seqtype = 1  1:codons\r\nCodonFreq=2\r\nmodel = 2\r\nmodel=0 # last wins\r\nNSsites = 0\r\nfix_omega=1\r\n"
        b"* s\xe9quences\r\n"
        b"omega = .5\r\nSmall_Difference = .5e-6\r\nalpha = 0.\r\naaRatefile = * none\r\n   *** \r\nRateAncestor = 1"
    )
    assert run("typed.ctl") == clean
    assert "RateAncestor was ignored" in (folder / "mlc").read_text()


SHIFTED = phylip(SEQUENCES) + phylip(dict.fromkeys(SEQUENCES, "ATGA")) + phylip(SEQUENCES)
SUBSET = phylip(SEQUENCES) + phylip({name: SEQUENCES[name] for name in "bcde"})


@pytest.mark.parametrize(
    ("trees", "count"),
    [
        ("5 2\n{0}\n* second (of two)\n// really\n{0}\n{0}", 2),
        ("First\n{0}\nSecond\n{0} {0}\n(see Yang 1998)\n// end\n{0}", 3),
        ("5 1 * my tree\n{0}\n{0}", 1),
        ("  2 {0}\n{0}\n{0}", 2),
    ],
)
def test_notes_around_trees_do_not_change_how_many_are_fitted(trees, count, folder):
    write_inputs(folder, trees.format(TREE), fix_blength=2, NSsites="0 0")
    assert len(run()["lnL"]) == 2 * count


def test_a_pair_of_probability_zero_has_no_estimates(folder):
    write_inputs(folder, sequences=phylip({"a": "AAAGGG", "b": "CCCGGG"}), runmode=-2, CodonFreq=3, getSE=1)
    assert "their estimates are nan: '2 v 1'" in command("codeml").stdout
    assert (folder / "2ML.dS").read_text().split() == ["2", "a", "b", "nan"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"clock": 1, "aaDist": 7}, r"line 7: clock = 1 is not supported.*\n.*line 8: aaDist = 7 is not supported"),
        ({"seqtype": 2}, "seqtype = 2 is not supported"),
        ({"fix_alpha": 0}, "fix_alpha = 0 is not supported"),
        ({"hkyREV": 1}, "hkyREV = 1 is not supported"),
        ({"NSsites": "0 5"}, "NSsites = 0 5 is not supported"),
        ({"NSsites": "1 2", "fix_omega": 1}, "a list of NSsites needs"),
        ({"model": 3}, "model = 3 is not supported: it does not go with NSsites = 0"),
        ({"runmode": 2}, "runmode = 2 is not supported"),
        ({"fix_omega": 1, "omega": "1,5"}, "omega = 1,5 cannot be read"),
        ({"Nsites": 2}, "Nsites is no codeml option; did you mean NSsites"),
        ({"ndata": 2}, "gene.phy: holds 1 alignment, but ndata is 2"),
        ({"alpha": 0.5}, "alpha = 0.5 is not supported"),
        ({"alpha": 0.5, "runmode": -2}, "alpha = 0.5 is not supported"),
        ({"hkyREV": 1, "runmode": -2}, "hkyREV = 1 is not supported"),
        ({"estFreq": 1, "runmode": -2}, "estFreq = 1 is not supported"),
        ({"NSsites": 7, "ncatG": "ten"}, "ncatG = ten cannot be read"),
        ({"fix_kappa": 1, "kappa": ""}, "kappa =  cannot be read"),
        ({"treefile": ""}, "treefile =  is not supported: name the file"),
        ({"tree": f"5 2\n{TREE}\n(a,b,(c,d", "fix_blength": 2}, "gene.nwk, line 3"),
        ({"tree": f"5 240\n{TREE}\n" * 2, "sequences": SUBSET, "ndata": "2 separate_trees"}, "too few trees"),
        ({"tree": "(a,b,c,d,e);\n(a,b,c,d);"}, r"gene.nwk \(tree 2\): the tree has no tip for 'e'"),
        ({"tree": "(a,b,c,d,e);", "fix_blength": 2}, "fix_blength = 2 needs a length"),
        ({"tree": "(a,b,c,d,e);", "model": 2, "NSsites": 2}, "needs a foreground"),
        ({"sequences": SHIFTED, "ndata": 2}, "gene.phy, line 7: the sequences have 4 bases"),
        ({"sequences": SUBSET, "ndata": "2 maintree", "tree": "((1,2) #1,3,(4,5));"}, "With maintree, name the tips"),
        ({"outfile": "gene.phy"}, "would replace an input"),
        ({"outfile": "rst"}, "the name of another output"),
        ({"outfile": "missing/mlc"}, "lies in none"),
    ],
)
def test_what_is_not_supported_is_refused_by_name_and_nothing_is_replaced(options, message, folder):
    write_inputs(folder, **options)
    (folder / "mlc").write_text("earlier")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = command("codeml")
    assert done.exit_code == 2 and re.search(message, done.stderr)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_the_whole_process_writes_nothing_to_standard_error(folder):
    write_inputs(folder, icode=1)
    done = python("-m", "jaxbeb", "codeml", cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(r"no internal stop with icode 0.*\n.*whole columns with a stop", done.stdout)


def test_the_manual_lists_every_option():
    manual = (ROOT / "docs" / "codeml.md").read_text()
    assert [name for name in _OPTIONS if not re.search(rf"^\| [^|]*`{name}`", manual, re.M)] == []
