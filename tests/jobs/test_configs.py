"""Config files, sweeps and the published schema."""

import contextlib
import json
import re
import shutil
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

import jaxbeb
from jaxbeb import InputError
from jaxbeb.cli.simulate import simulate as simulate_command
from jaxbeb.jobs.config_file import read_config
from jaxbeb.jobs.experiment import plan_experiment
from jaxbeb.jobs.run import read_experiment
from jaxbeb.output.config_copy import config_text
from jaxbeb.selection.simulate.settings import SimulateOptions, SimulateRequest
from tests.helpers import ROOT, command, mangled, source, table

CONFIGS = ROOT / "configs"
SCHEMA = json.loads((CONFIGS / "schema.json").read_text())
FIT = "analysis: fit\nalignment: data/gene.fasta\ntree: data/gene.nwk\nmodels: [M1a, M2a]\nse: none\ngrid_size: 3\n"


@pytest.fixture
def config(selected_gene, tmp_path):
    shutil.copytree(selected_gene[2].parent, tmp_path / "project/data")
    (tmp_path / "project/run.yaml").write_text(FIT)
    return tmp_path / "project/run.yaml"


def plan(text):
    return plan_experiment(read_config(source(text, "run.yaml")))


def test_a_config_the_command_and_the_resolved_config_give_the_same_results(config, tmp_path, monkeypatch):
    monkeypatch.chdir(config.parent)
    options = ["--models", "M1a,M2a", "--se", "none", "--grid-size", 3]
    assert command("fit", "data/gene.fasta", "--tree", "data/gene.nwk", *options, "--out", "flags").exit_code == 0
    monkeypatch.chdir(tmp_path)
    assert command("run", "project/run.yaml").exit_code == 0
    assert command("run", "project/flags/config.yaml", "--out", "again").exit_code == 0
    first, *others = (
        json.loads(Path(name, "results.json").read_text()) for name in ("project/flags", "run-jaxbeb", "again")
    )
    assert all((other["fits"], other["tests"]) == (first["fits"], first["tests"]) for other in others)
    jsonschema.validate(YAML(typ="safe").load(Path("again/config.yaml")), SCHEMA)


def test_a_config_that_the_user_wrote_is_never_replaced(config):
    own = config.rename(config.with_name("config.yaml"))
    for _ in range(2):
        assert command("run", own, "--out", own.parent, "--overwrite").exit_code == 0
    assert own.read_text() == FIT
    assert sorted(path.name for path in own.parent.glob("*.yaml")) == ["config-resolved.yaml", "config.yaml"]


def test_an_input_is_never_replaced(config):
    (config.parent / "sites.tsv").write_text("1\t10\n")
    done = command("run", config, "--set", f"site_map={config.parent}/sites.tsv", "--out", config.parent, "--overwrite")
    assert (done.exit_code, "holds the input sites.tsv" in done.stderr) == (2, True)


def test_a_sweep_runs_every_combination_and_reruns_from_its_folder(config, tmp_path):
    cases = "  prior:\n    usual:\n    '=wide': {priors.omega2: 'uniform(1,21)'}\n"
    config.write_text(FIT + "sweep:\n  codon_freq: [F1x4, F61]\n" + cases)
    swept = jaxbeb.run_config(config, out=tmp_path / "sweep")
    assert [run.folder for run in swept.runs] == ["01-F1x4-usual", "02-F1x4-wide", "03-F61-usual", "04-F61-wide"]
    options = {"models": "M1a,M2a", "se": "none", "grid_size": 3, "priors": {"omega2": "uniform(1,21)"}}
    alone = jaxbeb.fit(config.parent / "data/gene.fasta", config.parent / "data/gene.nwk", codon_freq="F61", **options)
    for last in (swept.results[-1], jaxbeb.load_results(tmp_path / "sweep/04-F61-wide")):
        np.testing.assert_array_equal(last.fits["M2a"].beb.p_positive, alone.fits["M2a"].beb.p_positive)
    row = table(tmp_path / "sweep/tests.tsv")[-1]
    assert (row["prior"], float(row["statistic"])) == ("'=wide", pytest.approx(alone.tests[0].statistic, rel=1e-5))
    again = read_experiment(tmp_path / "sweep/config.yaml", {})
    assert [(run.folder, run.request.recorded()) for run in again.runs] == [
        (run.folder, results.settings) for run, results in zip(swept.runs, swept.results, strict=True)
    ]
    assert "already holds" in command("run", config, "--out", tmp_path / "sweep").stderr


