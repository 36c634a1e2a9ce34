"""`jaxbeb evidence` as a user meets it, and the study that is built on it."""

import json
import shutil
import subprocess

import dendropy
import numpy as np
import pytest
from scipy import stats

import jaxbeb
from jaxbeb.dating.chain_store import ChainStore
from jaxbeb.dating.inputs import read_dated_inputs
from jaxbeb.dating.results import Measured
from jaxbeb.dating.settings import EvidenceOptions, EvidenceRequest
from jaxbeb.dating.study.classification import classifications, roc_curves
from jaxbeb.dating.study.results import EvidenceReplicate
from jaxbeb.output.storage import to_json
from tests.helpers import ROOT, command, fasta, python, table

STORED = ROOT / "tests/stored"
ROWS = {
    "plain": "ACGTACGTAAGGCCTTACGTAAAA",
    "it's <b>": "ACGTACGTAAGGCCTTACGTAAAG",
    "with_under": "ACGTACGCAAGGCCTTACGTAAAG",
    "=1+1": "ACGAACGTAAGGCCTTACRTAAAA",
    "x/y|z": "ACGAACGTAAGCCCTTACGTAAAA",
    "(é)": "ACGAACGTAAGCCCTT--GTGAAA",
}
DATES = dict(zip(ROWS, (2000, 2000, 1999, 1997.5, 1997.5, 1994), strict=True))
QUICK = {"skyline_groups": 3, "target_ess": 50, "target_se": 0.3, "path_se": 0.5, "path_steps": 4}
MODELS = {"clock": "strict,ucld", "coalescent": "constant,skyline", "estimators": "hme,shme,aicm,ps,ss"}


def options(**settings):
    return [f"--{key.replace('_', '-')}={value}" for key, value in (QUICK | settings).items()]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dated")
    (folder / "rows.fasta").write_text(fasta(ROWS))
    (folder / "dates.tsv").write_text("".join(f"{name}\t{date}\n" for name, date in DATES.items()))
    return folder / "rows.fasta", folder / "dates.tsv"


@pytest.fixture(scope="module")
def out(files):
    folder = files[0].with_name("out")
    done = command("evidence", files[0], "--dates", files[1], *options(**MODELS), "--out", folder)
    assert done.exit_code == 0, done.output
    assert "lognormal(mu=1, sigma=1.25)" in done.stdout
    return folder


def test_the_command_its_config_and_python_agree(files, out, tmp_path):
    written = (out / "results.json").read_text()
    assert command("run", out / "config.yaml", "--out", tmp_path).exit_code == 0
    assert (tmp_path / "results.json").read_text() == written == to_json(jaxbeb.load_results(out))
    direct = jaxbeb.evidence(*files, **QUICK, **MODELS)
    assert json.loads(to_json(direct))["bayes_factors"] == json.loads(written)["bayes_factors"]
    assert [row["model"] for row in table(out / "models.tsv")] == direct.ranked()
    assert sum(one.probability for one in direct.evidence.values()) == pytest.approx(1)
    assert {"alignment", "dates", *EvidenceOptions.__annotations__} == set(EvidenceRequest.model_fields)


def test_logs_and_trees_tell_the_same_story(out):
    found = jaxbeb.load_results(out).evidence["ucld_skyline"]
    heights = []
    for run in (1, 2):
        header, *rows = (
            line.split("\t") for line in (out / f"chains/ucld_skyline.run{run}.log").read_text().splitlines()[1:]
        )
        log = dict(zip(header, np.array(rows, float).T, strict=True))
        trees = dendropy.TreeList.get(path=out / f"chains/ucld_skyline.run{run}.trees", schema="nexus")
        assert len(trees) == len(rows) and log["state"][0] == 0 and len(set(np.diff(log["state"]))) == 1
        assert sum(log[f"skyline.groupSize{k}"] for k in (1, 2, 3)) == pytest.approx(5)
        assert log["joint"] == pytest.approx(log["prior"] + log["likelihood"])
        dates = {tip.taxon.label: log["age(root)"][-1] + tip.distance_from_root() for tip in trees[-1].leaf_nodes()}
        assert dates == pytest.approx(DATES)
        heights += list(log["treeModel.rootHeight"])
    assert np.mean(heights) == pytest.approx(found.posterior["root_height"].mean)
    summary = dendropy.Tree.get(path=out / "chains/ucld_skyline.summary.tree", schema="nexus")
    assert float(summary.seed_node.annotations.get_value("height")) == pytest.approx(np.median(heights))


