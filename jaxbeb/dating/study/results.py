"""What a study of dated alignments stores. docs/evidence.md describes each field."""

from dataclasses import dataclass
from typing import Any, Literal

from jaxbeb.dating.results import Measured
from jaxbeb.output.results import Floats, Notices, Results


@dataclass(frozen=True, eq=False)
class EvidenceReplicate:
    """A study's checkpoint."""

    schema: Literal[1]
    number: int
    scenario: str
    truth: dict[str, float]
    estimates: dict[str, dict[str, Measured]]  # by model, then estimator
    unmet: tuple[str, ...]


@dataclass(frozen=True)
class Classification:
    """Log Bayes factors are of the first model against the second; for AICM, the second's minus the first's."""

    scenario: str
    true_model: str
    estimator: str
    replicates: int
    correct: int
    lower: float  # Clopper and Pearson's 95% interval for the share that is correct
    upper: float
    mean_log_bayes_factor: Measured


@dataclass(frozen=True, eq=False)
class RocCurve:
    """For telling a scenario of the second model from those of the first, over all cut-offs."""

    scenario: str
    estimator: str
    false_positive_rate: Floats
    true_positive_rate: Floats
    area: float


@dataclass(frozen=True, eq=False, repr=False)
class EvidenceStudyResults(Results):
    schema: Literal[1]
    analysis: Literal["evidence_study"]
    versions: dict[str, str]
    settings: dict[str, Any]
    models: tuple[str, str]
    replicates: tuple[EvidenceReplicate, ...]
    classifications: tuple[Classification, ...]
    curves: tuple[RocCurve, ...]
    notices: Notices
