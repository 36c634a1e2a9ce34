"""What a comparison of models on dated trees stores. docs/evidence.md describes each field."""

from dataclasses import dataclass
from typing import Any, Literal

from jaxbeb.output.results import Floats, IfAny, InputFile, Integers, Notices, Results


@dataclass(frozen=True)
class Measured:
    estimate: float | None
    se: float | None


@dataclass(frozen=True)
class Estimated(Measured):
    runs: tuple[Measured, ...]  # each from one run alone


@dataclass(frozen=True)
class Summary:
    mean: float
    sd: float
    median: float
    hpd_lower: float
    hpd_upper: float
    ess: float | None  # None for a fixed parameter
    r_hat: float | None


@dataclass(frozen=True, eq=False)
class PathCurve:
    powers: Floats
    mean: Floats  # [runs, powers] of the log-likelihood
    quadrature_bias: float


@dataclass(frozen=True, eq=False)
class PopulationCurve:
    heights: Floats
    median: Floats
    hpd_lower: Floats
    hpd_upper: Floats


@dataclass(frozen=True, eq=False)
class SummaryTree:
    """The tips come first, in the alignment's order."""

    parents: Integers  # -1 for the root
    heights: Floats
    hpd_lower: Floats
    hpd_upper: Floats
    support: Floats
    rates: Floats


@dataclass(frozen=True, eq=False)
class ModelEvidence:
    clock: str
    coalescent: str
    use_dates: bool
    priors: dict[str, str]
    log_marginal_likelihood: Measured
    probability: float | None
    shares_trees_with: str | None
    estimators: dict[str, Estimated]
    posterior: dict[str, Summary]
    sweeps: dict[str, int]  # by stage
    unmet: tuple[str, ...]  # the targets that the budget did not reach
    traces: dict[str, Floats]  # [runs, points]
    population: PopulationCurve
    tree: SummaryTree
    files: tuple[str, ...]
    path: IfAny[PathCurve] = None


@dataclass(frozen=True)
class BayesFactor:
    model: str
    against: str
    log_bayes_factor: float | None
    se: float | None


@dataclass(frozen=True, eq=False, repr=False)
class EvidenceResults(Results):
    schema: Literal[1]
    analysis: Literal["evidence"]
    versions: dict[str, str]
    settings: dict[str, Any]
    inputs: dict[str, InputFile]
    sequences: tuple[str, ...]
    dates: Floats | None
    sites: int
    substitution: str
    evidence: dict[str, ModelEvidence]
    bayes_factors: tuple[BayesFactor, ...]  # every pair, the better model first
    notices: Notices

    def ranked(self) -> list[str]:
        """The models' names, best first."""
        estimates = {name: one.log_marginal_likelihood.estimate for name, one in self.evidence.items()}
        return sorted(estimates, key=lambda name: (estimates[name] is None, -(estimates[name] or 0.0)))
