"""What a genome scan stores. docs/scans.md describes each field."""

from dataclasses import dataclass
from typing import Any, Literal

from jaxbeb.output.results import IfAny, Notices, Results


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


@dataclass(frozen=True)
class SelectedSite:
    model: str
    column: int
    position: int
    residue: str
    probability: float
    branch: IfAny[str] = None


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
