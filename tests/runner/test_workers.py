"""The runner's workers, local and of a Dask cluster on loopback: their share, their deaths, and Ctrl-C."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from distributed import LocalCluster

from jaxbeb import InputError
from jaxbeb.core.progress import silent
from jaxbeb.core.settings import DeviceRequest
from jaxbeb.runner import mapping
from jaxbeb.runner.mapping import Runner, SmallItems
from jaxbeb.runtime.memory import GIB, memory_limit
from tests.helpers import survivors

# A shell starts a background job with Ctrl-C ignored, and the driver would inherit that.
START = "import signal, jaxbeb.cli; signal.signal(signal.SIGINT, signal.default_int_handler); jaxbeb.cli.run()"
STUDY = """
analysis: study
simulate: {classes: [[1, 0.3]], tips: 4, codons: 60}
replicates: 2000
fit: {models: [M0]}
"""
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


def runner_of(**settings):
    return Runner(DeviceRequest.checked({"device": "cpu", **settings}), False, silent, SmallItems(GIB, fewest=0))


@pytest.fixture
def environment(monkeypatch):
    """Without what Dask sets, which an earlier test's cluster may have left; and restored afterwards."""
    for name in ("PYTHONHASHSEED", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_"):
        monkeypatch.setenv(name, "")
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "3")


def test_local_workers_share_out_memory_and_gpus_and_leave_the_callers_environment(environment, monkeypatch):
    monkeypatch.setenv("JAXBEB_MEMORY", "3G")
    monkeypatch.setattr(mapping, "_gpu_names", lambda device: ["5", "7"])
    before = dict(os.environ)

    def share(_):
        return os.environ["CUDA_VISIBLE_DEVICES"], os.environ["OPENBLAS_NUM_THREADS"], memory_limit() / GIB

    with runner_of() as runner:
        shares = sorted(found for _, found in runner.map(share, range(2), 2))
        assert dict(os.environ) == before
    assert shares == [("5", "1", 1.5), ("7", "1", 1.5)]


def test_a_death_costs_no_item_and_only_the_item_that_keeps_killing_fails(tmp_path):
    def task(item):
        with (tmp_path / str(item)).open("a") as tries:
            is_first_try = tries.tell() == 0
            tries.write("x")
        if item == 3 or (item == 0 and is_first_try):
            os._exit(1)
        return 10 * item

    with runner_of(workers=1) as runner:
        found = dict(runner.map(task, range(6), 6, if_fatal=lambda item: None))
    assert found == {0: 0, 1: 10, 2: 20, 3: None, 4: 40, 5: 50}
    assert [(tmp_path / str(item)).read_text() for item in (1, 2, 4, 5)] == ["x"] * 4


def test_workers_that_cannot_start_end_the_run_and_blame_no_item(monkeypatch):
    monkeypatch.setattr("jaxbeb.runner.pool.start_local_worker", os._exit)
    with pytest.raises(ChildProcessError, match="die as they start"), runner_of(workers=1) as runner:
        list(runner.map(abs, range(3), 3, if_fatal=lambda item: None))


def test_workers_and_a_scheduler_are_not_both_taken():
    with pytest.raises(InputError, match="Leave it out"):
        runner_of(workers=2, scheduler="tcp://127.0.0.1:1")


def test_a_users_worker_shares_its_own_limit_among_its_threads_and_keeps_freed_memory(environment, monkeypatch):
    def page_faults(_=None):
        import resource

        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        for _ in range(50):
            bytearray(2**20)
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    with LocalCluster(n_workers=1, threads_per_worker=2, memory_limit="2GiB", **LOOPBACK) as cluster:
        with cluster.get_client() as client:
            faults_before = client.submit(page_faults).result()
        with runner_of(scheduler=cluster.scheduler_address) as runner:
            ((_, (limit, faults_after)),) = runner.map(lambda _: (memory_limit(), page_faults()), [0], 1)
        monkeypatch.setattr("jaxbeb.runner.cluster.__version__", "9.9")
        with pytest.raises(InputError, match="one version"), runner_of(scheduler=cluster.scheduler_address) as runner:
            runner.start(1)
    assert limit == pytest.approx((0.4 + 1.6 / 2) * GIB)  # Python and JAX, and half of the rest
    if platform.libc_ver()[0] == "glibc":
        assert faults_after < faults_before / 5


def has_workers(driver):
    with suppress(psutil.Error):
        commands = [" ".join(child.cmdline()) for child in driver.children()]
        return any("LokyProcess" in words for words in commands)
    return False


@pytest.mark.parametrize("moment", ["start-up", "mid-run"])
@pytest.mark.parametrize("analysis", ["scan", "study"])
def test_ctrl_c_at_a_terminal_ends_a_job_quietly(selected_gene, tmp_path, analysis, moment):
    if analysis == "scan":
        (tmp_path / "genes").mkdir()
        for number in range(100):
            shutil.copy(selected_gene[2], tmp_path / f"genes/{number}.fasta")
        arguments = ["scan", "genes", "--models=M0", "--se=none", "--workers=2"]
    else:
        (tmp_path / "study.yaml").write_text(STUDY)
        arguments = ["run", "study.yaml"]

    def is_time(driver):
        if moment == "start-up":
            return has_workers(driver)
        return has_workers(driver) and len(list(tmp_path.glob("out/*/**/*.json"))) > 3

    with psutil.Popen(
        [sys.executable, "-c", START, *arguments, "--out=out"],
        cwd=tmp_path,
        env=os.environ | {"JAXBEB_CORES": "2"},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as driver:
        while not is_time(driver) and driver.poll() is None:
            time.sleep(0.02)
        time.sleep(0.1)  # until a new worker's Python has its own handler
        children = driver.children(recursive=True)
        os.killpg(driver.pid, signal.SIGINT)
        assert driver.stderr.read().strip() == "Stopped. The same command resumes."
    assert (driver.returncode, survivors(children)) == (1, [])
