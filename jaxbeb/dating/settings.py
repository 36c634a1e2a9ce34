"""The settings of `jaxbeb evidence`."""

import math
import re
import zlib
from collections.abc import Mapping, Sequence
from itertools import product
from os import PathLike
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from jaxbeb.core.options import Option
from jaxbeb.core.settings import Device, DeviceRequest, FilePath, Seed, Settings, default_device, did_you_mean
from jaxbeb.dating.model.parameters import (
    DEMOGRAPHIC,
    PARAMETERS,
    SPREADS,
    Clock,
    Coalescent,
    DatedModel,
    Estimator,
    parameters_of,
)
from jaxbeb.dating.model.priors import Prior, default_priors, read_prior

MAX_MODELS = 60
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class EvidenceOptions(TypedDict, total=False):
    """The keywords of `jaxbeb.evidence`, for type checkers; `EvidenceRequest` has the defaults."""

    dates_from_names: bool | str
    date_order: str
    date_column: str | int | None
    name_map: str | PathLike[str] | None
    drop_undated: bool
    allow_outlying_dates: bool
    clock: str | Sequence[str]
    coalescent: str | Sequence[str]
    use_dates: bool | str
    models: Mapping[str, Mapping[str, Any]]
    substitution: str | Mapping[str, Any]
    priors: Mapping[str, Any]
    skyline_groups: int
    use_ambiguities: bool
    constant_sites: str | Sequence[int]
    estimators: str | Sequence[str]
    runs: int
    target_ess: int
    target_se: float
    path_se: float
    path_steps: int
    max_sweeps: int
    share_trees: bool
    batched: bool
    device: Device
    workers: int | None
    scheduler: str | None
    seed: int
    out: str | PathLike[str] | None
    overwrite: bool
    json_only: bool


def _words(given: Any) -> Any:
    return re.findall(r"[^\s,]+", given) if isinstance(given, str) else given


def _choices(given: Any) -> Any:
    words = _words(given)
    return list(dict.fromkeys(str(word).lower() for word in words)) if isinstance(words, list | tuple) else words


def _heading_or_number(given: Any) -> str:
    if isinstance(given, bool) or not isinstance(given, str | int) or not str(given).strip():
        raise ValueError(f"should be one column's heading or number, not {given!r:.40}")
    return str(given).strip()


def _known_priors(given: dict[str, Any]) -> dict[str, Any]:
    found = {}
    for name, prior in given.items():
        if name not in PARAMETERS:
            raise ValueError(f"{name[:40]!r} is not a parameter{did_you_mean(name, PARAMETERS)}")
        try:
            found[name] = read_prior(name, prior).as_setting()
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    if set(SPREADS) <= set(found):
        raise ValueError("ucld_sigma and ucld_cv are one parameter; give a prior for only one")
    return found


DatedPriors = Annotated[dict[str, Any], AfterValidator(_known_priors)]
_listed = BeforeValidator(_choices, json_schema_input_type=str | list[str])


class Substitution(Settings):
    model: Annotated[Literal["HKY", "GTR"], Option("HKY or GTR.")] = "HKY"
    gamma_categories: Annotated[
        int, Field(ge=0, le=16), Option("Categories of rates among sites; 1 is no variation.")
    ] = 4
    invariant_sites: Annotated[bool, Option("Whether a share of the sites never changes.")] = False
    frequencies: Annotated[Any, Option("empirical, equal, estimated, or those of A, C, G and T.")] = "empirical"

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        model, *parts = given.upper().replace(" ", "").split("+")
        gammas = [part for part in parts if re.fullmatch(r"G\d{0,3}", part)]
        if len(gammas) + ("I" in parts) != len(parts) or len(gammas) > 1:
            raise ValueError(f"{given[:40]!r} is not understood; write HKY or GTR, with any of +G4 and +I")
        categories = (gammas[0][1:] or 4) if gammas else 1
        return {"model": model, "gamma_categories": categories, "invariant_sites": "I" in parts}

    @field_validator("frequencies", json_schema_input_type=str | list[Positive], mode="before")
    @classmethod
    def _a_rule_or_four_numbers(cls, given: Any) -> Any:
        if str(given).lower() in ("empirical", "equal", "estimated"):
            return str(given).lower()
        try:
            numbers = [float(number) for number in _words(given)]
        except (TypeError, ValueError):
            numbers = []
        if len(numbers) != 4 or not all(number >= 1e-6 for number in numbers) or abs(math.fsum(numbers) - 1) > 0.011:
            raise ValueError("give empirical, equal, estimated, or those of A, C, G and T, positive and adding up to 1")
        return numbers

    @property
    def parameters(self) -> tuple[str, ...]:
        options: list[str] = [self.model]
        if self.gamma_categories > 1:
            options.append("+G")
        if self.invariant_sites:
            options.append("+I")
        return parameters_of(*options)

    def __str__(self) -> str:
        gamma = f"+G{self.gamma_categories}" if self.gamma_categories > 1 else ""
        return self.model + gamma + ("+I" if self.invariant_sites else "")


