"""Whole-process times of the other commands, and of large inputs: python -m scripts.benchmark_features [PART ...]

All the data are simulated. `interfaces` needs codeml and paml-evolver on the PATH (apt-get install paml).
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from scripts.timing import measure

JAXBEB = [sys.executable, "-m", "jaxbeb"]
CLASSES = "0.6:0.1,0.35:1,0.05:3"


def timed(folder, *command):
    """With an empty cache, then cached."""
    with tempfile.TemporaryDirectory() as cache:
        return [measure(list(map(str, command)), folder, JAXBEB_CACHE_DIR=cache) for _ in range(2)]


def simulate(folder, tips, codons, length):
    options = ["--tips", tips, "--codons", codons, "--tree-length", length, "--classes", CLASSES, "--seed", 11]
    measure([*JAXBEB, "simulate", *map(str, options), "--out", ".", "--overwrite", "--json-only"], folder)


def fit(*options):
    return *JAXBEB, "fit", "simulated.fasta", "--tree", "simulated.nwk", "--out", "out", "--overwrite", *options


def sizes(folder):
    print("| Size | Cached | First run | Peak MiB | Without SEs |\n|---|---|---|---|---|")
    for tips, codons, length in ((200, 300, 10), (2000, 300, 100), (20, 2000, 3), (20, 20_000, 3)):
        simulate(folder, tips, codons, length)
        with tempfile.TemporaryDirectory() as cache:
            first, cached, plain = (
                measure(fit("--models", "M0,M2a", "--se", se), folder, JAXBEB_CACHE_DIR=cache)
                for se in ("hessian", "hessian", "none")
            )
        peak = max(first.mebibytes, cached.mebibytes)
        print(
            f"| {tips:,} x {codons:,} | {cached.wall:.1f} s | {first.wall:.1f} s | {peak:,.0f} | {plain.wall:.1f} s |"
        )


def interfaces(folder):
    def row(job, command, peer=None):
        first, cached = timed(folder, *command)
        seconds = measure(peer, folder, check=False).cpu if peer else None
        beside = f"{seconds:.1f} s | {seconds / cached.wall:.1f}x" if seconds else " | "
        print(f"| {job} | {cached.wall:.1f} s | {first.wall:.1f} s | {beside} |", flush=True)

    def control(**options):
        options |= {"seqfile": "simulated.fasta", "treefile": "simulated.nwk", "outfile": "mlc", "seqtype": 1}
        options |= {"CodonFreq": 2, "model": 0, "method": 1, "Small_Diff": 5e-7}
        (folder / "codeml.ctl").write_text("".join(f"{name} = {value} \n" for name, value in options.items()))
        return [*JAXBEB, "codeml"], ["codeml"]

    print("| Job | Cached | First run | Peer | Ratio |\n|---|---|---|---|---|")
    simulate(folder, 10, 300, 2)
    settings = {"alignment": "simulated.fasta", "tree": "simulated.nwk", "models": "M0,M1a,M2a", "se": "none"}
    settings |= {"out": "out", "overwrite": True}
    (folder / "fit.yaml").write_text(json.dumps({"analysis": "fit", **settings}))
    row("M0, M1a and M2a on 10 x 300: `jaxbeb codeml`", *control(NSsites="0 1 2"))
    row("The same: `jaxbeb fit --se none --json-only`", fit("--models", "M0,M1a,M2a", "--se", "none", "--json-only"))
    row("With its report", fit("--models", "M0,M1a,M2a", "--se", "none"))
    row("The same from YAML", [*JAXBEB, "run", "fit.yaml"])
    row("The same from Python", [sys.executable, "-c", f"import jaxbeb; jaxbeb.fit(**{settings})"])
    row("`jaxbeb report`", [*JAXBEB, "report", "out"])
    row("M1a v M2a with `--bootstrap 49`", fit("--models", "M1a,M2a", "--se", "none", "--bootstrap", 49))
    simulate(folder, 30, 300, 6)
    row("`jaxbeb codeml`, 435 pairs of 300 codons", *control(runmode=-2))
    frequencies = [0 if codon in (10, 11, 14) else 1 / 61 for codon in range(64)]
    lines = [0, 13147, "30 300 1000", -1, (folder / "simulated.nwk").read_text(), 0.3, 2, *frequencies, 0]
    (folder / "evolver.dat").write_text("".join(f"{line}\n" for line in lines))
    options = ["--tree", "simulated.nwk", "--classes", "1:0.3", "--replicates", 1000, "--out", "many", "--overwrite"]
    row("`jaxbeb simulate`, 1,000 of 30 x 300", [*JAXBEB, "simulate", *options], ["paml-evolver", "6", "evolver.dat"])


def main():
    parts = {"interfaces": interfaces, "sizes": sizes}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    for part in parser.parse_args().parts or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](Path(folder))


if __name__ == "__main__":
    main()
PARTS = {}
