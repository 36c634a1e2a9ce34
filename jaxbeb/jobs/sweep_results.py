"""What a sweep stores. docs/results.md describes each field."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from jaxbeb.output.results import Notices, Results
from jaxbeb.output.tables import Cell


@dataclass(frozen=True)
class SweepRun:
    case: dict[str, str]
    folder: str
    tables: dict[str, tuple[dict[str, Cell], ...]]  # the rows that are compared across runs


@dataclass(frozen=True, eq=False, repr=False)
class SweepResults(Results):
    schema: Literal[1]
    analysis: Literal["sweep"]
    versions: dict[str, str]
    settings: dict[str, Any]
    runs: tuple[SweepRun, ...]
    notices: Notices
    results: Annotated[tuple[Any, ...], Field(exclude=True)] = ()  # each run's; on disk they are in its folder
