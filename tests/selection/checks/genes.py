"""Genes whose signal of selection has a known cause, simulated with the twin's matrices."""

import numpy as np
from scipy.linalg import expm

from tests.helpers import twin_tree
from tests.reference import twin

SHAPE = "((({}:0.3,{}:0.3):0.3,{}:0.4):0.3,({}:0.3,{}:0.3):0.3,(({}:0.3,{}:0.3):0.3,{}:0.4):0.3);"
TREE = SHAPE.format(*"abcdefgh")
WITH_FOREGROUND = SHAPE.format("a #1", *"bcdefgh")
NEUTRAL = [(0.7, 0.1, 0.1), (0.3, 1.0, 1.0)]  # (share, omega, the foreground's omega)
SELECTED = [(0.65, 0.1, 0.1), (0.25, 1.0, 1.0), (0.1, 7.0, 7.0)]


def simulated(seed, classes=NEUTRAL, n_codons=200, site_rates=(1.0,), double=0.0, triple=0.0, newick=WITH_FOREGROUND):
    """Each sequence as a list of codons, and the columns whose omega exceeds 1 on some branch."""
    rng = np.random.default_rng(seed)
    process = twin.Process(twin.EQUAL, twin.hky(2.5), double, triple)
    mean_omega = sum(share * omega for share, omega, _ in classes)
    generators = [[process.generator(omega, mean_omega) for omega in omegas] for _, *omegas in classes]
    class_of_site = rng.choice(len(classes), n_codons, p=[share for share, *_ in classes])
    rate_of_site = rng.choice(site_rates, n_codons)
    sequences = {}
    pending = [(twin_tree(newick), rng.choice(61, n_codons))]
    while pending:
        node, states = pending.pop()
        if not node.children:
            sequences[node.name] = [twin.CODONS[state] for state in states]
        for child in node.children:
            kinds = list(zip(class_of_site, rate_of_site, strict=True))
            matrices = {
                (k, rate): expm(generators[k][child.label] * rate * child.length) for k, rate in sorted(set(kinds))
            }
            cumulative = np.array([matrices[kind][state] for kind, state in zip(kinds, states, strict=True)]).cumsum(1)
            pending.append((child, np.minimum((cumulative < rng.random((n_codons, 1))).sum(1), 60)))
    selected = np.flatnonzero([max(classes[k][1:]) > 1 for k in class_of_site]) + 1
    return dict(sorted(sequences.items())), set(selected.tolist())


def out_of_frame(codons, first, count):
    """With `count` codons from column `first` read one base late. A stop that this makes becomes a gap."""
    bases = "".join(codons)[3 * first - 2 :]
    shifted = [bases[3 * index : 3 * index + 3] for index in range(count)]
    return [*codons[: first - 1], *(c if c in twin.CODONS else "---" for c in shifted), *codons[first - 1 + count :]]


def written(folder, sequences, newick=TREE):
    """The paths of the alignment and the tree."""
    alignment, tree = folder / "gene.fasta", folder / "gene.nwk"
    alignment.write_text("".join(f">{name}\n{''.join(codons)}\n" for name, codons in sequences.items()))
    tree.write_text(newick)
    return alignment, tree
