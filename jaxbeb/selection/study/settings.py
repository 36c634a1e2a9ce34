"""The settings of a simulation study."""

from typing import Annotated

from pydantic import Field

from jaxbeb.core.options import Option
from jaxbeb.core.settings import (
    DeviceRequest,
    Replicates,
    Seed,
)
from jaxbeb.selection.settings import FitSettings
from jaxbeb.selection.simulate.settings import Simulation


class StudyRequest(DeviceRequest):
    simulate: Annotated[Simulation, Option("What each replicate is simulated from.")]
    fit: Annotated[FitSettings, Option("How each replicate is fitted.")] = Field(default_factory=FitSettings)
    replicates: Annotated[Replicates, Option("How many alignments are simulated.")] = 100
    cutoff: Annotated[float, Field(gt=0, lt=1), Option("The posterior probability above which a site is called.")] = (
        0.95
    )
    alpha: Annotated[float, Field(gt=0, lt=1), Option("The level of the likelihood-ratio tests.")] = 0.05
    batched: Annotated[
        bool | None, Option("Whether replicates are fitted as one vmapped batch. By default, they are on a GPU.")
    ] = None
    seed: Annotated[Seed, Option("The same seed gives the same results.")] = 1
