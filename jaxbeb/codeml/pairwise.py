"""Maximum-likelihood t, kappa and omega for each pair of sequences (Goldman and Yang 1994), within codeml's ranges.

A pair's likelihood is one transition matrix and a table of counts. Planning a tree for it would cost more than its fit.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxbeb.codeml.results import PairFit
from jaxbeb.core.alignment import Alignment, plain_codons
from jaxbeb.core.arrays import Floats, Integers, padded
from jaxbeb.core.tree import Tree
from jaxbeb.optimize.ascent import AscentResult, Curvature, Evaluation, climb, follow_together
from jaxbeb.optimize.layout import Layout
from jaxbeb.runtime.devices import to_device
from jaxbeb.runtime.loops import at, repeat, transposed, write
from jaxbeb.runtime.programs import Program
from jaxbeb.runtime.threads import map_on_cores
from jaxbeb.selection.fit.standard_errors import errors_of
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.plan import STATES
from jaxbeb.selection.likelihood.pruning import TINY
from jaxbeb.selection.likelihood.substitution import Rates, Substitution, class_generators
from jaxbeb.selection.likelihood.transitions import one_matrix
from jaxbeb.selection.models.parameters import Omega, ParameterSpace, Positive
from jaxbeb.selection.settings import FitRequest

_RANGES = {"t": Positive(1e-5, 50, typical=(0.1, 1)), "kappa": Positive(0.4, 999, (1, 5)), "omega": Omega(0.001, 99)}
_TOLERANCE = 2e-6  # in log-likelihood; the step that is still promised is then taken without an evaluation
_LEAST_INFORMATION = 0.05  # added in each coordinate, so that the first step is finite for identical sequences
_NONSYNONYMOUS_ODDS = 2.7  # about how many times more changes are nonsynonymous than synonymous, at omega = 1
_BATCH = 16  # pairs
_TREE = Tree(np.array([-1, 0, 0]), ("", "later", "earlier"), np.zeros(2), np.zeros(2, int))


class _Pair(NamedTuple):
    substitution: Substitution
    counts: Any  # [64, 64]; the sites with each pair of codons


class _Derivatives(NamedTuple):
    value: Any  # the log-likelihood
    gradient: Any  # [3]
    information: Any  # [3, 3]; the outer product of the sites' scores


_LAYOUT = Layout(_Derivatives(0.0, np.zeros(3), np.zeros((3, 3))))


def _rates(kappa: Any) -> Rates:
    return Rates(kappa * np.ones(1), multiple_hits=np.zeros(0), frequency_terms=np.zeros(0))


def _probabilities(t: jax.Array, ratios: jax.Array, pair: _Pair) -> tuple[jax.Array, jax.Array]:
    """The probability of each pair of codons, given t and [kappa, omega]; and the rate matrix."""
    kappa, omega = ratios
    generators, frequencies = class_generators(pair.substitution, _rates(kappa), omega[None], omega[None])
    return jnp.maximum(one_matrix(generators, t) * frequencies, TINY), generators.matrices()[0]


def _log_likelihood(values: jax.Array, pair: _Pair) -> jax.Array:
    table = _probabilities(values[0], values[1:], pair)[0]
    return jnp.vdot(pair.counts, jnp.log(jnp.where(pair.counts > 0, table, 1.0)))


def _derivatives(values: jax.Array, pair: _Pair) -> jax.Array:
    """The flat `_Derivatives` in [t, kappa, omega]: one array, since fetching each costs time."""
    function = partial(_probabilities, values[0], pair=pair)
    along = partial(jax.jvp, function, [values[1:]], has_aux=True)
    table, by_ratio, generator = jax.vmap(lambda direction: along([direction]), out_axes=(None, 0, None))(jnp.eye(2))
    slopes = jnp.concatenate([(transposed(generator) @ table)[None], by_ratio])  # dP/dt is PQ
    counts = pair.counts.ravel()
    scores = (slopes / table).reshape(3, -1)
    value = jnp.where(((table <= TINY) & (pair.counts > 0)).any(), -jnp.inf, counts @ jnp.log(table).ravel())
    return ravel_pytree(_Derivatives(value, scores @ counts, scores * counts @ scores.T))[0]


def _derivatives_of_some(values: jax.Array, chosen: jax.Array, count: jax.Array, pairs: _Pair) -> jax.Array:
    """The derivatives of the first `count` pairs that are `chosen` from a batch."""

    def add(row: jax.Array, found: jax.Array) -> jax.Array:
        pair = jax.tree.map(lambda stacked: at(stacked, at(chosen, row)), pairs)
        return write(found, row, _derivatives(at(values, row), pair)[None])

    return repeat(count, add, jnp.zeros((_BATCH, _LAYOUT.size)))


_DERIVATIVES = Program(_derivatives_of_some)
_HESSIAN = Program(jax.jacfwd(jax.jacfwd(_log_likelihood)), "pairwise.hessian")


class _Box(ParameterSpace):
    """The map between coordinates and the vector of t, kappa and omega."""

    def __init__(self, fixed: dict[str, float]) -> None:
        super().__init__(_RANGES, fixed)
        self.is_free = np.array([name in self.free for name in _RANGES])
        self.lower = np.zeros(len(self))
        self._shifts = np.array([kind.shift for kind in _RANGES.values()])

    def vector(self, point: Floats) -> Floats:
        values = self.settled_values(point)
        return np.array([values[name] for name in _RANGES])

    def pulled_back(self, vector: Floats, gradient: Floats, matrix: Floats) -> tuple[Floats, Floats]:
        """A gradient and an information matrix in the vector, as ones in the coordinates."""
        slopes = (vector + self._shifts)[self.is_free]
        return gradient[self.is_free] * slopes, matrix[self.is_free][:, self.is_free] * slopes * slopes[:, None]


def fit_pairs(
    alignment: Alignment, request: FitRequest, fixed: dict[str, float], finished: Callable[[], None]
) -> list[PairFit]:
    """Fit every pair of an alignment without gaps or ambiguity. Frequencies are counted from each pair alone."""
    box = _Box(fixed)
    codons = plain_codons(alignment.cells, alignment.code).astype(int)

    def prepared(rows: list[int]) -> tuple[Gene, _Pair, Floats]:
        gene = Gene(replace(alignment, names=_TREE.names[1:], cells=alignment.cells[rows]), _TREE, request.codon_freq)
        counts = np.bincount(codons[rows[0]] * STATES + codons[rows[1]], minlength=STATES**2).reshape(STATES, STATES)
        return gene, _Pair(gene.substitution, 1.0 * counts), box.coordinates(_counted_start(gene, codons[rows]))

    def fit(batch: list[list[int]]) -> list[PairFit]:
        genes, pairs, starts = zip(*map(prepared, batch), strict=True)
        fits = []
        for rows, gene, pair, best in zip(batch, genes, pairs, _maximise(box, pairs, starts), strict=True):
            fits.append(_described(rows, gene, pair, box, best, request.se != "none"))
            finished()
        return fits

    every = [[later, earlier] for later in range(len(codons)) for earlier in range(later)]
    batches = (every[first : first + _BATCH] for first in range(0, len(every), _BATCH))
    return [one for fits in map_on_cores(fit, batches) for one in fits]


def _maximise(box: _Box, pairs: Sequence[_Pair], starts: Sequence[Floats]) -> list[AscentResult]:
    """Each pair's optimum. One call serves a step of them all, since a call to XLA costs as much as a pair."""
    stacked = to_device(jax.tree.map(lambda *rows: padded(np.stack(rows), _BATCH), *pairs))

    def evaluate(points: Mapping[int, Floats]) -> dict[int, Evaluation]:
        chosen = padded(np.array(list(points), np.int32), _BATCH)
        vectors = np.array([box.vector(point) for point in points.values()])
        flat = _DERIVATIVES(padded(vectors, _BATCH), chosen, np.int32(len(points)), stacked)
        found = _LAYOUT.unravel(np.asarray(flat))
        evaluations = {}
        for row, index in enumerate(points):
            gradient, information = box.pulled_back(vectors[row], found.gradient[row], found.information[row])
            curvature = partial(Curvature.of_matrix, information + _LEAST_INFORMATION * np.eye(len(box)))
            evaluations[index] = Evaluation(found.value[row], gradient, curvature)
        return evaluations

    results = follow_together([climb(start, box.lower, box.upper, _TOLERANCE) for start in starts], evaluate)
    in_order = (results[index] for index in range(len(starts)))
    return [result.promised(box.lower, box.upper) if result.converged else result for result in in_order]


