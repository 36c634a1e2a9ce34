"""The settings of a simulation study."""

from typing import Annotated

from pydantic import Field

from jaxbeb.core.settings import (
    DeviceRequest,
    Replicates,
    Seed,
)
from jaxbeb.selection.settings import FitSettings
from jaxbeb.selection.simulate.settings import Simulation


class StudyRequest(DeviceRequest):
    simulate: Simulation
    fit: FitSettings = Field(default_factory=FitSettings)
    replicates: Replicates = 100
    cutoff: Annotated[float, Field(gt=0, lt=1)] = 0.95
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.05
    batched: bool | None = None  # by default, on a GPU
    seed: Seed = 1
