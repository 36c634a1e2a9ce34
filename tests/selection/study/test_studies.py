"""Studies and the bootstrap: scoring, resuming, workers and the batched path."""

import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest

import jaxbeb
from jaxbeb import InputError
from jaxbeb.models import CodonModel, Omega
from jaxbeb.output.storage import to_json
from jaxbeb.runtime.lockstep import in_lockstep
from jaxbeb.selection.fit.batch import Batch
from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.results import RatioTest
from jaxbeb.selection.simulate.alignments import simulate
from jaxbeb.selection.study import scoring
from jaxbeb.selection.study.results import Replicate, ReplicateFit, ReplicateVerdict
from jaxbeb.selection.study.run import check_study
from jaxbeb.selection.study.settings import StudyRequest
from scripts.check_batch import batched_heights
from tests.helpers import ROOT, command, survivors, table

SIMULATE = {"tree": "((a:0.5,b:0.7):0.4,c:0.8,d:0.6);", "classes": [[0.8, 0.2], [0.2, 5]], "codons": 60}
SMALL = {"simulate": SIMULATE, "fit": {"models": ["M1a", "M2a"], "grid_size": 3, "checks": "none"}}
STORED = ROOT / "tests/stored" / "schema-1-study"


def replicate(truth, probabilities, p_value):
    fit = ReplicateFit(0.0, True, {}, {"BEB": np.array(probabilities)})
    return Replicate(1, 1, {}, np.array(truth), {"M2a": fit}, (RatioTest("M1a", "M2a", 0, 2, p_value, "", "", True),))


def test_scores_can_be_counted_by_hand():
    replicates = [
        replicate([1, 1, 0, 0], [0.99, 0.96, 0.97, 0.2], p_value=0.01),
        replicate([1, 0, 0, 0], [0.98, 0.51, 0.1, 0.52], p_value=0.3),
        replicate([1, 0, 0, 0], [0.6, 0.1, 0.1, 0.1], p_value=0.04),
    ]
    before, after = scoring.score_sites(replicates, cutoff=0.95, alpha=0.05)
    assert (before.power.value, before.false_positive_rate.value, before.accuracy.value) == (3 / 4, 1 / 8, 3 / 4)
    assert (after.after_test_against, after.power.value, after.accuracy.value) == ("M1a", 2 / 4, 2 / 3)
    # The residuals are 2 - 1.5, 1 - 0.75 and 0 - 0.75.
    assert before.power.se == pytest.approx(np.sqrt(0.875 * 3 / 2) / 4)
    assert scoring.score_tests(replicates, 0.05)[0].significant.se == pytest.approx(np.std([1, 0, 1], ddof=1) / 3**0.5)
    (curves,) = scoring.score_curves(replicates)
    assert curves.sites_in_bin[[0, -2, -1]].tolist() == [2, 2, 2]
    assert curves.binned_accuracy.value[[0, -2, -1]].tolist() == [0, 0.5, 1]
    assert (curves.mean_in_bin[0], curves.accuracy.value[0]) == pytest.approx((0.515, 4 / 7))


def test_verdicts_are_scored_over_the_replicates_that_have_them():
    verdicts = [
        ReplicateVerdict("sites", "selected", 0.01, (1, 3)),
        ReplicateVerdict("sites", "selected", 0.01, (2,)),
        ReplicateVerdict("sites", "fragile", 0.5, cause="multiple hits"),
        ReplicateVerdict("sites", "no evidence", 0.5),
    ]
    older = replicate([1, 1, 0, 0], [1.0] * 4, p_value=0.01)
    (score,) = scoring.score_verdicts([older, *(replace(older, verdicts=(verdict,)) for verdict in verdicts)])
    assert (score.replicates, score.causes) == (4, {"multiple hits": 1})
    assert (score.selected.value, score.fragile.value, score.no_evidence.value) == (1 / 2, 1 / 4, 1 / 4)
    assert (score.power.value, score.false_positive_rate.value, score.accuracy.value) == (2 / 8, 1 / 8, 2 / 3)


def test_a_replicate_gets_the_verdict_of_a_fit(tmp_path):
    simulation = SIMULATE | {"codons": 200, "classes": [[0.85, 0.1], [0.15, 9]]}
    settings = SMALL["fit"] | {"checks": "auto"}
    results = jaxbeb.study(simulate=simulation, fit=settings, replicates=1, out=tmp_path / "study")
    truth = jaxbeb.simulate(**simulation, out=tmp_path).genes[0]
    (verdict,) = jaxbeb.fit(tmp_path / truth.file, tmp_path / "simulated.nwk", **settings, se="none").verdicts
    (stored,) = json.loads((tmp_path / "study/replicates/00001.json").read_text())["verdicts"]
    assert (stored["answer"], tuple(stored["sites"])) == (verdict.answer, verdict.sites) and verdict.checks
    assert stored["p_value"] == pytest.approx(verdict.p_value, rel=0.05)
    assert table(tmp_path / "study/verdicts.tsv")[0][verdict.answer] == "1" and "No evidence" in repr(results)


