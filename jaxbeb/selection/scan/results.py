"""What a genome scan stores. docs/scans.md describes each field."""

from dataclasses import dataclass
from typing import Any, Literal

from jaxbeb.output.results import IfAny, Notices, Results
from jaxbeb.selection.checks.results import Answer


@dataclass(frozen=True)
class GeneTest:
    null: str
    alternative: str
    of_selection: bool
    statistic: float
    p_value: float
    branch: IfAny[str] = None  # under --each-branch
    bootstrap_p: IfAny[float] = None
    q_value: IfAny[float] = None  # known only when the scan is complete
    question: IfAny[str] = None
    foreground_is_joined: bool = False  # to a neighbouring branch, by a missing species; so it is another lineage
    warnings: tuple[str, ...] = ()  # those that concern this test alone
    checked_p_value: IfAny[float] = None  # its verdict's, if it is a test of selection with p < 0.05

    @property
    def counted_p_value(self) -> float:
        """The one from which its q-value is made."""
        return max(self.p_value, self.checked_p_value or 0.0)


@dataclass(frozen=True)
class SelectedSite:
    model: str
    column: int
    position: int
    residue: str
    probability: float
    branch: IfAny[str] = None
    holds: IfAny[bool] = None  # whether the verdict names it; unknown if there is none, or it is unchecked


@dataclass(frozen=True)
class GeneAnswer:
    """A verdict of the gene's own results, without its checks."""

    question: str  # as in "sites"
    answer: Answer
    p_value: float
    sites: tuple[int, ...] = ()
    branch: IfAny[str] = None  # under --each-branch
    cause: IfAny[str] = None  # the name of the check that makes it fragile
    reason: IfAny[str] = None


@dataclass(frozen=True)
class GeneOutcome:
    """A scan's checkpoint."""

    schema: Literal[1]
    gene: str
    key: str  # a hash of its inputs and the settings
    status: Literal["ok", "failed"]
    reason: IfAny[str] = None
    n_sequences: IfAny[int] = None
    n_codons: IfAny[int] = None
    tests: tuple[GeneTest, ...] = ()
    sites: tuple[SelectedSite, ...] = ()
    warnings: tuple[str, ...] = ()
    reference: IfAny[str] = None  # the sequence that gives the sites their positions and residues
    version: IfAny[str] = None  # of the jaxbeb that fitted it
    names_were_matched: bool = False  # across case, or by species
    verdicts: IfAny[tuple[GeneAnswer, ...]] = None  # scans from before 0.6.0 have none
    flaws: tuple[str, ...] = ()  # "misaligned" and "recombinant", if the checks found that


@dataclass(frozen=True)
class TestFamily:
    """The p-values that were corrected together."""

    __test__ = False  # not one of pytest's

    name: str
    p_values: int
    below_5_percent: int
    discoveries: int  # q-values below it


@dataclass(frozen=True)
class GeneVerdict:
    """One gene's answer to one question, from all the tests that ask it."""

    gene: str
    question: str
    of_selection: bool
    foreground_is_joined: bool
    p_value: float
    q_value: float  # across the genes with the same question and kind of foreground
    answer: IfAny[Answer] = None  # before that correction; only a question of selection has one


@dataclass(frozen=True, eq=False, repr=False)
class ScanResults(Results):
    schema: Literal[1]
    analysis: Literal["scan"]
    versions: dict[str, str]
    settings: dict[str, Any]
    families: tuple[TestFamily, ...]
    genes: tuple[GeneOutcome, ...]
    notices: Notices
    verdicts: IfAny[tuple[GeneVerdict, ...]] = None


def family_of(test: GeneTest, rule: str) -> str:
    pooled = rule == "selection" and test.of_selection
    name = "all tests of selection" if pooled else f"{test.null} v {test.alternative}"
    return f"{name}, joined foreground" if test.foreground_is_joined else name
