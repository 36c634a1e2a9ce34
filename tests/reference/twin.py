"""The codon likelihood and BEB as literal transcriptions of their definitions.

A tree is nested `Node`s, and an alignment a dict of strings. Nothing here imports jaxbeb.
"""

import itertools
import math
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
from scipy import optimize, stats
from scipy.linalg import expm

ALL_CODONS = ["".join(bases) for bases in itertools.product("TCAG", repeat=3)]
AMINO_ACID = dict(zip(ALL_CODONS, "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG", strict=True))
CODONS = [codon for codon in ALL_CODONS if AMINO_ACID[codon] != "*"]
IUPAC = {"Y": "TC", "R": "AG", "M": "CA", "K": "TG", "S": "CG", "W": "TA", "N": "TCAG", "-": "TCAG", "?": "TCAG"}
EQUAL = np.full(61, 1 / 61)


@dataclass
class Node:
    name: str = ""
    length: float = 0.0
    label: int = 0
    children: list = field(default_factory=list)

    def walk(self):
        yield self
        for child in self.children:
            yield from child.walk()

    def branches(self):
        return list(self.walk())[1:]

    def tips(self):
        return [node for node in self.walk() if not node.children]

    def newick(self):
        inner = ",".join(f"{c.newick()}{f' #{c.label}' if c.label else ''}:{c.length!r}" for c in self.children)
        return f"({inner})" if self.children else self.name


def split(sequence):
    return [sequence[i : i + 3] for i in range(0, len(sequence), 3)]


def base_frequencies(sequences):
    """[3, 4], by codon position. For alignments with whole codons missing, but no other ambiguity."""
    cells = [codon for sequence in sequences.values() for codon in split(sequence) if codon != "---"]
    return np.array([[sum(cell[k] == base for cell in cells) for base in "TCAG"] for k in range(3)]) / len(cells)


def product_of(bases):
    """The sense codons' frequencies, in proportion to the product of their bases'."""
    weights = np.array([math.prod(bases[k]["TCAG".index(base)] for k, base in enumerate(c)) for c in CODONS])
    return weights / weights.sum()


def f3x4(sequences):
    return product_of(base_frequencies(sequences))


def marginals_of(pi):
    """[3, 4]: the frequency of each base at each position."""
    return np.array([[pi @ [codon[k] == base for codon in CODONS] for base in "TCAG"] for k in range(3)])


def cf3x4(observed):
    """The tables [3, 4] whose product has the `observed` marginals, found as the root of nine equations."""

    def tables(logits):
        weights = np.exp(np.column_stack([logits.reshape(3, 3), np.zeros(3)]))
        return weights / weights.sum(1, keepdims=True)

    def errors(logits):
        return (marginals_of(product_of(tables(logits))) - observed)[:, :3].ravel()

    return tables(optimize.root(errors, np.zeros(9), tol=1e-13).x)


def _single_changes():
    for (i, a), (j, b) in itertools.product(enumerate(CODONS), repeat=2):
        changes = [{x, y} for x, y in zip(a, b, strict=True) if x != y]
        if len(changes) == 1:
            yield i, j, changes[0] in ({"T", "C"}, {"A", "G"}), AMINO_ACID[a] == AMINO_ACID[b]


CHANGES = list(_single_changes())


def rate_matrix(kappa, omega, pi):
    q = np.zeros((61, 61))
    for i, j, transition, synonymous in CHANGES:
        q[i, j] = pi[j] * (kappa if transition else 1) * (1 if synonymous else omega)
    return q - np.diag(q.sum(1))


def transition_function(kappa, pi, omegas, mean_omegas):
    """node -> P for the branch above it, in a class with these omegas (one per label)."""
    generators = [
        rate_matrix(kappa, omega, pi) / -(pi @ np.diag(rate_matrix(kappa, mean, pi)))
        for omega, mean in zip(omegas, mean_omegas, strict=True)
    ]
    return lambda node: expm(generators[node.label if len(generators) > 1 else 0] * node.length)


@cache
def tip_vector(cell):
    return [all(base in IUPAC.get(symbol, symbol) for base, symbol in zip(c, cell, strict=True)) for c in CODONS]


def site_log_likelihoods(tree, sequences, kappa, pi, omegas, mean_omegas):
    return pruned(tree, sequences, pi, transition_function(kappa, pi, omegas, mean_omegas))


def pruned(tree, sequences, pi, transitions):
    """Each site's log-likelihood, where `transitions(node)` is P for the branch above it."""

    def below(node):
        if not node.children:
            cells = split(sequences[node.name])
            vectors = {cell: tip_vector(cell) for cell in set(cells)}
            return np.array([vectors[cell] for cell in cells], float), 0.0
        partial, log_scale = 1.0, 0.0
        for child in node.children:
            vectors, child_scale = below(child)
            partial = partial * (vectors @ transitions(child).T)
            largest = np.maximum(partial.max(1), 1e-300)
            partial, log_scale = partial / largest[:, None], log_scale + child_scale + np.log(largest)
        return partial, log_scale

    partial, log_scale = below(tree)
    return np.log(np.maximum(partial @ pi, 1e-300)) + log_scale


