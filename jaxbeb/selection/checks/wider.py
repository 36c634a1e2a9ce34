"""The wider model, which adds what real genes have and the classical models lack; and a test's sites under it."""

from dataclasses import replace

import numpy as np

from jaxbeb.selection.checks.refits import TOLERANCE, FittedPair, refitted
from jaxbeb.selection.fit.optimum import Optimum, refine
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.likelihood.objective import Objective
from jaxbeb.selection.models.modifiers import Modifiers
from jaxbeb.selection.models.priors import FineNearOne, Prior, Uniform
from jaxbeb.selection.results import SitePosteriors
from jaxbeb.selection.sites.beb_range import narrowed_to_prior
from jaxbeb.selection.sites.empirical_bayes import bayes

RATE_CLASSES = 3
_ALREADY_WIDER = ("FMutSel0", "FMutSel")  # these have Muse and Gaut's rates too, and selection on codons as well
# Below these, the wider null has found too little of either to be worth a refit of its own.
_SOME_RATE_VARIANCE = 0.01
_SOME_MULTIPLE_HITS = 0.005


def widened(gene: Gene) -> Gene:
    """The gene under HyPhy's MG94xREV, with multiple hits and site-rate classes."""
    modifiers = Modifiers("GTR", multiple_hits=True, rate_classes=max(RATE_CLASSES, gene.modifiers.rate_classes))
    if gene.codon_freq in _ALREADY_WIDER:
        return replace(gene, modifiers=modifiers)
    return replace(gene, codon_freq="CF3x4", estimate_freq=False, modifiers=modifiers)


def as_settings(gene: Gene) -> dict[str, str | int | bool]:
    """The options of `jaxbeb fit` that give this gene's substitution process."""
    return {"codon_freq": gene.codon_freq, "estimate_freq": gene.estimate_freq, **vars(gene.modifiers)}


def parts_of_wider_model(narrow: FittedPair, wide: FittedPair) -> dict[str, FittedPair]:
    """The test with each of the wider model's additions alone, by name. All have its rates between bases."""
    base = replace(narrow.gene.modifiers, nucleotide_rates="GTR")
    full = wide.gene.modifiers
    estimates = wide.null.estimate.values
    plain = refitted(narrow, replace(wide.gene, modifiers=base))
    parts = {"nucleotide rates": plain}
    if not base.multiple_hits and max(estimates[name] for name in full.multiple_hit_names) > _SOME_MULTIPLE_HITS:
        parts["multiple hits"] = refitted(plain, replace(wide.gene, modifiers=replace(base, multiple_hits=True)))
    if base.rate_classes < full.rate_classes and full.derived(estimates)["rate_variance"] > _SOME_RATE_VARIANCE:
        with_rates = replace(base, rate_classes=full.rate_classes)
        parts["rate variation"] = refitted(plain, replace(wide.gene, modifiers=with_rates))
    return parts


def finer_beb(optimum: Optimum, size: int) -> SitePosteriors:
    """BEB with the model's own priors, on a grid whose omegas crowd towards 1."""
    model = optimum.objective.model
    if narrowed := narrowed_to_prior(model, optimum.estimate.values):
        objective = Objective(optimum.objective.likelihood, narrowed, held_lengths=None)
        optimum = refine(objective, optimum.estimate, tolerance=TOLERANCE, guide=optimum)
    return bayes(optimum, {name: _finer(prior) for name, prior in model.prior.items()}, size)


def _finer(prior: Prior) -> Prior:
    starts_at_one = isinstance(prior, Uniform) and np.isclose(prior.lower, 1.0)
    return FineNearOne(prior.lower, prior.upper) if isinstance(prior, Uniform) and starts_at_one else prior
