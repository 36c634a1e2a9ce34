"""Whether the priors of dated-tree models suit the models, the dates and the data."""

from collections.abc import Mapping

import numpy as np

from jaxbeb.core.notices import Notice
from jaxbeb.core.words import listed
from jaxbeb.dating.model.demography import GREATEST_INTENSITY, Demography, curve
from jaxbeb.dating.model.parameters import DEMOGRAPHIC
from jaxbeb.dating.results import ModelEvidence
from jaxbeb.dating.settings import EvidenceRequest, EvidenceSettings
from jaxbeb.errors import InputError

_DRAWS = 20_000
# The share of the prior that may be lost: if a ladder is to sample the prior, and otherwise.
_MOST_LOST_BY_LADDER = 0.02
_MOST_LOST = 0.98
_SAFE_GROWTH = 20  # rate x span: a factor of e^20 stays well within GREATEST_INTENSITY
_TAIL = 0.001  # of a prior, at either end


def require_representable(settings: EvidenceSettings, span: float) -> None:
    """Refuse a prior on the growth rate under which too many trees cannot be held as numbers.

    Fast growth leaves so few ancestors at the oldest tip that its branch is too short. The posterior never goes there.
    But a ladder starts from the prior, and would take what is left of it as the whole.
    """
    rng = np.random.default_rng(0)
    for name, model in settings.named_models().items():
        priors = settings.priors_of(model, span)
        if not model.use_dates or "growth_rate" not in priors:
            continue
        drawn = Demography(**{key: priors[key].draw(_DRAWS, rng) for key in DEMOGRAPHIC[model.coalescent]})
        with np.errstate(all="ignore"):
            lost = 1 - np.mean(curve(np, model.coalescent, drawn, span)[1] < GREATEST_INTENSITY)
        if lost > (_MOST_LOST_BY_LADDER if settings.needs_ladder else _MOST_LOST):
            hint = f"Give one that stays mostly below {_SAFE_GROWTH / span:.2g}"
            if lost <= _MOST_LOST:
                hint += ", or leave out ps and ss"
            raise InputError(
                f"Under {name}, {lost:.0%} of the prior shrinks the population to almost nothing by the oldest "
                f"sample, {span:.4g} ago. growth_rate has the prior {priors['growth_rate']}.",
                f"{hint}.",
            )


def prior_conflicts(results: Mapping[str, ModelEvidence], settings: EvidenceSettings, span: float) -> list[Notice]:
    """Warn of estimates that lie far out in their priors.

    A prior in the wrong unit, or with a mean typed for its log, decides the Bayes factors by itself.
    """
    rng = np.random.default_rng(0)
    found: dict[str, list[str]] = {}
    for name, model in settings.named_models().items():
        for parameter, prior in settings.priors_of(model, span).items():
            below = np.mean(prior.draw(_DRAWS, rng) < results[name].posterior[parameter].median)
            if prior.family != "fixed" and not _TAIL < below < 1 - _TAIL:
                found.setdefault(parameter, []).append(name)
    return [
        Notice(
            "prior-conflict",
            f"The estimate of {parameter} lies in the outer {_TAIL:.1%} of its prior under {listed(names)}, so that "
            "prior weighs heavily on the Bayes factors. Check its scale.",
            "warning",
            models=names,
        )
        for parameter, names in found.items()
    ]


def unused_priors(request: EvidenceRequest) -> list[Notice]:
    """Note a general prior that no model uses, and refuse one that is given to a model without that parameter."""
    models = request.named_models()
    for name, model in models.items():
        if stray := set(model.priors) - set(request.priors_of(model, 1.0)):
            raise InputError(f"models.{name}.priors: this model has no {min(stray)}.", "Remove that prior.")
    unused = set(request.priors).difference(*(request.priors_of(model, 1.0) for model in models.values()))
    if not unused:
        return []
    return [Notice("unused-prior", f"No model uses the prior of {', '.join(sorted(unused))}.")]
