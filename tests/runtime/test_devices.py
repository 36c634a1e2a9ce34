"""Choosing a device. A second CPU device stands in for a GPU, so an array on the wrong one is an error."""

import json

import jax
import pytest

import jaxbeb
from jaxbeb.dating.settings import EvidenceRequest
from tests.helpers import command, python

without_gpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="needs a machine without a GPU")

BESIDE_A_STAND_IN = """
import json, sys, jax, jaxbeb
from jaxbeb.selection.likelihood import kernel, workspaces
from jaxbeb.runtime import devices
from jaxbeb.selection import run as api
devices.gpus = lambda: jax.devices("cpu")[1:]
kernel.Batching.for_device = lambda is_gpu: kernel.Batching(1 + is_gpu, 1)  # a GPU's would take a CPU long
used, borrow = set(), workspaces.WorkspacePool.borrow
def watched(pool, count):
    borrowed = borrow(pool, count)
    used.update(device.id for one in borrowed for device in one.store.devices())
    return borrowed
workspaces.WorkspacePool.borrow = watched
found = {}
for case, device, suits in (("small", "auto", 0), ("large", "auto", 1), ("cpu", "cpu", 1), ("gpu", "gpu", 0)):
    used.clear()
    api.gpu_suits = lambda *_, **__: suits
    fit = jaxbeb.fit(*sys.argv[1:], models="M2a", se="none", grid_size=4, device=device).fits["M2a"]
    found[case] = sorted(used), [fit.lnL, *fit.beb.p_positive]
print(json.dumps(found))
"""


def test_a_job_keeps_to_the_device_that_was_chosen_and_gives_the_same_answers(selected_gene, selected_fit):
    done = python("-c", BESIDE_A_STAND_IN, *selected_gene[2:], JAX_NUM_CPU_DEVICES="2", JAXBEB_CORES="2")
    assert done.returncode == 0, done.stderr
    found, expected = json.loads(done.stdout), selected_fit.fits["M2a"]
    assert {case: used for case, (used, _) in found.items()} == {"small": [0], "large": [1], "cpu": [0], "gpu": [1]}
    for _, answers in found.values():
        assert answers == pytest.approx([expected.lnL, *expected.beb.p_positive], abs=1e-3)


@without_gpu
@pytest.mark.parametrize("analysis", ["fit", "scan", "study"])
def test_a_missing_gpu_is_refused_and_earlier_results_stay(analysis, selected_gene, tmp_path):
    (genes := tmp_path / "genes").mkdir()
    (genes / "one.fasta").write_bytes(selected_gene[2].read_bytes())
    settings = {
        "fit": {"alignment": "genes/one.fasta", "models": "M0"},
        "scan": {"folder": "genes", "models": "M0"},
        "study": {"simulate": {"tips": 4, "codons": 30, "classes": [[1, 0.5]]}, "fit": {"models": "M0"}},
    }[analysis]
    (config := tmp_path / "job.yaml").write_text(json.dumps({"analysis": analysis, **settings}))
    jaxbeb.simulate(tips=4, codons=9, classes="1:1", out=(out := tmp_path / "out"), json_only=True)
    before = (out / "results.json").read_bytes()
    done = command("run", config, "--device", "GPU", "--out", out, "--overwrite")
    assert (done.exit_code, "JAX finds none" in done.stderr) == (2, True)
    assert (out / "results.json").read_bytes() == before


@without_gpu
def test_the_environment_gives_the_default_and_a_setting_overrides_it(selected_gene, monkeypatch):
    monkeypatch.setenv("JAXBEB_DEVICE", "GPU")
    with pytest.raises(jaxbeb.InputError, match="JAX finds none"):
        jaxbeb.fit(*selected_gene[2:], models="M0")
    results = jaxbeb.fit(*selected_gene[2:], models="M0", se="none", device="cpu")
    assert (results.versions["device"], "device" in results.settings) == ("cpu", False)
    monkeypatch.setenv("JAXBEB_DEVICE", "tpu")
    with pytest.raises(jaxbeb.InputError, match="JAXBEB_DEVICE=tpu"):
        jaxbeb.fit(*selected_gene[2:])
    assert jaxbeb.fit(*selected_gene[2:], models="M0", se="none", device="cpu").fits["M0"].converged


@pytest.mark.parametrize(("device", "batched"), [("auto", False), ("cpu", False), ("gpu", True)])
def test_chains_are_batched_for_a_gpu(device, batched):
    assert EvidenceRequest.checked({"alignment": "a", "use_dates": "no", "device": device}).batched is batched
