"""Maximum-likelihood t, kappa and omega for each pair of sequences (Goldman and Yang 1994), within codeml's ranges.

A pair's likelihood is one transition matrix and a table of counts. Planning a tree for it would cost more than its fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxbeb.codeml.results import PairFit
from jaxbeb.core.alignment import Alignment, plain_codons
from jaxbeb.core.arrays import Floats, Integers, padded
from jaxbeb.core.tree import Tree
from jaxbeb.optimize.ascent import AscentResult, Curvature, Evaluation, climb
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
_TOLERANCE = 2e-6  # with the step that is then promised, estimates are good to five decimals
_BATCH = 16  # pairs
_TREE = Tree(np.array([-1, 0, 0]), ("", "later", "earlier"), np.zeros(2), np.zeros(2, int))


class _Pair(NamedTuple):
    substitution: Substitution
    counts: Any  # [64, 64]; the sites with each pair of codons


def _rates(kappa: Any) -> Rates:
    return Rates(kappa, frequency_terms=np.zeros(0))


def _probabilities(t: jax.Array, ratios: jax.Array, pair: _Pair) -> tuple[jax.Array, jax.Array]:
    """The probability of each pair of codons, given t and [kappa, omega]; and the rate matrix."""
    kappa, omega = ratios
    generators, frequencies = class_generators(pair.substitution, _rates(kappa), omega[None], omega[None])
    return jnp.maximum(one_matrix(generators, t) * frequencies, TINY), generators.matrices()[0]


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


def _derivatives_of_some(values: jax.Array, chosen: jax.Array, count: jax.Array, pairs: _Pair) -> jax.Array:
    """Of the first `count` pairs that are `chosen` from a batch."""

    def add(row: jax.Array, found: jax.Array) -> jax.Array:
        pair = jax.tree.map(lambda stacked: at(stacked, at(chosen, row)), pairs)
        return write(found, row, _derivatives(at(values, row), pair)[None])

    return repeat(count, add, jnp.zeros((_BATCH, 1 + 3 + 9)))


_DERIVATIVES = Program(_derivatives_of_some)
_HESSIAN = Program(jax.jacfwd(jax.jacfwd(_log_likelihood)), "pairwise.hessian")


class _Box(ParameterSpace):
    """Between coordinates and the vector of t, kappa and omega."""

    def __init__(self, fixed: dict[str, float]) -> None:
        super().__init__(_RANGES, fixed)
        self.is_free, self.lower = np.array([name in self.free for name in _RANGES]), np.zeros(len(self))
        self._shifts = np.array([kind.shift for kind in _RANGES.values()])

    def vector(self, point: Floats) -> Floats:
        values = self.settled_values(point)
        return np.array([values[name] for name in _RANGES])

    def pulled_back(self, vector: Floats, gradient: Floats, matrix: Floats) -> tuple[Floats, Floats]:
        slopes = (vector + self._shifts)[self.is_free]
        return gradient[self.is_free] * slopes, matrix[self.is_free][:, self.is_free] * slopes * slopes[:, None]


def fit_pairs(
    alignment: Alignment, request: FitRequest, fixed: dict[str, float], finished: Callable[[], None]
) -> list[PairFit]:
    """The alignment has no gaps or ambiguity. Frequencies are counted from each pair alone."""
    box, codons = _Box(fixed), plain_codons(alignment.cells, alignment.code).astype(int)

    def prepared(rows: list[int]) -> tuple[Gene, _Pair, Floats]:
        gene = Gene(replace(alignment, names=_TREE.names[1:], cells=alignment.cells[rows]), _TREE, request.codon_freq)
        counts = np.bincount(codons[rows[0]] * STATES + codons[rows[1]], minlength=STATES**2).reshape(STATES, STATES)
        return gene, _Pair(gene.substitution, 1.0 * counts), box.coordinates(_counted_start(gene, codons[rows]))

    def fit(batch: list[list[int]]) -> list[PairFit]:
        genes, pairs, starts = zip(*map(prepared, batch), strict=True)
        fits = []
        for rows, gene, pair, top in zip(batch, genes, pairs, _climb_together(box, pairs, starts), strict=True):
            fits.append(_described(rows, gene, pair, box, top, request.se != "none"))
            finished()
        return fits

    every = [[later, earlier] for later in range(len(codons)) for earlier in range(later)]
    batches = (every[first : first + _BATCH] for first in range(0, len(every), _BATCH))
    return [one for fits in map_on_cores(fit, batches) for one in fits]


def _climb_together(box: _Box, pairs: Sequence[_Pair], starts: Sequence[Floats]) -> list[AscentResult]:
    """One call serves a step of every climb, since handing a call to XLA's threads costs as much as a pair."""
    stacked = to_device(jax.tree.map(lambda *rows: padded(np.stack(rows), _BATCH), *pairs))
    climbs = [climb(start, box.lower, box.upper, _TOLERANCE) for start in starts]
    points, summits = dict(enumerate(map(next, climbs))), {}
    while points:
        chosen, vectors = np.array(list(points), np.int32), np.array([box.vector(one) for one in points.values()])
        found = np.asarray(
            _DERIVATIVES(padded(vectors, _BATCH), padded(chosen, _BATCH), np.int32(len(chosen)), stacked)
        )
        for index, vector, row in zip(chosen.tolist(), vectors, found, strict=False):
            gradient, information = box.pulled_back(vector, row[1:4], row[4:].reshape(3, 3))
            curvature = partial(Curvature.of_matrix, information + 0.05 * np.eye(len(box)))
            try:
                points[index] = climbs[index].send(Evaluation(row[0], gradient, curvature))
            except StopIteration as ended:
                summits[index] = ended.value.promised(box.lower, box.upper) if ended.value.converged else ended.value
                del points[index]
    return [summits[index] for index in range(len(climbs))]


