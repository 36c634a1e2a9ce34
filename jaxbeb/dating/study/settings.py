"""The settings of a study of simulated dated alignments."""

from functools import partial
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from jaxbeb.core.options import Option
from jaxbeb.core.settings import DeviceRequest, Replicates, Seed
from jaxbeb.dating.settings import EvidenceSettings, asks_for_gpu
from jaxbeb.dating.simulate.settings import DatedSimulation

MAX_STUDY = 99_999


class EvidenceStudyRequest(DeviceRequest):
    scenarios: Annotated[
        dict[str, dict[str, Any] | None], Field(min_length=1, max_length=100), Option("Named changes to `simulate`.")
    ]
    simulate: Annotated[dict[str, Any], Option("What the scenarios share.")] = Field(default_factory=dict)
    evidence: Annotated[EvidenceSettings, Option("The two models, and how their evidence is estimated.")] = Field(
        default_factory=EvidenceSettings
    )
    replicates: Annotated[Replicates, Option("How many alignments are simulated for each scenario.")] = 100
    seed: Annotated[Seed, Option("The same seed gives the same results.")] = 1

    @model_validator(mode="before")
    @classmethod
    def _a_gpu_takes_batches(cls, given: Any) -> Any:
        if asks_for_gpu(given) and isinstance(evidence := given.get("evidence") or {}, dict | EvidenceSettings):
            return given | {"evidence": dict(evidence) | {"batched": True}}
        return given

    @model_validator(mode="after")
    def _each_scenario_has_a_true_model(self) -> Self:
        if len(self.evidence.named_models()) != 2:
            raise ValueError("evidence: a study compares exactly two models")
        if self.replicates * len(self.scenarios) > MAX_STUDY:
            raise ValueError(f"replicates x scenarios is past the limit of {MAX_STUDY:,}")
        for name, design in self.designs().items():
            if len(self.true_models(design)) != 1:
                raise ValueError(
                    f"scenarios.{name:.60}: exactly one of the two models must have its clock and coalescent"
                )
        return self

    def designs(self) -> dict[str, DatedSimulation]:
        """A scenario's parameters add to the shared ones; its other settings replace theirs."""
        found = {}
        for name, changes in self.scenarios.items():
            settings = self.simulate | (changes or {})
            if isinstance(shared := self.simulate.get("parameters"), dict) and isinstance(settings["parameters"], dict):
                settings["parameters"] = shared | settings["parameters"]
            found[name] = DatedSimulation.checked(settings, partial("scenarios.{:.60}: ".format, name))
        return found

    def true_models(self, design: DatedSimulation) -> list[str]:
        models = self.evidence.named_models()
        return [name for name, one in models.items() if one.kind == (design.clock, design.coalescent, True)]
