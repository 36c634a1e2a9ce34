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
COLUMNS = (
    *("Case", "Models", "Cached", "First run", "Peak MiB", "codeml", "Ratio"),  # of the default command
    *("Checks add", "On a first run"),
    *("No errors or checks, cached", "First run", "Ratio", "Ratio per core", "Errors add", "lnL gain"),
)


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def header(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def time_jaxbeb(case, folder, repeats):
    """The first run and the median cached run: by default, without the checks, and without errors either."""
    command = [*JAXBEB, "fit", "gene", "--tree", "tree", "--out", "out", "--overwrite", "--models", case.models]
    command += ["--branch-lengths", case.branch_lengths, "--codon-freq", case.codon_freq]

    def first_and_cached(se, checks):
        cache = str(folder / f"cache-{se}-{checks}")
        own = [*command, "--se", se, "--checks", checks]
        first, *cached = (measure(own, folder, JAXBEB_CACHE_DIR=cache) for _ in range(1 + repeats))
        return first, sorted(cached)[repeats // 2]

    return first_and_cached("hessian", "auto"), first_and_cached("hessian", "none"), first_and_cached("none", "none")


def time_peer(case, folder, options):
    """Each model's run, until together they reach the limit."""
    runs, settings = {}, {"CodonFreq": CODON_FREQUENCIES.index(case.codon_freq)}
    settings["fix_blength"] = 2 if case.branch_lengths == "fixed" else 0
    for model in case.models.split(","):
        left = options.limit - sum(run.seconds for run in runs.values())
        runs[model] = time_codeml(folder, settings | MODELS[model], max(left, 1), options.keep)
        if not runs[model].finished:
            break
    return runs


def compare(name, case, folder, options):
    lay_out(case.gene, options.data, folder)
    runs = time_peer(case, folder, options)
    seconds = sum(run.seconds for run in runs.values())
    over = "" if all(run.finished for run in runs.values()) else ">"
    if options.peer_only:
        return row(name, case.models, f"{over}{seconds:.0f} s")
    (first, cached), (unchecked_first, unchecked), (plain_first, plain) = time_jaxbeb(case, folder, options.repeats)
    fits = json.loads((folder / "out/results.json").read_text())["fits"]
    gains = [fits[model]["lnL"] - run.lnL for model, run in runs.items() if run.lnL]
    return row(
        name,
        case.models,
        f"{cached.wall:.1f} s",
        f"{first.wall:.1f} s",
        f"{cached.mebibytes:,.0f}",
        f"{over}{seconds:.0f} s",
        f"{over}{seconds / cached.wall:.0f}x",
        *(f"{ours.wall / base.wall - 1:+.0%}" for ours, base in ((cached, unchecked), (first, unchecked_first))),
        f"{plain.wall:.1f} s",
        f"{plain_first.wall:.1f} s",
        *(f"{over}{seconds / ours:.0f}x" for ours in (plain.wall, plain.cpu)),
        f"{unchecked.wall / plain.wall - 1:+.0%}",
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
