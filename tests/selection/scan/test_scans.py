"""Genome scans, on real Dask schedulers and worker processes on loopback."""

import errno
import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest
from distributed import LocalCluster
from hypothesis import given
from hypothesis import strategies as st

import jaxbeb
from jaxbeb import InputError
from jaxbeb.models import CodonModel, Omega
from jaxbeb.selection.inputs import read_inputs
from jaxbeb.selection.scan import gene_store
from jaxbeb.selection.scan.gene_list import list_genes
from jaxbeb.selection.scan.results import GeneOutcome, GeneTest
from jaxbeb.selection.scan.settings import ScanOptions, ScanRequest
from jaxbeb.selection.scan.verdicts import with_q_values
from jaxbeb.selection.settings import FitRequest
from tests.helpers import ROOT, command, fasta, mangled, survivors, table

TREE = "(((a:0.6,b:0.3):0.2,c:0.4):0.1,(d:0.3,e:0.5):0.1);"
OPTIONS = {"models": "A-null,A", "foreground": "a", "se": "none", "grid_size": 3, "checks": "none"}
FLAGS = [f"--{key.replace('_', '-')}={value}" for key, value in OPTIONS.items()]
GOOD = {"whole": "", "=1+1": "e", "<b>x": "bd"}  # with the species that each lacks
STORED = ROOT / "tests/stored" / "schema-1-scan"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("scan")
    (home / "genes").mkdir()
    (home / "species.nwk").write_text(TREE)
    values = {"kappa": 2, "p0": 0.5, "p1": 0.1, "omega0": 0.05, "omega2": 9}
    genes = jaxbeb.simulate(tree=TREE, foreground="a", model="A", parameters=values, codons=60, replicates=4).genes
    for (name, lacks), gene in zip((GOOD | {"lost": "a"}).items(), genes, strict=True):
        rows = {species: row for species, row in gene.sequences.items() if species not in lacks}
        (home / f"genes/{name}.fasta").write_text(fasta(rows))
    (home / "genes/stop.fasta").write_text(fasta({"a": "ATGTAAAAA", "b": "ATGAAAAAA", "c": "ATGAAAAAC"}))
    (home / "genes/empty.fasta").touch()
    (home / "genes/README.md").write_text("Notes")
    return home


@pytest.fixture(scope="module")
def scheduler():
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=0, **addresses) as running:
        yield running


@pytest.fixture(scope="module")
def run(home, scheduler):
    def run(genes=home / "genes", tree=home / "species.nwk", **options):
        return jaxbeb.scan(genes, tree, scheduler=scheduler.scheduler_address, **OPTIONS | options)

    return run


@pytest.fixture(scope="module")
def scanned(home, run):
    return run(out=home / "out")


def statistics(results):
    return {gene.gene: gene.tests[0].statistic for gene in results.genes if gene.tests}


def written(out):
    return {path.parent.name: path.stat().st_mtime_ns for path in out.glob("by-gene/*/results.json")}


def copies(home, folder, count):
    (folder / "many.csv").write_text(
        "gene,alignment\n" + "".join(f"g{n},{home}/genes/whole.fasta\n" for n in range(count))
    )
    return folder / "many.csv"


def test_each_gene_gets_what_fit_gives_it(home, scanned):
    sites = []
    for name in sorted(GOOD):
        alone = jaxbeb.fit(home / f"genes/{name}.fasta", home / "species.nwk", **OPTIONS)
        stored = jaxbeb.load_results(gene_store.gene_folder(home / "out", name))
        assert statistics(scanned)[name] == pytest.approx(alone.tests[0].statistic, abs=1e-5)
        np.testing.assert_allclose(stored.fits["A"].beb.p_positive, alone.fits["A"].beb.p_positive, atol=1e-5)
        sites += (np.flatnonzero(alone.fits["A"].beb.p_positive > 0.95) + 1).tolist()
    assert sites and sorted(int(row["column"]) for row in table(home / "out/selected_sites.tsv")) == sorted(sites)


def test_a_bad_gene_is_a_row_with_its_reason(home, scanned):
    reasons = {row["gene"]: row["reason"] for row in table(home / "out/genes.tsv") if row["status"] == "failed"}
    assert set(reasons) == {"empty", "lost", "stop"}
    assert "lost its foreground" in reasons["lost"] and "TAA" in reasons["stop"] and "empty.fasta" in reasons["empty"]
    assert sum(family.p_values for family in scanned.families) == 3 and "README.md" in scanned.notices[0]
    assert "empty.fasta" in (page := (home / "out/report.html").read_text()) and home.name not in page