SubstitutionOrText = Annotated[
    Substitution, BeforeValidator(lambda given: given, json_schema_input_type=Substitution | str)
]


class ModelSettings(Settings):
    clock: Annotated[Clock, Option("strict, uced or ucld.")] = "strict"
    coalescent: Annotated[Coalescent, Option("constant, exponential, expansion, logistic or skyline.")] = "constant"
    use_dates: Annotated[bool, Option("Whether the tips keep their sampling dates.")] = True
    priors: Annotated[
        DatedPriors, Option("This model's own, by parameter, as in {lognormal: {mu: 1, sigma: 1.25}}.")
    ] = Field(default_factory=dict)

    @property
    def kind(self) -> DatedModel:
        return DatedModel(self.clock, self.coalescent, self.use_dates)


def file_stem(model_name: str) -> str:
    mark = [] if model_name.isascii() else [f"{zlib.crc32(model_name.encode(errors='replace')):08x}"]
    return "_".join([*re.findall("[A-Za-z0-9]+", model_name[:60]), *mark]) or "model"


class EvidenceSettings(Settings):
    """The models, and how well their evidence is to be estimated."""

    clock: Annotated[
        tuple[Clock, ...], _listed, Option("Of strict, uced and ucld.", "LIST", default="strict", repeats="joined")
    ] = ()
    coalescent: Annotated[
        tuple[Coalescent, ...],
        _listed,
        Option(
            "Of constant, exponential, expansion, logistic and skyline.",
            "LIST",
            default="constant,exponential",
            repeats="joined",
        ),
    ] = ()
    use_dates: Annotated[bool | Literal["both"], Option("`both` tests the temporal signal.", "yes|no|both")] = True
    models: Annotated[
        dict[str, ModelSettings],
        Option("Named models, in place of crossing clock and coalescent.", on_command_line=False),
    ] = Field(default_factory=dict, max_length=MAX_MODELS)
    substitution: Annotated[SubstitutionOrText, Option("HKY or GTR, with any of +G4 and +I.", "MODEL")] = Field(
        default_factory=Substitution
    )
    priors: Annotated[
        DatedPriors, Option("A parameter's prior, as in 'clock_rate=lognormal(-7,1)'.", "NAME=PRIOR", flag="--prior")
    ] = Field(default_factory=dict)
    skyline_groups: Annotated[int, Field(ge=2, le=50), Option("How many sizes a skyline has.", "N")] = 10
    estimators: Annotated[
        tuple[Estimator, ...],
        _listed,
        Option(
            "Of hme, shme, aicm, ps, ss and gss, which is always made. ps and ss are slow.", "LIST", repeats="joined"
        ),
    ] = ("hme", "shme", "aicm", "gss")
    runs: Annotated[int, Field(ge=1, le=64), Option("Independent runs of each model.", "N")] = 2
    target_ess: Annotated[int, Field(ge=10, le=100000), Option("For every parameter, over all the runs.", "N")] = 400
    target_se: Annotated[Positive, Option("For each log marginal likelihood.", "X")] = 0.15
    path_se: Annotated[Positive, Option("The same, for ps and ss.", "X")] = 0.3
    path_steps: Annotated[int, Field(ge=2, le=500), Option("Steps between the powers of ps and ss.", "N")] = 50
    max_sweeps: Annotated[int, Field(ge=1, le=10**9), Option("The budget of each stage of each model.", "N")] = 200_000
    share_trees: Annotated[
        bool, Option("Compare coalescents from one another's trees, where that is precise enough.")
    ] = True
    batched: Annotated[bool, Option("Run the chains as one vmapped batch, on a GPU if there is one.")] = False

    @field_validator("use_dates", mode="before", json_schema_input_type=bool | Literal["yes", "no", "both"])
    @classmethod
    def _yes_no_or_both(cls, given: Any) -> Any:
        if str(given).lower() not in ("true", "yes", "false", "no", "both"):
            raise ValueError(f"should be yes, no or both, not {given!r:.40}")
        return str(given).lower()

    @model_validator(mode="after")
    def _models_are_clear(self) -> Self:
        if self.models and (self.clock or self.coalescent or self.use_dates is not True):
            raise ValueError("give `models`, or else clock, coalescent and use_dates to be crossed, but not both")
        stems: dict[str, str] = {}
        for name in self.models:
            if not name.strip() or not name.isprintable() or len(name) > 100:
                raise ValueError(f"models: the name {name[:40]!r} should be short, visible text")
            if (other := stems.setdefault(file_stem(name).lower(), name)) != name:
                raise ValueError(f"models: {other!r} and {name!r} would share their files; rename one")
        return self

    @property
    def needs_ladder(self) -> bool:
        return "ps" in self.estimators or "ss" in self.estimators

    def named_models(self) -> dict[str, ModelSettings]:
        dated = (True, False) if self.use_dates == "both" else (bool(self.use_dates),)
        crossed = product(dated, self.clock or ("strict",), self.coalescent or ("constant", "exponential"))
        listed = (ModelSettings(clock=clock, coalescent=kind, use_dates=uses) for uses, clock, kind in crossed)
        return self.models or {one.kind.name: one for one in listed}

    def priors_of(self, model: ModelSettings, span: float) -> dict[str, Prior]:
        """Of every parameter that the model has, in the order in which they are reported."""
        spread = next((name for given in (model.priors, self.priors) for name in SPREADS if name in given), SPREADS[0])
        of_clock = [spread if name in SPREADS else name for name in parameters_of(model.clock)]
        names = *of_clock, *self.substitution.parameters
        given = self.priors | model.priors
        defaults = default_priors(
            span, read_prior("clock_rate", given["clock_rate"]) if "clock_rate" in given else None
        )
        return {
            name: read_prior(name, given[name]) if name in given else defaults[name]
            for name in names + DEMOGRAPHIC[model.coalescent]
        }


