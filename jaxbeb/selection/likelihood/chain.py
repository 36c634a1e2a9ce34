"""The likelihood of one site class, in two steps: write each branch's matrix into the store, then prune.

The steps know nothing of each other. Any `BranchMatrices` can be the first, and `pruning` or `wide_pruning` the second.
"""

from types import ModuleType
from typing import Any, NamedTuple, Protocol, Self

import jax

from jaxbeb.runtime.loops import write
from jaxbeb.selection.likelihood.plan import STATES, TILE, Plan
from jaxbeb.selection.likelihood.pruning import Messages


class BranchMatrices(Protocol):
    """A named tuple of the arrays that decide every branch's transition matrix, with the two passes that make them."""

    @staticmethod
    def saved_shape(plan: Plan) -> tuple[int, ...]:
        """The shape of what `fill` leaves for `pull_back`."""

    def fill(self, store: jax.Array, saved: jax.Array, plan: Plan) -> tuple[jax.Array, jax.Array]:
        """The store with a transposed matrix in each of `plan.label_blocks`, and `saved` with its new contents.

        Block b is for branch `plan.branch_of_block[b]`. The branch past the tree's last must get the identity.
        """

    def pull_back(self, adjoint: jax.Array, saved: jax.Array, plan: Plan) -> Self:
        """The gradient in these arrays, given that in the matrices, which `adjoint` holds in the same blocks."""


class Chain(NamedTuple):
    """A reversible Markov chain on a tree."""

    branches: BranchMatrices
    frequencies: jax.Array  # [64]; stationary on every branch


class Workspace(NamedTuple):
    """What the forward pass leaves for the reverse one. Callers donate it, which avoids page faults."""

    store: Any  # [blocks, 64, 64]
    log_scales: Any  # as in `Messages`
    saved: Any  # by the `BranchMatrices`


def workspace_shapes(passes: ModuleType, branches: type[BranchMatrices], plan: Plan) -> tuple[tuple[int, ...], ...]:
    """The shape of each field. Unless a pass resumes, their contents do not matter: it writes all that it reads."""
    return (plan.block_capacity, TILE, STATES), passes.scales_shape(plan), branches.saved_shape(plan)


def forward(passes: ModuleType, chain: Chain, plan: Plan, workspace: Workspace) -> tuple[jax.Array, Workspace]:
    """The log-likelihood of each pattern, padded; minus infinity where it is impossible."""
    store = write(workspace.store, 0, plan.ambiguities.reshape(-1, TILE, STATES))
    store, saved = chain.branches.fill(store, workspace.saved, plan)
    log_likelihoods, messages = passes.forward(chain.frequencies, plan, Messages(store, workspace.log_scales))
    return log_likelihoods, Workspace(messages.store, messages.log_scales, saved)


def backward(
    passes: ModuleType, chain: Chain, plan: Plan, workspace: Workspace, pattern_weights: jax.Array, adjoint: jax.Array
) -> tuple[Chain, jax.Array]:
    """The gradient of the weighted sum of the log-likelihoods. `adjoint` is a spare store, handed back."""
    messages = Messages(workspace.store, workspace.log_scales)
    by_frequency, adjoint = passes.backward(chain.frequencies, plan, messages, pattern_weights, adjoint)
    return Chain(chain.branches.pull_back(adjoint, workspace.saved, plan), by_frequency), adjoint
