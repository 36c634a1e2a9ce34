"""The settings of `jaxbeb fit`."""

import difflib
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypedDict, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    InstanceOf,
    ValidationError,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from jaxbeb.data.genetic_code import find_genetic_code
from jaxbeb.errors import InputError
from jaxbeb.models.catalog import catalog
from jaxbeb.models.model import CodonModel
from jaxbeb.models.priors import parse_prior

CodonFrequencies = Literal["Fequal", "F1x4", "F3x4", "F61", "F1x4MG", "F3x4MG", "FMutSel0", "FMutSel"]
BranchLengths = Literal["estimate", "fixed", "proportional", "M0"]
StandardErrors = Literal["hessian", "scores", "none"]
BebLengths = Literal["prior", "mle"]


class DataOptions(TypedDict, total=False):
    """The keywords that define a likelihood, for type checkers; `FitRequest` has the defaults."""

    codon_freq: CodonFrequencies
    estimate_freq: bool
    genetic_code: int | str
    foreground: str | Sequence[str]
    foreground_clade: str | Sequence[str]
    drop_gap_columns: bool
    mask_stops: bool
    fix: Mapping[str, float]


class FitOptions(DataOptions, total=False):
    models: str | Sequence[str | CodonModel]
    each_branch: bool
    branch_lengths: BranchLengths
    start: Mapping[str, float]
    se: StandardErrors
    grid_size: int
    priors: Mapping[str, str]
    beb_lengths: BebLengths
    reference: str | None
    site_map: str | PathLike[str] | None
    out: str | PathLike[str] | None
    overwrite: bool
    json_only: bool


class FitRequest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    alignment: Path
    tree: Path | None = None
    models: tuple[str | InstanceOf[CodonModel], ...] | None = None  # by default they depend on the tree's labels
    codon_freq: CodonFrequencies = "F3x4"
    estimate_freq: bool = False
    genetic_code: int = 1
    foreground: tuple[str, ...] = ()
    foreground_clade: tuple[str, ...] = ()
    each_branch: bool = False
    branch_lengths: BranchLengths = "estimate"
    drop_gap_columns: bool = False
    mask_stops: bool = False
    fix: dict[str, FiniteFloat] = Field(default_factory=dict)
    start: dict[str, FiniteFloat] = Field(default_factory=dict)
    se: StandardErrors = "hessian"
    grid_size: Annotated[int, Field(ge=2, le=60)] = 10
    priors: dict[str, str] = Field(default_factory=dict)
    beb_lengths: BebLengths = "prior"
    reference: str | None = None
    site_map: Path | None = None
    out: Path | None = None
    overwrite: bool = False
    json_only: bool = False

    @classmethod
    def checked(cls, settings: Mapping[str, Any]) -> Self:
        """The request, or an InputError that lists every mistake."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise InputError("\n".join(_explained(problem) for problem in error.errors())) from None

    @field_validator("models", mode="before")
    @classmethod
    def _catalog_names(cls, given: Any) -> tuple[str | CodonModel, ...] | None:
        if given is None:
            return None
        listed = given.replace(",", " ").split() if isinstance(given, str) else given
        if not isinstance(listed, Sequence) or not listed:
            raise ValueError(f"list at least one of {', '.join(catalog())}")
        spelled = {name.lower(): name for name in catalog()}
        models: dict[str, str | CodonModel] = {}
        for item in listed:
            model = item if isinstance(item, CodonModel) else spelled.get(str(item).lower())
            if model is None:
                raise ValueError(f"{item!r} is not a model; choose from {', '.join(catalog())}")
            if models.setdefault(_name_of(model), model) != model:
                raise ValueError(f"two different models are named {_name_of(model)!r}")
        return tuple(models.values())

    @field_serializer("models")
    def _model_names(self, models: tuple[str | CodonModel, ...] | None) -> list[str] | None:
        return list(map(_name_of, models)) if models else None

    @field_validator("foreground", "foreground_clade", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return (given,) if isinstance(given, str) else given

    @field_validator("codon_freq", "branch_lengths", "se", "beb_lengths", mode="before")
    @classmethod
    def _in_any_case(cls, given: Any, info: ValidationInfo) -> Any:
        choices = get_args(cls.model_fields[str(info.field_name)].annotation)
        return next((choice for choice in choices if choice.lower() == str(given).lower()), given)

    @field_validator("alignment", "tree", "site_map", "out", mode="before")
    @classmethod
    def _not_blank(cls, given: Any) -> Any:
        if given == "":
            raise ValueError("the path is empty")
        return given

    @field_validator("genetic_code", mode="before")
    @classmethod
    def _ncbi_number(cls, given: Any) -> int:
        return find_genetic_code(given).number

    @field_validator("priors")
    @classmethod
    def _plain_priors(cls, given: dict[str, str]) -> dict[str, str]:
        return {key.replace(" ", ""): str(parse_prior(text)) for key, text in given.items()}

    @model_validator(mode="after")
    def _compatible(self) -> Self:
        if self.each_branch and (self.foreground or self.foreground_clade):
            raise ValueError("each_branch makes every branch the foreground in turn, so name no foreground with it")
        return self


def _name_of(model: str | CodonModel) -> str:
    return model if isinstance(model, str) else model.name


def _explained(problem: Any) -> str:
    place = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        near = difflib.get_close_matches(place, FitRequest.model_fields, n=1)
        message = "is not a setting" + (f"; did you mean {near[0]}?" if near else "")
    elif problem["type"] not in ("value_error", "missing"):
        message = f"{message.replace('Input should', 'should')}, not {problem['input']!r}"
    return (f"{place}: {message}" if place else message) + ("" if message.endswith("?") else ".")
