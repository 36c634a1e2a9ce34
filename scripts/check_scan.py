"""Scan 1,000 simulated genes with the branch-site test, and check the answers and the speed.

python -m scripts.check_scan [--genes N] [PART ...]

The genes have 8 to 40 of a species tree's taxa and 100 to 1,500 codons. A tenth are under selection, and a few are
broken or lack the foreground. `codeml` needs codeml on the PATH. On a machine with a GPU, the scans run there.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from scipy import stats

import jaxbeb
from jaxbeb.core.tree import random_tree
from scripts.codeml_peer import MODELS, time_codeml

OPTIONS = {"models": "A-null,A", "foreground": "t1", "se": "none", "checks": "none"}
NULL = {"kappa": 2.5, "p0": 0.65, "p1": 0.25, "omega0": 0.1}


def make_genes(home, count):
    """Each gene's kind, by name."""
    rng = np.random.default_rng(6)
    kinds = {}
    species = random_tree(40, 0.07, rng)
    species.lengths[species.names.index("t1") - 1] = 0.3
    (home / "species.nwk").write_text(species.newick())
    (home / "genes").mkdir()
    others = [tip for tip in species.tips if species.names[tip] != "t1"]
    for number in range(count):
        kind = rng.choice(["null", "selected", "broken", "lost"], p=[0.87, 0.1, 0.02, 0.01])
        tree = species.without_tips(set(rng.choice(others, rng.integers(33), replace=False).tolist())).unrooted()
        model, values = ("A", NULL | {"omega2": 6}) if kind == "selected" else ("A-null", NULL)
        codons = round(100 * 15 ** rng.random())
        settings = {"tree": tree.newick(), "foreground": "t1", "model": model, "parameters": values, "codons": codons}
        rows = (
            jaxbeb.simulate(**settings, frequencies=rng.dirichlet([20] * 12).tolist(), seed=number).genes[0].sequences
        )
        if kind == "broken":
            rows["t1"] = rng.choice([rows["t1"][1:], "TGA" + rows["t1"][3:]])
        kinds[f"g{number:04d}"] = kind
        text = "".join(f">{name}\n{row}\n" for name, row in rows.items() if (kind, name) != ("lost", "t1"))
        (home / "genes" / f"g{number:04d}.fasta").write_text(text)
    return kinds


def scan(home, genes, out, *options):
    """Wall seconds, the CPU seconds of all its processes, and their summed memory in MiB over time."""
    command = [sys.executable, "-m", "jaxbeb", "scan", genes, "--tree", "species.nwk", "--out", out, *map(str, options)]
    began = time.perf_counter()
    cpu = {}
    memory = []
    with psutil.Popen(
        command + [f"--{key}={value}" for key, value in OPTIONS.items()], cwd=home, stdout=subprocess.DEVNULL
    ) as driver:
        while driver.poll() is None:
            try:
                processes = [driver, *driver.children(recursive=True)]
                cpu |= {process.pid: sum(process.cpu_times()[:2]) for process in processes}
                memory.append(sum(process.memory_info().rss for process in processes) / 2**20)
            except psutil.Error:
                pass
            time.sleep(0.25)
    if driver.returncode:
        sys.exit("the scan failed")
    return time.perf_counter() - began, sum(cpu.values()), memory


def manifest(home, names):
    (home / "some.tsv").write_text("alignment\n" + "".join(f"genes/{name}.fasta\n" for name in names))
    return "some.tsv"


def answers(home, kinds):
    wall, cpu, memory = scan(home, "genes", "all")
    count = len(kinds)
    print(f"{count} genes: {wall:.0f} s, {60 * count / wall:.0f} a minute, {3600 * count / cpu:.0f} a CPU hour")
    print("Peak MiB in each fifth of the run:", *(f"{part.max():.0f}" for part in np.array_split(np.array(memory), 5)))
    with (home / "all/genes.tsv").open() as file:
        rows = {row["gene"]: row for row in csv.DictReader(file, delimiter="\t")}
    for kind in sorted(set(kinds.values())):
        own = [rows[name] for name in kinds if kinds[name] == kind]
        fitted = [row for row in own if row["status"] == "ok"]
        assert len(fitted) == len(own) * (kind in ("null", "selected")), kind
        assert kind != "lost" or all("lost its foreground" in row["reason"] for row in own)
        p, q = (sum(float(row[key]) < 0.05 for row in fitted) for key in ("p_value", "q_value"))
        print(f"{kind}: {len(own)} genes, {len(fitted)} fitted, {p} with p < 0.05, {q} with q < 0.05")
        assert kind != "null" or stats.binomtest(p, len(fitted), 0.05, "greater").pvalue > 0.05
    gap = 0.0
    for name in [name for name in kinds if rows[name]["status"] == "ok"][:25]:
        alone = jaxbeb.fit(home / f"genes/{name}.fasta", home / "species.nwk", **OPTIONS)
        stored = jaxbeb.load_results(home / "all/by-gene" / name)
        gap = max(gap, abs(alone.tests[0].statistic - stored.tests[0].statistic))
        gap = max(gap, np.abs(alone.fits["A"].beb.p_positive - stored.fits["A"].beb.p_positive).max())
    print(f"25 genes differ from jaxbeb.fit's statistics and probabilities by at most {gap:.1g}")
    assert gap < 1e-3


def workers(home, kinds):
    some = manifest(home, list(kinds)[:120])
    one, two = (scan(home, some, f"workers{count}", "--workers", count)[0] for count in (1, 2))
    print(f"120 genes: {one:.0f} s on one worker and {two:.0f} s on two, which is {one / two:.2f}x")


def codeml(home, kinds, sample=6):
    names = [name for name, kind in kinds.items() if kind in ("null", "selected")][:sample]
    cpu = scan(home, manifest(home, names), "sample", "--workers", 1)[1]
    fits = {name: jaxbeb.load_results(home / "sample/by-gene" / name).fits for name in names}
    for name in names:
        (home / name).mkdir()
        (home / name / "gene").write_text((home / f"genes/{name}.fasta").read_text())
        (home / name / "tree").write_text(f"1\n{fits[name]['A'].tree}\n")
    jobs = [(name, model) for name in names for model in ("A-null", "A")]
    with ThreadPoolExecutor(psutil.cpu_count()) as pool:
        runs = list(pool.map(lambda job: time_codeml(home / job[0], MODELS[job[1]]), jobs))
    peer = sum(run.seconds for run in runs)
    gain = min(fits[name][model].lnL - run.lnL for (name, model), run in zip(jobs, runs, strict=True))
    print(
        f"{sample} genes: {cpu:.1f} CPU s, start-up included, against codeml's {peer:.0f}, which is {peer / cpu:.0f}x"
    )
    print(f"Our lnL less codeml's was at least {gain:+.4f}")


def main():
    parts = {"answers": answers, "workers": workers, "codeml": codeml}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--genes", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        kinds = make_genes(Path(scratch), options.genes)
        for part in options.parts or parts:
            parts[part](Path(scratch), kinds)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
