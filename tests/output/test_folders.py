"""What the output folder and the store make impossible: mixed runs, lost files, and resumes that go wrong."""

import errno
import json
import shutil
import subprocess
import sys
import threading

import pytest

import jaxbeb
from jaxbeb import InputError
from jaxbeb.cli import progress
from jaxbeb.core.settings import Settings
from jaxbeb.output import lock
from jaxbeb.output.checkpoints import Store, defaults_of
from jaxbeb.output.own_files import RECORD_FILE
from jaxbeb.output.storage import to_json
from tests.helpers import ROOT, command

QUICK = {"models": "M0", "se": "none"}
STUDY = {"simulate": {"tips": 4, "codons": 30, "classes": [[1, 0.5]]}, "fit": {"models": "M0"}, "replicates": 3}
HOLD_LOCK = """
import pathlib, sys
from jaxbeb.output.lock import locked
with locked(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def ages(folder, pattern):
    return {path.name: path.stat().st_mtime_ns for path in folder.glob(pattern)}


@pytest.fixture(scope="module")
def fit(selected_gene):
    return lambda out, **options: jaxbeb.fit(*selected_gene[2:], out=out, **QUICK | options)


@pytest.fixture(scope="module")
def fitted(fit, tmp_path_factory):
    fit(out := tmp_path_factory.mktemp("fitted"))
    return out


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    jaxbeb.study(**STUDY, out=(out := tmp_path_factory.mktemp("studied")))
    return out


def test_a_second_run_is_refused_until_the_first_is_killed(fitted, studied, selected_gene, tmp_path):
    out = shutil.copytree(studied, tmp_path / "out")
    (tmp_path / "genes").mkdir()
    shutil.copy(selected_gene[2], tmp_path / "genes")
    (tmp_path / "sweep.yaml").write_text((fitted / "config.yaml").read_text() + "sweep: {seed: [1, 2]}")
    runs = [["run", config] for config in (fitted / "config.yaml", out / "config.yaml", tmp_path / "sweep.yaml")]
    runs += [["scan", tmp_path / "genes"], ["simulate", "--tips=4", "--classes=1:1"]]
    runs += [["evidence", ROOT / "tests/stored/dated-evidence/rows.fasta", "--use-dates=no"]]
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_LOCK, out], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as first:
        first.stdout.readline()
        before = contents(out)
        for refused in [command("report", out), *(command(*run, "--out", out, "--overwrite") for run in runs)]:
            assert refused.exit_code == 2 and "in use by another run" in refused.stderr
        assert contents(out) == before
        first.kill()
    assert (out / lock.LOCK_FILE).exists()
    assert command("run", out / "config.yaml", "--out", out).exit_code == 0
    assert not (out / lock.LOCK_FILE).exists()


def test_a_run_holds_its_folder_while_it_works(selected_gene, tmp_path):
    def try_to_enter(stage, share):
        stages.append(stage)
        with pytest.raises(InputError, match="in use"), lock.locked(tmp_path):
            pass

    stages = []
    jaxbeb.run(jaxbeb.FitRequest(alignment=selected_gene[2], **QUICK, out=tmp_path, json_only=True), try_to_enter)
    assert stages and list(contents(tmp_path)) == ["results.json"]


def test_a_file_system_without_locks_is_used_with_a_warning(tmp_path, monkeypatch, caplog):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", refuse)
    with lock.locked(tmp_path / "new/out"):
        assert "without locks" in caplog.text
    assert not (tmp_path / "new").exists()


def test_the_users_figure_and_table_outlast_a_run_an_overwrite_and_a_redraw(fit, tmp_path):
    mine = {"report-figures/tree.svg": b"drawn by hand", "bootstrap.tsv": b"null\tmine\n"}
    (tmp_path / "report-figures").mkdir()
    for name, content in mine.items():
        (tmp_path / name).write_bytes(content)
    fit(tmp_path)
    fit(tmp_path, overwrite=True)
    assert 'href="report-figures/tree-jaxbeb.svg"' in jaxbeb.write_report(tmp_path).read_text()
    assert sorted(ages(tmp_path, "*/*.svg")) == ["tree-jaxbeb.svg", "tree.svg"]
    with pytest.raises(InputError, match=r"bootstrap\.tsv, which jaxbeb did not write"):
        fit(tmp_path, models="M0-null,M0", bootstrap=2, overwrite=True)
    fit(tmp_path, overwrite=True, json_only=True, seed=2)
    assert contents(tmp_path).keys() - mine.keys() == {"results.json", RECORD_FILE}
    assert mine.items() <= contents(tmp_path).items()


@pytest.mark.parametrize("has_record", [True, False])
def test_an_edited_file_is_the_users_and_the_rest_are_replaced(fit, fitted, tmp_path, has_record):
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    if not has_record:  # as release 0.4.0 left it
        (tmp_path / RECORD_FILE).unlink()
    figure = tmp_path / "report-figures/tree.svg"
    figure.write_text(figure.read_text().replace("<svg", "<svg id='retouched'"))
    (tmp_path / "bootstrap.tsv").write_text("null\tmine\n")
    fit(tmp_path, overwrite=True, json_only=True, seed=2)
    assert contents(tmp_path).keys() - {RECORD_FILE} == {"bootstrap.tsv", "report-figures/tree.svg", "results.json"}


def test_an_edited_table_stays_the_users_through_runs_that_write_no_tables(fit, fitted, tmp_path):
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    (table := tmp_path / "parameters.tsv").write_text(edited := table.read_text() + "my remark\n")
    fit(tmp_path, overwrite=True, json_only=True, seed=2)
    jaxbeb.write_report(tmp_path)
    fit(tmp_path, overwrite=True, json_only=True, seed=3)
    assert table.read_text() == edited


@pytest.mark.parametrize("analysis", ["scan", "sweep"])
def test_inputs_that_an_earlier_run_wrote_outlast_a_run_into_their_folder(analysis, tmp_path):
    assert command("simulate", "--tips=4", "--codons=30", "--classes=1:0.5", "--out", tmp_path / "out").exit_code == 0
    inputs = {path: path.read_bytes() for path in (tmp_path / "out").iterdir() if path.suffix in (".fasta", ".nwk")}
    (alignment,) = (path for path in inputs if path.suffix == ".fasta")
    (tree,) = inputs.keys() - {alignment}
    sweep = {"analysis": "fit", "alignment": str(alignment), "tree": str(tree), **QUICK, "sweep": {"seed": [1, 2]}}
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
    runs = {
        "scan": ["scan", tmp_path / "out", "--tree", tree, "--models=M0"],
        "sweep": ["run", tmp_path / "sweep.yaml"],
    }
    assert command(*runs[analysis], "--out", tmp_path / "out", "--overwrite").exit_code == 0
    assert {path: path.read_bytes() for path in inputs} == inputs


def test_a_stopped_bootstrap_does_not_resume_over_another_fit(fit, tmp_path, monkeypatch):
    bootstrap = {"models": "M0-null,M0", "bootstrap": 2}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("jaxbeb.output.folder.OutputFolder.save", lambda *_: 1 / 0)
        fit(tmp_path, **bootstrap)
    fit(tmp_path)
    with pytest.raises(InputError, match=r"already holds results\.json"):
        fit(tmp_path, **bootstrap)


def test_a_sweep_keeps_its_cases_however_its_inputs_are_spelt(selected_gene, tmp_path):
    def run(alignment):
        sweep = {"analysis": "fit", "alignment": str(alignment), **QUICK, "sweep": {"seed": [1, 2]}}
        (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
        assert command("run", tmp_path / "sweep.yaml", "--out", tmp_path / "out").exit_code == 0

    run(selected_gene[2])
    (tmp_path / "out/results.json").unlink()
    before = [path.stat().st_mtime_ns for path in sorted(tmp_path.glob("out/*/results.json"))]
    (link := tmp_path / "link").symlink_to(selected_gene[2].parent)
    run(link / selected_gene[2].name)
    assert before and before == [path.stat().st_mtime_ns for path in sorted(tmp_path.glob("out/*/results.json"))]


@pytest.mark.parametrize("name", ["results.json", "report.html", "sites.tsv"])
def test_a_file_of_the_users_that_a_run_needs_the_name_of_is_refused_at_once(fit, tmp_path, name):
    (tmp_path / name).write_text('{"analysis": "mine"}')
    with pytest.raises(InputError, match=f"holds {name}, which jaxbeb did not write"):
        fit(tmp_path, overwrite=True)
    assert list(contents(tmp_path)) == [name]


def test_a_setting_that_the_record_lacks_differs_unless_it_has_its_default(tmp_path):
    class Inner(Settings):
        old: int = 0
        new: int = 1

    class Later(Settings):
        inner: Inner = Inner()
        added: bool = False

    def store(**settings):
        later = Later.checked(settings)
        return Store(tmp_path, "study", "*.part", later.model_dump(), defaults_of(later))

    Store(tmp_path, "study", "*.part", {"inner": {"old": 5}}, {}).write([("one.part", "")])
    assert store(inner={"old": 5}).can_resume()
    with pytest.raises(InputError, match=r"differs in added\."):
        store(inner={"old": 5}, added=True).can_resume()
    with pytest.raises(InputError, match=r"differs in inner\."):
        store(inner={"old": 5, "new": 2}).can_resume()


def test_a_study_does_not_resume_with_an_option_that_its_release_lacked(studied, tmp_path):
    shutil.copytree(studied, tmp_path, dirs_exist_ok=True)
    record = json.loads((path := tmp_path / "replicates/study.json").read_text())
    del record["settings"]["fit.codon_freq"]
    path.write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"differs in fit\.codon_freq"):
        jaxbeb.study(**STUDY | {"fit": {"models": "M0", "codon_freq": "F61"}}, out=tmp_path)
    assert to_json(jaxbeb.study(**STUDY, out=tmp_path)) == (studied / "results.json").read_text()


@pytest.mark.parametrize("overwrite", [False, True])
def test_only_a_damaged_replicate_is_redone_and_a_newer_one_is_never_discarded(studied, tmp_path, overwrite):
    shutil.copytree(studied, tmp_path, dirs_exist_ok=True)
    (second := tmp_path / "replicates/00002.json").write_text('{"schema":1,"num')
    before = ages(tmp_path, "replicates/*")
    jaxbeb.study(**STUDY, out=tmp_path, overwrite=overwrite)
    assert contents(tmp_path) == contents(studied)
    assert [name for name, age in ages(tmp_path, "replicates/*").items() if age != before[name]] == [second.name]
    second.write_text('{"schema":2}')
    with pytest.raises(InputError, match="newer jaxbeb"):
        jaxbeb.study(**STUDY, out=tmp_path, overwrite=overwrite)
    assert second.read_text() == '{"schema":2}'


def test_a_long_run_prints_plain_lines_to_a_log(fitted, tmp_path, monkeypatch):
    printed = threading.Event()

    def print_and_tell(text, **options):
        print(text, **options)
        if "Writing" in text:
            printed.set()

    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0.01)
    monkeypatch.setattr(progress, "print", print_and_tell, raising=False)
    monkeypatch.setattr("jaxbeb.output.folder.OutputFolder.save", lambda *_: printed.wait(60))
    assert "] Writing, 100% done\n" in command("run", fitted / "config.yaml", "--out", tmp_path).stderr
