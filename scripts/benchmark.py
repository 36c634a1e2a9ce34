"""Whole-process times of every feature, beside codeml: python -m scripts.benchmark [PART or CASE ...]

It needs codeml and paml-evolver on the PATH (apt-get install paml) and an otherwise idle machine. codeml's figure is
CPU time on one core. It takes over an hour in all, so --keep remembers its runs, and --limit cuts them short.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from scripts import benchmark_features
from scripts.benchmark_genes import FAMILIES, REAL, SHAPES, lay_out
from scripts.codeml_peer import CODON_FREQUENCIES, MODELS, time_codeml
from scripts.timing import JAXBEB, measure

GENES = {"real": REAL, "shapes": SHAPES, "families": FAMILIES}
COLUMNS = "Case", "Models", "codeml", "Cached", "Ratio", "Per core", "First run", "With SEs", "Peak MiB", "lnL gain"


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def header(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def time_jaxbeb(case, folder, repeats):
    """Without standard errors, first and cached; then the default command, cached."""
    command = [*JAXBEB, "fit", "gene", "--tree", "tree", "--out", "out", "--overwrite", "--models", case.models]
    command += ["--branch-lengths", case.branch_lengths, "--codon-freq", case.codon_freq]

    def run(*more):
        return measure([*command, *more], folder, JAXBEB_CACHE_DIR=str(folder / "cache"))

    def median(*more):
        return sorted(run(*more) for _ in range(repeats))[repeats // 2]

    first, cached = run("--se", "none"), median("--se", "none")
    run("--models", "M0")  # compiles the second derivatives
    return first, cached, median()


def time_peer(case, folder, options):
    """Each model's run, until together they reach the limit."""
    runs, settings = {}, {"CodonFreq": CODON_FREQUENCIES.index(case.codon_freq)}
    settings["fix_blength"] = 2 * (case.branch_lengths == "fixed")
    for model in case.models.split(","):
        left = options.limit - sum(run.seconds for run in runs.values())
        runs[model] = time_codeml(folder, settings | MODELS[model], max(left, 1), options.keep)
        if not runs[model].finished:
            break
    return runs


def compare(name, case, folder, options):
    lay_out(case.gene, options.data, folder)
    runs = time_peer(case, folder, options)
    seconds, over = sum(run.seconds for run in runs.values()), ">" * (not all(run.finished for run in runs.values()))
    if options.peer_only:
        return row(name, case.models, f"{over}{seconds:.0f} s")
    first, cached, default = time_jaxbeb(case, folder, options.repeats)
    fits = json.loads((folder / "out/results.json").read_text())["fits"]
    gains = [fits[model]["lnL"] - run.lnL for model, run in runs.items() if run.lnL]
    return row(
        name,
        case.models,
        f"{over}{seconds:.0f} s",
        f"{cached.wall:.1f} s",
        *(f"{over}{seconds / ours:.0f}x" for ours in (cached.wall, cached.cpu)),
        f"{first.wall:.1f} s",
        f"{default.wall:.1f} s ({default.wall / cached.wall - 1:+.0%})",
        f"{default.mebibytes:,.0f}",
        f"{min(gains):z.3f}" if gains else "",
    )


def main():
    parts = [*GENES, *benchmark_features.PARTS]
    known = [*parts, *(name for cases in GENES.values() for name in cases)]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the real genes' folder")
    parser.add_argument("--keep", type=Path, help="a folder in which codeml's runs are remembered")
    parser.add_argument("--limit", type=float, default=1200, help="CPU seconds that codeml gets for one case")
    parser.add_argument("--peer-only", action="store_true", help="only time codeml on the genes, for --keep")
    parser.add_argument("--repeats", type=int, default=3, help="cached runs of a gene, of which the median is given")
    options = parser.parse_args()
    names = options.names or [part for part in parts if part != "real" or options.data.is_dir()]
    if unknown := set(names) - set(known):
        sys.exit(f"There is no part or case {min(unknown)}.")
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    for part, cases in GENES.items():
        if chosen := {name: case for name, case in cases.items() if {name, part} & set(names)}:
            header(*COLUMNS)
        for name, case in chosen.items():
            with tempfile.TemporaryDirectory() as folder:
                compare(name, case, Path(folder), options)
    for part, (columns, rows) in benchmark_features.PARTS.items():
        if part in names and not options.peer_only:
            header(*columns)
            with tempfile.TemporaryDirectory() as folder:
                for cells in rows(Path(folder), options.keep):
                    row(*cells)


if __name__ == "__main__":
    main()
