"""What a simulation on a dated genealogy stores. docs/evidence.md describes each field."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from jaxbeb.dating.results import SummaryTree
from jaxbeb.output.results import Notices, Results


@dataclass(frozen=True, eq=False, repr=False)
class DatedSimulationResults(Results):
    schema: Literal[1]
    analysis: Literal["simulate_dated"]
    versions: dict[str, str]
    settings: dict[str, Any]
    dates: dict[str, float]
    parameters: dict[str, float]
    tree: SummaryTree
    notices: Notices
    sequences: Annotated[dict[str, str] | None, Field(exclude=True)] = None  # on disk they are in simulated.fasta
