"""Turn optima into result records."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from jaxbeb.core.notices import Notice
from jaxbeb.selection.fit import ratio_tests
from jaxbeb.selection.fit.fitting import Fitter, contains
from jaxbeb.selection.fit.intervals import omega_intervals
from jaxbeb.selection.fit.optimum import SAME_FIT, Optimum
from jaxbeb.selection.fit.standard_errors import parameter_estimates
from jaxbeb.selection.likelihood.beta import median_classes
from jaxbeb.selection.models.parameters import LONGEST_BRANCH
from jaxbeb.selection.results import ModelFit, RatioTest, SiteClass, SitePosteriors
from jaxbeb.selection.settings import FitRequest
from jaxbeb.selection.sites import empirical_bayes
from jaxbeb.selection.sites.beb_range import beb_posteriors


def describe(fitter: Fitter, optimum: Optimum, request: FitRequest, in_full: bool = True) -> ModelFit:
    """A fit's record. Unless `in_full`, standard errors, intervals and site posteriors are left out."""
    objective, estimate, mixture = optimum.objective, optimum.estimate, optimum.mixture
    model = objective.model
    gene = fitter.gene
    se = request.se if in_full else "none"
    parameters, curvature = parameter_estimates(optimum, se)
    if se != "none":
        for name, interval in omega_intervals(fitter, replace(optimum, curvature=curvature)).items():
            parameters[name] = replace(parameters[name], interval=interval)
    for name, label in model.label_of_omega.items():
        parameters[name] = replace(parameters[name], label=label)
    names = model.table(estimate.values, median_classes).names
    free_lengths = estimate.lengths[: objective.n_lengths]
    mean_omegas = mixture.mean_omegas[objective.likelihood.labels]
    ds = gene.synonymous_distances(mixture.rates, estimate.lengths, mean_omegas)
    neb, beb = site_posteriors(fitter, optimum, request) if in_full else (None, None)
    return ModelFit(
        description=model.description,
        lnL=optimum.lnL,
        n_parameters=len(optimum.point),
        converged=optimum.converged,
        on_bound=tuple(name for name, parameter in parameters.items() if parameter.bound),
        parameters=parameters,
        classes=tuple(
            SiteClass(name, max(float(proportion), 0.0), omegas)
            for name, proportion, omegas in zip(names, mixture.proportions, mixture.omegas, strict=True)
        ),
        codon_frequencies=gene.substitution.frequencies_and_factors(mixture.rates, np)[0],
        tree_length=float(estimate.lengths.sum()),
        tree=replace(gene.tree, lengths=estimate.lengths, labels=fitter.labels).newick(),
        branch_lengths=estimate.lengths,
        branch_omegas=mean_omegas,
        dN=mean_omegas * ds,
        dS=ds,
        branches_at_zero=int((free_lengths == 0).sum()),
        branches_at_limit=int((free_lengths == LONGEST_BRANCH).sum()),
        neb=neb,
        beb=beb,
        site_lnL=optimum.by_pattern[gene.patterns.of_site] if in_full else None,
        mutation_frequencies=gene.mutation_frequencies(mixture.rates),
    )


def site_posteriors(
    fitter: Fitter, optimum: Optimum, request: FitRequest
) -> tuple[SitePosteriors | None, SitePosteriors | None]:
    """NEB and BEB, for a model that has them."""
    model = optimum.objective.model
    neb = empirical_bayes.naive(optimum) if model.selected else None
    beb = beb_posteriors(fitter, optimum, request.grid_size, request.beb_lengths) if model.prior else None
    return neb, beb


def ratio_tests_of(alternatives: Iterable[str], optima: Mapping[str, Optimum]) -> tuple[list[RatioTest], list[Notice]]:
    """The tests of these models against their nulls, and a notice for each that fixed values make invalid."""
    tests, notices = [], []
    for name in alternatives:
        alternative = optima[name]
        for nested in alternative.objective.model.nested:
            if not (nested.test and nested.name in optima):
                continue
            null = optima[nested.name]
            gain = alternative.lnL - null.lnL
            # Branch lengths do not count: when they are held at M0's, only M0 has estimated them.
            df = len(alternative.objective.space) - len(null.objective.space)
            if df < 1 or not contains(alternative, nested, null):
                notices.append(
                    Notice(
                        "not-tested",
                        f"{nested.name} v {name} was not tested: as fitted, one is no special case of the other.",
                    )
                )
                continue
            statistic = 2 * gain if gain > SAME_FIT else 0.0
            tests.append(
                RatioTest(
                    null=nested.name,
                    alternative=name,
                    statistic=statistic,
                    df=df,
                    p_value=ratio_tests.p_value(statistic, df, nested.test.mixture),
                    null_distribution=ratio_tests.distribution_name(df, nested.test.mixture),
                    question=nested.test.question,
                    of_selection=nested.test.of_selection,
                )
            )
    return tests, notices