def _described(rows: list[int], gene: Gene, pair: _Pair, box: _Box, top: AscentResult, with_errors: bool) -> PairFit:
    def figures(point: Floats) -> Floats:
        t, kappa, omega = vector = box.vector(point)
        ds = gene.synonymous_distances(_rates(kappa), t, omega)
        return np.append(vector[box.is_free], [omega * ds, ds])

    (later, earlier), nan = rows, np.nan
    if not np.isfinite(top.value):
        unknown = np.full(len(box) + 2, nan)
        return PairFit(later, earlier, nan, unknown[2:], nan, nan, nan, nan, nan, unknown if with_errors else None)
    errors, vector = None, box.vector(top.point)
    if with_errors:
        axes = np.flatnonzero((top.point > 0) & (top.point < box.upper))  # where the gradient is 0, and adds no bend
        hessian = box.pulled_back(vector, np.zeros(3), np.asarray(_HESSIAN(vector, pair)))[1]
        errors = errors_of(figures, top.point, box.upper, -hessian[axes][:, axes], axes)
    *free, dn, ds = figures(top.point)
    sites = gene.synonymous_sites(_rates(vector[1]))
    return PairFit(later, earlier, float(top.value), np.array(free), vector[0], vector[2], sites, dn, ds, errors)


def _counted_start(gene: Gene, codons: Integers) -> dict[str, float]:
    """From the shares of the differences that are transitions, and that are synonymous."""
    changes = (codons[0] ^ codons[1])[:, None] >> np.array([4, 2, 0]) & 3  # 1 is a transition
    kappa = 2 * ((changes == 1).sum() + 1) / ((changes > 1).sum() + 1)
    differences, alike = (changes > 0).sum(1), gene.alignment.code.synonymous[codons[0], codons[1]]
    omega = (differences @ ~alike + 1) / (differences @ alike + 1) / 2.7
    return {"t": differences.mean() * (1 + differences.mean() / 2), "kappa": kappa, "omega": omega}
