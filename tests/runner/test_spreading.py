"""Bootstraps and sweeps resume, and every analysis gives the same results on a Dask cluster."""

import json
import shutil

import pytest
from distributed import LocalCluster

import jaxbeb
from jaxbeb import InputError
from jaxbeb.output.checkpoints import Store
from jaxbeb.output.folder import OutputFolder
from jaxbeb.output.storage import to_json
from tests.helpers import ROOT, command
from tests.output.test_folders import STUDY, ages, contents
from tests.runner.test_workers import LOOPBACK

STORED = ROOT / "tests/stored"
FIT = {"analysis": "fit", "alignment": "gene.fasta", "models": "M0-null,M0", "se": "none"}
CONFIGS = {
    "study": {"analysis": "study", **STUDY},
    "bootstrap": FIT | {"bootstrap": 3},
    "fits": FIT | {"sweep": {"codon_freq": ["F1x4", "F3x4", "Fequal"]}},
    "simulations": {"analysis": "simulate", "tips": 4, "codons": 9, "classes": "1:1", "sweep": {"seed": [1, 2, 3]}},
}


@pytest.fixture(scope="module")
def scheduler():
    with LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=0, **LOOPBACK) as cluster:
        yield cluster.scheduler_address


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Each config, with the folder of an uninterrupted run of it."""
    home = tmp_path_factory.mktemp("configs")
    shutil.copy(STORED / "schema-1-bootstrap-replicates/gene.fasta", home)
    for name, settings in CONFIGS.items():
        (home / f"{name}.yaml").write_text(json.dumps(settings))
        jaxbeb.run_config(home / f"{name}.yaml", out=home / name, json_only=name != "simulations")
    return home


def stop_after(monkeypatch, owner, name, count):
    """Make Ctrl-C follow that many calls of a method."""
    method = getattr(owner, name)
    calls = []

    def counted(*arguments):
        method(*arguments)
        calls.append(arguments)
        if len(calls) == count:
            raise KeyboardInterrupt

    monkeypatch.setattr(owner, name, counted)
    return calls


@pytest.mark.parametrize("name", CONFIGS)
def test_a_cluster_gives_the_same_files(home, scheduler, name, tmp_path, monkeypatch):
    monkeypatch.delattr("jaxbeb.runner.mapping.Runner._count_workers")  # so that nothing can be run here
    jaxbeb.run_config(home / f"{name}.yaml", out=tmp_path, json_only=name != "simulations", scheduler=scheduler)
    assert contents(tmp_path) == contents(home / name)


def test_a_cluster_runs_dated_analyses(scheduler, monkeypatch):
    stored = jaxbeb.load_results(STORED / "dated-study").settings
    files = [STORED / "dated-evidence" / name for name in ("rows.fasta", "dates.tsv")]
    quick = {"skyline_groups": 3, "target_ess": 50, "target_se": 0.3}
    here = jaxbeb.evidence(*files, **quick)
    monkeypatch.delattr("jaxbeb.runner.mapping.Runner._count_workers")
    assert to_json(jaxbeb.evidence(*files, **quick, scheduler=scheduler)) == to_json(here)
    assert len(jaxbeb.evidence_study(**stored, scheduler=scheduler).replicates) == 2


def test_a_stopped_bootstrap_resumes_and_leaves_only_its_results(home, tmp_path, monkeypatch):
    arguments = "run", home / "bootstrap.yaml", "--out", tmp_path, "--json-only"
    saved = stop_after(monkeypatch, Store, "write", 4)
    assert "The same command resumes" in command(*arguments).stderr
    assert "differs in seed" in command(*arguments, "--seed=2").stderr
    assert command(*arguments).exit_code == 0
    assert len(saved) == 6  # three under the null, and three under the effect
    assert contents(tmp_path) == contents(home / "bootstrap") and len(list(tmp_path.iterdir())) == 1


def test_stored_bootstrap_replicates_resume(tmp_path):
    shutil.copytree(STORED / "schema-1-bootstrap-replicates", tmp_path, dirs_exist_ok=True)
    stored = json.loads((path := tmp_path / "bootstrap-replicates/test1-null-00001.json").read_text())
    stored["tests"][0]["statistic"] = 12345.0
    path.write_text(json.dumps(stored))
    results = jaxbeb.fit(tmp_path / "gene.fasta", models="M0-null,M0", se="none", bootstrap=2, out=tmp_path)
    assert results.bootstraps[0].null_statistics[0] == 12345


@pytest.mark.parametrize("name", ["fits", "simulations"])
def test_a_stopped_sweep_redoes_only_the_cases_that_are_missing_or_damaged(home, name, tmp_path, monkeypatch):
    arguments = ["run", home / f"{name}.yaml", "--out", tmp_path]
    if name == "fits":
        arguments.append("--json-only")
    saved = stop_after(monkeypatch, OutputFolder, "save", 2)
    assert "The same command resumes" in command(*arguments).stderr
    first, second = sorted(tmp_path.glob("0*/results.json"))
    second.write_bytes(second.read_bytes()[:300])
    before = ages(first.parent, "*")
    assert command(*arguments).exit_code == 0
    assert len(saved) == 5 and ages(first.parent, "*") == before  # two, then two and the sweep's own
    assert contents(tmp_path) == contents(home / name)


def test_a_sweep_keeps_no_case_whose_input_has_changed(home, tmp_path):
    for name in ("gene.fasta", "fits.yaml"):
        shutil.copy(home / name, tmp_path)
    options = {"out": tmp_path / "out", "json_only": True}
    before = jaxbeb.run_config(tmp_path / "fits.yaml", **options)
    (tmp_path / "out/results.json").unlink()
    (tmp_path / "gene.fasta").write_text((home / "gene.fasta").read_text().rpartition(">")[0])
    with pytest.raises(InputError, match="already holds"):
        jaxbeb.run_config(tmp_path / "fits.yaml", **options)
    after = jaxbeb.run_config(tmp_path / "fits.yaml", **options, overwrite=True)
    assert [len(one.sequences) for one in after.results] == [len(before.results[0].sequences) - 1] * 3
