"""The settings of a simulation on a dated genealogy, and of a study of such simulations."""

from functools import partial
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from jaxbeb.core.settings import DeviceRequest, Request, Seed, Settings, did_you_mean
from jaxbeb.dating.settings import EvidenceSettings, Positive, Substitution, SubstitutionOrText, asks_for_gpu
from jaxbeb.selection.simulate.settings import Replicates
from jaxbeb.core.limits import MAX_CODONS, MAX_DATED_TIPS
from jaxbeb.dating.model.parameters import DEMOGRAPHIC, PROPORTIONS, Clock, Coalescent

MAX_STUDY = 99_999
Date = Annotated[float, Field(ge=-1e12, le=1e12)]
Value = Annotated[float, Field(ge=1e-30, le=1e30)]


class RootDate(Settings):
    mean: Date
    sd: Annotated[float, Field(ge=0, le=1e12)] = 0.0


class DatedSimulation(Settings):
    tip_dates: Annotated[tuple[Date, ...], Field(max_length=MAX_DATED_TIPS)] = ()
    tips: Annotated[int, Field(ge=2, le=MAX_DATED_TIPS)] | None = (
        None  # those beyond `tip_dates` are spread over `period`
    )
    period: tuple[Date, Date] | None = None
    sites: Annotated[int, Field(ge=1, le=3 * MAX_CODONS)] = 1000
    clock: Clock = "strict"
    coalescent: Coalescent = "constant"
    substitution: SubstitutionOrText = Field(default_factory=Substitution)
    parameters: dict[str, Value] = Field(default_factory=dict)
    skyline_sizes: Annotated[tuple[Positive, ...], Field(max_length=50)] = ()  # relative to pop_size, youngest first
    root_date: RootDate | None = None  # in place of pop_size, which is then chosen to reach it

    @model_validator(mode="after")
    def _complete(self) -> Self:
        needed = ["clock_rate", *["ucld_sigma"] * (self.clock == "ucld"), *self.substitution.parameters]
        needed += DEMOGRAPHIC[self.coalescent][bool(self.root_date) :]
        count, oldest = self.tips or len(self.tip_dates), min((*self.tip_dates, *(self.period or ())), default=0.0)
        problems = {
            "give two or more tip_dates, or tips and a period": count < 2
            or (count > len(self.tip_dates)) != bool(self.period),
            "there are more tip_dates than tips": len(self.tip_dates) > count,
            "a skyline needs skyline_sizes, fewer than the tips, and no other model takes them": (
                bool(self.skyline_sizes) != (self.coalescent == "skyline") or len(self.skyline_sizes) >= max(count, 1)
            ),
            "root_date must come before every tip": self.root_date and self.root_date.mean >= oldest,
            "frequencies cannot be estimated here": self.substitution.frequencies == "estimated",
            **{f"parameters needs {name}": name not in self.parameters for name in needed},
            **{
                f"this model has no parameter {name[:40]}{did_you_mean(name, needed).rstrip('.')}": name not in needed
                for name in self.parameters
            },
            **{f"{name} must be below 1": self.parameters.get(name, 0) >= 1 for name in PROPORTIONS},
        }
        if found := [problem for problem, applies in problems.items() if applies]:
            raise ValueError("; ".join(found))
        return self


class SimulateDatedRequest(DatedSimulation, Request):
    seed: Seed = 1


class EvidenceStudyRequest(DeviceRequest):
    scenarios: Annotated[dict[str, dict[str, Any] | None], Field(min_length=1, max_length=100)]
    simulate: dict[str, Any] = Field(default_factory=dict)  # what the scenarios share
    evidence: EvidenceSettings = Field(default_factory=EvidenceSettings)
    replicates: Replicates = 100
    seed: Seed = 1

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