def test_a_bad_case_stops_a_sweep_before_any_case_runs(config, tmp_path):
    config.write_text(FIT + "sweep:\n  reference: [t1, nobody]\n")
    done = command("run", config, "--out", tmp_path / "out")
    assert (done.exit_code, "In the case nobody" in done.stderr, (tmp_path / "out").exists()) == (2, True, False)


def test_a_data_folder_is_searched_and_options_replace_settings(config):
    config.write_text(FIT.replace("data/", "") + "seed: 3\n")
    (run,) = read_experiment(config, {"data": config.parents[1], "seed": "7", "priors.omega2": "u(1,5)"}).runs
    assert run.request.alignment == config.parent / "data/gene.fasta"
    assert (run.request.seed, run.request.priors) == (7, {"omega2": "uniform(1,5)"})
    assert "gene.fasta is not in nowhere" in command("run", config, "--data", "nowhere").stderr


def test_an_option_holds_in_every_case_of_a_sweep(config):
    config.write_text(FIT + "fix:\nsweep:\n  case: {a: {seed: 5, se: scores}, b: {seed: 6}}\n  priors: [{}]\n")
    assert [run.request.seed for run in read_experiment(config, {"seed": 9}).runs] == [9, 9]
    with pytest.raises(InputError, match="sets the whole of priors"):
        read_experiment(config, {"priors.omega2": "uniform(1,5)"})


def test_an_edited_resolved_config_and_the_users_own_figures_survive(config, tmp_path):
    out = tmp_path / "out"
    assert command("run", config, "--out", out).exit_code == 0
    mine = {
        out / "config.yaml": (out / "config.yaml").read_text() + "# mine\n",
        out / "report-figures/grid-final.svg": "",
    }
    for path, text in mine.items():
        path.write_text(text)
    assert command("run", config, "--set", "models=M0", "--out", out, "--overwrite").exit_code == 0
    assert command("report", out).exit_code == 0
    assert {path: path.read_text() for path in mine} == mine
    assert {path.name for path in (out / "report-figures").iterdir()} == {"grid-final.svg", "tree.svg", "tree.pdf"}


def test_all_mistakes_are_reported_at_once_with_their_lines_and_paths():
    text = "analysis: study\nseed: 1\nsimulate:\n  tips: 5\n  clases: 1\n"
    text += "fit:\n  grid_size: 500\nseed: 2\nsweep:\n  alpha: [2, 0.1]\n"
    with pytest.raises(InputError) as raised:
        plan(text)
    assert raised.value.message.split("\n") == [
        "run.yaml, line 8: seed: is also set on line 2; keep one.",
        "run.yaml, line 5: simulate.clases: is not a setting; did you mean classes?",
        "run.yaml, line 7: fit.grid_size: should be less than or equal to 60, not 500.",
        "run.yaml, line 10: alpha: should be less than 1, not 2.",
    ]