def test_a_gene_whose_foreground_is_joined_to_the_background_is_marked_and_counted_apart(home, scanned):
    rows = {row["gene"]: row for row in table(home / "out/genes.tsv") if row["status"] == "ok"}
    joined = {name for name, row in rows.items() if row["foreground_is_joined"] == "true"}
    assert joined == {name for name, row in rows.items() if "another lineage" in row["warnings"]} == {"<b>x"}
    assert rows["<b>x"]["gene_q_value"] == rows["<b>x"]["q_value"] == rows["<b>x"]["p_value"]  # a family of one
    assert "are counted apart: of these 1, " in " ".join(jaxbeb.summary(scanned).split())


@pytest.mark.parametrize(
    ("present", "tree", "options", "is_joined"),
    [
        ("abcd", TREE, {"foreground": "a"}, False),
        ("acde", TREE, {"foreground": "a"}, True),
        ("aBcde", TREE, {"foreground": "a"}, True),  # b is all gaps
        ("acde", TREE, {"foreground": "a,b"}, True),
        ("acde", TREE, {"foreground_clade": "a,b"}, False),
        ("abde", TREE, {"foreground_clade": "a,b"}, True),
        ("abc", TREE, {"foreground": "a,b"}, True),  # without the outgroup, c's branch
        ("abcde", TREE, {"foreground": "d,e"}, False),  # the root's halves are one branch in every gene
        ("acde", "((a #1,b),c,(d,e));", {}, True),
        ("acde", "((a #1,b),c,(d,e));", {"models": "M1a,M2a"}, False),
        ("acde", "((a,b)$1,c,(d,e));", {}, False),
        ("abc", "(((a,b)#1,c),(d,e));", {}, False),  # the root stays between them
        ("acde", "(a,c,(d,e));", {"foreground": "a,b"}, True),
    ],
)
def test_which_missing_species_make_the_foreground_another_lineage(tmp_path, present, tree, options, is_joined):
    (tmp_path / "gene").write_text(fasta({name.lower(): "---" if name.isupper() else "ATG" for name in present}))
    (tmp_path / "tree").write_text(tree)
    request = FitRequest.checked({"alignment": tmp_path / "gene", "tree": tmp_path / "tree", **options})
    inputs = read_inputs(request, in_scan=True)
    assert inputs.foreground_is_joined == is_joined == any("another lineage" in text for text in inputs.notices)


def test_names_stay_text_and_any_gene_can_be_reported(home, scanned):
    assert "<b>x" not in (page := (home / "out/report.html").read_text()) and "&lt;b&gt;x" in page
    assert not any(row["gene"].startswith("=") for row in table(home / "out/genes.tsv"))
    assert command("report", home / "out", "--gene", "<b>x").exit_code == 0
    assert (gene_store.gene_folder(home / "out", "<b>x") / "report.html").is_file()
    assert [command("report", home / "out", "--gene", name).exit_code for name in ("stop", "../..")] == [2, 2]


@given(st.lists(st.floats(0, 1), min_size=1, max_size=9), st.sampled_from(["test", "selection"]))
def test_q_values_follow_their_definition(p_values, rule):
    tests = [(GeneTest("M7", "M8", True, 0, p), GeneTest("M1a", "M2a", True, 0, 1.0)) for p in p_values]
    genes, _ = with_q_values([GeneOutcome(1, "g", "", "ok", tests=own) for own in tests], rule)
    family = p_values + [1.0] * len(p_values) * (rule == "selection")
    for gene, p in zip(genes, p_values, strict=True):
        expected = min(cut * len(family) / sum(other <= cut for other in family) for cut in family if cut >= p)
        assert gene.tests[0].q_value == pytest.approx(expected)


def test_a_rerun_fits_only_what_is_missing_failed_or_changed(home, scanned, run, tmp_path):
    shutil.copytree(home, tmp_path, dirs_exist_ok=True)
    genes, out = tmp_path / "genes", tmp_path / "out"
    for name in ("stop", "whole", "new"):
        shutil.copy(genes / "=1+1.fasta", genes / f"{name}.fasta")
    before, again = written(out), statistics(run(genes, out=out))
    assert {name for name, when in written(out).items() if before.get(name) != when} == {"stop", "whole", "new"}
    assert again["whole"] == pytest.approx(again["=1+1"]) and again["<b>x"] == statistics(scanned)["<b>x"]
    before = written(out)
    with pytest.raises(InputError, match="differs in grid_size"):
        run(genes, out=out, grid_size=4)
    run(genes, out=out, family="selection")
    assert written(out) == before
    run(genes, out=out, grid_size=4, overwrite=True)
    assert not written(out).items() & before.items()


