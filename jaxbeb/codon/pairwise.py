"""Maximum-likelihood t, kappa and omega for each pair of sequences (Goldman and Yang 1994), within codeml's ranges.

A pair's likelihood is one transition matrix and a table of counts. Planning a tree for it would cost more than its fit.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbeb.codon.gene import Gene
from jaxbeb.codon.substitution import Substitution, generators
from jaxbeb.codon.uncertainty import errors_of
from jaxbeb.config.request import FitRequest
from jaxbeb.data.alignment import Alignment, plain_codons
from jaxbeb.data.arrays import Floats, Integers
from jaxbeb.data.tree import Tree
from jaxbeb.engine.loops import transposed
from jaxbeb.engine.plan import STATES
from jaxbeb.engine.pruning import TINY
from jaxbeb.engine.transitions import one_matrix
from jaxbeb.inference.ascent import Curvature, Evaluation, climb, follow
from jaxbeb.models.parameters import Omega, ParameterSpace, Positive
from jaxbeb.results.codeml import PairFit
from jaxbeb.runtime.devices import to_device
from jaxbeb.runtime.programs import Program
from jaxbeb.runtime.threads import side_by_side

_RANGES = {"t": Positive(1e-5, 50, typical=(0.1, 1)), "kappa": Positive(0.4, 999, (1, 5)), "omega": Omega(0.001, 99)}
_TOLERANCE = 1e-7  # with the step that is then promised, estimates are good to five decimals
_PAIR = Tree(np.array([-1, 0, 0]), ("", "later", "earlier"), np.zeros(2), np.zeros(2, int))


class _Pair(NamedTuple):
    substitution: Substitution
    counts: Any  # [64, 64]; the sites with each pair of codons


def _probabilities(t: jax.Array, ratios: jax.Array, pair: _Pair) -> tuple[jax.Array, jax.Array]:
    """Of each pair of codons, given t and [kappa, omega]; and the rate matrix."""
    (generator,), frequencies = generators(pair.substitution, ratios[:1], ratios[1:], ratios[1:])
    return jnp.maximum(one_matrix(generator, t) * frequencies, TINY), generator


def _log_likelihood(values: jax.Array, pair: _Pair) -> jax.Array:
    table = _probabilities(values[0], values[1:], pair)[0]
    return jnp.vdot(pair.counts, jnp.log(jnp.where(pair.counts > 0, table, 1.0)))


def _derivatives(values: jax.Array, pair: _Pair) -> jax.Array:
    """In one array, since fetching each costs: the log-likelihood, its gradient, and the scores' outer product."""
    function = partial(_probabilities, values[0], pair=pair)
    along = partial(jax.jvp, function, [values[1:]], has_aux=True)
    table, by_ratio, generator = jax.vmap(lambda direction: along([direction]), out_axes=(None, 0, None))(jnp.eye(2))
    slopes = jnp.concatenate([(transposed(generator) @ table)[None], by_ratio])  # dP/dt is PQ
    counts, scores = pair.counts.ravel(), (slopes / table).reshape(3, -1)
    value = jnp.where(((table <= TINY) & (pair.counts > 0)).any(), -jnp.inf, counts @ jnp.log(table).ravel())
    return jnp.concatenate([value[None], scores @ counts, (scores * counts @ scores.T).ravel()])


_DERIVATIVES = Program(_derivatives)
_HESSIAN = Program(jax.jacfwd(jax.jacfwd(_log_likelihood)), "pairwise.hessian")


def fit_pairs(
    alignment: Alignment, request: FitRequest, fixed: dict[str, float], finished: Callable[[], None]
) -> list[PairFit]:
    """The alignment has no gaps or ambiguity. Frequencies are counted from each pair alone."""
    space, codons = ParameterSpace(_RANGES, fixed), plain_codons(alignment.cells, alignment.code).astype(int)

    def fit(rows: tuple[int, int]) -> PairFit:
        both = replace(alignment, names=_PAIR.names[1:], cells=alignment.cells[list(rows)])
        fitted = _fit(Gene(both, _PAIR, request.codon_freq), codons[list(rows)], space, rows, request.se != "none")
        finished()
        return fitted

    return side_by_side(fit, [(later, earlier) for later in range(len(codons)) for earlier in range(later)])


def _fit(gene: Gene, codons: Integers, space: ParameterSpace, rows: tuple[int, int], with_errors: bool) -> PairFit:
    counts = np.bincount(codons[0] * STATES + codons[1], minlength=STATES**2).reshape(STATES, STATES)
    pair, free = to_device(_Pair(gene.substitution, 1.0 * counts)), np.array([name in space.free for name in _RANGES])
    shifts = np.array([kind.shift for kind in _RANGES.values()])

    def values_at(point: Floats) -> Floats:
        values = space.settled_values(point)
        return np.array([values[name] for name in _RANGES])

    def evaluate(point: Floats) -> Evaluation:
        values = values_at(point)
        found, slopes = np.asarray(_DERIVATIVES(values, pair)), (values + shifts)[free]
        information = found[4:].reshape(3, 3)[free][:, free] * np.outer(slopes, slopes) + 0.05 * np.eye(len(point))
        return Evaluation(found[0], found[1:4][free] * slopes, partial(Curvature.of_matrix, information))

    def figures(point: Floats) -> Floats:
        t, kappa, omega = values = values_at(point)
        ds = gene.synonymous_distances(np.array([kappa]), t, omega)
        return np.append(values[free], [omega * ds, ds])

    start = space.coordinates(_counted_start(gene, codons))
    top = follow(climb(start, np.zeros_like(start), space.upper, _TOLERANCE), evaluate)
    if not np.isfinite(top.value):
        unknown = np.full(len(space) + 2, np.nan)
        return PairFit(
            *rows, np.nan, unknown[2:], np.nan, np.nan, np.nan, np.nan, np.nan, unknown if with_errors else None
        )

    top = top.promised(np.zeros_like(start), space.upper) if top.converged else top
    errors, values = None, values_at(top.point)
    if with_errors:
        axes, slopes = np.flatnonzero((top.point > 0) & (top.point < space.upper)), (values + shifts)[free]
        hessian = np.asarray(_HESSIAN(values, pair))[free][:, free] * np.outer(slopes, slopes) + np.diag(top.gradient)
        errors = errors_of(figures, top.point, space.upper, -hessian[axes][:, axes], axes)
    *vector, dn, ds = figures(top.point)
    sites = gene.synonymous_sites(values[1:2])
    return PairFit(*rows, float(top.value), np.array(vector), values[0], values[2], sites, dn, ds, errors)


def _counted_start(gene: Gene, codons: Integers) -> dict[str, float]:
    """From the shares of the differences that are transitions, and that are synonymous."""
    changes = (codons[0] ^ codons[1])[:, None] >> np.array([4, 2, 0]) & 3  # 1 is a transition
    kappa = 2 * ((changes == 1).sum() + 1) / ((changes > 1).sum() + 1)
    differences, alike = (changes > 0).sum(1), gene.alignment.code.synonymous[codons[0], codons[1]]
    omega = (differences @ ~alike + 1) / (differences @ alike + 1) / 2.7
    return {"t": differences.mean() * (1 + differences.mean() / 2), "kappa": kappa, "omega": omega}
