"""A model's log-likelihood as a pure JAX function, for users' own optimisers and samplers."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.errors import InputError
from jaxbeb.selection.fit.starting_lengths import parsimony_lengths
from jaxbeb.selection.likelihood import chain, pruning, wide_pruning
from jaxbeb.selection.likelihood.beta import quantiles
from jaxbeb.selection.likelihood.chain import Chain, Workspace
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.kernel import Batching
from jaxbeb.selection.likelihood.plan import SMALLEST_STORE, Plan
from jaxbeb.selection.likelihood.site_rates import SiteRates
from jaxbeb.selection.likelihood.substitution import Rates, Substitution, class_generators
from jaxbeb.selection.likelihood.transitions import Exponentials
from jaxbeb.selection.likelihood.underflow import can_underflow
from jaxbeb.selection.models.model import Beta, CodonModel
from jaxbeb.selection.models.priors import midpoints

_Saved = tuple[Chain, Plan, Workspace]


def _forward(passes: ModuleType, markov_chain: Chain, plan: Plan) -> tuple[jax.Array, _Saved]:
    shapes = chain.workspace_shapes(passes, type(markov_chain.branches), plan)
    log_likelihoods, workspace = chain.forward(passes, markov_chain, plan, Workspace(*map(jnp.zeros, shapes)))
    return log_likelihoods, (markov_chain, plan, workspace)


def _backward(passes: ModuleType, saved: _Saved, weights: jax.Array) -> tuple[Chain, None]:
    markov_chain, plan, workspace = saved
    return chain.backward(passes, markov_chain, plan, workspace, weights, jnp.zeros_like(workspace.store))[0], None


def _log_likelihoods(passes: ModuleType, markov_chain: Chain, plan: Plan) -> jax.Array:
    """Each pattern's log-likelihood under one chain, padded to the plan's capacity."""
    return _forward(passes, markov_chain, plan)[0]


chain_log_likelihoods = jax.custom_vjp(_log_likelihoods, nondiff_argnums=(0,))
chain_log_likelihoods.defvjp(_forward, _backward)


def _median_classes(beta: Beta) -> list[tuple[float, Any]]:
    return [
        (1 / beta.classes, omega)
        for omega in quantiles(jnp.array([beta.p, beta.q], float), jnp.array(midpoints(beta.classes)))
    ]


def pattern_log_likelihoods(
    model: CodonModel,
    values: Mapping[str, Any],
    rates: Rates,
    site_rates: SiteRates,
    lengths: Any,
    plan: Plan,
    substitution: Substitution,
    passes: ModuleType = pruning,
) -> jax.Array:
    """Each pattern's log-likelihood under a model with these values, padded to the plan's capacity."""
    table = model.table(values, _median_classes)
    proportions = jnp.array(table.proportions, float)
    omegas = jnp.pad(jnp.array(table.omegas, float), ((0, 0), (0, plan.label_capacity - model.n_labels)))
    lengths = jnp.pad(jnp.asarray(lengths, float), (0, plan.block_capacity - len(lengths)))
    mean_omegas = proportions @ omegas

    def of_class(own_omegas: jax.Array, site_rate: jax.Array) -> jax.Array:
        generators, frequencies = class_generators(substitution, rates, own_omegas, mean_omegas)
        return chain_log_likelihoods(passes, Chain(Exponentials(generators, site_rate * lengths), frequencies), plan)

    shares, speeds = (jnp.array(part, float) for part in site_rates)
    by_class = jax.vmap(of_class)(jnp.tile(omegas, (len(speeds), 1)), speeds.repeat(len(omegas)))
    # Proportions stay outside the logarithm, so that an empty class keeps its derivative.
    peaks = jax.lax.stop_gradient(by_class.max(0))
    return jnp.log(jnp.outer(shares, proportions).ravel() @ jnp.exp(by_class - peaks)) + peaks


class LogLikelihood:
    """One model's log-likelihood on one gene. Call it with a dict of parameters and an array of branch lengths.

    It works under `jax.jit`, `jax.vmap`, `jax.grad` and `jax.hessian`. Forward mode on its own (`jax.jvp`) does
    not: the reverse pass is written by hand.
    """

    def __init__(self, gene: Gene, model: CodonModel) -> None:
        gene.require_parameters(model)
        self._gene = gene
        self._model = model
        self._plan = gene.plan(
            model.branch_labels(gene.tree.labels),
            Batching.for_device(jax.default_backend() != "cpu").width,
            min_blocks=SMALLEST_STORE,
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
        gene = self._gene
        values = {**parameters, **self._model.fixed}
        if set(self.parameters) - set(values) or jnp.shape(branch_lengths) != self.branch_lengths.shape:
            raise InputError(
                f"The likelihood takes {list(self.parameters)} and {len(self.branch_lengths)} branch lengths."
            )
        rates = gene.rates_of(values, jnp)
        site_rates = SiteRates(*gene.modifiers.site_rates(values))
        by_pattern = pattern_log_likelihoods(
            self._model, values, rates, site_rates, branch_lengths, self._plan, gene.substitution, self._passes
        )
        return by_pattern[gene.patterns.of_site]
