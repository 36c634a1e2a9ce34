"""Record codeml's answers on a simulated gene, for tests/selection/test_against_codeml.py.

python -m scripts.record_codeml, with codeml 4.9j on the PATH (apt-get install paml). It takes a few minutes; name
cases to record only those again. Nothing here imports jaxbeb.
"""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from scripts.codeml_peer import CODON_FREQUENCIES, MODELS, control_file
from tests.reference.simulate import evolve, random_frequencies
from tests.reference.twin import Node, split

RECORD = Path(__file__).parents[1] / "tests/reference/codeml-4.9j-fits.json"
N_CODONS = 200

# Each model's parameters in the order in which codeml prints them, after the branch lengths and kappa.
PARAMETERS = {
    "M0-null": "",
    "M0": "omega",
    "M1a": "p0 omega0",
    "M2a": "p0 p1 omega0 omega2",
    "M2a-rel": "p0 p1 omega0 omega2",
    "M3-2": "p0 omega0 omega1",
    "M3": "p0 p1 omega0 omega1 omega2",
    "M7": "p q",
    "M8a": "p0 p q",
    "M8": "p0 p q omega_s",
    "branch": "omega0 omega1",
    "free-ratio": " ".join(f"omega_b{number}" for number in range(1, 8)),
    "A-null": "p0 p1 omega0",
    "A": "p0 p1 omega0 omega2",
    "B": "p0 p1 omega0 omega1 omega2",
    "C": "p0 p1 omega0 omega2 omega3",
    "D": "p0 p1 omega0 omega1 omega2 omega3",
}
STARTS = {"M2a-rel": {"omega": 3}}  # from below 1, codeml misses the class above 1
WITH_BEB = ("M2a", "M8", "A", "C", "D")  # for B, codeml prints A's


def simulate():
    """(Newick, alignments by name). Classes and clades differ enough for most parameters to be identified."""
    rng = np.random.default_rng(4)
    clade = Node(length=0.5, label=1, children=[Node("a", 0.7, 1), Node("b", 0.6, 1)])
    others = Node(length=0.4, children=[Node("d", 0.8), Node("e", 0.5)])
    tree = Node(children=[clade, Node("c", 0.9), others])
    classes = [(0.45, [0.06, 0.06]), (0.35, [0.8, 0.8]), (0.2, [2.2, 6.0])]
    complete, _ = evolve(rng, tree, N_CODONS, classes, pi=random_frequencies(rng))

    gapped = {}
    for name, sequence in complete.items():
        codons = split(sequence)
        gap = rng.integers(N_CODONS - 8)
        codons[gap : gap + 8] = ["---"] * 8
        for site in rng.choice(N_CODONS, 4):
            if codons[site][0] in "CAG":  # so that no reading of it is a stop
                codons[site] = codons[site][:2] + rng.choice(list("YRN"))
        gapped[name] = "".join(codons)

    # In vertebrate mitochondria AGA and AGG are stops, and TGA is not.
    mitochondrial = {
        name: "".join("TGA" if codon in ("AGA", "AGG") else codon for codon in split(sequence))
        for name, sequence in complete.items()
    }
    newick = re.sub(r" #1(:[\d.]+)", r"\1 #1", tree.newick()) + ";"  # codeml wants the label after the length
    return newick, {"gapped": gapped, "mitochondrial": mitochondrial}


def cases():
    """(name, alignment, model, the options of jaxbeb.fit, the same in codeml's terms)"""
    for model in PARAMETERS:
        yield model, "gapped", model, {}, {"getSE": 1, **STARTS.get(model, {})}
    for number, name in enumerate(CODON_FREQUENCIES):
        options = {"codon_freq": name, "branch_lengths": "fixed"}
        settings = {"CodonFreq": number, "fix_blength": 2}
        yield f"{name} counted", "gapped", "M0", options, settings
        if name != "Fequal":
            yield f"{name} estimated", "gapped", "M0", options | {"estimate_freq": True}, settings | {"estFreq": 1}
    yield "proportional lengths", "gapped", "M1a", {"branch_lengths": "proportional"}, {"fix_blength": 3}
    yield "gap columns dropped", "gapped", "M0", {"drop_gap_columns": True}, {"cleandata": 1}
    yield "mitochondrial code", "mitochondrial", "M0", {"genetic_code": 2}, {"icode": 1}


def run_codeml(newick, sequences, settings):
    """The texts of the main file and of rst."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = "".join(f"{name}  {sequence}\n" for name, sequence in sequences.items())
        (folder / "gene").write_text(f"{len(sequences)} {3 * N_CODONS}\n{rows}")
        (folder / "tree").write_text(f"{len(sequences)} 1\n{newick}\n")
        # Only method 0 gives standard errors. Starting from the tree's lengths leaves less to codeml's random numbers.
        (folder / "codeml.ctl").write_text(control_file(**{"method": 0, "fix_blength": 1} | settings))
        subprocess.run(["codeml"], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=False)
        return (folder / "mlc").read_text(), (folder / "rst").read_text()


def numbers(text):
    return [float(word) for word in text.split()]


def last_class_probabilities(rst, method):
    """At each site, by "NEB" or "BEB"."""
    section = rst.split(f"({method}) probabilities for")[1]
    rows = re.findall(r"^ *\d+ \S +([\d. ]+) \( ?\d+\)", section, re.M)[:N_CODONS]
    return [round(numbers(row)[-1], 4) for row in rows]


def answers(main, rst, model, options):
    found = re.search(r"^lnL\(ntime: *(\d+) +np: *(\d+)\): *(\S+).*\n(?:.*\d\.\.\d.*\n)?(.*)", main, re.M)
    n_lengths = int(found[1])
    names = PARAMETERS[model].split()

    def by_name(vector):
        """The parameters of the frequencies, which lie between kappa and the model's own, are left out."""
        return {"kappa": vector[n_lengths]} | dict(zip(names, vector[len(vector) - len(names) :], strict=True))

    record = {"lnL": float(found[3]), "n_parameters": int(found[2]), "estimates": by_name(numbers(found[4]))}
    record["tree_length"] = float(re.search(r"^tree length = *(\S+)", main, re.M)[1])
    if errors := re.search(r"^SEs for parameters:\n(.*)", main, re.M):
        record["errors"] = by_name(numbers(errors[1]))
    if "(NEB) probabilities for" in rst and not options:
        record["neb"] = last_class_probabilities(rst, "NEB")
    if model in WITH_BEB:
        record["beb"] = last_class_probabilities(rst, "BEB")
    return record


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the cases to record again")
    only = parser.parse_args().only
    if only:
        record = json.loads(RECORD.read_text())
    else:
        newick, alignments = simulate()
        record = {"tree": newick, "alignments": alignments, "cases": {}}
    for name, alignment, model, options, settings in cases():
        if only and name not in only:
            continue
        output = run_codeml(record["tree"], record["alignments"][alignment], MODELS[model] | settings)
        found = answers(*output, model, options)
        record["cases"][name] = {"alignment": alignment, "model": model, "options": options, **found}
        print(name, found["lnL"], flush=True)
    text = json.dumps(record, indent=1)
    RECORD.write_text(re.sub(r"\[[^]]*\]", lambda sites: "".join(sites[0].split()), text) + "\n")


if __name__ == "__main__":
    main()