def asks_for_gpu(settings: Any) -> bool:
    return isinstance(settings, dict) and str(settings.get("device") or default_device()).lower() == "gpu"


class EvidenceRequest(EvidenceSettings, DeviceRequest):
    alignment: Annotated[FilePath, Option("Aligned nucleotide sequences.", "FILE")]
    dates: Annotated[FilePath | None, Option("A table of each sequence's name and sampling date.", "FILE")] = None
    dates_from_names: Annotated[
        bool | str, Option("Find the date in each sequence's name. A config may give a pattern here instead.")
    ] = False
    date_order: Annotated[
        Literal["auto", "dmy", "mdy"], Option("How to read a date such as 03/04/2005, if no other shows it.", "dmy|mdy")
    ] = "auto"
    date_column: Annotated[
        Annotated[str, BeforeValidator(_heading_or_number, json_schema_input_type=str | int)] | None,
        Option("Which column of the table has the sampling dates.", "HEADING|N"),
    ] = None
    name_map: Annotated[
        FilePath | None, Option("A table of sequences' names, and the names that their dates go by.", "FILE")
    ] = None
    drop_undated: Annotated[bool, Option("Leave out the sequences that have no date.")] = False
    allow_outlying_dates: Annotated[bool, Option("Dates far from the rest, or in the future, are meant.")] = False
    use_ambiguities: Annotated[bool, Option("Let R, Y and so on rule out bases; by default they are missing.")] = False
    constant_sites: Annotated[
        Annotated[
            tuple[Annotated[int, Field(ge=0, le=10**10)], ...],
            BeforeValidator(_words, json_schema_input_type=str | list[int]),
            Field(min_length=4, max_length=4),
        ]
        | None,
        Option("Counts of those that an alignment of SNPs leaves out.", "A,C,G,T"),
    ] = None
    seed: Annotated[Seed, Option("The same seed gives the same results.", "N")] = 1

    @model_validator(mode="before")
    @classmethod
    def _a_gpu_takes_batches(cls, given: Any) -> Any:
        return given | {"batched": True} if asks_for_gpu(given) else given

    @field_validator("dates_from_names")
    @classmethod
    def _a_pattern(cls, given: bool | str) -> bool | str:
        if str(given).lower() in ("true", "yes", "false", "no"):
            return str(given).lower() in ("true", "yes")
        try:
            if re.compile(str(given)).groups != 1:
                raise re.error("it needs one pair of parentheses, around the date")
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"{given!r:.60} is not a regular expression for the date: {error}") from None
        return given

    @model_validator(mode="after")
    def _one_source_of_dates(self) -> Self:
        if self.dates and self.dates_from_names:
            raise ValueError("give dates or dates_from_names, not both")
        if self.date_column and not self.dates:
            raise ValueError("date_column is a column of the table of dates; give that with --dates")
        if not (self.dates or self.dates_from_names) and any(one.use_dates for one in self.named_models().values()):
            raise ValueError(
                "the sampling dates are needed: give a file with --dates, or read them with --dates-from-names; "
                "if all were sampled at one time, give --use-dates no"
            )
        return self
