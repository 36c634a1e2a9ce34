"""The likelihood of the tips on each side of every branch, by an inside-outside pass in NumPy.

The compiled kernel merges repeated subtrees, so it has nothing that belongs to one branch and one pattern.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxbeb.core.alignment import allowed_codons
from jaxbeb.core.arrays import Floats, Integers
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.mixture import Mixture, crossed
from jaxbeb.selection.likelihood.plan import STATES
from jaxbeb.selection.likelihood.substitution import rate_matrices

_MESSAGE_BYTES = 2**27  # for one chunk; the transition matrices of 2,000 sequences take as much again
_MOST_PATTERNS = 512  # in a chunk, so that the arrays of one node stay in the cache
_MOST_JUMPS = 2.0  # expected in one step of uniformisation; a longer branch is halved, and its matrix squared
_TERMS = 24  # of the Poisson series, whose tail is then below 1e-17
_MOST_FACTORS = 4  # at a node; a product of more could lose a state to underflow, so it is taken in logarithms
_LOG_OF_ZERO = -1e6  # stands in for minus infinity, which cannot be taken out of a sum again
_SMALLEST = np.finfo(float).tiny


class Transitions:
    """The transition matrices of one generator, by uniformisation, which keeps the digits of small probabilities."""

    def __init__(self, generator: Floats) -> None:
        self._pace = max(float(-generator.diagonal().min()), _SMALLEST)
        jump = np.eye(STATES) + generator / self._pace
        self._powers = np.empty((_TERMS, STATES, STATES))
        self._powers[0] = np.eye(STATES)
        for count in range(1, _TERMS):
            np.matmul(self._powers[count - 1], jump.T, out=self._powers[count])

    def backward(self, lengths: Floats) -> Floats:
        """[lengths, lower state, upper state]: each matrix transposed, so that a codon's likelihoods are a row."""
        jumps = self._pace * lengths
        halvings = np.ceil(np.log2(np.maximum(jumps / _MOST_JUMPS, 1.0))).astype(int)
        jumps = jumps / 2.0**halvings
        poisson = np.cumprod(np.column_stack([np.exp(-jumps), jumps[:, None] / np.arange(1, _TERMS)]), 1)
        matrices = np.tensordot(poisson, self._powers, 1)
        for long in np.flatnonzero(halvings):
            matrices[long] = np.linalg.matrix_power(matrices[long], 2 ** int(halvings[long]))
        return matrices


class Partial(NamedTuple):
    """A probability for each pattern and each state of one node, as `values * exp(log_scale)`."""

    values: Floats  # [patterns, 64]
    log_scale: Floats  # [patterns]


class _Tips(NamedTuple):
    """A chunk's cells. Each of the 64 codons is its own kind of cell, and the ambiguous kinds follow."""

    row_of: dict[int, int]  # for each tip
    kinds: Integers  # [sequences, patterns]
    allowed: Floats  # [kinds, 64]; 1 for each codon of positive frequency that the cell could be


