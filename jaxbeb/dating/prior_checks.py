"""Whether the priors of dated-tree models suit the models, the dates and the data."""

from collections.abc import Mapping

import numpy as np

from jaxbeb.core.notices import Notice
from jaxbeb.dating.model.demography import GREATEST_INTENSITY, Demography, curve
from jaxbeb.dating.model.parameters import DEMOGRAPHIC
from jaxbeb.dating.results import ModelEvidence
from jaxbeb.dating.settings import EvidenceRequest, EvidenceSettings
from jaxbeb.errors import InputError
from jaxbeb.io.names import listed

_DRAWS = 20_000


def require_representable(settings: EvidenceSettings, span: float) -> None:
    """Fast growth leaves so few ancestors at the oldest tip that its branch is too short to hold as a number.

    The posterior never goes there. But a ladder starts from the prior, and would take what is left of it as the whole.
    """
    rng = np.random.default_rng(0)
    for name, model in settings.named_models().items():
        if model.use_dates and "growth_rate" in (priors := settings.priors_of(model, span)):
            drawn = Demography(**{key: priors[key].draw(_DRAWS, rng) for key in DEMOGRAPHIC[model.coalescent]})
            with np.errstate(all="ignore"):
                lost = 1 - np.mean(curve(np, model.coalescent, drawn, span)[1] < GREATEST_INTENSITY)
            if lost > (0.02 if settings.needs_ladder else 0.98):
                raise InputError(
                    f"Under {name}, {lost:.0%} of the prior shrinks the population to almost nothing by the oldest "
                    f"sample, {span:.4g} ago. growth_rate has the prior {priors['growth_rate']}.",
                    f"Give one that stays mostly below {20 / span:.2g}"
                    + ", or leave out ps and ss" * int(lost <= 0.98)
                    + ".",
                )


def prior_conflicts(results: Mapping[str, ModelEvidence], settings: EvidenceSettings, span: float) -> list[Notice]:
    """A prior in the wrong unit, or with a mean typed for its log, decides the Bayes factors by itself."""
    rng, found = np.random.default_rng(0), dict[str, list[str]]()
    for name, model in settings.named_models().items():
        for parameter, prior in settings.priors_of(model, span).items():
            below = np.mean(prior.draw(_DRAWS, rng) < results[name].posterior[parameter].median)
            if prior.family != "fixed" and not 0.001 < below < 0.999:
                found.setdefault(parameter, []).append(name)
    return [
        Notice(
            "prior-conflict",
            f"The estimate of {parameter} lies in the outer 0.1% of its prior under {listed(names)}, so that prior "
            "weighs heavily on the Bayes factors. Check its scale.",
            "warning",
            models=names,
        )
        for parameter, names in found.items()
    ]


def unused_priors(request: EvidenceRequest) -> list[Notice]:
    models = request.named_models()
    for name, model in models.items():
        if stray := set(model.priors) - set(request.priors_of(model, 1.0)):
            raise InputError(f"models.{name}.priors: this model has no {min(stray)}.", "Remove that prior.")
    unused = set(request.priors).difference(*(request.priors_of(model, 1.0) for model in models.values()))
    return [Notice("unused-prior", f"No model uses the prior of {', '.join(sorted(unused))}.")] * bool(unused)
