"""An alignment and a model's settings as the arrays that the sampler takes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from jaxbeb.core.arrays import Floats
from jaxbeb.dating.alignment import DatedAlignment
from jaxbeb.dating.mcmc.state import FREQUENCIES, INVARIANT, LATER_SIZES, POP_SIZE, SCALARS, Model, Sites
from jaxbeb.dating.model.parameters import CLOCKS, COALESCENTS, PROPORTIONS, SPREADS, DatedModel
from jaxbeb.dating.model.priors import Prior, Terms
from jaxbeb.dating.model.substitution import gamma_table
from jaxbeb.dating.settings import Substitution

# Rounding errors in single precision grow as sites x sqrt(tips). Up to here they stay below about 0.01 in log L.
_SINGLE_PRECISION_UP_TO = 2e5
_NO_INVARIANT_SITES = -700.0  # as a logit


@dataclass(frozen=True, eq=False)
class Problem:
    alignment: DatedAlignment
    kind: DatedModel
    priors: Mapping[str, Prior]
    sites: Sites
    model: Model
    scalars: Floats  # typical values, which those that are not free keep
    log_group_prior: float

    @property
    def tip_heights(self) -> Floats:
        return self.alignment.heights * self.kind.use_dates

    @property
    def n_groups(self) -> int:
        return len(self.scalars) - LATER_SIZES + 1


def pattern_capacity(patterns: int) -> int:
    """Whole vector registers, in few enough sizes that similar alignments share a compiled program."""
    step = max(16, 2 ** (patterns.bit_length() - 4))
    return -(-patterns // step) * step


def sites_of(alignment: DatedAlignment, categories: int, dtype: type | None = None) -> Sites:
    n_tips, patterns = alignment.patterns.shape
    is_small = alignment.weights.sum() * math.sqrt(n_tips) <= _SINGLE_PRECISION_UP_TO
    padding = (0, pattern_capacity(patterns) - patterns)
    tips = np.pad(alignment.allowed, ((0, 0), (0, 0), padding), constant_values=1)
    tips = tips.astype(dtype or (np.float32 if is_small else np.float64))
    quantiles = ndtri((np.arange(2 * n_tips - 2) + 0.5) / (2 * n_tips - 2))
    return Sites(tips, np.pad(alignment.weights, padding), tips.min(0), gamma_table(max(categories, 1)), quantiles)


def base_frequencies(alignment: DatedAlignment, substitution: Substitution) -> Floats:
    """As fixed or, if they are estimated, at the start."""
    if isinstance(substitution.frequencies, list):
        weights = np.array(substitution.frequencies)
    else:
        weights = np.ones(4) if substitution.frequencies == "equal" else np.maximum(alignment.base_counts(), 0.5)
    return weights / weights.sum()


def place_of(parameter: str) -> int:
    return SCALARS.index("spread" if parameter in SPREADS else parameter)


def problem_of(
    alignment: DatedAlignment,
    sites: Sites,
    kind: DatedModel,
    substitution: Substitution,
    priors: Mapping[str, Prior],
    groups: int,
) -> Problem:
    n_tips = len(alignment.names)
    groups = min(groups, n_tips - 1)
    scalars, is_free = np.zeros(LATER_SIZES + groups - 1), np.zeros(LATER_SIZES + groups - 1, bool)
    terms, frequencies = [Terms()] * len(scalars), base_frequencies(alignment, substitution)
    scalars[INVARIANT] = _NO_INVARIANT_SITES
    scalars[FREQUENCIES : FREQUENCIES + 3] = np.log(frequencies[:3] / frequencies[3])
    is_free[FREQUENCIES : FREQUENCIES + 3] = substitution.frequencies == "estimated"
    for name, prior in priors.items():
        place, value = place_of(name), prior.typical
        scalars[place] = math.log(value / (1 - value) if name in PROPORTIONS else value)
        is_free[place], terms[place] = prior.family != "fixed", prior.terms()
    is_skyline = kind.coalescent == "skyline"
    scalars[LATER_SIZES:], is_free[LATER_SIZES:] = scalars[POP_SIZE], is_skyline
    log_group_prior = -math.log(math.comb(n_tips - 2, groups - 1)) if is_skyline else 0.0
    model = Model(
        np.int32(CLOCKS.index(kind.clock)),
        np.int32(COALESCENTS.index(kind.coalescent)),
        np.bool_("ucld_cv" in priors),
        is_free,
        Terms(*np.array(terms, float).T.copy()),
        np.float64(log_group_prior + math.log(6) * is_free[FREQUENCIES]),
    )
    return Problem(alignment, kind, priors, sites, model, scalars, log_group_prior)