def test_a_truncated_result_is_fitted_again_even_if_all_are(home, scanned, run, tmp_path):
    shutil.copytree(home / "out", tmp_path, dirs_exist_ok=True)
    for path in tmp_path.glob("by-gene/*/results.json"):
        path.write_bytes(path.read_bytes()[:2000])
    assert statistics(run(out=tmp_path)) == pytest.approx(statistics(scanned))
    assert len(jaxbeb.load_results(tmp_path / "by-gene/whole").tests) == 1


def test_a_name_map_serves_every_gene_and_refits_only_those_that_it_changes(home, scanned, run, tmp_path):
    (genes := tmp_path / "genes").mkdir()
    for gene in "xy":
        (genes / f"{gene}.fa").write_text((home / "genes/whole.fasta").read_text().replace(">", f">{gene}0"))
    (names := tmp_path / "names").write_text("".join(f"{gene}0{tip}\t{tip}\n" for gene in "xy" for tip in "abcde"))
    options = {"name_map": names, "reference": "c", "out": tmp_path / "out"}
    assert list(statistics(run(genes, **options)).values()) == pytest.approx([statistics(scanned)["whole"]] * 2)
    before = written(tmp_path / "out")
    names.write_text(names.read_text().replace("y0d\td", "y0d\te").replace("y0e\te", "y0e\td"))
    run(genes, **options)
    assert [name for name, when in written(tmp_path / "out").items() if before[name] != when] == ["y"]


def test_another_scan_does_not_replace_a_finished_one(home, scanned, run, tmp_path):
    (tmp_path / "other.nwk").write_text("((a,e),c,(d,b));")
    before = {path: path.read_bytes() for path in (home / "out").rglob("*.*")}
    with pytest.raises(InputError, match="another tree"):
        run(tree=tmp_path / "other.nwk", out=home / "out")
    assert {path: path.read_bytes() for path in (home / "out").rglob("*.*")} == before


def test_a_numbered_species_tree_is_not_matched_by_position(run, tmp_path):
    (tmp_path / "numbered.nwk").write_text("((1 #1,2),3,(4,5));")
    with pytest.raises(InputError, match="No gene could be fitted"):
        run(tree=tmp_path / "numbered.nwk", foreground=(), out=tmp_path / "out")
    assert sum("tips are numbers" in row["reason"] for row in table(tmp_path / "out/genes.tsv")) == 4


def test_a_gene_may_lack_a_species_that_the_settings_name(home, tmp_path):
    def read(gene, tree, **options):
        (tmp_path / "tree").write_text(tree)
        request = FitRequest.checked({"alignment": home / f"genes/{gene}.fasta", "tree": tmp_path / "tree", **options})
        return read_inputs(request, in_scan=True)

    inputs = read("lost", "(b,c,(d,e));", foreground_clade="a,b", reference="a")
    assert np.array(inputs.tree.names[1:])[inputs.tree.labels == 1].tolist() == ["b"]
    assert inputs.sites.reference == "b" and "numbered in 'b'" in inputs.notices[-1]
    for tree, options in (("(b,c,(d,e));", {"foreground": "a"}), ("((a #1,b),c,(d,e));", {})):
        with pytest.raises(InputError, match="lost its foreground"):
            read("lost", tree, **options)


def test_a_foreground_of_gaps_is_a_warning_and_pruning_is_not(home, scanned, run, tmp_path):
    (tmp_path / "gaps.fa").write_text((home / "genes/lost.fasta").read_text() + ">a\n" + "-" * 180)
    assert "no data" in " ".join(run(tmp_path).genes[0].tests[0].warnings)
    assert not any("pruned" in text for gene in scanned.genes for text in gene.warnings)


@pytest.mark.parametrize(
    "text", ["alignment\ttree\n{}\t\nb.fa\t\n", "alignment,tree\n{}\nb.fa\n", "alignment\n{}\nb.fa"]
)
def test_a_manifest_may_leave_most_cells_empty(tmp_path, text):
    (tmp_path / "list").write_text(text.format("my genes/a.fa"))
    files = [gene.files for gene in list_genes(tmp_path / "list", [])[0]]
    assert files == [{"alignment": tmp_path / name} for name in ("my genes/a.fa", "b.fa")]


