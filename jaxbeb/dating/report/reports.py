"""The record of each dated analysis's report."""

from jaxbeb.dating.report import figures, tables, text
from jaxbeb.dating.results import EvidenceResults
from jaxbeb.dating.simulate.results import DatedSimulationResults
from jaxbeb.dating.study.results import EvidenceStudyResults
from jaxbeb.output.overview import overview_report

EVIDENCE_REPORT = overview_report(
    EvidenceResults,
    text.evidence_overview,
    tables={
        "models": tables.models,
        "bayes_factors": tables.bayes_factors,
        "estimators": tables.estimators,
        "parameters": tables.parameters,
        "population": tables.population,
        "tip_dates": tables.tip_dates,
    },
    figures=figures.evidence_figures,
    compared={"models": tables.models},
)
SIMULATION_REPORT = overview_report(
    DatedSimulationResults,
    text.simulation_overview,
    tables={"true_parameters": tables.true_parameters},
    figures=figures.simulation_figures,
)
STUDY_REPORT = overview_report(
    EvidenceStudyResults,
    text.study_overview,
    tables={"classifications": tables.classifications, "replicates": tables.replicates, "roc": tables.roc},
    figures=figures.study_figures,
    compared={"tests": tables.classifications},
)
