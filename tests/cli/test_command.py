"""The command, its output folder and its refusals."""

import hashlib
import json
import os
import re
from pathlib import Path

import pytest

import jaxbeb
from jaxbeb.cli.fit import fit as fit_command
from jaxbeb.output.own_files import OwnFiles
from jaxbeb.output.storage import to_json
from jaxbeb.selection.settings import FitOptions, FitRequest
from tests.helpers import ROOT, command, fasta, python, table

QUICK = ["--models", "M0", "--se", "none"]


@pytest.fixture
def files(selected_gene):
    return [selected_gene[2], "--tree", selected_gene[3]]


def test_the_example_finds_the_sites_that_were_simulated_as_selected(tmp_path):
    done = python("-m", "jaxbeb", "example", cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(
        r"Models.*Likelihood-ratio tests.*Sites under.*Supported: M1a v M2a is significant", done.stdout, re.S
    )
    truth = set(re.findall(r"\d+", done.stdout.split("truly under positive selection")[1]))
    found = {
        row["column"] for row in table(tmp_path / "example-jaxbeb/sites.tsv") if float(row["M2a_BEB_p_positive"]) > 0.95
    }
    assert found <= truth
    assert len(found) > len(truth) / 2


def test_the_command_writes_what_python_returns(files, selected_fit, tmp_path):
    assert command("fit", *files, "--grid-size", 4, "--out", tmp_path).exit_code == 0
    assert (tmp_path / "results.json").read_text() == to_json(selected_fit)
    stored = json.loads((tmp_path / "results.json").read_text())
    assert stored["inputs"]["tree"]["sha256"] == hashlib.sha256(files[2].read_bytes()).hexdigest()
    assert (stored["versions"]["jaxbeb"], stored["settings"]["grid_size"]) == (jaxbeb.__version__, 4)
    assert {row["model"]: float(row["lnL"]) for row in table(tmp_path / "models.tsv")} == pytest.approx(
        {name: fit.lnL for name, fit in selected_fit.fits.items()}, abs=1e-6
    )
    means = [float(row["M8_BEB_mean_omega"]) for row in table(tmp_path / "sites.tsv")]
    assert means == pytest.approx(selected_fit.fits["M8"].beb.mean_omega, rel=1e-5)
    assert sum(row["parameter"] == "p0,p1" for row in table(tmp_path / "grid.tsv")) == 16
    assert to_json(jaxbeb.load_results(tmp_path)) == to_json(selected_fit)


def test_the_command_the_keywords_and_the_request_have_the_same_settings():
    assert {option.name for option in fit_command.params} == set(FitRequest.model_fields)
    assert {"alignment", "tree", *FitOptions.__annotations__} == set(FitRequest.model_fields)


@pytest.mark.parametrize(
    "path",
    sorted(ROOT.glob("tests/stored/*.json")) + sorted(ROOT.glob("tests/stored/*/results.json")),
    ids=lambda path: path.name,
)
def test_results_stored_by_earlier_releases_open_whole(path):
    def contains(new, old):
        if isinstance(old, dict):
            return all(contains(new[key], value) for key, value in old.items())
        if isinstance(old, list):
            return all(contains(*pair) for pair in zip(new, old, strict=True))
        return new == old

    results = jaxbeb.load_results(path)
    assert contains(json.loads(to_json(results)), json.loads(path.read_text()))
    named = "constant" if path.name.startswith("dated") or path.parent.name.startswith("dated") else "M2a"
    assert named in jaxbeb.summary(results) and named in results._repr_html_()


def test_results_are_replaced_only_on_request_and_other_files_never(files, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert command("fit", *files, *QUICK, "--out", tmp_path).exit_code == 0
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    refused = command("fit", *files, "--out", tmp_path)
    assert (refused.exit_code, "--overwrite" in refused.stderr) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before
    assert (
        command("fit", *files, *QUICK, "--fix=kappa=2", "--out", tmp_path, "--overwrite", "--json-only").exit_code == 0
    )
    assert sorted(path.name for path in tmp_path.rglob("*.*")) == [".jaxbeb-files.json", "notes.txt", "results.json"]


def test_a_write_that_fails_leaves_the_old_results_whole(tmp_path, monkeypatch):
    own = OwnFiles(tmp_path)
    own.replace(own, [("sites.tsv", "old"), ("grid.tsv", "old")], [("results.json", "old")])
    before = {path.name: path.read_text() for path in tmp_path.iterdir()}
    outcomes = iter([None, OSError("No space left on device")])

    def sync(_):
        if outcome := next(outcomes):
            raise outcome

    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="No space"):
        own.replace(own, [("sites.tsv", "new")], [("results.json", "new")])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == before


def test_sites_keep_their_columns_and_a_name_stays_text(tmp_path):
    sequences = {"a": "ATGAAACCCGGGTTT", "=1+1": "ATG---CCAGGGTTC", "c": "ATGAAGCCCNGGTTT"}
    (tmp_path / "gene.fa").write_text(fasta(sequences) + "(a,'=1+1',c);")
    options = ["--drop-gap-columns", "--reference", "=1+1", "--out", tmp_path / "out"]
    assert command("fit", tmp_path / "gene.fa", *QUICK, *options).exit_code == 0
    assert [list(row.values()) for row in table(tmp_path / "out/sites.tsv")] == [
        ["1", "'=1+1", "1", "M"],
        ["3", "'=1+1", "2", "P"],
        ["5", "'=1+1", "4", "F"],
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--models", "M9"], "'M9' is not a model"),
        (["--models", ""], "at least one"),
        (["--se", "maybe", "--grid-size", "500"], "60.*\n.*'maybe'"),
        (["--genetic-code", "99"], "Vertebrate Mitochondrial"),
        (["--prior", "omega_s"], "NAME=VALUE"),
        (["--prior", "omega9=uniform(1,2)"], "no chosen model has a prior on 'omega9'"),
        (["--prior", "omega2=uniform(0,5)"], "range of omega2"),
        (["--prior", "p0,p1=beta(2,1)"], "dirichlet"),
        (["--models", "A"], "needs a foreground"),
        (["--models", "branch", "--foreground", "t99"], "'t99', which is not one tip"),
        (["--foreground", "t1,t2,t3,t4,t5,t6,t7"], "root"),
        (
            ["--models", "A", "--foreground", "t1", "--foreground", "t2=2"],
            "takes the labels 0, 1, but the tree has 0, 1, 2",
        ),
        (["--models", "A", "--foreground", "t1=2"], "but the tree has 0, 2"),
        (["--models", "D", *(f"--foreground=t{k}={k}" for k in (1, 2, 3))], "fewer clade types or --grid-size 8"),
        (["--each-branch", "--models", "M0,A"], "its null"),
        (["--each-branch", "--foreground", "t1"], "no foreground"),
        (["--each-branch", "--models", "A-null,A", "--fix", "omega2=3"], "fewer free parameters"),
        (["--foreground", "t1", "--foreground", "t1=2"], "already has label 1"),
        (["--fix", "omega9=1"], "no chosen model"),
        (["--fix", "freq_T=1"], "freq_T cannot be fixed"),
        (["--fix", "M2a:omega2=0.5"], "from 1 to 999"),
        (["--fix", "kappa=nan"], "finite"),
        (["--models", "M2a", "--start", "p0=0.8", "--start", "p1=0.8"], "more than 1"),
        (["--models", "M0", "--fix", "omega=0"], "probability zero"),
        (["--reference", "nobody"], "nobody"),
        (["--tree", "missing.nwk"], "missing.nwk: cannot be read"),
        (["--out", Path(__file__) / "below a file"], "cannot be written"),
    ],
)
def test_a_bad_setting_is_explained_and_nothing_is_written(options, words, files, tmp_path):
    done = command("fit", *files, "--out", tmp_path / "out", *options)
    assert done.exit_code == 2
    assert re.search(words, done.stderr)
    assert not (tmp_path / "out").exists()


def test_a_misspelt_keyword_gets_a_suggestion(files):
    with pytest.raises(jaxbeb.InputError, match="did you mean models"):
        jaxbeb.fit(files[0], model="M0")