def test_a_manifests_other_columns_are_passed_over_unless_misspelt(tmp_path):
    (path := tmp_path / "list").write_text("alignment,remarks\na.fa,good")
    genes, notices = list_genes(path, [])
    assert genes == [("a", {"alignment": tmp_path / "a.fa"})] and "remarks" in notices[0]
    path.write_text("alignment,tree_file\na.fa,a.nwk")
    with pytest.raises(InputError, match="tree_file"):
        list_genes(path, [])


def test_a_full_disk_loses_no_finished_gene(scanned, run, tmp_path, monkeypatch):
    def write_whole(folder, files, write=gene_store.write_whole):
        if len(list(tmp_path.glob("by-gene/*/results.json"))) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(folder, files)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(gene_store, "write_whole", write_whole)
        run(out=tmp_path)
    before = written(tmp_path)  # one whole gene, and one without its outcome
    assert statistics(run(out=tmp_path)) == pytest.approx(statistics(scanned))
    assert len(before.items() & written(tmp_path).items()) == 1


def test_a_config_with_a_manifest_gives_each_gene_its_tree(home, scanned, scheduler, tmp_path):
    (tmp_path / "own tree.nwk").write_text("((a,e),c,(d,b));")
    gene = home / "genes/whole.fasta"
    (tmp_path / "list.tsv").write_text(f"Gene\tAlignment\tTree\nown\t{gene}\town tree.nwk\nshared\t{gene}\t\n")
    config = {"analysis": "scan", "folder": "list.tsv", "tree": str(home / "species.nwk"), **OPTIONS}
    (tmp_path / "scan.yaml").write_text(json.dumps(config | {"scheduler": scheduler.scheduler_address}))
    found = statistics(jaxbeb.run_config(tmp_path / "scan.yaml"))
    own = jaxbeb.fit(gene, tmp_path / "own tree.nwk", **OPTIONS).tests[0].statistic
    assert found == pytest.approx({"own": own, "shared": statistics(scanned)["whole"]}, abs=1e-5)


def test_a_batch_of_different_trees_reaches_the_same_fits(scanned, run):
    assert statistics(run(batched=True)) == pytest.approx(statistics(scanned), abs=2e-3)


def test_a_killed_worker_costs_no_gene(home, scanned, scheduler, run, tmp_path):
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run, copies(home, tmp_path, 8), out=tmp_path / "out")
        while not written(tmp_path / "out") and not running.done():
            time.sleep(0.01)
        psutil.Process(scheduler.workers[0].pid).kill()
        assert len(written(tmp_path / "out")) < 8
    assert list(statistics(running.result()).values()) == pytest.approx([statistics(scanned)["whole"]] * 8)


def test_a_gene_that_kills_its_worker_is_the_only_one_to_fail(home, run, tmp_path):
    def rows(omega):
        if multiprocessing.parent_process() and is_fatal():
            os._exit(1)
        return {"all": (1.0, omega)}

    def is_fatal():
        frame = sys._getframe()
        while frame and "job" not in frame.f_locals:
            frame = frame.f_back
        return frame and frame.f_locals["job"].name == "g0"

    model = CodonModel("fatal", {"omega": Omega()}, rows)
    results = jaxbeb.scan(copies(home, tmp_path, 3), home / "species.nwk", models=[model], se="none", workers=1)
    assert [gene.status for gene in results.genes] == ["failed", "ok", "ok"]
    assert "worker was ended" in results.genes[0].reason


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_driver_leaves_no_worker_and_resumes(home, scanned, run, tmp_path, stop):
    genes, out = copies(home, tmp_path, 12), tmp_path / "out"
    arguments = ["scan", genes, "--tree", home / "species.nwk", "--workers=2", "--out", out, *FLAGS]
    # A shell starts a background job with Ctrl-C ignored, and the driver would inherit that.
    start = "import signal, jaxbeb.cli; signal.signal(signal.SIGINT, signal.default_int_handler); jaxbeb.cli.run()"
    with psutil.Popen([sys.executable, "-c", start, *arguments], stderr=subprocess.PIPE, text=True) as driver:
        while not list(out.glob("by-gene/*/outcome.json")) and driver.poll() is None:
            time.sleep(0.02)
        children = driver.children(recursive=True)
        sockets = [one for process in (driver, *children) for one in process.net_connections()]
        driver.send_signal(stop)
        assert survivors(children) == [] and "Traceback" not in driver.stderr.read()
    assert len(children) >= 2 and not sockets
    kept = {name: when for name, when in written(out).items() if (out / f"by-gene/{name}/outcome.json").exists()}
    assert 0 < len(kept) < 12 and not (out / "results.json").exists()
    assert list(statistics(run(genes, out=out)).values()) == pytest.approx([statistics(scanned)["whole"]] * 12)
    assert kept.items() <= written(out).items()


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--foreground=z", "'z'"), ("--reference=z", "'z'"), ("--models=M9", "M9"), ("--site-map=nowhere", "nowhere")],
)
def test_what_would_fail_every_gene_is_refused_at_once(home, tmp_path, flag, message):
    refused = command("scan", home / "genes", "--tree", home / "species.nwk", flag, "--out", tmp_path / "out")
    assert (refused.exit_code, message in refused.stderr, (tmp_path / "out").exists()) == (2, True, False)