def _described(rows: list[int], gene: Gene, pair: _Pair, box: _Box, best: AscentResult, with_errors: bool) -> PairFit:
    def figures(point: Floats) -> Floats:
        t, kappa, omega = vector = box.vector(point)
        ds = gene.synonymous_distances(_rates(kappa), t, omega)
        return np.append(vector[box.is_free], [omega * ds, ds])

    later, earlier = rows
    nan = np.nan
    if not np.isfinite(best.value):
        unknown = np.full(len(box) + 2, nan)
        return PairFit(later, earlier, nan, unknown[2:], nan, nan, nan, nan, nan, unknown if with_errors else None)
    errors = None
    vector = box.vector(best.point)
    if with_errors:
        axes = np.flatnonzero((best.point > 0) & (best.point < box.upper))  # where the gradient is 0, and adds no bend
        hessian = box.pulled_back(vector, np.zeros(3), np.asarray(_HESSIAN(vector, pair)))[1]
        errors = errors_of(figures, best.point, box.upper, -hessian[axes][:, axes], axes)
    *free, dn, ds = figures(best.point)
    sites = gene.synonymous_sites(_rates(vector[1]))
    return PairFit(
        later, earlier, float(best.value), np.array(free), vector[0], vector[2], sites, dn, ds, errors, best.converged
    )


def _counted_start(gene: Gene, codons: Integers) -> dict[str, float]:
    """Starting values, from the shares of the differences that are transitions, and that are synonymous."""
    changes = (codons[0] ^ codons[1])[:, None] >> np.array([4, 2, 0]) & 3  # 1 is a transition
    kappa = 2 * ((changes == 1).sum() + 1) / ((changes > 1).sum() + 1)
    differences = (changes > 0).sum(1)
    alike = gene.alignment.code.synonymous[codons[0], codons[1]]
    omega = (differences @ ~alike + 1) / (differences @ alike + 1) / _NONSYNONYMOUS_ODDS
    return {"t": differences.mean() * (1 + differences.mean() / 2), "kappa": kappa, "omega": omega}
