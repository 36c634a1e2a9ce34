"""Compare the simulator with theory and with PAML's evolver: python -m scripts.check_simulator

Needs paml-evolver on the PATH (apt-get install paml). Debian builds it for one omega, so a mixture is put together
from a run for each class, with the branches scaled by that class's rate. Each row's p-values should look uniform.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import stats

import jaxbeb
from tests.helpers import twin_tree, with_lengths
from tests.reference import twin
from tests.reference.simulate import random_frequencies

TREE = "((a:0.1,b:0.2):0.12,c:0.3,d:0.9);"
CODONS, KAPPA = 200_000, 3.0
CASES = {
    "M0": {"omega": 0.3},
    "M2a": {"p0": 0.6, "p1": 0.3, "omega0": 0.05, "omega2": 5.0},
    "M8": {"p0": 0.9, "p": 0.4, "q": 1.2, "omega_s": 3.0},
}
ALL_CODONS = [a + b + c for a in "TCAG" for b in "TCAG" for c in "TCAG"]


def evolver_columns(rng, pi, classes):
    def rate(omega):
        return -pi @ np.diag(twin.rate_matrix(KAPPA, omega, pi))

    tree, columns, by_codon = twin_tree(TREE), [], dict(zip(twin.CODONS, pi, strict=True))
    for count, (_, (omega,)) in zip(rng.multinomial(CODONS, [share for share, _ in classes]), classes, strict=True):
        scaled = with_lengths(
            tree, [node.length * rate(omega) / rate(twin.means(classes)[0]) for node in tree.branches()]
        )
        settings = [0, 2 * rng.integers(10**8) + 1, f"4 {count} 1", -1, scaled.newick() + ";", omega, KAPPA]
        settings += [*(f"{by_codon.get(codon, 0):.12f}" for codon in ALL_CODONS), 0]
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "settings").write_text("".join(f"{line}\n" for line in settings))
            subprocess.run(
                ["paml-evolver", "6", "settings"],
                cwd=folder,
                capture_output=True,
                stdin=subprocess.DEVNULL,
                check=False,
            )
            lines = [line.split() for line in Path(folder, "mc.paml").read_text().splitlines()]
        rows = {words[0]: words[1:] for words in lines if len(words) > 2}
        columns += zip(*(rows[name] for name in "abcd"), strict=True)
    return Counter(columns)


def against_sample(ours, theirs):
    """Patterns seen under 20 times are pooled by how many codons they have."""
    both, cells = ours + theirs, {}
    for side, sample in enumerate((ours, theirs)):
        for pattern, count in sample.items():
            cells.setdefault(pattern if both[pattern] >= 20 else len(set(pattern)), [0, 0])[side] += count
    return stats.chi2_contingency(list(cells.values())).pvalue


def against_theory(sample, pi, classes, patterns):
    sequences = {name: "".join(row) for name, row in zip("abcd", zip(*patterns, strict=True), strict=True)}
    expected = CODONS * np.exp(twin.joint_by_class(twin_tree(TREE), sequences, KAPPA, pi, classes)).sum(0)
    observed = np.array([sample[pattern] for pattern in patterns])
    return stats.chisquare(*(np.append(counts, CODONS - counts.sum()) for counts in (observed, expected))).pvalue


def main():
    rng, lowest = np.random.default_rng(1), 1.0
    print("| Model | Patterns | p against theory | p against evolver |\n|---|---|---|---|")
    for seed, (model, values) in enumerate(CASES.items()):
        pi, classes = random_frequencies(rng), twin.site_classes(model, **values)
        options = {"parameters": values | {"kappa": KAPPA}, "frequencies": pi.tolist(), "codons": CODONS, "seed": seed}
        rows = jaxbeb.simulate(tree=TREE, model=model, **options).genes[0].sequences
        ours, theirs = (
            Counter(zip(*(twin.split(rows[n]) for n in "abcd"), strict=True)),
            evolver_columns(rng, pi, classes),
        )
        common = [pattern for pattern, count in theirs.items() if count >= 10]  # chosen without looking at ours
        p_values = against_theory(ours, pi, classes, common), against_sample(ours, theirs)
        print(f"| {model} | {len(common)} | {p_values[0]:.2f} | {p_values[1]:.2f} |", flush=True)
        lowest = min(lowest, *p_values)
    sys.exit(bool(lowest < 0.001))


if __name__ == "__main__":
    main()
