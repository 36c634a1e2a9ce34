"""The TSV tables of analyses of dated trees."""

from dataclasses import astuple, fields

from jaxbeb.dating.results import BayesFactor, EvidenceResults, Summary
from jaxbeb.dating.simulate.results import DatedSimulationResults
from jaxbeb.dating.study.results import EvidenceStudyResults
from jaxbeb.output.tables import Table


def models(results: EvidenceResults) -> Table:
    header = "model", "clock", "coalescent", "use_dates", "log_marginal_likelihood", "se", "probability", "targets_met"
    ranked = ((name, results.evidence[name]) for name in results.ranked())
    return Table(
        header,
        (
            (
                name,
                one.clock,
                one.coalescent,
                one.use_dates,
                *astuple(one.log_marginal_likelihood),
                one.probability,
                not one.unmet,
            )
            for name, one in ranked
        ),
    )


def bayes_factors(results: EvidenceResults) -> Table:
    return Table([field.name for field in fields(BayesFactor)], map(astuple, results.bayes_factors))


def estimators(results: EvidenceResults) -> Table:
    return Table(
        ("model", "estimator", "run", "estimate", "se"),
        (
            (name, key, run or "all", measured.estimate, measured.se)
            for name, one in results.evidence.items()
            for key, pooled in one.estimators.items()
            for run, measured in enumerate((pooled, *pooled.runs))
        ),
    )


def parameters(results: EvidenceResults) -> Table:
    return Table(
        ("model", "parameter", *(field.name for field in fields(Summary))),
        ((name, key, *astuple(row)) for name, one in results.evidence.items() for key, row in one.posterior.items()),
    )


def population(results: EvidenceResults) -> Table:
    return Table(
        ("model", "height", "median", "hpd_lower", "hpd_upper"),
        ((name, *row) for name, one in results.evidence.items() for row in zip(*astuple(one.population), strict=True)),
    )


def tip_dates(results: EvidenceResults) -> Table:
    return Table(("name", "date"), () if results.dates is None else zip(results.sequences, results.dates, strict=True))


def true_parameters(results: DatedSimulationResults) -> Table:
    return Table(("parameter", "value"), results.parameters.items())


def classifications(results: EvidenceStudyResults) -> Table:
    header = (
        "scenario",
        "true_model",
        "estimator",
        "replicates",
        "correct",
        "lower",
        "upper",
        "mean_log_bayes_factor",
        "se",
    )
    return Table(header, ((*row[:-1], *row[-1]) for row in map(astuple, results.classifications)))


def replicates(results: EvidenceStudyResults) -> Table:
    return Table(
        ("replicate", "scenario", "model", "estimator", "estimate", "se"),
        (
            (one.number, one.scenario, model, key, measured.estimate, measured.se)
            for one in results.replicates
            for model, found in one.estimates.items()
            for key, measured in found.items()
        ),
    )


def roc(results: EvidenceStudyResults) -> Table:
    return Table(
        ("scenario", "estimator", "false_positive_rate", "true_positive_rate"),
        (
            (one.scenario, one.estimator, *point)
            for one in results.curves
            for point in zip(one.false_positive_rate, one.true_positive_rate, strict=True)
        ),
    )
