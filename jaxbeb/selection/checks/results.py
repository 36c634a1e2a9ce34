"""The verdicts, and the refits behind them, as results.json stores them. docs/results.md describes each field."""

from dataclasses import dataclass
from typing import Literal

from jaxbeb.output.results import Floats, IfAny

Answer = Literal["selected", "fragile", "no evidence", "unchecked"]
# "holds": the test still passes. "weakens": it fails without a few cells, as a true signal may. "explains": it is gone.
Outcome = Literal["holds", "weakens", "explains"]


@dataclass(frozen=True)
class Check:
    """A test of selection, repeated with one of its assumptions relaxed or with part of the data left out."""

    name: str
    description: str  # what was changed, as in "without the sequence human"
    outcome: Outcome
    p_value: float
    statistic: float | None = None  # none for the bootstrap
    sequences: tuple[str, ...] = ()  # that were left out
    columns: tuple[int, ...] = ()
    converged: bool = True


@dataclass(frozen=True, eq=False)
class Verdict:
    """The answer to one question of positive selection."""

    question: str  # "sites", "foreground", or the words of a user's own test
    answer: Answer
    p_value: float  # the largest of the question's classical tests, the wider model's, and any check that explains them
    sites: tuple[int, ...]  # alignment columns; empty unless the answer is "selected"
    checks: tuple[Check, ...]
    null: str  # the test that is refitted
    alternative: str
    classical_p_value: float
    reason: str | None = None  # why a significant test does not count, as a sentence
    cause: str | None = None  # of a fragile one: the name of a check, or of a part of the wider model
    warnings: tuple[str, ...] = ()  # a sentence for each check that weakens it
    branch: IfAny[int] = None  # under --each-branch, the foreground, from 1; the p-values are then Holm's
    influence: IfAny[Floats] = None  # [sequences]: the statistic's fall without each, at the same estimates


@dataclass(frozen=True, eq=False)
class WiderTest:
    """A test under the wider model, with the masks and, unless they are large, any span trees."""

    null: str
    alternative: str
    statistic: float
    p_value: float
    null_distribution: str
    null_lnL: float
    alternative_lnL: float
    estimates: dict[str, float]  # of the alternative
    converged: bool
    rate_classes: int  # those of `Refits.wider_model`, or more if the data needed them
    branch: IfAny[int] = None
    # BEB, with an entry for each analysed codon, if the test passes and its alternative has a prior
    p_positive: IfAny[Floats] = None
    mean_omega: IfAny[Floats] = None
    sd_omega: IfAny[Floats] = None


@dataclass(frozen=True)
class MisalignedStretch:
    sequences: tuple[str, ...]
    first: int  # alignment columns, inclusive
    last: int
    kind: Literal["frameshift", "shifted", "unrelated"]
    log_odds: float


@dataclass(frozen=True)
class RecordedSpan:
    name: str
    columns: str  # as in "1-120"
    tree: str


@dataclass(frozen=True, eq=False)
class Refits:
    """What the checks found in the data, and the tests under the wider model."""

    wider_model: dict[str, str | int | bool]  # as settings of `jaxbeb fit`
    tests: tuple[WiderTest, ...]
    misaligned: tuple[MisalignedStretch, ...]
    recombination_p_value: float | None  # none if the user gave each span a tree
    spans: tuple[RecordedSpan, ...]  # that the screen found
    masked_alignment: IfAny[str] = None  # FASTA, with every column of the file
