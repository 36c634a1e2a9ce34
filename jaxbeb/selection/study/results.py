"""What a study stores. docs/results.md describes each field."""

from dataclasses import dataclass
from typing import Any, Literal

from jaxbeb.output.results import Floats, IfAny, Integers, Notices, Results
from jaxbeb.selection.checks.results import Answer
from jaxbeb.selection.results import RatioTest


@dataclass(frozen=True, eq=False)
class ReplicateFit:
    lnL: float
    converged: bool
    estimates: dict[str, float]
    p_positive: dict[str, Floats]  # by method


@dataclass(frozen=True)
class ReplicateVerdict:
    question: str
    answer: Answer
    p_value: float
    sites: tuple[int, ...] = ()  # from 1
    cause: IfAny[str] = None  # the name of the check that makes it fragile


@dataclass(frozen=True, eq=False)
class Replicate:
    """A study's checkpoint."""

    schema: Literal[1]
    number: int
    truth: dict[str, float]
    selected: Integers  # 1 at each site whose true omega is above 1
    fits: dict[str, ReplicateFit]
    tests: tuple[RatioTest, ...]
    failure: IfAny[str] = None
    verdicts: IfAny[tuple[ReplicateVerdict, ...]] = None  # none in a bootstrap, or from before 0.6.0


@dataclass(frozen=True)
class Rate:
    value: float | None
    se: float | None  # Monte Carlo, across replicates


@dataclass(frozen=True, eq=False)
class Rates:
    value: Floats
    se: Floats


@dataclass(frozen=True)
class TestScore:
    __test__ = False  # not one of pytest's

    null: str
    alternative: str
    significant: Rate


@dataclass(frozen=True)
class SiteScore:
    model: str
    method: str
    after_test_against: str | None
    power: Rate
    false_positive_rate: Rate
    accuracy: Rate


@dataclass(frozen=True)
class VerdictScore:
    """The share of the replicates with each answer to one question, and the scores of the sites that it names."""

    question: str
    replicates: int  # that have a verdict
    selected: Rate
    fragile: Rate
    no_evidence: Rate
    unchecked: Rate
    power: Rate
    false_positive_rate: Rate
    accuracy: Rate
    causes: dict[str, int]  # of the fragile verdicts, the commonest first


@dataclass(frozen=True, eq=False)
class Curves:
    """A bin runs from its cutoff to the next. The other rates are for all the sites above a cutoff."""

    model: str
    method: str
    cutoffs: Floats
    sites_in_bin: Integers
    mean_in_bin: Floats  # probability
    binned_accuracy: Rates
    accuracy: Rates
    power: Rates
    false_positive_rate: Rates


@dataclass(frozen=True)
class Recovery:
    model: str
    parameter: str
    mean_truth: float
    median_error: float
    lower_error: float  # the 2.5% and 97.5% points
    upper_error: float


@dataclass(frozen=True, eq=False, repr=False)
class StudyResults(Results):
    schema: Literal[1]
    analysis: Literal["study"]
    versions: dict[str, str]
    settings: dict[str, Any]
    tree: str
    codons: int
    replicates: int  # that were scored
    tests: tuple[TestScore, ...]
    sites: tuple[SiteScore, ...]
    curves: tuple[Curves, ...]
    estimates: tuple[Recovery, ...]
    notices: Notices
    verdicts: IfAny[tuple[VerdictScore, ...]] = None