@pytest.mark.skipif(not shutil.which("treeannotator"), reason="needs BEAST's tools: apt-get install beast-mcmc")
def test_beasts_own_tools_read_them(out, tmp_path):
    chains = out / "chains"
    analysed = subprocess.run(
        ["loganalyser", chains / "ucld_skyline.run1.log"], capture_output=True, text=True, check=True
    )
    assert "skyline.popSize3" in analysed.stdout
    subprocess.run(
        ["treeannotator", chains / "ucld_skyline.run1.trees", tmp_path / "mcc"], capture_output=True, check=True
    )
    assert "rate_95%_HPD" in (tmp_path / "mcc").read_text(errors="replace")


def test_the_report_keeps_names_as_text_and_can_be_redrawn(out):
    page = (out / "report.html").read_text()
    assert "<b>" not in page and "&lt;b&gt;" in page
    assert all(title in page for title in ("Each independent run", "The path from", "Traces", "Population size"))
    assert jaxbeb.write_report(out).read_text() == page


def test_a_stopped_run_resumes_to_the_same_results(files, out, tmp_path, monkeypatch):
    saves, save = [], ChainStore.save

    def failing(*arguments):
        saves.append(arguments)
        if len(saves) in (2, 5, 9, 14):
            raise OSError("No space left on device")
        save(*arguments)

    monkeypatch.setattr("jaxbeb.dating.evidence.estimation._SECONDS_BETWEEN_SAVES", 0.0)
    monkeypatch.setattr(ChainStore, "save", failing)
    arguments = "evidence", files[0], "--dates", files[1], *options(**MODELS), "--out", tmp_path
    statuses = [command(*arguments).exit_code]
    while statuses[-1] and len(statuses) < 30:
        statuses.append(command(*arguments).exit_code)
    assert len(statuses) > 2 and statuses[-1] == 0
    count = len(saves)
    assert command(*arguments).exit_code == 0 and len(saves) == count
    assert (tmp_path / "results.json").read_text() == (out / "results.json").read_text()


def test_a_spent_budget_is_said_and_can_be_raised(files, tmp_path):
    settings = QUICK | {"coalescent": "constant", "out": tmp_path, "target_ess": 1500}
    short = jaxbeb.evidence(*files, **settings, max_sweeps=10)
    assert "short of 1500" in short.notices[0] and "not met" in jaxbeb.summary(short)
    longer = jaxbeb.evidence(*files, **settings).evidence["strict_constant"]
    assert not longer.unmet and min(own.ess for own in longer.posterior.values()) >= 1500


def test_other_settings_are_refused_and_other_files_kept(files, out, tmp_path):
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    (tmp_path / "chains/combined.log").write_text("mine")
    arguments = "evidence", files[0], "--dates", files[1], *options(coalescent="logistic"), "--out", tmp_path
    refused = command(*arguments)
    assert (refused.exit_code, "differs in models" in refused.stderr) == (2, True)
    assert command(*arguments, "--overwrite").exit_code == 0
    assert {path.name.split(".")[0] for path in (tmp_path / "chains").iterdir()} == {"strict_logistic", "combined"}


def test_damaged_chains_are_sampled_again_but_those_of_a_newer_release_are_kept(files, out, tmp_path):
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    arguments = "evidence", files[0], "--dates", files[1], *options(**MODELS), "--out", tmp_path
    chains = tmp_path / "checkpoints/strict_skyline.chains.npz"
    chains.write_bytes(chains.read_bytes()[:5000])
    assert command(*arguments).exit_code == 0
    assert (tmp_path / "results.json").read_text() == (out / "results.json").read_text()
    for schema in (1, 2):  # whole files, with other arrays than ours
        np.savez(chains, schema=schema)
        refused = command(*arguments, "--overwrite")
        assert (refused.exit_code, "newer jaxbeb" in refused.stderr, chains.stat().st_size < 1000) == (2, True, True)