def test_a_replicate_is_the_fit_of_the_same_simulation(tmp_path):
    jaxbeb.study(**SMALL, replicates=2, seed=9, out=tmp_path / "study")
    truth = jaxbeb.simulate(**SIMULATE, replicates=2, seed=9, out=tmp_path).genes[1]
    fit = jaxbeb.fit(tmp_path / truth.file, tmp_path / "simulated.nwk", **SMALL["fit"], se="none").fits["M2a"]
    stored = json.loads((tmp_path / "study/replicates/00002.json").read_text())
    assert stored["selected"] == truth.class_of_site.tolist()
    assert stored["fits"]["M2a"]["lnL"] == pytest.approx(fit.lnL, abs=1e-8)
    np.testing.assert_allclose(stored["fits"]["M2a"]["p_positive"]["BEB"], fit.beb.p_positive, atol=1e-6)


def test_a_study_killed_halfway_leaves_no_worker_and_resumes_to_the_same_numbers(tmp_path, monkeypatch):
    (tmp_path / "study.yaml").write_text(json.dumps({"analysis": "study", "replicates": 24, **SMALL}))
    monkeypatch.setenv("JAXBEB_CORES", "2")
    arguments, saved = ["run", tmp_path / "study.yaml", "--out", tmp_path / "out"], tmp_path / "out/replicates"
    with subprocess.Popen([sys.executable, "-m", "jaxbeb", *arguments]) as driver:
        while len(list(saved.glob("0*.json"))) < 8 and driver.poll() is None:
            time.sleep(0.02)
        children = psutil.Process(driver.pid).children()
        driver.kill()
    assert len(children) >= 2
    assert survivors(children) == []
    kept = {path: path.stat().st_mtime_ns for path in saved.glob("0*.json")}
    assert 8 <= len(kept) < 24 and not (tmp_path / "out/results.json").exists()

    assert command(*arguments).exit_code == 0
    assert {path: path.stat().st_mtime_ns for path in kept} == kept
    monkeypatch.setenv("JAXBEB_CORES", "1")
    assert (tmp_path / "out/results.json").read_text() == to_json(jaxbeb.study(**SMALL, replicates=24))


def test_a_study_can_grow_or_be_rescored_but_not_changed(tmp_path):
    jaxbeb.study(**SMALL, replicates=1, out=tmp_path)
    assert jaxbeb.study(**SMALL, replicates=2, cutoff=0.5, out=tmp_path).replicates == 2
    other = SMALL | {"simulate": SIMULATE | {"codons": 30}}
    with pytest.raises(InputError, match=r"differs in simulate\.codons"):
        jaxbeb.study(**other, replicates=2, out=tmp_path)
    assert jaxbeb.load_results(tmp_path).codons == 60
    assert jaxbeb.study(**other, replicates=1, out=tmp_path, overwrite=True).codons == 30
    assert sorted(path.name for path in (tmp_path / "replicates").iterdir()) == ["00001.json", "study.json"]


def test_a_users_model_that_was_edited_does_not_resume(tmp_path):
    def settings(factor):
        mine = CodonModel("mine", {"omega": Omega()}, lambda omega: {"all": (1.0, factor * omega)})
        return {"simulate": {"tips": 3, "model": mine, "parameters": {"omega": 1}}, "fit": {"models": "M0"}}

    for _ in range(2):
        jaxbeb.study(**settings(1), replicates=1, out=tmp_path)
    with pytest.raises(InputError, match="own_models"):
        jaxbeb.study(**settings(9), replicates=1, out=tmp_path)


def test_estimates_are_scored_against_classes_in_the_fits_order():
    simulation = {"tips": 8, "tree_length": 4, "model": "M3-2", "parameters": {"p0": 0.3, "omega0": 4, "omega1": 0.1}}
    found = jaxbeb.study(simulate=simulation, fit={"models": "M3-2"}, replicates=1).estimates
    assert [one.mean_truth for one in found[1:]] == pytest.approx([0.7, 0.1, 4])
    assert all(abs(one.median_error) < 0.5 * one.mean_truth for one in found)


def test_no_power_is_claimed_for_an_effect_that_the_model_cannot_have(selected_gene):
    results = jaxbeb.fit(*selected_gene[2:], models="M1a,M2a", fix={"omega2": 3}, se="none", grid_size=2, bootstrap=1)
    assert results.bootstraps[0].effect is None and "was not measured" in results.notices[0]
    assert "too few replicates to tell" in results._repr_html_()


