"""A test's null distribution and power for one gene, from data simulated like it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from jaxbeb.core.arrays import Floats
from jaxbeb.selection.fit.search import with_last_class
from jaxbeb.selection.likelihood.gene import Gene
from jaxbeb.selection.models.choice import Selection
from jaxbeb.selection.models.model import CodonModel
from jaxbeb.selection.results import SIGNIFICANCE, Bootstrap, ModelFit, RatioTest
from jaxbeb.selection.settings import FitRequest
from jaxbeb.selection.simulate.design import Design, design_of_fit
from jaxbeb.selection.study.job import Job
from jaxbeb.selection.study.results import Replicate

_TIED = 1e-6  # statistics that differ by less are equal, but for the optimiser's error


def bootstrap(
    test: RatioTest,
    gene: Gene,
    fits: Mapping[str, ModelFit],
    selection: Selection,
    request: FitRequest,
    replicates_of: Callable[[Job], list[Replicate]],
) -> Bootstrap:
    """Simulate the test under its null and then, if the alternative can express it, under the stated effect."""
    models = {model.name: model for model in selection.models}
    null = fits[test.null]
    tree = replace(gene.tree, lengths=null.branch_lengths)
    n_codons = len(gene.alignment.columns)
    design = design_of_fit(test.null, null, tree, n_codons, gene.alignment.code, gene.codon_freq, gene.modifiers)
    design = replace(design, like=gene.alignment)
    pair = [models[test.null], models[test.alternative]]

    def simulated(design: Design, stream: int) -> tuple[Floats, Floats]:
        """Statistics and p-values, of the replicates that could be fitted."""
        job = Job(design, (request.seed, stream), gene.tree, request, replace(selection, models=pair), with_sites=False)
        tests = [one.tests[0] for one in replicates_of(job) if one.tests]
        return np.array([own.statistic for own in tests]), np.array([own.p_value for own in tests])

    under_null, null_p_values = simulated(design, 0)
    ordered = np.sort(under_null)

    def p_value(statistics: Floats) -> Floats:
        """The gene itself counts as a replicate (Davison and Hinkley 1997), so p is never 0."""
        return (1 + len(ordered) - np.searchsorted(ordered, statistics - _TIED)) / (1 + len(ordered))

    effect = _effect(models[test.alternative], test.null, null, request)
    under_effect = np.zeros(0)
    p_values = np.zeros(0)
    if effect:
        under_effect, p_values = simulated(replace(design, model=pair[1], values=effect), 1)
    can_pass = p_value(np.array(np.inf)) <= SIGNIFICANCE
    return Bootstrap(
        null=test.null,
        alternative=test.alternative,
        p_value=float(p_value(np.array(test.statistic))),
        null_statistics=under_null,
        size=_share(null_p_values < SIGNIFICANCE),
        effect={name: effect[name] for name in pair[1].parameters} if effect else None,
        effect_statistics=under_effect,
        power=_share(p_value(under_effect) <= SIGNIFICANCE) if can_pass else None,
        chi_square_power=_share(p_values < SIGNIFICANCE),
    )


def _share(flags: np.ndarray) -> float | None:
    return float(flags.mean()) if len(flags) else None


def _effect(alternative: CodonModel, null_name: str, null: ModelFit, request: FitRequest) -> dict[str, float] | None:
    """The null's estimates with the stated effect added, if the alternative's free parameters can express it."""
    nested = next(one for one in alternative.nested if one.test and one.name == null_name)
    values = nested.embed({name: parameter.estimate for name, parameter in null.parameters.items()})
    values = {**alternative.central_values, **values, **alternative.fixed}
    omega = request.effect_omega
    share = request.effect_share if alternative.is_mixture else 1.0
    for name in reversed([] if alternative.label_per_branch else alternative.space.omegas):
        trial = with_last_class(alternative.space, values, omega, request.effect_share, name)
        affected = sum(row[0] for row in alternative.rows(trial).values() if row[-1] == omega)
        if math.isclose(affected, share) and omega <= alternative.space.free[name].upper:
            return trial
    return None
