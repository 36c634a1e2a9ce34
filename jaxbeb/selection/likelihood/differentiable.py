"""A model's log-likelihood as a pure JAX function, for users' own optimisers and samplers."""

from collections.abc import Mapping
from functools import partial
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.errors import InputError
from jaxbeb.selection.fit.starting_lengths import parsimony_lengths
from jaxbeb.selection.likelihood import pruning, wide_pruning
from jaxbeb.selection.likelihood.beta import quantiles
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.kernel import Batching
from jaxbeb.selection.likelihood.plan import Plan
from jaxbeb.selection.likelihood.pruning import Chain, Workspace
from jaxbeb.selection.likelihood.substitution import Substitution, generators
from jaxbeb.selection.likelihood.underflow import can_underflow
from jaxbeb.selection.models.model import Beta, CodonModel
from jaxbeb.selection.models.priors import midpoints


def _forward(passes: ModuleType, chain: Chain, plan: Plan) -> tuple[jax.Array, tuple[Chain, Plan, Workspace]]:
    log_likelihoods, workspace = passes.forward(chain, plan, Workspace(*map(jnp.zeros, passes.workspace_shapes(plan))))
    return log_likelihoods, (chain, plan, workspace)


def _backward(passes: ModuleType, saved: tuple[Chain, Plan, Workspace], weights: jax.Array) -> tuple[Chain, None]:
    return passes.backward(*saved, weights, jnp.zeros_like(saved[2].store))[0], None


_pruned = jax.custom_vjp(lambda passes, chain, plan: _forward(passes, chain, plan)[0], nondiff_argnums=(0,))
_pruned.defvjp(_forward, _backward)


def _median_classes(beta: Beta) -> list[tuple[float, Any]]:
    return [
        (1 / beta.classes, omega)
        for omega in quantiles(jnp.array([beta.p, beta.q], float), jnp.array(midpoints(beta.classes)))
    ]


def pattern_log_likelihoods(
    model: CodonModel,
    values: Mapping[str, Any],
    rates: Any,
    lengths: Any,
    plan: Plan,
    substitution: Substitution,
    passes: ModuleType = pruning,
) -> jax.Array:
    """Padded to the plan's capacity."""
    table = model.table(values, _median_classes)
    proportions, omegas = jnp.array(table.proportions, float), jnp.array(table.omegas, float)
    omegas = jnp.pad(omegas, ((0, 0), (0, plan.label_capacity - model.n_labels)))
    lengths = jnp.pad(jnp.asarray(lengths, float), (0, plan.block_capacity - len(lengths)))
    matrices_for = partial(generators, substitution, rates, mean_omegas=proportions @ omegas)
    by_class = jax.vmap(lambda own: _pruned(passes, Chain(*matrices_for(own), lengths), plan))(omegas)
    # Proportions stay outside the logarithm, so that an empty class keeps its derivative.
    peaks = jax.lax.stop_gradient(by_class.max(0))
    return jnp.log(proportions @ jnp.exp(by_class - peaks)) + peaks


class LogLikelihood:
    """Call it with a dict of parameters and an array of branch lengths.

    It works under `jax.jit`, `jax.vmap`, `jax.grad` and `jax.hessian`. Forward mode on its own (`jax.jvp`) does
    not: the reverse pass is written by hand.
    """

    def __init__(self, gene: Gene, model: CodonModel) -> None:
        gene.require_parameters(model)
        self._gene, self._model = gene, model
        self._plan = gene.plan(
            model.branch_labels(gene.tree.labels),
            Batching.for_device(jax.default_backend() != "cpu").width,
            min_blocks=64,
        )
        starts = {**gene.starting_rates, **model.central_values, **model.starts}
        free = [name for name in (*gene.rate_parameters, *model.parameters) if name not in model.fixed]
        self.parameters: dict[str, float] = {name: starts[name] for name in free}
        """Every free parameter, at a value to start from."""
        self.branch_lengths: Floats = gene.tree.lengths if (gene.tree.lengths >= 0).all() else parsimony_lengths(gene)
        """The tree's, or parsimony's if it has none, in the order of a fit's `branch_lengths`."""
        # The lengths of a call may be traced, so the passes are chosen by these.
        self._passes = wide_pruning if can_underflow(gene.tree, self.branch_lengths) else pruning

    def __call__(self, parameters: Mapping[str, Any], branch_lengths: Any) -> jax.Array:
        return self.by_site(parameters, branch_lengths).sum()

    def by_site(self, parameters: Mapping[str, Any], branch_lengths: Any) -> jax.Array:
        """The log-likelihood of each codon."""
        if jnp.zeros(0).dtype != np.float64:
            raise RuntimeError("The likelihood needs float64: call it within `with jax.enable_x64(True):`.")
        gene, plan, values = self._gene, self._plan, {**parameters, **self._model.fixed}
        if set(self.parameters) - set(values) or jnp.shape(branch_lengths) != self.branch_lengths.shape:
            raise InputError(
                f"The likelihood takes {list(self.parameters)} and {len(self.branch_lengths)} branch lengths."
            )
        rates = jnp.array([values[name] for name in gene.rate_parameters], float)
        by_pattern = pattern_log_likelihoods(
            self._model, values, rates, branch_lengths, plan, gene.substitution, self._passes
        )
        return by_pattern[gene.patterns.of_site]
