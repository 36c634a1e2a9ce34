"""What is compiled, cached and imported, and when."""

import os
import shutil
import threading
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxbeb
from jaxbeb.runtime import cache, threads
from jaxbeb.runtime.programs import source_digest
from tests.helpers import ROOT, python
from tests.reference.simulate import evolve, random_tree, write_gene

COUNT_COMPILATIONS = """
import sys, jax, jaxbeb
compiled = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, *_, **__: compiled.append(event) if "backend_compile" in event else None
)
def fit(model, files):
    before = len(compiled)
    lnL = jaxbeb.fit(*files, models=model, se="none").fits[model].lnL
    print(len(compiled) - before, lnL)
fit("M0", sys.argv[1:3])
fit("M1a", sys.argv[3:5])
"""


def test_a_second_gene_model_or_process_compiles_nothing(selected_gene, tmp_path):
    rng = np.random.default_rng(0)
    tree = random_tree(rng, 19, 2.0)
    files = [*selected_gene[2:], *write_gene(tmp_path, tree, evolve(rng, tree, 310, [(1.0, [0.3])])[0])]

    def run(folder):
        done = python("-c", COUNT_COMPILATIONS, *files, JAXBEB_CACHE_DIR=str(folder))
        assert done.returncode == 0, done.stderr
        return tuple(zip(*map(str.split, done.stdout.splitlines()), strict=True))

    counts, values = run(tmp_path / "cache")
    assert counts == ("2", "0")
    assert run(tmp_path / "cache") == (("0", "0"), values)
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-100])
    assert run(tmp_path / "cache") == (counts, values)
    assert run(files[0] / "cannot be a folder") == (counts, values)


def test_the_cache_drops_its_least_recently_used_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXBEB_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_BYTES", 25)
    (tmp_path / "notes.txt").write_text("not ours" * 10)
    for age, key in enumerate("ab"):
        cache.save(key, b"0123456789")
        os.utime(tmp_path / f"{key}.program", (age, age))
    cache.load("a")
    cache.save("c", b"0123456789")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.program", "c.program", "notes.txt"]


def test_importing_and_refusing_bad_input_load_no_jax():
    code = """
import sys, jaxbeb
assert "numpy" not in sys.modules
try:
    jaxbeb.fit("no such file")
except jaxbeb.InputError:
    print("jax" in sys.modules)
"""
    assert python("-c", code).stdout == "False\n"


def test_a_fit_returns_numpy_and_leaves_the_hosts_precision_alone(selected_fit):
    probabilities = selected_fit.fits["M2a"].beb.p_positive
    assert (type(probabilities), probabilities.dtype) == (np.ndarray, np.float64)
    assert isinstance(selected_fit, jaxbeb.FitResults)
    assert not jax.config.jax_enable_x64


def test_work_on_other_threads_stops_when_its_caller_leaves(monkeypatch):
    monkeypatch.setenv("JAXBEB_CORES", "2")
    started, stopped = threading.Event(), threading.Event()

    def interrupted_or_endless(index):
        if not index:
            started.wait()
            raise KeyboardInterrupt
        try:
            for _ in range(3000):
                started.set()
                threads.map_on_cores(time.sleep, [0.01])
        except threads.CancelledError:
            stopped.set()

    with pytest.raises(KeyboardInterrupt):
        list(threads.map_overlapping(interrupted_or_endless, range(2)))
    assert stopped.wait(20)


def test_a_fits_progress_comes_in_order_on_the_callers_thread(selected_gene):
    request, calls = jaxbeb.FitRequest(alignment=selected_gene[2], tree=selected_gene[3], models="M0,M1a"), []
    jaxbeb.run(request, lambda _, share: calls.append((threading.current_thread(), share)))
    assert {thread for thread, _ in calls} == {threading.current_thread()}
    assert [share for _, share in calls] == [0, 0, 0.25, 0.5, 0.75, 1]


def test_an_edit_to_any_module_changes_the_key_of_compiled_programs(tmp_path):
    package = Path(shutil.copytree(ROOT / "jaxbeb", tmp_path / "jaxbeb", ignore=shutil.ignore_patterns("__pycache__")))
    one_in_each_folder = {path.parent: path for path in package.rglob("*.py")}.values()
    digests = {source_digest(package)}
    for path in one_in_each_folder:
        path.write_text(path.read_text() + "# edited")
        digests.add(source_digest(package))
    assert len(digests) == len(one_in_each_folder) + 1 > 20


def test_a_map_spreads_over_threads_whatever_its_caller_is_named_but_not_within_a_map(monkeypatch):
    monkeypatch.setenv("JAXBEB_CORES", "2")
    monkeypatch.setattr(threading.current_thread(), "name", "jaxbeb-worker of the host program")

    def threads_of_inner_map(_):
        return {threading.get_ident(), *threads.map_on_cores(lambda _: threading.get_ident(), range(4))}

    for used in threads.map_on_cores(threads_of_inner_map, range(2)):
        assert len(used) == 1 and threading.get_ident() not in used
