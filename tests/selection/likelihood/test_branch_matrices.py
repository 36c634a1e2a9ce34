"""Other ways to make the branches' matrices: a generator with changes of several bases, and a mixture of matrices."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.linalg import expm

from jaxbeb.core.arrays import padded
from jaxbeb.selection.likelihood import chain, pruning, wide_pruning
from jaxbeb.selection.likelihood.chain import Chain
from jaxbeb.selection.likelihood.differentiable import chain_log_likelihoods
from jaxbeb.selection.likelihood.generators import AnyChanges, SingleChanges
from jaxbeb.selection.likelihood.transitions import Exponentials, one_matrix
from jaxbeb.selection.simulate.evolution import SITES, Branches, evolve
from tests.helpers import gene_of
from tests.reference import simulate, twin

SENSE = np.flatnonzero(np.isin(twin.ALL_CODONS, twin.CODONS))
PI = simulate.random_frequencies(np.random.default_rng(0))
# One for each label
DENSE = np.array([twin.Process(PI, twin.hky(2.0), 0.3, 0.1).rate_matrix(omega) for omega in (0.4, 3.0)])


def with_stops(array):
    """A [61] vector or [..., 61, 61] matrices of the twin's, with zeros for the stop codons."""
    spread = np.eye(64)[SENSE]
    return array @ spread if array.ndim == 1 else spread.T @ array @ spread


@pytest.fixture(scope="module")
def case():
    """(tree, sequences, gene, plan), with two labels, ambiguity, and a branch whose matrix must be squared."""
    rng = np.random.default_rng(1)
    tree = simulate.random_tree(rng, 5, 3.0)
    tree.branches()[1].label = tree.branches()[4].label = 1
    tree.branches()[2].length = 15.0
    sequences, _ = simulate.evolve(rng, tree, 20, [(1.0, [0.5])], pi=PI)
    sequences["t1"] = "ACN---" + sequences["t1"][6:]
    gene = gene_of(tree, sequences)
    return tree, sequences, gene, gene.plan(gene.tree.labels, min_blocks=64)


@pytest.fixture(autouse=True)
def _in_double_precision():
    with jax.enable_x64(True):
        yield


def test_a_dense_generators_matrices_are_its_exponentials(case):
    tree, _, gene, plan = case
    generators = AnyChanges(with_stops(DENSE))
    store, _, saved = map(np.zeros, chain.workspace_shapes(pruning, Exponentials, plan))
    branches = Exponentials(generators, padded(gene.tree.lengths, plan.block_capacity))
    store = np.asarray(jax.jit(Exponentials.fill)(branches, store, saved, plan)[0])
    for branch, node in enumerate(tree.branches()):
        (block,) = np.flatnonzero(plan.branch_of_block == branch)
        np.testing.assert_allclose(store[block].T, expm(with_stops(DENSE[node.label]) * node.length), atol=1e-13)
    np.testing.assert_allclose(jax.jit(one_matrix)(generators, 7.0).T, expm(with_stops(DENSE[0]) * 7.0), atol=1e-13)


def test_a_dense_matrix_cannot_take_the_path_for_single_changes():
    with pytest.raises(TypeError, match="reshape"):
        jax.eval_shape(one_matrix, SingleChanges(with_stops(DENSE)), 1.0)


def value_and_gradient(passes, branches, gene, plan):
    def total(branches):
        by_pattern = chain_log_likelihoods(passes, Chain(branches, with_stops(PI)), plan)
        return by_pattern[gene.patterns.of_site].sum()

    return jax.device_get(jax.jit(jax.value_and_grad(total))(branches))


def central_difference(function, step=1e-6):
    return (function(step) - function(-step)) / (2 * step)


@pytest.mark.parametrize("passes", [pruning, wide_pruning], ids=["fast", "wide"])
def test_a_dense_generators_likelihood_and_gradient_are_the_twins(passes, case):
    tree, sequences, gene, plan = case
    branches = Exponentials(AnyChanges(with_stops(DENSE)), padded(gene.tree.lengths, plan.block_capacity))
    value, gradient = value_and_gradient(passes, branches, gene, plan)

    def twins(generators, lengths):
        length_of = {id(node): length for node, length in zip(tree.branches(), lengths, strict=True)}
        return twin.pruned(tree, sequences, PI, lambda node: expm(generators[node.label] * length_of[id(node)])).sum()

    lengths = gene.tree.lengths
    assert value == pytest.approx(twins(DENSE, lengths), abs=1e-9)
    other = np.array([twin.Process(PI, twin.hky(1.0), 1.0, 0.7).rate_matrix(omega) for omega in (2.0, 0.1)])
    by_generator = central_difference(lambda step: twins(DENSE + step * other, lengths))
    assert np.vdot(gradient.generators.rates, with_stops(other)) == pytest.approx(by_generator, rel=1e-6)
    stretch = np.random.default_rng(2).normal(size=len(lengths))
    by_length = central_difference(lambda step: twins(DENSE, lengths + step * stretch))
    assert gradient.lengths[: len(lengths)] @ stretch == pytest.approx(by_length, rel=1e-6)


class TwoMatrices(NamedTuple):
    """On each branch, a site takes the first matrix with probability `share`, and otherwise the second."""

    share: jax.Array
    matrices: jax.Array  # [2, blocks, 64, 64], by branch

    @staticmethod
    def saved_shape(plan):
        return ()

    def fill(self, store, saved, plan):
        mixed = self.share * self.matrices[0] + (1 - self.share) * self.matrices[1]
        blocks = jnp.arange(plan.block_capacity)
        holds_matrix = (blocks >= plan.label_blocks[0]) & (blocks < plan.label_blocks[-1])
        return jnp.where(holds_matrix[:, None, None], mixed[plan.branch_of_block].mT, store), saved

    def pull_back(self, adjoint, saved, plan):
        return jax.vjp(lambda own: own.fill(adjoint, saved, plan)[0], self)[1](adjoint)[0]


def test_pruning_takes_a_mixture_of_matrices_on_each_branch(case):
    tree, sequences, gene, plan = case
    matrices = np.tile(np.eye(64), (2, plan.block_capacity, 1, 1))
    for branch, node in enumerate(tree.branches()):
        matrices[:, branch] = expm(with_stops(DENSE) * node.length)
    value, gradient = value_and_gradient(pruning, TwoMatrices(0.3, matrices), gene, plan)

    def twins(share):
        return twin.pruned(
            tree, sequences, PI, lambda node: np.tensordot([share, 1 - share], expm(DENSE * node.length), 1)
        ).sum()

    assert value == pytest.approx(twins(0.3), abs=1e-9)
    assert gradient.share == pytest.approx(central_difference(lambda step: twins(0.3 + step)), rel=1e-6)


def test_the_simulator_makes_changes_of_several_bases():
    start, length = twin.ALL_CODONS.index("ACG"), 2.0
    one_branch = Branches(np.zeros(1, np.int32), np.zeros(1, np.int32), np.array([length]), np.int32(1))
    run = partial(evolve, generators=AnyChanges(with_stops(DENSE)), frequencies=np.eye(64)[start], branches=one_branch)
    seeds = np.arange(80, dtype=np.uint32).reshape(40, 2)
    ends = np.asarray(jax.jit(jax.vmap(run))(seeds))[:, 1]
    expected = 40 * SITES * expm(with_stops(DENSE[0]) * length)[start]
    assert (np.abs(np.bincount(ends.ravel(), minlength=64) - expected) <= 4.5 * np.sqrt(np.abs(expected))).all()