class InsideOutside:
    """One site class's partial likelihoods for a chunk of patterns.

    `below` and `rests` are scaled so that `log_scale` is the log-likelihood of those tips alone.
    """

    def __init__(self, gene: Gene, tips: _Tips, frequencies: Floats, backward: Floats, store: Floats) -> None:
        self._children = gene.tree.children
        self._tips = tips
        self._frequencies = frequencies
        self._backward = backward
        self._is_ambiguous = tips.kinds.max(1) >= STATES
        self._no_scale = np.zeros(tips.kinds.shape[1])
        self._messages: dict[int, Partial] = {}
        inner = [node for node in range(len(self._children) - 1, 0, -1) if self._children[node]]
        for node, room in zip(inner, store, strict=True):
            values, log_scale = self.below(node)
            self._messages[node] = Partial(np.matmul(values, backward[node - 1], out=room), log_scale)

    def below(self, node: int) -> Partial:
        """The probability of the tips below a node, given its state."""
        children = self._children[node]
        if not children:
            values = self._tips.allowed[self._tips.kinds[self._tips.row_of[node]]]
            return _normalised(Partial(values, self._no_scale), self._frequencies)
        if len(children) > _MOST_FACTORS:
            return _normalised(_from_logs(self._log_product(children)), self._frequencies)
        return _normalised(_product([self._message(child) for child in children]), self._frequencies)

    def log_likelihoods_below(self, node: int) -> Floats:
        """[patterns], of the tips below a node alone."""
        return (self._messages.get(node) or self.below(node)).log_scale

    def rests(self) -> Iterator[tuple[int, Partial]]:
        """Each node but the root, with the joint probability of its parent's state and all tips not below the node."""
        ones = np.ones(STATES)
        at_root = Partial(np.tile(self._frequencies, (len(self._no_scale), 1)), self._no_scale)
        pending = [(0, at_root)]
        while pending:
            parent, above = pending.pop()
            children = self._children[parent]
            for node, product in zip(children, self._without_each(above, children), strict=True):
                rest = _normalised(product, ones)
                yield node, rest
                if self._children[node]:
                    pending.append((node, self.descended(node, rest)))

    def descended(self, node: int, rest: Partial) -> Partial:
        """A node's rest, jointly with its own state. Times `below`, it is proportional to that state's posterior."""
        return Partial(rest.values @ self._backward[node - 1].T, rest.log_scale)

    def _message(self, node: int) -> Partial:
        """The probability of the tips below a node, given its parent's state."""
        if self._children[node]:
            return self._messages[node]
        row = self._tips.row_of[node]
        by_kind = self._backward[node - 1]
        if self._is_ambiguous[row]:
            by_kind = np.concatenate([by_kind, self._tips.allowed[STATES:] @ by_kind])
        return Partial(by_kind.take(self._tips.kinds[row], 0), self._no_scale)

    def _log_product(self, children: list[int]) -> Floats:
        total = _logs(self._message(children[0]))
        for child in children[1:]:
            total += _logs(self._message(child))
        return total

    def _without_each(self, above: Partial, children: list[int]) -> Iterator[Partial]:
        """For each child, the product of `above` and the other children's messages."""
        if len(children) > _MOST_FACTORS:
            total = _logs(above) + self._log_product(children)
            for child in children:
                yield _from_logs(total - _logs(self._message(child)))
        else:
            messages = [self._message(child) for child in children]
            for place in range(len(children)):
                yield _product([above, *messages[:place], *messages[place + 1 :]])


def _product(factors: Sequence[Partial]) -> Partial:
    values, log_scale = factors[0]
    for factor in factors[1:]:
        values = values * factor.values
        log_scale = log_scale + factor.log_scale
    return Partial(values, log_scale)


def _normalised(partial: Partial, weights: Floats) -> Partial:
    """Rescaled so that each pattern's values sum to 1 under these `weights` [64], unless it is impossible."""
    totals = partial.values @ weights
    with np.errstate(divide="ignore"):
        log_scale = partial.log_scale + np.log(totals)
    return Partial(partial.values * (1 / np.maximum(totals, _SMALLEST))[:, None], log_scale)


def _logs(partial: Partial) -> Floats:
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(partial.values) + partial.log_scale[:, None], _LOG_OF_ZERO)


def _from_logs(logs: Floats) -> Partial:
    peaks = logs.max(1)
    return Partial(np.exp(logs - peaks[:, None]), np.where(peaks > _LOG_OF_ZERO / 2, peaks, -np.inf))


class ClassPass(NamedTuple):
    site_class: int  # among the classes crossed with the site rates
    log_proportion: float
    patterns: slice
    partials: InsideOutside