def test_results_stay_until_a_run_that_overwrites_them_has_its_own(files, out, tmp_path, monkeypatch):
    shutil.copytree(out, tmp_path, dirs_exist_ok=True)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.parent.name != "checkpoints"}
    save = ChainStore.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(ChainStore, "save", save_and_stop)
    arguments = "evidence", files[0], "--dates", files[1], *options(coalescent="logistic"), "--out", tmp_path
    assert "The same command resumes" in command(*arguments, "--overwrite").stderr
    assert {path: path.read_bytes() for path in before} == before
    assert [path.name for path in tmp_path.glob("checkpoints/*.npz")] == ["strict_logistic.chains.npz"]


def test_families_on_workers_save_part_way_and_give_the_same_results(files, out, tmp_path, monkeypatch):
    saved = []
    save = ChainStore.save
    monkeypatch.setattr(ChainStore, "save", lambda *arguments: saved.append(arguments[1]) or save(*arguments))
    monkeypatch.setattr("jaxbeb.dating.evidence.families._SECONDS_OF_SPELL", 0.0)
    jaxbeb.evidence(*files, **QUICK, **MODELS, workers=2, out=tmp_path)
    assert (tmp_path / "results.json").read_text() == (out / "results.json").read_text()
    assert len(saved) > len(set(saved)) == 4


