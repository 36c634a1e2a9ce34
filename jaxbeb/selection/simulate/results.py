"""What a simulation stores. docs/results.md describes each field."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from jaxbeb.output.results import Floats, IfAny, Integers, Notices, Results
from jaxbeb.selection.results import SiteClass


@dataclass(frozen=True, eq=False)
class SimulatedGene:
    file: str
    parameters: dict[str, float]
    classes: tuple[SiteClass, ...]
    class_of_site: Integers  # indices into `classes`
    sequences: Annotated[dict[str, str] | None, Field(exclude=True)] = None  # on disk they are in `file`
    site_rates: IfAny[Floats] = None  # of each rate class, if there are several
    rate_class_of_site: IfAny[Integers] = None  # indices into `site_rates`


@dataclass(frozen=True, eq=False, repr=False)
class SimulationResults(Results):
    schema: Literal[1]
    analysis: Literal["simulate"]
    versions: dict[str, str]
    settings: dict[str, Any]
    model: str
    tree: str
    codon_frequencies: Floats
    genes: tuple[SimulatedGene, ...]
    notices: Notices
