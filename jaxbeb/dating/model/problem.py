"""An alignment and a model's settings as the arrays that the sampler takes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from jaxbeb.core.arrays import Floats
from jaxbeb.dating.alignment import DatedAlignment
from jaxbeb.dating.mcmc.state import Model, Sites
from jaxbeb.dating.model.parameters import (
    CLOCKS,
    COALESCENTS,
    FREQUENCY_RATIOS,
    PLACE,
    PROPORTIONS,
    DatedModel,
    ScalarLayout,
    layout_for,
    layout_of,
)
from jaxbeb.dating.model.priors import Prior, Terms
from jaxbeb.dating.model.substitution import gamma_table
from jaxbeb.dating.settings import Substitution

# Rounding errors in single precision grow as sites x sqrt(tips). Up to here they stay below about 0.01 in log L.
_SINGLE_PRECISION_UP_TO = 2e5
_VECTOR_WIDTH = 16  # numbers in single precision to an AVX-512 register
_COUNT_OF_UNSEEN_BASE = 0.5  # a frequency of 0 would have no log ratio
_LOG_FLAT_DIRICHLET = math.log(6)  # its density on four frequencies is 3!


@dataclass(frozen=True, eq=False)
class Problem:
    """One model of one alignment."""

    alignment: DatedAlignment
    kind: DatedModel
    priors: Mapping[str, Prior]
    sites: Sites
    model: Model
    scalars: Floats  # [scalars]: typical values, which those that are not free keep
    log_group_prior: float  # of the sizes of a skyline's groups

    @property
    def tip_heights(self) -> Floats:
        heights = self.alignment.heights
        return heights if self.kind.use_dates else np.zeros_like(heights)

    @property
    def layout(self) -> ScalarLayout:
        return layout_of(self.scalars)

    @property
    def n_groups(self) -> int:
        return self.layout.n_groups


def pattern_capacity(patterns: int) -> int:
    """Round up to whole vector registers, in few enough sizes that similar alignments share a compiled program."""
    step = max(_VECTOR_WIDTH, 2 ** (patterns.bit_length() - 4))
    return math.ceil(patterns / step) * step


def sites_of(alignment: DatedAlignment, categories: int) -> Sites:
    """The alignment's padded patterns, in single precision unless it is too large for that."""
    n_tips, patterns = alignment.patterns.shape
    is_small = alignment.weights.sum() * math.sqrt(n_tips) <= _SINGLE_PRECISION_UP_TO
    padding = (0, pattern_capacity(patterns) - patterns)
    tips = np.pad(alignment.allowed, ((0, 0), (0, 0), padding), constant_values=1)
    tips = tips.astype(np.float32 if is_small else np.float64)
    n_branches = 2 * n_tips - 2
    return Sites(
        tips=tips,
        weights=np.pad(alignment.weights, padding),
        constant=tips.min(0),
        gamma_rates=gamma_table(max(categories, 1)),
        normal_quantiles=ndtri((np.arange(n_branches) + 0.5) / n_branches),
    )


def base_frequencies(alignment: DatedAlignment, substitution: Substitution) -> Floats:
    """The frequencies of A, C, G and T: as they are fixed or, if they are estimated, where they start."""
    if isinstance(substitution.frequencies, list):
        weights = np.array(substitution.frequencies)
    elif substitution.frequencies == "equal":
        weights = np.ones(4)
    else:
        weights = np.maximum(alignment.base_counts(), _COUNT_OF_UNSEEN_BASE)
    return weights / weights.sum()


def problem_of(
    alignment: DatedAlignment,
    sites: Sites,
    kind: DatedModel,
    substitution: Substitution,
    priors: Mapping[str, Prior],
    groups: int,
) -> Problem:
    """`priors` has every parameter that the model uses, and `groups` is the most that a skyline may have."""
    n_tips = len(alignment.names)
    layout = layout_for(min(groups, n_tips - 1))
    scalars = np.array([row.neutral for row in layout.rows])
    is_free = np.zeros(len(scalars), bool)
    terms = [Terms() for _ in layout.rows]
    for name, prior in priors.items():
        place = PLACE[name]
        value = prior.typical
        scalars[place] = math.log(value / (1 - value) if name in PROPORTIONS else value)
        is_free[place] = prior.family != "fixed"
        terms[place] = prior.terms()

    frequencies = base_frequencies(alignment, substitution)
    scalars[[PLACE[name] for name in FREQUENCY_RATIOS]] = np.log(frequencies[:3] / frequencies[3])
    log_frequency_prior = 0.0
    if substitution.frequencies == "estimated":
        is_free[layout.is_frequency] = True
        log_frequency_prior = _LOG_FLAT_DIRICHLET

    scalars[layout.later_sizes] = scalars[PLACE["pop_size"]]
    log_group_prior = 0.0
    if kind.coalescent == "skyline":
        is_free[layout.later_sizes] = True
        log_group_prior = -math.log(math.comb(n_tips - 2, layout.n_groups - 1))

    model = Model(
        clock=np.int32(CLOCKS.index(kind.clock)),
        coalescent=np.int32(COALESCENTS.index(kind.coalescent)),
        spread_is_cv=np.bool_("ucld_cv" in priors),
        is_free=is_free,
        prior=Terms(*np.array(terms, float).T.copy()),
        log_constant=np.float64(log_group_prior + log_frequency_prior),
    )
    return Problem(alignment, kind, priors, sites, model, scalars, log_group_prior)
