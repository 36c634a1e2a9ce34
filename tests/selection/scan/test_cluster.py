"""What a scan does to its workers and its caller, and Ctrl-C in jobs that have workers."""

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
from distributed import Client, LocalCluster

from jaxbeb.runtime.memory import GIB, memory_limit
from jaxbeb.selection.scan.cluster import connected
from jaxbeb.selection.scan.settings import ScanRequest
from jaxbeb.selection.scan.worker import start_worker
from tests.helpers import survivors

# A shell starts a background job with Ctrl-C ignored, and the driver would inherit that.
START = "import signal, jaxbeb.cli; signal.signal(signal.SIGINT, signal.default_int_handler); jaxbeb.cli.run()"
STUDY = """
analysis: study
simulate: {classes: [[1, 0.3]], tips: 4, codons: 60}
replicates: 2000
fit: {models: [M0]}
"""


@pytest.fixture
def environment(monkeypatch):
    """Without what Dask sets, which an earlier test's cluster may have left; and restored afterwards."""
    for name in ("PYTHONHASHSEED", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_"):
        monkeypatch.setenv(name, "")
        monkeypatch.delenv(name)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "3")


def test_a_local_cluster_leaves_its_callers_environment_even_when_the_scan_fails(environment, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONHASHSEED", "0")  # which Dask replaces
    before = dict(os.environ)
    request = ScanRequest.checked({"folder": tmp_path, "workers": 1, "device": "cpu"})
    with pytest.raises(ZeroDivisionError), connected(request, 1) as client:
        assert client.submit(os.getenv, "OMP_NUM_THREADS").result() == "1"
        raise ZeroDivisionError
    assert dict(os.environ) == before


def test_a_users_worker_shares_its_own_limit_among_its_threads_and_keeps_freed_memory(environment):
    def set_up():
        import resource

        def page_faults():
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            for _ in range(50):
                bytearray(2**20)
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

        as_dask_has_it = page_faults()
        start_worker()
        return memory_limit(), as_dask_has_it, page_faults()

    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, memory_limit="2GiB", **addresses) as cluster,
        Client(cluster) as client,
    ):
        limit, faults_before, faults_after = client.submit(set_up).result()
    assert limit == pytest.approx((0.4 + 1.6 / 2) * GIB)  # Python and JAX, and half of the rest
    if platform.libc_ver()[0] == "glibc":
        assert faults_after < faults_before / 5


def has_workers(driver):
    with suppress(psutil.Error):
        commands = [" ".join(child.cmdline()) for child in driver.children()]
        return any("spawn_main" in words or "LokyProcess" in words for words in commands)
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
