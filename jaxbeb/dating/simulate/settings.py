"""The settings of a simulation on a dated genealogy."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from jaxbeb.core.limits import MAX_CODONS, MAX_DATED_TIPS
from jaxbeb.core.options import Option
from jaxbeb.core.settings import Request, Seed, Settings, did_you_mean
from jaxbeb.dating.model.parameters import DEMOGRAPHIC, PROPORTIONS, Clock, Coalescent, parameters_of
from jaxbeb.dating.settings import Positive, Substitution, SubstitutionOrText

Date = Annotated[float, Field(ge=-1e12, le=1e12)]
Value = Annotated[float, Field(ge=1e-30, le=1e30)]


class RootDate(Settings):
    mean: Annotated[Date, Option("The mean root date.")]
    sd: Annotated[float, Field(ge=0, le=1000000000000.0), Option("Its standard deviation.")] = 0.0


class DatedSimulation(Settings):
    tip_dates: Annotated[tuple[Date, ...], Field(max_length=MAX_DATED_TIPS), Option("Sampling dates.")] = ()
    tips: Annotated[
        Annotated[int, Field(ge=2, le=MAX_DATED_TIPS)] | None,
        Option("How many tips. Those without a date are spread evenly over the period."),
    ] = None
    period: Annotated[tuple[Date, Date] | None, Option("The first and last date.")] = None
    sites: Annotated[int, Field(ge=1, le=3 * MAX_CODONS), Option("The length of the sequences.")] = 1000
    clock: Annotated[Clock, Option("strict, uced or ucld.")] = "strict"
    coalescent: Annotated[Coalescent, Option("constant, exponential, expansion, logistic or skyline.")] = "constant"
    substitution: Annotated[SubstitutionOrText, Option("HKY or GTR, with any of +G4 and +I.")] = Field(
        default_factory=Substitution
    )
    parameters: Annotated[dict[str, Value], Option("The true values.")] = Field(default_factory=dict)
    skyline_sizes: Annotated[
        tuple[Positive, ...], Field(max_length=50), Option("Relative to pop_size, youngest first.")
    ] = ()
    root_date: Annotated[
        RootDate | None,
        Option("In place of pop_size, which is then chosen to give a root date from this normal distribution."),
    ] = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        needed = [*parameters_of(self.clock), *self.substitution.parameters, *DEMOGRAPHIC[self.coalescent]]
        if self.root_date:
            needed.remove("pop_size")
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
    seed: Annotated[Seed, Option("The same seed gives the same results.")] = 1
