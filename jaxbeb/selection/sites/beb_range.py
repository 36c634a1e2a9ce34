"""BEB when an omega is estimated above its prior: widen the prior, or hold the lengths of a fit within it.

An omega far above the grid comes with a tiny synonymous length, at which the grid can only explain the changes by
putting every site in the selected class.
"""

from dataclasses import replace

from jaxbeb.selection.fit.fitting import Fitter
from jaxbeb.selection.fit.intervals import omega_end
from jaxbeb.selection.fit.optimum import Optimum
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.models.parameters import Omega, Values
from jaxbeb.selection.models.priors import ExtensibleUniform, LogSpacedUniform, Uniform
from jaxbeb.selection.results import SitePosteriors
from jaxbeb.selection.settings import BebLengths
from jaxbeb.selection.sites.empirical_bayes import bayes

# A widened prior ends at this multiple of the 95% interval's upper end, so that its last cell holds little posterior.
_HEADROOM = 2.0
# Where omega has no upper limit, the data fix only its product with the class's share of sites. The held lengths suit
# the estimate, so the grid must reach this multiple of it to allow a share that much smaller.
_HEADROOM_IF_UNLIMITED = 10.0


def beb_posteriors(fitter: Fitter, optimum: Optimum, size: int, rule: BebLengths) -> SitePosteriors:
    """BEB on `size` points to an axis, with a record of each departure from codeml. The rule "mle" makes none."""
    model = optimum.objective.model
    held = optimum
    widened = {}
    if rule == "prior":
        if narrowed := narrowed_to_prior(model, optimum.estimate.values):
            held = fitter.fit(narrowed, {}, optimum)
        widened = _widened_priors(fitter, held)
    posteriors = bayes(held, {**model.prior, **widened}, size)

    grid = dict(posteriors.grid or {})
    for name, prior in _omega_priors(model).items():
        estimate = optimum.estimate.values[name]
        if name in widened:
            grid[name] = replace(grid[name], widened_from=str(prior))
        elif prior.misses(estimate):
            is_supported = rule == "prior" and isinstance(prior, ExtensibleUniform)  # or it would have been widened
            grid[name] = replace(grid[name], estimate_outside=estimate, data_allow_range=is_supported or None)
    if held is optimum:
        return replace(posteriors, grid=grid)
    held_at = {"lnL": held.lnL, **held.estimate.values}
    return replace(posteriors, grid=grid, held_at=held_at, held_converged=held.converged)


def _omega_priors(model: CodonModel) -> dict[str, Uniform]:
    return {
        name: prior for name, prior in model.prior.items() if name in model.space.omegas and isinstance(prior, Uniform)
    }


def narrowed_to_prior(model: CodonModel, values: Values) -> CodonModel | None:
    """The model in which no omega can exceed a prior that cannot be widened, if one of these values does."""
    tops = {
        name: prior.upper for name, prior in _omega_priors(model).items() if not isinstance(prior, ExtensibleUniform)
    }
    if all(values[name] <= top for name, top in tops.items()):
        return None
    narrowed = {name: Omega(model.parameters[name].lower, top) for name, top in tops.items()}
    return replace(model, parameters={**model.parameters, **narrowed})


def _widened_priors(fitter: Fitter, optimum: Optimum) -> dict[str, LogSpacedUniform]:
    """For each omega above an extensible prior, a prior over all the values that the data support."""
    model = optimum.objective.model
    widened = {}
    for name, prior in _omega_priors(model).items():
        if isinstance(prior, ExtensibleUniform) and _needs_widening(fitter, optimum, name, prior):
            widened[name] = LogSpacedUniform(prior.lower, _widened_top(fitter, optimum, name))
    return widened


def _needs_widening(fitter: Fitter, optimum: Optimum, name: str, prior: Uniform) -> bool:
    """Whether the estimate is above the prior and, for a class that all clades share, its whole interval too.

    A shared class that the data hardly need gets an arbitrary omega. A wide prior on that would empty the class, and
    push its sites into the divergent one.
    """
    if optimum.estimate.values[name] <= prior.upper:
        return False
    is_shared = any(name == omega for _, omega in optimum.objective.model.interchangeable)
    return not is_shared or omega_end(fitter, optimum, name, side=-1).value > prior.upper


def _widened_top(fitter: Fitter, optimum: Optimum, name: str) -> float:
    """The upper end of an omega's widened prior, to two figures so that a paper can quote it."""
    end = omega_end(fitter, optimum, name, side=1)
    top = _HEADROOM * end.value
    if end.is_open:
        top = max(end.value, _HEADROOM_IF_UNLIMITED * optimum.estimate.values[name])
    return float(f"{top:.2g}")