BOMB = "a0: &a0 [x, x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("analysis: fitt", "line 1: analysis: 'fitt' is not an analysis; did you mean fit"),
        ("alignment: x", "analysis: is required"),
        ("analysis: fit", "alignment: is required"),
        ("- a\n- b", "not a list of settings"),
        ("analysis: fit\n\talignment: x", "line 2: is not valid YAML"),
        ("analysis: fit\nalignment: x\npriors: {omega2: uniform(1,21)}", "is not a prior.*in quotes"),
        ("analysis: fit\nalignment: x\nsweep: {grid_size: 5}", "sweep.grid_size: should be a list"),
        ("analysis: fit\nalignment: x\nsweep: {grid: [5]}", "grid: is not a setting; did you mean grid_size"),
        ("analysis: fit\nalignment: x\nsweep: {out: [a, b]}", "out cannot be swept"),
        (f"analysis: fit\nalignment: x\nsweep: {{seed: {[*range(40)]}, grid_size: {[*range(40)]}}}", "1,600 cases"),
        ("analysis: fit\nalignment: x\nsweep: {codon_freq: {F61, F1x4}}", "several cases that change nothing"),
        ("analysis: fit\nalignment: x\nsweep: {fix: [{}], a: {b: {fix.kappa: 2}}}", "which another axis sets too"),
        (BOMB, "too large"),
        ("a: &a [*a]", "too large"),
        pytest.param(f"a: &a {'x' * 10_000}\nb: [{'*a,' * 300}]", "too large", id="aliased text"),
        pytest.param(f"a: &a {'x' * 10_000}\nb: [{'{*a : 1},' * 300}]", "too large", id="aliased key"),
        pytest.param("a: " + "[b," * 1000, "too deeply", id="nested lists"),
        pytest.param(
            f"analysis: fit\nsweep: {{a: {{b: {dict.fromkeys(range(101), 1)}}}}}", "100 settings", id="wide sweep"
        ),
        pytest.param(
            f"analysis: fit\ntree: {'x' * 40_000}\nsweep: {{seed: {list(range(1000))}}}", "too large", id="long sweep"
        ),
        ("a: " + "[" * 100_000, "too deeply"),
    ],
)
def test_a_bad_config_is_explained(text, message):
    with pytest.raises(InputError, match=re.compile(f"run.yaml.*{message}", re.S)):
        plan(text)


@pytest.mark.parametrize("name", ["007", "1.10", "12", "NO", "1e3", "2020-01-01"])
def test_a_name_that_looks_like_something_else_stays_as_typed(name):
    request = plan(f"analysis: fit\nalignment: x\nreference: {name}\nfix: {{kappa: 1e0}}").runs[0].request
    assert (request.reference, request.fix) == (name, {"kappa": 1.0})


@given(st.text(min_size=1, max_size=12).filter(str.isprintable), st.floats(0.001, 999))
def test_any_setting_survives_the_resolved_config(name, kappa):
    written = {"analysis": "fit", "alignment": "x", "reference": name, "fix": {"kappa": kappa}}
    request = plan(config_text(written)).runs[0].request
    assert (request.reference, request.fix["kappa"]) == (name, kappa)


@settings(max_examples=300)
@given(
    st.sampled_from([(CONFIGS / f"{name}.yaml").read_text() for name in ("fit", "simulate", "study")]).flatmap(mangled)
)
def test_a_mangled_config_is_read_or_refused(text):
    with contextlib.suppress(InputError):
        assert plan(text).runs


@pytest.mark.parametrize("path", sorted(CONFIGS.rglob("*.yaml")), ids=lambda path: path.name)
def test_every_bundled_config_is_valid(path):
    jsonschema.validate(YAML(typ="safe").load(path), SCHEMA)
    document = read_config(source(path.read_text()))
    document.settings.pop("data", None)
    assert plan_experiment(document).runs


def test_the_published_schema_is_current_and_rejects_mistakes():
    assert json.loads(command("schema").stdout) == SCHEMA
    for mistake in ({"gridsize": 5}, {"grid_size": 500}, {"se": "maybe"}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"analysis": "fit", "alignment": "x"} | mistake, SCHEMA)


def test_the_simulators_options_keywords_and_request_have_the_same_settings():
    names = {option.name for option in simulate_command.params}
    assert names == set(SimulateRequest.model_fields) == set(SimulateOptions.__annotations__)