def class_passes(gene: Gene, labels: Integers, mixture: Mixture) -> Iterator[ClassPass]:
    """The pass of each class that has sites, over each chunk of patterns. Each overwrites the arrays of the last."""
    tree = gene.tree
    row_of = tree.sequence_of_tip(gene.alignment.names)
    n_patterns = len(gene.patterns.counts)
    n_inner = tree.n_branches - len(tree.tips)
    most = int(np.clip(_MESSAGE_BYTES // (8 * STATES * max(n_inner, 1)), 1, _MOST_PATTERNS))
    size = -(-n_patterns // -(-n_patterns // most))  # so that the chunks are even
    store = np.empty((n_inner, size, STATES))
    backward = np.empty((tree.n_branches, STATES, STATES))
    kinds, allowed = _kinds_of_cell(gene)

    for site_class, (proportion, omegas, rate) in enumerate(zip(*crossed(mixture), strict=True)):
        if proportion <= 0:
            continue
        generators, frequencies = rate_matrices(gene.substitution, mixture.rates, omegas, mixture.mean_omegas)
        for label in np.unique(labels):
            transitions = Transitions(generators[label])
            branches = np.flatnonzero(labels == label)
            for some in np.array_split(branches, 1 + len(branches) // _MOST_PATTERNS):
                backward[some] = transitions.backward(rate * mixture.lengths[some])
        for start in range(0, n_patterns, size):
            patterns = slice(start, min(start + size, n_patterns))
            tips = _Tips(row_of, kinds[:, patterns], allowed * (frequencies > 0))
            partials = InsideOutside(gene, tips, frequencies, backward, store[:, : patterns.stop - start])
            yield ClassPass(site_class, float(np.log(proportion)), patterns, partials)


def _kinds_of_cell(gene: Gene) -> tuple[Integers, Floats]:
    """The `kinds` and `allowed` of `_Tips`, for all patterns and before any codon is ruled out by its frequency."""
    cells = np.flatnonzero(np.bincount(gene.patterns.cells.ravel()))
    allowed = allowed_codons(cells, gene.alignment.code)
    is_ambiguous = allowed.sum(1) != 1
    kind_of = np.zeros(cells[-1] + 1, np.uint16)
    kind_of[cells] = np.where(is_ambiguous, STATES - 1 + np.cumsum(is_ambiguous), allowed.argmax(1))
    return kind_of[gene.patterns.cells], np.concatenate([np.eye(STATES), allowed[is_ambiguous]])


class Sides(NamedTuple):
    """Log-likelihoods under a mixture. Each side of a branch is summed over the classes on its own."""

    below: Floats  # [branches, patterns], of the tips below the branch alone
    rest: Floats  # [branches, patterns], of the other tips alone
    whole: Floats  # [patterns], of all


def side_log_likelihoods(gene: Gene, labels: Integers, mixture: Mixture) -> Sides:
    """The log-likelihood of the tips on each side of every branch, and of all, with these `labels` [branches]."""
    shape = (gene.tree.n_branches, len(gene.patterns.counts))
    sides = Sides(np.full(shape, -np.inf), np.full(shape, -np.inf), np.full(shape[1], -np.inf))
    for _, log_proportion, patterns, partials in class_passes(gene, labels, mixture):
        _add(sides.whole[patterns], log_proportion + partials.log_likelihoods_below(0))
        for node, rest in partials.rests():
            _add(sides.below[node - 1, patterns], log_proportion + partials.log_likelihoods_below(node))
            _add(sides.rest[node - 1, patterns], log_proportion + rest.log_scale)
    return sides


def log_likelihoods_without_each_sequence(gene: Gene, labels: Integers, mixture: Mixture) -> Floats:
    """[sequences]: the gene's log-likelihood with each left out, at the same parameters and codon frequencies."""
    row_of = gene.tree.sequence_of_tip(gene.alignment.names)
    by_pattern = np.full(gene.patterns.cells.shape, -np.inf)
    for _, log_proportion, patterns, partials in class_passes(gene, labels, mixture):
        for node, rest in partials.rests():
            if node in row_of:
                _add(by_pattern[row_of[node], patterns], log_proportion + rest.log_scale)
    return by_pattern @ gene.patterns.counts


def _add(log_totals: Floats, log_terms: Floats) -> None:
    np.logaddexp(log_totals, log_terms, out=log_totals)
