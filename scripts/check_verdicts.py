"""How often the verdict is "selected" for null genes that break even the wider model's assumptions.

python -m scripts.check_verdicts [--genes N] [--seed N] [SCENARIO ...]

It prints a row for each scenario: the genes that pass each classical test, and those whose verdict is "selected".
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import jaxbeb
from scripts.hard_simulation import Process, simulate
from scripts.timing import JAXBEB

SCENARIOS = {
    "cpg": Process(cpg=15),
    "conversion-tract": Process(conversion=15, converted_share=0.15, preference_sd=2),
    "conversion-gene": Process(conversion=6, preference_sd=2),
    "synonymous-constraint": Process(constrained_synonymous=0.3),
    "amino-acid-preferences": Process(preference_sd=2),
    "sequencing-errors": Process(errors=0.02),
    "wrong-tree": Process(swapped_tips=2),
}
QUESTIONS = {"sites": ("M1a", "M2a"), "foreground": ("A-null", "A")}


def scanned(name, count, seed, folder):
    """The results of each of a scenario's genes."""
    for gene in range(count):
        alignment, tree = simulate(SCENARIOS[name], np.random.default_rng([seed, gene, *name.encode()]))
        (folder / f"{gene}.fasta").write_text(alignment)
        (folder / f"{gene}.nwk").write_text(tree)
    rows = "".join(f"{gene}.fasta\t{gene}.nwk\n" for gene in range(count))
    (folder / "genes.tsv").write_text(f"alignment\ttree\n{rows}")
    models = ",".join(model for pair in QUESTIONS.values() for model in pair)
    command = [*JAXBEB, "scan", "genes.tsv", "--models", models, "--se", "none", "--out", "out"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return [jaxbeb.load_results(folder / "out" / "by-gene" / str(gene) / "results.json") for gene in range(count)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--genes", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    for name in asked.names or SCENARIOS:
        with tempfile.TemporaryDirectory() as folder:
            genes = scanned(name, asked.genes, asked.seed, Path(folder))
        cells = []
        for question in QUESTIONS:
            verdicts = [verdict for gene in genes for verdict in gene.verdicts if verdict.question == question]
            classical = sum(verdict.classical_p_value < 0.05 for verdict in verdicts)
            selected = sum(verdict.answer == "selected" for verdict in verdicts)
            cells.append(f"{question}: classical {classical:3}, selected {selected:3}")
        print(f"{name:24}of {len(genes)}   {'   '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
