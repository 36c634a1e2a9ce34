"""The benchmark's parts for features other than a plain fit. Each yields the rows of a table."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from scripts.benchmark_genes import FIRST_THREE, Simulated, lay_out
from scripts.codeml_peer import control_file, time_codeml
from scripts.timing import JAXBEB, measure

CONFIGS = Path(__file__).resolve().parents[1] / "configs"
_FIT = {"alignment": "gene", "tree": "tree", "models": FIRST_THREE, "se": "none", "checks": "none"}
_SIMULATE = {"tips": 30, "codons": 300, "tree_length": 6, "classes": "1:0.3"}
_STUDY = {
    "simulate": {"tips": 10, "codons": 300, "classes": [[0.7, 0.1], [0.3, 1]]},
    "fit": {"models": "M1a,M2a", "checks": "none"},
}
_TRUTH = {"clock_rate": 0.001, "pop_size": 30, "kappa": 4, "alpha": 0.5}
_DATED = {"tips": 100, "sites": 2000, "period": [1990, 2020], "parameters": _TRUTH}
_EVIDENCE = {"alignment": str(CONFIGS / "evidence.fasta"), "dates_from_names": True, "coalescent": "constant"}
JOBS = {  # the analysis and its settings
    "M0, M1a and M2a on 10 x 300": ("fit", _FIT),
    "With SEs and intervals": ("fit", _FIT | {"se": "hessian"}),
    "With SEs from scores": ("fit", _FIT | {"se": "scores"}),
    "With a BEB grid of 20": ("fit", _FIT | {"grid_size": 20}),
    "The branch-site test of each branch": ("fit", _FIT | {"models": "A-null,A", "each_branch": True}),
    "A bootstrap of 19": ("fit", _FIT | {"models": "M1a,M2a", "bootstrap": 19}),
    "A scan of 16 such genes": (
        "scan",
        {"folder": "genes", "tree": "tree", "models": "M1a,M2a", "se": "none", "checks": "none"},
    ),
    "A study of 20 replicates": ("study", _STUDY | {"replicates": 20}),
    "Simulating 1,000 of 30 x 300": ("simulate", _SIMULATE | {"replicates": 1000}),
    "Simulating 100 dated tips": ("simulate_dated", _DATED),
    "One model's evidence": ("evidence", _EVIDENCE),
}


def first_and_cached(folder, *commands):
    """The first command with an empty cache, then each with a full one."""
    with tempfile.TemporaryDirectory() as cache:
        usages = []
        for command in (commands[0], *commands):
            shutil.rmtree(folder / "out", ignore_errors=True)  # or a job would resume
            usages.append(measure(command, folder, JAXBEB_CACHE_DIR=cache))
        return usages


def as_command(analysis, settings):
    words = [*JAXBEB, analysis]
    for name, value in settings.items():
        option = [] if name in ("alignment", "folder") else ["--" + name.replace("_", "-")]
        words += option if value is True else [*option, value]
    return words


def interfaces(folder, _):
    lay_out(Simulated(10, 300, 2), None, folder)
    copies = {"tree": "tree", "codons": 300, "classes": "0.7:0.1,0.3:1", "replicates": 16, "out": "genes"}
    measure(as_command("simulate", copies | {"json_only": True}), folder)
    for name in ("results.json", "simulated.nwk"):
        (folder / "genes" / name).unlink()
    for job, (analysis, settings) in JOBS.items():
        settings = settings | {"out": "out"}
        (folder / "job.yaml").write_text(json.dumps({"analysis": analysis, **settings}))
        (folder / "job.py").write_text(f"import jaxbeb\nif __name__ == '__main__': jaxbeb.{analysis}(**{settings})\n")
        commands = [[*JAXBEB, "run", "job.yaml"], [sys.executable, "job.py"]]
        commands += [as_command(analysis, settings)] * (analysis not in ("study", "simulate_dated"))
        first, *cached = first_and_cached(folder, *commands)
        times = [f"{usage.wall:.1f} s" for usage in cached] + [""] * (3 - len(cached))
        yield job, *times, f"{first.wall:.1f} s", f"{cached[0].cpu:.1f} s", f"{cached[0].mebibytes:,.0f}"


def as_codeml(folder, memory):
    def row(job, command, peer):
        first, cached = first_and_cached(folder, command)
        return job, f"{peer:.1f} s", f"{cached.wall:.1f} s", f"{peer / cached.wall:.1f}x", f"{first.wall:.1f} s"

    for job, gene, settings in (
        ("NSsites = 0 1 2 on 10 x 300", Simulated(10, 300, 2), {"NSsites": "0 1 2"}),
        ("The same with getSE = 1", Simulated(10, 300, 2), {"NSsites": "0 1 2", "getSE": 1}),
        ("M0 on 60 x 500", Simulated(60, 500, 6), {}),
        ("435 pairs of 300 codons", Simulated(30, 300, 6), {"runmode": -2}),
        ("1,770 distant pairs of 1,000 codons", Simulated(60, 1000, 30), {"runmode": -2}),
    ):
        lay_out(gene, None, folder)
        (folder / "codeml.ctl").write_text(control_file(**settings))
        yield row(job, [*JAXBEB, "codeml"], time_codeml(folder, settings, memory=memory).seconds)

    lay_out(Simulated(30, 300, 6), None, folder)
    frequencies = [0 if codon in (10, 11, 14) else 1 / 61 for codon in range(64)]
    lines = [0, 13147, "30 300 1000", -1, (folder / "tree").read_text().splitlines()[1], 0.3, 2, *frequencies, 0]
    (folder / "evolver.dat").write_text("".join(f"{line}\n" for line in lines))
    settings = {"tree": "tree", "classes": "1:0.3", "replicates": 1000, "out": "out"}
    peer = measure(["paml-evolver", "6", "evolver.dat"], folder, check=False).cpu
    yield row("evolver: 1,000 of 30 x 300", as_command("simulate", settings), peer)


def replies(folder, _):
    lay_out(Simulated(200, 1000, 10), None, folder)
    (folder / "other").write_text("(a,b,c);")
    (folder / "job.yaml").write_text("analysis: fit\nalignmnet: gene\n")
    measure(as_command("fit", _FIT | {"out": "out"}), folder)
    for job, words in (
        ("`--help`", ["--help"]),
        ("A tree that does not match 200 x 1,000 codons", ["fit", "gene", "--tree", "other"]),
        ("A misspelt YAML key", ["run", "job.yaml"]),
        ("Missing dates", ["evidence", "gene", "--dates-from-names"]),
        ("A missing control file", ["codeml"]),
        ("`jaxbeb report` of 200 x 1,000", ["report", "out"]),
    ):
        yield job, f"{min(measure([*JAXBEB, *words], folder, check=False).wall for _ in range(3)):.2f} s"


def sizes(folder, _):
    """M0 and M2a with BEB, standard errors, intervals and the report."""
    for gene in (Simulated(200, 300, 10), Simulated(2000, 300, 100), Simulated(20, 2000, 3), Simulated(20, 20_000, 3)):
        lay_out(gene, None, folder)
        command = as_command("fit", _FIT | {"models": "M0,M2a", "se": "hessian", "out": "out"})
        first, cached = first_and_cached(folder, command)
        peak = max(first.mebibytes, cached.mebibytes)
        yield f"{gene.tips:,} x {gene.codons:,}", f"{cached.wall:.1f} s", f"{first.wall:.1f} s", f"{peak:,.0f}"


PARTS = {
    "interfaces": (("Job", "YAML", "Python", "Command", "First run", "CPU", "Peak MiB"), interfaces),
    "codeml": (("Job", "PAML", "Cached", "Ratio", "First run"), as_codeml),
    "replies": (("Job", "Time"), replies),
    "sizes": (("Size", "Cached", "First run", "Peak MiB"), sizes),
}