def site_classes(model, p0=None, p1=None, p=None, q=None, **omega):
    """[(proportion, [omega for each label])], from the tables of the paper and of codeml's manual."""
    w0, w1, w2 = omega.get("omega0"), omega.get("omega1", 1.0), omega.get("omega2")
    if model in ("M0", "M0-null"):
        return [(1.0, [omega["omega"]])]
    if model in ("branch", "free-ratio"):
        return [(1.0, [value for name, value in omega.items() if name.startswith("omega")])]
    if model in ("M1a", "M3-2"):
        return [(p0, [w0]), (1 - p0, [w1])]
    if model in ("M2a", "M2a-rel", "M3"):
        return [(p0, [w0]), (p1, [w1]), (1 - p0 - p1, [w2])]
    if model in ("A", "A-null", "B"):
        p2a, p2b = (1 - p0 - p1) * p0 / (p0 + p1), (1 - p0 - p1) * p1 / (p0 + p1)
        return [(p0, [w0, w0]), (p1, [w1, w1]), (p2a, [w0, w2]), (p2b, [w1, w2])]
    if model in ("C", "D"):
        by_type = [omega[name] for name in ("omega2", "omega3", "omega4") if name in omega]
        return [(p0, [w0] * len(by_type)), (p1, [w1] * len(by_type)), (1 - p0 - p1, by_type)]
    medians = [stats.beta.ppf((k + 0.5) / 10, p, q) for k in range(10)]
    if model == "M7":
        return [(0.1, [median]) for median in medians]
    assert model in ("M8", "M8a")
    return [(p0 / 10, [median]) for median in medians] + [(1 - p0, [omega["omega_s"]])]


def means(classes):
    return sum(proportion * np.array(omegas) for proportion, omegas in classes)


def joint_by_class(tree, sequences, kappa, pi, classes):
    """[classes, sites]: log of proportion times likelihood."""
    with np.errstate(divide="ignore"):
        return np.array(
            [
                np.log(max(proportion, 0)) + site_log_likelihoods(tree, sequences, kappa, pi, omegas, means(classes))
                for proportion, omegas in classes
            ]
        )


def log_likelihood(tree, sequences, kappa, pi, classes):
    return np.logaddexp.reduce(joint_by_class(tree, sequences, kappa, pi, classes), 0).sum()


def hky(kappa):
    """The exchange rates, relative to that between A and G."""
    return {"AG": 1.0, "CT": 1.0} | dict.fromkeys(["AC", "AT", "CG", "GT"], 1 / kappa)


def _all_changes():
    for (i, a), (j, b) in itertools.permutations(enumerate(CODONS), 2):
        changed = [(k, "".join(sorted(a[k] + b[k])), "TCAG".index(b[k])) for k in range(3) if a[k] != b[k]]
        yield i, j, changed


ALL_CHANGES = list(_all_changes())  # (from, to, [(position, pair of bases, new base)])
SYNONYMOUS = np.array([[AMINO_ACID[a] == AMINO_ACID[b] for b in CODONS] for a in CODONS])


@dataclass
class Process:
    """Substitution with GTR, multiple hits and site rates, as in HyPhy's MG94xREV and BUSTED-S."""

    pi: np.ndarray
    theta: dict  # by pair of bases
    double: float = 0.0
    triple: float = 0.0
    site_rates: tuple = ((1.0, 1.0),)  # (share, rate), on any scale
    bases: np.ndarray | None = None  # [3, 4], if a rate follows the new bases rather than the new codon
    selection: bool = False  # whether it has the fixation factor of Yang and Nielsen (2008)

    @cached_property
    def _neutral(self):
        q = np.zeros((61, 61))
        fitness = np.log(self.pi / product_of(self.bases)) if self.selection else np.zeros(61)
        for i, j, changed in ALL_CHANGES:
            rate = (1.0, self.double, self.triple)[len(changed) - 1]
            for position, pair, new_base in changed:
                rate *= self.theta[pair] * (1.0 if self.bases is None else self.bases[position][new_base])
            if advantage := fitness[j] - fitness[i]:
                rate *= advantage / -math.expm1(-advantage)
            q[i, j] = rate * self.pi[j] if self.bases is None else rate
        return q

    def rate_matrix(self, omega):
        q = self._neutral * np.where(SYNONYMOUS, 1.0, omega)
        return q - np.diag(q.sum(1))

    def generator(self, omega, mean_omega):
        """In the unit of time in which the mean site has one substitution, however many bases that changes."""
        return self.rate_matrix(omega) / -(self.pi @ np.diag(self.rate_matrix(mean_omega)))

    def site_log_likelihoods(self, tree, sequences, omegas, mean_omegas):
        """In one class of omegas, summed over the site rates."""
        generators = list(map(self.generator, omegas, mean_omegas))
        mean_rate = sum(share * rate for share, rate in self.site_rates)

        def at_rate(rate):
            def transitions(node):
                return expm(generators[node.label if len(generators) > 1 else 0] * node.length * rate / mean_rate)

            return pruned(tree, sequences, self.pi, transitions)

        return np.logaddexp.reduce([math.log(share) + at_rate(rate) for share, rate in self.site_rates], 0)

    def joint_by_class(self, tree, sequences, classes):
        """[classes, sites]: log of proportion times likelihood."""
        return np.array(
            [
                math.log(proportion) + self.site_log_likelihoods(tree, sequences, omegas, means(classes))
                for proportion, omegas in classes
            ]
        )

    def by_site(self, tree, sequences, classes):
        return np.logaddexp.reduce(self.joint_by_class(tree, sequences, classes), 0)


