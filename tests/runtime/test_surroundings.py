"""Quotas, limits and variables of the process, and a JAX that refuses our compiler options."""

import builtins
import os
import sys

import jax
import numpy as np
import pytest

from jaxbeb import InputError
from jaxbeb.runtime import memory, native, programs, slowdown, threads
from tests.helpers import command, python

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has these limits")
WITH_ADDRESS_SPACE = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv.pop(1)) * 1024, resource.RLIM_INFINITY))
import jaxbeb.cli
jaxbeb.cli.run()
"""


@on_linux
@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")

    def on_mock_files(function):
        return lambda path, *rest: function(str(path).replace("/sys/fs/cgroup", str(tmp_path)), *rest)

    threads.permitted_cores()  # so that its imports are done
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "open", on_mock_files(open))
        patch.setattr(os.path, "exists", on_mock_files(os.path.exists))
        patch.setattr(os, "cpu_count", lambda: 64)
        patch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))
        found = threads.permitted_cores.__wrapped__()
    assert found == cores


def test_xla_gets_the_permitted_cores_and_help_does_not_wait_to_count_them():
    code = """
import os, sys, jaxbeb.cli
jaxbeb.cli.claim_process()
print("loky" in sys.modules)
import loky
loky.cpu_count = lambda: 3
import jaxbeb.runtime.devices
print(os.environ["PJRT_NPROC"])
"""
    assert python("-c", code, JAXBEB_CORES="").stdout.split() == ["False", "3"]


@pytest.mark.parametrize(
    "size", ["512M", "512m", "512MB", "512mb", "512Mi", " 512 MiB", "0.5G", "524288k", "536870912"]
)
def test_memory_is_read_as_schedulers_write_it(monkeypatch, size):
    monkeypatch.setenv("JAXBEB_MEMORY", size)
    assert memory.memory_limit() == 512 * 1024 * 1024


@pytest.mark.parametrize(
    ("name", "value"),
    [("JAXBEB_MEMORY", value) for value in ("lots", "-1G", "0", "4000", "4,5G", "G", "4X", "inf")]
    + [("JAXBEB_CORES", value) for value in ("all", "0", "-1", "1.5", "500m")],
)
def test_a_mistaken_variable_is_refused(selected_gene, tmp_path, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    refused = command("fit", selected_gene[2], "--out", tmp_path / "out")
    assert refused.exit_code == 2
    assert f"{name}={value}." in refused.stderr


def test_a_refusal_names_the_variable_that_limits_memory(monkeypatch):
    monkeypatch.setenv("JAXBEB_MEMORY", "100M")
    with pytest.raises(InputError, match=r"0\.1 GiB is available under JAXBEB_MEMORY"):
        memory.require_memory(memory.GIB, "A job", "")


@on_linux
def test_under_ulimit_a_fit_runs_or_is_refused_plainly(selected_gene, tmp_path):
    def fit(kibibytes):
        arguments = ["fit", selected_gene[2], "--models=M0", "--se=none", "--json-only", "--out", tmp_path]
        return python("-c", WITH_ADDRESS_SPACE, kibibytes, *arguments, JAXBEB_CORES="2")

    refused = fit(900_000)
    assert refused.returncode == 2
    assert "ulimit -v" in refused.stderr and "reading" not in refused.stderr
    assert fit(2_000_000).returncode == 0


@pytest.fixture
def new_process(monkeypatch, tmp_path):
    """A call that forgets what was reported, as a new process would."""
    monkeypatch.setenv("JAXBEB_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(slowdown, "_reason", "")
    return lambda: monkeypatch.setattr(slowdown, "_reason", "")


def test_a_refused_option_is_left_out_and_reported_once_in_each_run(new_process, monkeypatch, caplog):
    monkeypatch.setitem(programs._CPU_OPTIONS, "xla_cpu_dropped", True)
    given, compile_with = [], jax.stages.Lowered.compile
    monkeypatch.setattr(
        jax.stages.Lowered, "compile", lambda self, options: given.append(options) or compile_with(self, options)
    )
    for is_cached in (False, True):
        new_process()
        caplog.clear()
        given.clear()
        program = programs.Program(lambda x: 2 * x, "double")
        assert np.asarray(program(np.ones(1))).tolist() == [2]
        assert np.asarray(program(np.ones(2))).tolist() == [2, 2]
        (message,) = caplog.messages
        assert "slower" in message and "xla_cpu_dropped" in message
        kept = {name: value for name, value in programs._CPU_OPTIONS.items() if name != "xla_cpu_dropped"}
        assert given[-1:] == ([] if is_cached else [kept])


def test_a_function_that_cannot_be_one_kernel_runs_operation_by_operation(new_process, monkeypatch, caplog):
    compile_with = jax.stages.Lowered.compile

    def refusing_kernels(self, options):
        if "xla_cpu_small_call" in self.as_text():
            raise jax.errors.JaxRuntimeError("unsupported in a kernel")
        return compile_with(self, options)

    monkeypatch.setattr(jax.stages.Lowered, "compile", refusing_kernels)
    assert np.asarray(native.cpu_kernel(jax.numpy.sort, "sort")(np.array([3.0, 1.0, 2.0]))).tolist() == [1, 2, 3]
    (message,) = caplog.messages
    assert "slower" in message and "one kernel" in message


def test_codeml_reports_a_slowdown_on_standard_output(selected_gene, tmp_path):
    (tmp_path / "codeml.ctl").write_text(
        f"seqfile = {selected_gene[2]}\ntreefile = {selected_gene[3]}\n"
        "outfile = mlc\nseqtype = 1\nmodel = 0\nNSsites = 0\n"
    )
    code = """
import jaxbeb.cli
from jaxbeb.runtime import programs
load = programs._load
programs._load = lambda *key: (found := load(*key)) and found._replace(slowdown="of a test")
jaxbeb.cli.run("codeml")
"""
    python("-m", "jaxbeb", "codeml", cwd=tmp_path)  # so that its programs are cached
    done = python("-c", code, cwd=tmp_path)
    assert (done.returncode, done.stderr, done.stdout.count("slower")) == (0, "", 1)
