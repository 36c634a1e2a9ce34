"""Simulate genes base by base, under processes that none of jaxbeb's models contains. None adapts the protein."""

from dataclasses import dataclass

import numpy as np

from jaxbeb.core.genetic_code import BASES, find_genetic_code
from jaxbeb.core.tree import random_tree

AMINO_ACIDS = find_genetic_code(1).amino_acids
T, C, A, G = range(4)
KAPPA = 3.0
PLACES = 16, 4, 1  # of a codon's bases in its number
FOREGROUND = "t1"


@dataclass(frozen=True)
class Process:
    cpg: float = 1.0  # the factor on transitions in a CpG, which may span two codons
    conversion: float = 0.0  # 4 N b, the strength of GC-biased gene conversion on the foreground
    converted_share: float = 1.0  # of the gene, in one tract
    constrained_synonymous: float = 0.0  # the share of sites whose synonymous changes are ten times rarer
    preference_sd: float = 0.0  # of each site's own scaled fitness for each amino acid; it replaces omega
    errors: float = 0.0  # the share of the foreground sequence's bases that are miscalled
    swapped_tips: int = 0  # pairs that change places in the tree that is given to jaxbeb
    tips: int = 12
    codons: int = 400
    mean_length: float = 0.15  # of a branch, in mutations per base


def fixation(advantage):
    """Relative to a neutral mutation's chance."""
    return 1.0 if abs(advantage) < 1e-9 else advantage / -np.expm1(-advantage)


class Gene:
    """What is particular to one gene's sites."""

    def __init__(self, process, rng):
        self.process = process
        self.rng = rng
        count = process.codons
        self.omegas = rng.choice([0.1, 1.0], count, p=[0.7, 0.3])
        self.synonymous = np.where(rng.random(count) < process.constrained_synonymous, 0.1, 1.0)
        self.fitness = [
            dict(zip(sorted(set(AMINO_ACIDS)), rng.normal(0, process.preference_sd, 21), strict=True))
            for _ in range(count)
        ]
        length = round(process.converted_share * count)
        start = rng.integers(count - length + 1)
        self.tract = range(start, start + length)

    def root(self):
        """Codons near the equilibrium of selection. Those that mutation favours come with the burn-in."""
        weights = np.array([[np.exp(own[letter]) * (letter != "*") for letter in AMINO_ACIDS] for own in self.fitness])
        codons = [self.rng.choice(64, p=row / row.sum()) for row in weights]
        bases = [codon // place % 4 for codon in codons for place in PLACES]
        return self.evolved(bases, 1.0, on_foreground=False)

    def rate(self, bases, place, new, on_foreground):
        """Of the change of one base to `new`, relative to a neutral transversion."""
        old = bases[place]
        site, position = divmod(place, 3)
        before = sum(base * weight for base, weight in zip(bases[3 * site : 3 * site + 3], PLACES, strict=True))
        was, becomes = AMINO_ACIDS[before], AMINO_ACIDS[before + (new - old) * PLACES[position]]
        if becomes == "*":
            return 0.0
        rate = KAPPA if old // 2 == new // 2 else 1.0
        is_c_of_cpg = (old, new) == (C, T) and bases[place + 1 : place + 2] == [G]
        is_g_of_cpg = (old, new) == (G, A) and place > 0 and bases[place - 1] == C
        if is_c_of_cpg or is_g_of_cpg:
            rate *= self.process.cpg
        # Conversion acts as selection does, so it can fix a change that selection alone would not.
        advantage = self.fitness[site][becomes] - self.fitness[site][was]
        if on_foreground and site in self.tract:
            advantage += self.process.conversion * ((new in (C, G)) - (old in (C, G)))
        rate *= fixation(advantage)
        if was == becomes:
            return rate * self.synonymous[site]
        return rate if self.process.preference_sd else rate * self.omegas[site]

    def evolved(self, bases, length, on_foreground):
        """The sequence at the end of a branch: changes are proposed at the highest rate, and thinned."""
        process = self.process
        highest = KAPPA * process.cpg * fixation(process.conversion * on_foreground + 6 * process.preference_sd)
        count = self.rng.poisson(3 * highest * len(bases) * length / (2 + KAPPA))
        places = self.rng.integers(len(bases), size=count).tolist()
        steps = self.rng.integers(1, 4, size=count).tolist()
        bases = list(bases)
        for place, step, level in zip(places, steps, (highest * self.rng.random(count)).tolist(), strict=True):
            new = (bases[place] + step) % 4
            if level < self.rate(bases, place, new, on_foreground):
                bases[place] = new
        return bases

    def miscalled(self, bases):
        """With random errors, other than those that would make a stop codon."""
        bases = list(bases)
        for place in np.flatnonzero(self.rng.random(len(bases)) < self.process.errors).tolist():
            new = (bases[place] + self.rng.integers(1, 4)) % 4
            if self.rate(bases, place, new, on_foreground=False):
                bases[place] = new
        return bases


def simulate(process, rng):
    """An alignment as FASTA, and its tree as Newick with the foreground labelled."""
    gene = Gene(process, rng)
    tree = random_tree(process.tips, process.mean_length, rng)
    foreground = tree.names.index(FOREGROUND)
    tree.labels[foreground - 1] = 1
    tree.lengths[foreground - 1] = 1.5 * process.mean_length
    sequences = [gene.root()]
    for node in range(1, len(tree.parents)):
        sequences.append(gene.evolved(sequences[tree.parents[node]], tree.lengths[node - 1], node == foreground))
    sequences[foreground] = gene.miscalled(sequences[foreground])

    background = [tip for tip in tree.tips if tip != foreground]
    for first, second in rng.choice(background, (process.swapped_tips, 2), replace=False).tolist():
        sequences[first], sequences[second] = sequences[second], sequences[first]
    fasta = "".join(f">{tree.names[tip]}\n{''.join(BASES[base] for base in sequences[tip])}\n" for tip in tree.tips)
    return fasta, tree.newick()