def process_of(values, pi, bases=None, selection=False):
    """The process with these parameters, named as in the manual."""
    theta = hky(values["kappa"]) if "kappa" in values else {pair: values.get(f"theta_{pair}", 1.0) for pair in hky(1)}
    shares, rates = [], [1.0]
    while f"rate_ratio{len(shares)}" in values:
        rates.append(rates[-1] / values[f"rate_ratio{len(shares)}"])
        shares.append(values[f"rate_p{len(shares)}"])
    site_rates = tuple(zip([*shares, 1 - sum(shares)], rates, strict=True))
    hits = values.get("double_hits", 0.0), values.get("triple_hits", 0.0)
    return Process(pi, theta, *hits, site_rates, bases, selection)


def triangle(d):
    for m in range(d * d):
        i = math.isqrt(m)
        j = m - i * i
        yield (1 + j // 2 * 3 + j % 2) / (3 * d), (1 + (d - 1 - i) * 3 + j % 2) / (3 * d)


def beb_grid(model, d, top=11.0, p0_density=lambda p0: 1.0):
    """(parameter values, prior weight, classes) for every point of the paper's grid."""
    u = [(k + 0.5) / d for k in range(d)]
    selected = [1 + (top - 1) * x for x in u]
    if model in ("M2a", "A"):
        for (p0, p1), w0, w2 in itertools.product(triangle(d), u, selected):
            yield {"omega0": w0, "omega2": w2}, 1.0, site_classes(model, p0, p1, omega0=w0, omega2=w2)
    elif model in ("C", "D"):
        axes = {"omega0": u, "omega2": [3 * x for x in u], "omega3": [3 * x for x in u]}
        axes |= {"omega1": [0.01 + 1.49 * x for x in u]} if model == "D" else {}
        for (p0, p1), *omegas in itertools.product(triangle(d), *axes.values()):
            values = dict(zip(axes, omegas, strict=True))
            yield values, 1.0, site_classes(model, p0, p1, **values)
    else:
        for p0, p, q, ws in itertools.product(u, [2 * x for x in u], [2 * x for x in u], selected):
            masses = np.diff(stats.beta.cdf(np.linspace(0, 1, d + 1), p, q))
            classes = [(p0 * mass, [x]) for mass, x in zip(masses, u, strict=True)] + [(1 - p0, [ws])]
            yield {"p0": p0, "p": p, "q": q, "omega_s": ws}, p0_density(p0), classes


def beb(tree, sequences, kappa, pi, mean_omegas, grid):
    return beb_of(lambda omegas: site_log_likelihoods(tree, sequences, kappa, pi, omegas, mean_omegas), grid)


def beb_of(log_likelihoods_at, grid):
    """Equations 4 to 6 and 10: class posteriors [classes, sites], mean and SD of omega, marginals, log f(X)."""
    known, points = {}, []
    for values, prior, classes in grid:
        for _, omegas in classes:
            if tuple(omegas) not in known:
                known[tuple(omegas)] = np.exp(log_likelihoods_at(omegas))
        joint = np.array([proportion * known[tuple(omegas)] for proportion, omegas in classes])
        last_omegas = np.array([omegas[-1] for _, omegas in classes])
        points.append((values, prior, np.log(joint.sum(0)).sum(), joint / joint.sum(0), last_omegas))
    log_total = np.logaddexp.reduce([math.log(prior) + value for _, prior, value, _, _ in points])
    posterior, mean, square, marginals = 0, 0, 0, {}
    for values, prior, value, conditional, omegas in points:
        weight = prior * math.exp(value - log_total)
        posterior += weight * conditional
        mean += weight * omegas @ conditional
        square += weight * omegas**2 @ conditional
        for name, at in values.items():
            marginal = marginals.setdefault(name, {})
            marginal[at] = marginal.get(at, 0) + weight
    log_marginal = log_total - math.log(sum(point[1] for point in points))
    return posterior, mean, np.sqrt(square - mean**2), marginals, log_marginal