@pytest.mark.parametrize("checks", ["auto", "none"])
def test_checkpoints_stored_by_an_earlier_release_resume(tmp_path, checks):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    config = tmp_path / "config.yaml"
    config.write_text(config.read_text().replace("\nfit:\n", f"\nfit:\n  checks: {checks}\n"))
    resumed = json.loads(to_json(jaxbeb.run_config(tmp_path / "config.yaml", out=tmp_path)))
    stored = json.loads((STORED / "results.json").read_text())
    assert "verdicts" not in resumed and any("had no checks" in text for text in resumed["notices"]) == (
        checks == "auto"
    )
    assert [resumed[part] for part in ("tests", "sites")] == [stored[part] for part in ("tests", "sites")]
    assert (tmp_path / "replicates/00001.json").read_bytes() == (STORED / "replicates/00001.json").read_bytes()


def test_optaxs_batched_climbs_reach_the_single_fits_optima():
    job = check_study(StudyRequest.checked({"simulate": SIMULATE, "fit": {"models": "M0,M2a"}})).job
    base, models = job.selection.base, job.selection.models
    genes = [Gene(simulate(job.design, (1, number)).alignment, job.tree) for number in (1, 2, 3)]
    heights = Batch(3).map(lambda gene, warm_start: batched_heights(base, models, gene, warm_start), genes)
    for gene, own in zip(genes, heights, strict=True):
        single = Fitter(gene, base=base).fit_all(models)
        assert own == pytest.approx({name: optimum.lnL for name, optimum in single.items()}, abs=1e-3)


def test_a_batched_study_scores_as_the_plain_one(monkeypatch):
    monkeypatch.setattr("jaxbeb.selection.study.replicates.BATCH", 2)
    settings = {
        "simulate": SIMULATE,
        "fit": {"models": "M0-null,M0", "branch_lengths": "proportional"},
        "replicates": 3,
    }
    batched, plain = (jaxbeb.study(**settings, batched=flag) for flag in (True, False))
    assert batched.tests == plain.tests
    assert [one.median_error for one in batched.estimates] == pytest.approx(
        [one.median_error for one in plain.estimates], abs=0.01
    )


def test_lockstep_serves_the_earliest_stage_first_and_passes_errors_on():
    served = []

    def serve(questions):
        served.append(questions)
        return [10 * question for question in questions]

    assert in_lockstep(lambda stages, ask: [ask(s, s) for s in stages], [[1, 2], [1, 1, 2], [2]], serve)[1] == [
        10,
        10,
        20,
    ]
    assert served == [[1, 1], [1], [2, 2, 2]]
    with pytest.raises(ZeroDivisionError):
        in_lockstep(lambda item, ask: ask(0, 1) / item, [1, 0], serve)


def test_the_bootstrap_of_a_regular_test_recovers_its_chi_square(selected_gene):
    results = jaxbeb.fit(*selected_gene[2:], models="M0-null,M0", se="none", bootstrap=99, effect_omega=1.5)
    (one,), (test,) = results.bootstraps, results.tests
    assert one.null_statistics.mean() == pytest.approx(1, abs=0.45)  # three standard errors
    assert one.p_value == (1 + (one.null_statistics >= test.statistic).sum()) / 100
    assert one.effect == {"omega": 1.5}
    assert one.effect_statistics.mean() > 4 and 0.4 < one.power < 1 and one.size < 0.13


def test_the_bootstrap_states_its_effect_and_is_seeded(selected_gene, tmp_path):
    arguments = ["fit", selected_gene[2], "--tree", selected_gene[3], "--models", "M0,M1a,M2a", "--se", "none"]
    arguments += ["--grid-size", 2, "--bootstrap", 3, "--effect-share", 0.2]
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        printed = command(*arguments, "--seed", seed, "--out", tmp_path / name).stdout
    a, b, c = (jaxbeb.load_results(tmp_path / name).bootstraps[0] for name in "abc")
    assert "omega 4 at 20% of sites" in printed and "cannot reach p = 0.05" in printed
    assert (a.effect["omega2"], a.effect["p0"] + a.effect["p1"], a.power) == (4, pytest.approx(0.8), None)
    assert a.effect_statistics.tolist() == b.effect_statistics.tolist() != c.effect_statistics.tolist()
    assert table(tmp_path / "a/bootstrap.tsv")[0]["p_value"] == "0.25"
    assert "needs a test" in command(*arguments[:4], "--models", "M0", "--bootstrap", 9, "--out", tmp_path).stderr
