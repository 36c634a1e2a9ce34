"""Maximum-likelihood t, kappa and omega for each pair of sequences (Goldman and Yang 1994), within codeml's ranges."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jaxbeb.codon.codeml_vector import CodemlVector
from jaxbeb.codon.gene import Gene
from jaxbeb.codon.mixture import MixtureLikelihood
from jaxbeb.codon.objective import Estimate, Objective
from jaxbeb.codon.optimum import polish
from jaxbeb.codon.uncertainty import errors_of
from jaxbeb.config.request import FitRequest
from jaxbeb.data.alignment import Alignment
from jaxbeb.data.arrays import Floats
from jaxbeb.data.tree import Tree
from jaxbeb.models.catalog import M0
from jaxbeb.models.parameters import LENGTH_SCALE, Omega, Positive
from jaxbeb.results.codeml import PairFit
from jaxbeb.runtime.threads import side_by_side

_MODEL = replace(M0, parameters={"omega": Omega(0.001, 99)})
_RANGES = {LENGTH_SCALE: Positive(1e-5, 50, typical=(0.1, 1)), "kappa": Positive(0.4, 999, typical=(1, 5))}
_TOLERANCE = 1e-9  # a pair says little, so five decimals need a closer approach than a tree's fit
_ONE_BRANCH = np.array([1.0, 0.0])


def fit_pairs(
    alignment: Alignment, request: FitRequest, fixed: dict[str, float], finished: Callable[[], None]
) -> list[PairFit]:
    """The alignment has no gaps or ambiguity. Frequencies are counted from each pair alone."""
    pairs = [(later, earlier) for later in range(len(alignment.names)) for earlier in range(later)]
    first = _objective(alignment, pairs[0], request, fixed)  # its buffers serve every pair while it lives
    first.likelihood.kernels[0].prepare(orders=1)

    def fit(pair: tuple[int, int]) -> PairFit:
        fitted = _fit(_objective(alignment, pair, request, fixed), pair, request.se != "none")
        finished()
        return fitted

    return side_by_side(fit, pairs)


def _objective(alignment: Alignment, pair: tuple[int, int], request: FitRequest, fixed: dict[str, float]) -> Objective:
    names = tuple(alignment.names[row] for row in pair)
    tree = Tree(np.array([-1, 0, 0]), ("", *names), _ONE_BRANCH, np.zeros(2, int))
    gene = Gene(replace(alignment, names=names, cells=alignment.cells[list(pair)]), tree, request.codon_freq)
    return Objective(MixtureLikelihood(gene, tree.labels), _MODEL.fix(**fixed), _ONE_BRANCH, _RANGES)


def _fit(objective: Objective, pair: tuple[int, int], with_errors: bool) -> PairFit:
    gene, layout = objective.likelihood.gene, CodemlVector(objective)
    differences = np.bitwise_count(gene.alignment.cells[0] ^ gene.alignment.cells[1]).mean() / 2
    start = {LENGTH_SCALE: differences * (1 + differences), "kappa": 2.0, "omega": 0.3}
    optimum = polish(objective, Estimate(start, _ONE_BRANCH), tolerance=_TOLERANCE)

    if not np.isfinite(optimum.lnL):
        unknown = np.full(len(layout) + 2, np.nan)
        return PairFit(
            *pair, np.nan, unknown[2:], np.nan, np.nan, np.nan, np.nan, np.nan, unknown if with_errors else None
        )

    def figures(estimate: Estimate) -> Floats:
        omega, t = estimate.values["omega"], estimate.values[LENGTH_SCALE]
        ds = gene.synonymous_distances(np.array([estimate.values["kappa"]]), t, omega)
        return np.append(layout.of(estimate), [omega * ds, ds])

    errors, values = None, optimum.estimate.values
    if with_errors:
        product, axes = objective.derivatives(optimum.point)[1], np.flatnonzero(objective.is_inside(optimum.point))
        directions = np.eye(len(optimum.point))[axes]
        images = np.reshape([product(direction) for direction in directions], directions.shape)
        errors = errors_of(figures, optimum, -images[:, axes], axes)
    *vector, dn, ds = figures(optimum.estimate)
    sites = gene.synonymous_sites(optimum.mixture.rates)
    return PairFit(*pair, optimum.lnL, np.array(vector), values[LENGTH_SCALE], values["omega"], sites, dn, ds, errors)
