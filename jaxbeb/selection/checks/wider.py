"""The wider model, which adds what real genes have and the classical models lack; and a test's sites under it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from jaxbeb.selection.checks.refits import ROUGH, FittedPair, refitted
from jaxbeb.selection.fit.optimum import Optimum, refine
from jaxbeb.selection.fit.site_rate_search import gain_from_more_classes
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.objective import Objective
from jaxbeb.selection.likelihood.site_rates import ONE_RATE
from jaxbeb.selection.models.modifiers import Modifiers
from jaxbeb.selection.models.priors import FineNearOne, Prior, Uniform
from jaxbeb.selection.results import SitePosteriors
from jaxbeb.selection.sites.beb_range import narrowed_to_prior
from jaxbeb.selection.sites.empirical_bayes import bayes

RATE_CLASSES = 3  # at first
_MOST_RATE_CLASSES = 7
_MORE_RATE_CLASSES = 2  # at each step
_WORTH_MORE_CLASSES = 0.3  # in the null's log-likelihood
_FALL_PER_GAIN = 6.0  # the most that a statistic is taken to fall by, for each unit that the null gains on a table
_ALREADY_WIDER = ("FMutSel0", "FMutSel")  # these have Muse and Gaut's rates too, and selection on codons as well
_NEEDED = 1.0  # in log-likelihood; an addition that gains less than this explains nothing


def widened(gene: Gene) -> Gene:
    """The gene under HyPhy's MG94xREV, with multiple hits and site-rate classes."""
    modifiers = Modifiers("GTR", multiple_hits=True, rate_classes=max(RATE_CLASSES, gene.modifiers.rate_classes))
    if gene.codon_freq in _ALREADY_WIDER:
        return replace(gene, modifiers=modifiers)
    return replace(gene, codon_freq="CF3x4", estimate_freq=False, modifiers=modifiers)


def with_enough_rate_classes(wide: FittedPair, passes: Callable[[float], bool]) -> FittedPair:
    """The test with more rate classes, for as long as it `passes` and they could stop it from passing.

    A large tree measures each site's rate well. Three classes then leave a tail of fast sites, which pass as selected.
    """
    while passes(wide.statistic) and wide.gene.modifiers.rate_classes < _MOST_RATE_CLASSES:
        gain = gain_from_more_classes(wide.null)
        if gain < _WORTH_MORE_CLASSES or passes(wide.statistic - _FALL_PER_GAIN * gain):
            break
        modifiers = wide.gene.modifiers
        more = replace(modifiers, rate_classes=modifiers.rate_classes + _MORE_RATE_CLASSES)
        wide = refitted(wide, replace(wide.gene, modifiers=more))
    return wide


def as_settings(gene: Gene) -> dict[str, str | int | bool]:
    """The options of `jaxbeb fit` that give this gene's substitution process."""
    return {"codon_freq": gene.codon_freq, "estimate_freq": gene.estimate_freq, **vars(gene.modifiers)}


def needed_additions(narrow: Gene, wide: FittedPair) -> list[str]:
    """Those of "rate variation" and "multiple hits" that the wider null needs, the one that it needs more first."""
    null = wide.null
    mixture = null.mixture
    without = {"multiple hits": mixture._replace(rates=mixture.rates._replace(multiple_hits=np.zeros(2)))}
    if narrow.modifiers.rate_classes < wide.gene.modifiers.rate_classes:
        without["rate variation"] = mixture._replace(site_rates=ONE_RATE)
    likelihood = null.objective.likelihood
    gains = {
        name: null.lnL - likelihood.pattern_log_likelihoods(own) @ likelihood.counts for name, own in without.items()
    }
    return [name for name in sorted(gains, key=lambda name: -gains[name]) if gains[name] > _NEEDED]


def with_only(addition: str, narrow: Gene, wide: FittedPair) -> FittedPair:
    """The test with one of those two additions and not the other. It keeps the rates between bases."""
    modifiers = wide.gene.modifiers
    if addition == "multiple hits":
        fewer = replace(modifiers, rate_classes=narrow.modifiers.rate_classes)
        return refitted(wide, replace(wide.gene, modifiers=fewer))
    # Held at 0 rather than removed, so that the same compiled programs serve.
    return refitted(wide, wide.gene, fixed=dict.fromkeys(modifiers.multiple_hit_names, 0.0))


def finer_beb(optimum: Optimum, size: int) -> SitePosteriors:
    """BEB with the model's own priors, on a grid whose omegas crowd towards 1."""
    model = optimum.objective.model
    if narrowed := narrowed_to_prior(model, optimum.estimate.values):
        objective = Objective(optimum.objective.likelihood, narrowed, held_lengths=None)
        optimum = refine(objective, optimum.estimate, tolerance=ROUGH, guide=optimum)
    return bayes(optimum, {name: _finer(prior) for name, prior in model.prior.items()}, size)


def _finer(prior: Prior) -> Prior:
    starts_at_one = isinstance(prior, Uniform) and np.isclose(prior.lower, 1.0)
    return FineNearOne(prior.lower, prior.upper) if isinstance(prior, Uniform) and starts_at_one else prior
