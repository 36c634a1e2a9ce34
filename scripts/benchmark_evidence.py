"""`jaxbeb evidence` beside BEAST, on simulated data: python -m scripts.benchmark_evidence WORK [CASE ...]

Both get the same data, model and priors, on one core. BEAST starts from the true tree and parameters, and jaxbeb from
nothing. BEAST's runs take hours, and are kept in the folder WORK; those that are there are not repeated.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxbeb.core.tree import Tree
from jaxbeb.dating.evidence.estimators import stepping_stone
from jaxbeb.dating.mcmc.diagnostics import mixing, variance_of_mean
from jaxbeb.dating.simulate.genealogy import simulate_dated
from jaxbeb.dating.simulate.settings import DatedSimulation
from scripts import beast
from scripts.timing import measure

SETTINGS = {
    "substitution": {"model": "HKY", "gamma_categories": 4, "frequencies": [0.34, 0.18, 0.24, 0.24]},
    "priors": {
        "kappa": {"lognormal": {"mu": 1.0, "sigma": 1.25}},
        "alpha": {"lognormal": {"mu": -1.0, "sigma": 1.0}},
        "clock_rate": {"lognormal": {"mu": -7.0, "sigma": 1.0}},
        "pop_size": {"lognormal": {"mu": 5.0, "sigma": 1.5}},
        "growth_rate": {"exponential": {"mean": 0.05}},
        "ucld_cv": {"exponential": {"mean": 0.3333}},
    },
}


class Case(NamedTuple):
    tips: int
    clock: str
    seed: int
    iterations: int  # of BEAST's posterior run
    per_power: int


CASES = {
    "60-strict": Case(60, "strict", 601, 2_000_000, 120_000),
    "60-ucld": Case(60, "ucld", 602, 3_000_000, 120_000),
    "162-strict": Case(162, "strict", 1621, 3_000_000, 160_000),
    "162-ucld": Case(162, "ucld", 1622, 4_000_000, 160_000),
}


def lay_out(case, folder):
    """Write the data, and return what BEAST's XML is made from."""
    truth = {"clock_rate": 0.0012, "kappa": 6.0, "alpha": 0.35, "pop_size": 250.0, "growth_rate": 0.05}
    design = {"tips": case.tips, "period": [1975, 2010], "sites": 1000, "coalescent": "exponential"}
    parameters = truth | ({"ucld_sigma": 0.4} if case.clock == "ucld" else {})
    design |= {"clock": case.clock, "substitution": SETTINGS["substitution"], "parameters": parameters}
    made = simulate_dated(DatedSimulation.checked(design), np.random.default_rng(case.seed))
    names = [f"t{tip}" for tip in range(case.tips)]
    parents, heights = made.genealogy
    sequences = {name: "".join("ACGT"[base] for base in row) for name, row in zip(names, made.bases, strict=True)}
    dates = dict(zip(names, made.dates.tolist(), strict=True))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "data.fasta").write_text("".join(f">{name}\n{row}\n" for name, row in sequences.items()))
    (folder / "dates.tsv").write_text("".join(f"{name}\t{date!r}\n" for name, date in dates.items()))
    newick = Tree.from_parents(parents, names + [""] * (case.tips - 1), heights[parents] - heights).newick()
    return sequences, dates, newick, truth | ({"ucld_cv": 0.42} if case.clock == "ucld" else {}), SETTINGS, case.clock


def run_beast(folder, text, seed):
    """Run BEAST unless it has already been run there, and return its CPU seconds."""
    if not (folder / "cpu").exists():
        (folder / "cpu").write_text(str(beast.run(folder, text, seed).cpu))
    return float((folder / "cpu").read_text())


def run_jaxbeb(case, folder, cache, seed):
    config = {"analysis": "evidence", "alignment": "data.fasta", "dates": "dates.tsv", "seed": seed, **SETTINGS}
    (folder / "evidence.yaml").write_text(json.dumps(config | {"clock": case.clock, "coalescent": "exponential"}))
    command = [sys.executable, "-m", "jaxbeb", "run", "evidence.yaml", "--out", f"jaxbeb-{seed}"]
    shutil.rmtree(folder / f"jaxbeb-{seed}", ignore_errors=True)  # or it would resume, and take no time
    usage = measure(command, folder, JAXBEB_CACHE_DIR=cache, JAXBEB_CORES="1")
    (found,) = json.loads((folder / f"jaxbeb-{seed}/results.json").read_text())["evidence"].values()
    return usage, found


def compare(name, folder, posterior_cpu, ladder_cpu, runs):
    columns = beast.read_log(folder / "posterior/posterior.log")
    log = {key: column[None, len(column) // 10 :] for key, column in columns.items() if key != "state"}
    theirs = stepping_stone(*beast.read_ladder(folder / "ladder/ladder.log"))
    ours = np.array([list(found["log_marginal_likelihood"].values()) for _, found in runs])
    cpu = np.mean([usage.cpu for usage, _ in runs[1:] or runs])
    peak = max(usage.mebibytes for usage, _ in runs)
    print(f"\n{name}: jaxbeb's first run {runs[0][0].cpu:.0f} CPU s, cached {cpu:.0f}; {peak:.0f} MiB")
    print(f"  log Z: BEAST {theirs.value:.2f} +- {theirs.se:.2f} in {ladder_cpu:.0f} CPU s; jaxbeb", end=" ")
    print(*(f"{value:.2f} +- {se:.2f}" for value, se in ours), sep=", ")
    variance = max(np.mean(ours[:, 1] ** 2), np.var(ours[:, 0], ddof=1) if len(runs) > 1 else 0)
    peer_score, our_score = theirs.variance * ladder_cpu, variance * cpu
    print(f"  variance x CPU s: BEAST {peer_score:.0f}, jaxbeb {our_score:.2f}, ratio {peer_score / our_score:.0f}")
    peer_speed = min(mixing(column)[0] for column in log.values()) / posterior_cpu
    our_speed = np.mean([min(found["posterior"][key]["ess"] for key in log) for _, found in runs]) / cpu
    print("  slowest ESS per CPU s, all our work counted:", end=" ")
    print(f"BEAST {peer_speed:.2f}, jaxbeb {our_speed:.2f}, ratio {our_speed / peer_speed:.1f}")
    for key, column in log.items():
        mine = runs[0][1]["posterior"][key]
        gap = (mine["mean"] - column.mean()) / np.sqrt(variance_of_mean(column) + mine["sd"] ** 2 / mine["ess"])
        print(f"  {key}: BEAST {column.mean():.6g}, jaxbeb {mine['mean']:.6g}, {gap:+.1f} SE", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3, help="of jaxbeb; 0 runs only BEAST")
    options = parser.parse_args()
    for name in options.cases:
        case = CASES[name]
        folder = options.work.absolute() / name
        model = lay_out(case, folder)
        posterior_cpu = run_beast(folder / "posterior", beast.xml(*model, case.iterations), case.seed)
        ladder_cpu = run_beast(folder / "ladder", beast.xml(*model, case.per_power, case.per_power), case.seed)
        with tempfile.TemporaryDirectory() as cache:
            if runs := [run_jaxbeb(case, folder, cache, seed) for seed in range(1, options.seeds + 1)]:
                compare(name, folder, posterior_cpu, ladder_cpu, runs)


if __name__ == "__main__":
    main()