def test_checkpoints_of_earlier_releases_resume(tmp_path):
    shutil.copytree(STORED / "dated-evidence", tmp_path, dirs_exist_ok=True)
    stored = jaxbeb.load_results(tmp_path)
    settings = stored.settings | {
        "alignment": tmp_path / "rows.fasta",
        "dates": tmp_path / "dates.tsv",
        "out": tmp_path,
    }
    again = jaxbeb.evidence(**settings)
    for name, one in stored.evidence.items():
        assert again.evidence[name].sweeps == one.sweeps
        assert again.evidence[name].estimators["ss"].estimate == pytest.approx(one.estimators["ss"].estimate)
        assert again.evidence[name].posterior["kappa"].mean == pytest.approx(one.posterior["kappa"].mean)
    longer = jaxbeb.evidence(**settings | {"max_sweeps": 2000, "target_ess": 5000})
    assert all(
        longer.evidence[name].sweeps["posterior"] > one.sweeps["posterior"] for name, one in stored.evidence.items()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "sampling dates are needed"),
        (["--dates-from-names"], "rows.fasta: the name 'plain' has no date"),
        (["--dates-from-names", "--drop-undated"], "has a date for 0 of the 6"),
        (["--dates-from-names", "--date-column=2"], "give that with --dates"),
        (["--use-dates=no", "--clock=relaxed"], "'strict', 'uced' or 'ucld'"),
        (["--use-dates=no", "--substitution=JC"], "'HKY' or 'GTR'"),
        (["--use-dates=no", "--frequencies=1,2,3"], "adding up to 1"),
        (["--use-dates=no", "--prior=pop_size=1/x"], "improper"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(files, tmp_path, arguments, message):
    done = command("evidence", files[0], *arguments, "--out", tmp_path / "out")
    assert (done.exit_code, message in done.stderr, (tmp_path / "out").exists()) == (2, True, False)


def test_dropping_undated_sequences_is_as_if_they_were_not_in_the_file(files, tmp_path):
    kept = [name for name in ROWS if name != "with_under"]
    (tmp_path / "fewer.fasta").write_text(fasta({name: ROWS[name] for name in kept}))
    (tmp_path / "dates.tsv").write_text("".join(f"{name}\t{DATES[name]}\n" for name in kept))
    settings = QUICK | {"dates": tmp_path / "dates.tsv", "drop_undated": True}
    dropped = read_dated_inputs(EvidenceRequest.checked(settings | {"alignment": files[0]})).alignment
    absent = read_dated_inputs(EvidenceRequest.checked(settings | {"alignment": tmp_path / "fewer.fasta"})).alignment
    np.testing.assert_equal(vars(dropped), vars(absent))
    snps = dict.fromkeys(kept, "ACGT" * 10) | {"with_under": "CATG" * 10}
    (tmp_path / "snps.fasta").write_text(fasta(snps))
    with pytest.raises(jaxbeb.InputError, match="100% of the sites vary"):
        jaxbeb.evidence(tmp_path / "snps.fasta", **settings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--date-column=3"], "differs in dates"),
        (["--date-column=4", "--drop-undated"], "differs in alignment"),
        (["--date-column=5", "--allow-outlying-dates"], "differs in dates"),
    ],
)
def test_chains_do_not_resume_on_other_dates_from_the_same_table(files, out, tmp_path, arguments, message):
    rows = [[name, date, date, date, date] for name, date in DATES.items()]
    rows[-1][2:] = 1995, "NA", 1348
    (tmp_path / "wide.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    done = command("evidence", files[0], "--dates", tmp_path / "wide.tsv", *arguments, *options(**MODELS), "--out", out)
    assert done.exit_code == 2 and message in done.stderr


def test_priors_in_the_wrong_scale_are_pointed_out(files):
    with pytest.raises(jaxbeb.InputError, match="shrinks the population"):
        jaxbeb.evidence(*files, estimators="ss", priors={"growth_rate": "exponential(3)"})
    found = jaxbeb.evidence(
        *files, **QUICK, coalescent="constant", priors={"clock_rate": "lognormal(-14, 1)", "pop_size": 5}
    )
    assert any("outer 0.1% of its prior" in notice for notice in found.notices)


def test_refusing_dates_loads_no_jax(files):
    code = f"import sys, jaxbeb\ntry: jaxbeb.evidence({str(files[0])!r}, dates_from_names=True)\n"
    assert python("-c", code + "except jaxbeb.InputError: print('jax' in sys.modules)").stdout == "False\n"


def test_constant_sites_may_be_counted_rather_than_given(files, tmp_path):
    columns = np.array([list(row) for row in ROWS.values()]).T
    is_constant = (columns == columns[:, :1]).all(1)
    variable = dict(zip(ROWS, map("".join, columns[~is_constant].T), strict=True))
    (tmp_path / "snps.fasta").write_text(fasta(variable))
    counts = [int((columns[is_constant, 0] == base).sum()) for base in "ACGT"]
    whole = jaxbeb.evidence(*files, **QUICK)
    assert (
        jaxbeb.evidence(tmp_path / "snps.fasta", files[1], **QUICK, constant_sites=counts).bayes_factors
        == whole.bayes_factors
    )
    (tmp_path / "snps.fasta").write_text(fasta({name: row[:2] * 20 for name, row in variable.items()}))
    with pytest.raises(jaxbeb.InputError, match="--constant-sites"):
        jaxbeb.evidence(tmp_path / "snps.fasta", files[1])


def test_a_study_is_scored_as_by_hand():
    factors = {"flat": [2.0, 0.5, -1.0], "growth": [-3.0, -0.5, 1.0]}
    replicates = [
        EvidenceReplicate(
            1,
            1,
            scenario,
            {},
            {
                "a": dict.fromkeys(("ss", "aicm"), Measured(value, 0)),
                "b": dict.fromkeys(("ss", "aicm"), Measured(0, 0)),
            },
            (),
        )
        for scenario, values in factors.items()
        for value in values
    ]
    truths = {"flat": "a", "growth": "b"}
    scores = list(classifications(replicates, truths))
    assert [one.correct for one in scores] == [2, 1, 2, 1]
    assert (scores[0].lower, scores[0].upper) == pytest.approx(
        (stats.beta.ppf(0.025, 2, 2), stats.beta.ppf(0.975, 3, 1))
    )
    assert scores[0].mean_log_bayes_factor.estimate == 0.5
    assert [one.area for one in roc_curves(replicates, truths)] == pytest.approx([6 / 9, 3 / 9])


def test_a_study_resumes_and_can_be_made_longer(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXBEB_CORES", "1")
    shutil.copytree(STORED / "dated-study", tmp_path, dirs_exist_ok=True)
    stored = jaxbeb.load_results(tmp_path)
    longer = jaxbeb.evidence_study(**stored.settings | {"replicates": 2, "out": tmp_path})
    assert list(map(to_json, longer.replicates[:2])) == list(map(to_json, stored.replicates))
    assert [one.scenario for one in longer.replicates] == ["constant", "growth"] * 2
    assert {row["replicates"] for row in table(tmp_path / "classifications.tsv")} == {"2"}
    assert "ROC curves" in (tmp_path / "report.html").read_text()
