"""Random trees and codon alignments."""

import numpy as np

from tests.reference.twin import CODONS, EQUAL, Node, means, transition_function


def random_tree(rng, n_tips, total_length, shape="random"):
    """Unrooted and binary, with exponential branch lengths. The other shapes are "ladder" and "balanced"."""
    end = {"random": None, "ladder": -1, "balanced": 0}[shape]
    nodes = [Node(f"t{index + 1}") for index in range(n_tips)]
    while len(nodes) > 3:
        pair = [nodes.pop(rng.integers(len(nodes)) if end is None else end) for _ in range(2)]
        nodes.append(Node(children=pair))
    tree = Node(children=nodes)
    lengths = rng.exponential(size=len(tree.branches()))
    for node, length in zip(tree.branches(), lengths * total_length / lengths.sum(), strict=True):
        node.length = float(length)
    return tree


def random_frequencies(rng):
    bases = rng.dirichlet([8] * 4, size=3)
    weights = np.array([np.prod([bases[k, "TCAG".index(base)] for k, base in enumerate(c)]) for c in CODONS])
    return weights / weights.sum()


def evolve(rng, tree, n_codons, classes, kappa=2.5, pi=EQUAL):
    """The tips' sequences, and the class of each site."""
    site_class = rng.choice(len(classes), n_codons, p=[proportion for proportion, _ in classes])
    transitions = [transition_function(kappa, pi, omegas, means(classes)) for _, omegas in classes]
    sequences, pending = {}, [(tree, rng.choice(61, n_codons, p=pi))]
    while pending:
        node, states = pending.pop()
        if not node.children:
            sequences[node.name] = "".join(CODONS[state] for state in states)
        for child in node.children:
            cumulative = np.array([matrix(child) for matrix in transitions]).cumsum(-1)[site_class, states]
            pending.append((child, np.minimum((cumulative < rng.random((n_codons, 1))).sum(1), 60)))
    return {tip.name: sequences[tip.name] for tip in tree.tips()}, site_class


def write_gene(folder, tree, sequences):
    """The paths of a FASTA and a Newick file."""
    alignment, newick = folder / "gene.fasta", folder / "gene.nwk"
    alignment.write_text("".join(f">{name}\n{row}\n" for name, row in sequences.items()), encoding="utf-8")
    newick.write_text(tree.newick() + ";\n", encoding="utf-8")
    return alignment, newick


def hard_gene(seed):
    """(tree, sequences) of a small gene whose likelihood tends to have several optima.

    The tree may be nearly without changes or saturated, it may not be the true one, and its root may lie between
    the foreground and the background.
    """
    rng = np.random.default_rng([seed, 2])
    tree = random_tree(rng, rng.integers(4, 10), total_length=np.exp(rng.uniform(np.log(0.3), np.log(25))))
    if rng.random() < 0.25:
        foreground, *others = tree.children
        tree.children = [foreground, Node(length=foreground.length, children=others)]
    else:
        foreground = tree.branches()[rng.integers(len(tree.branches()))]
    for node in foreground.walk() if rng.random() < 0.4 else [foreground]:
        node.label = 1
    n_classes = rng.integers(1, 5)
    background = np.exp(rng.normal(-1, 1.7, n_classes))
    on_foreground = np.where(rng.random(n_classes) < 0.5, background, np.exp(rng.normal(0.5, 1.7, n_classes)))
    classes = list(zip(rng.dirichlet([0.8] * n_classes), np.column_stack([background, on_foreground]), strict=True))
    sequences, _ = evolve(rng, tree, rng.integers(15, 100), classes, rng.uniform(1, 6), random_frequencies(rng))
    if rng.random() < 0.35:
        sequences = dict(zip(rng.permutation(list(sequences)).tolist(), sequences.values(), strict=True))
    for node in tree.branches():
        node.length = round(node.length, 3)
    return tree, sequences