@given(mangled("gene,alignment,tree\nA,a.fa,a.nwk\nB,b.fa,\n"))
def test_a_mangled_manifest_is_read_or_refused(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "manifest").write_text(text, encoding="utf-8")
    try:
        genes, _ = list_genes(path, [])
    except InputError as error:
        assert "manifest" in str(error)
    else:
        assert len({gene.name for gene in genes}) == len(genes) and all("alignment" in gene.files for gene in genes)


def test_genes_stored_by_an_earlier_release_are_not_fitted_again(tmp_path, monkeypatch):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.delattr("jaxbeb.runner.mapping.Runner.start")
    resumed = jaxbeb.run_config(tmp_path / "scan.yaml", out=tmp_path)
    (now,), (then,) = resumed.genes, jaxbeb.load_results(STORED).genes
    assert (now.key, now.status, now.sites) == (then.key, "ok", then.sites)
    assert [replace(test, question=None) for test in now.tests] == list(then.tests)
    older = jaxbeb.load_results(STORED / "by-gene/one").versions["jaxbeb"]
    assert now.version == resumed.versions["jaxbeb"] == table(tmp_path / "genes.tsv")[0]["version"] == older
    assert older != jaxbeb.__version__ and f"jaxbeb {older} fitted" in resumed.notices[-1]
    assert jaxbeb.load_results(tmp_path / "by-gene/one").tests[0].p_value == resumed.genes[0].tests[0].p_value


def test_an_earlier_releases_gene_is_fitted_again_if_it_was_misread(tmp_path, scheduler):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    stored = json.loads((path := tmp_path / "by-gene/one/results.json").read_text())
    stored["sites"]["codons"][-1] = "TAN:2 NAA:1"
    path.write_text(json.dumps(stored))
    resumed = jaxbeb.run_config(tmp_path / "scan.yaml", out=tmp_path, scheduler=scheduler.scheduler_address)
    assert resumed.versions["jaxbeb"] == jaxbeb.__version__


def test_the_command_python_and_configs_take_the_same_options():
    from jaxbeb.cli.scan import scan

    assert {*ScanOptions.__annotations__, "folder", "tree"} == set(ScanRequest.model_fields)
    assert {option.name for option in scan.params} == set(ScanRequest.model_fields)


def test_an_earlier_releases_significant_gene_is_fitted_again_for_its_verdict(tmp_path, scheduler):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    stored = json.loads((path := tmp_path / "by-gene/one/results.json").read_text())
    stored["tests"][0]["p_value"] = 0.001
    path.write_text(json.dumps(stored))
    resumed = jaxbeb.run_config(tmp_path / "scan.yaml", out=tmp_path, scheduler=scheduler.scheduler_address)
    assert resumed.versions["jaxbeb"] == jaxbeb.__version__ and jaxbeb.load_results(path).verdicts


@pytest.mark.parametrize("release", [jaxbeb.__version__, "99.0.0"])
def test_stored_genes_with_verdicts_stand(tmp_path, monkeypatch, release):
    stored = ROOT / "tests/stored/schema-1-scan-verdicts"
    shutil.copytree(stored, tmp_path, dirs_exist_ok=True)
    monkeypatch.delattr("jaxbeb.runner.mapping.Runner.start")
    monkeypatch.setattr("jaxbeb.selection.scan.stored.__version__", release)
    resumed = jaxbeb.run_config(tmp_path / "scan.yaml", out=tmp_path)
    assert resumed.verdicts == jaxbeb.load_results(stored).verdicts
    rows = {row["gene"]: row for row in table(tmp_path / "genes.tsv")}
    assert [rows[name]["verdict"] for name in ("one-codon", "recombinant")] == ["fragile", "selected"]
    assert {"misaligned", "recombinant"} <= {notice.kind for notice in resumed.notices}
    assert "span_trees.nex" in jaxbeb.write_report(tmp_path, "recombinant").read_text()
