"""What every request shares: strict validation, with all the mistakes explained at once."""

import difflib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from jaxbeb.core.options import Option
from jaxbeb.errors import InputError

KeyPath = tuple[str, ...]
Place = Callable[[KeyPath], str]  # where a setting was written, as a prefix for its message


def _not_blank(given: Any) -> Any:
    if given == "":
        raise ValueError("the path is empty")
    return str(given) if isinstance(given, int | float) else given


FilePath = Annotated[Path, BeforeValidator(_not_blank)]
OneOrSeveral = Annotated[
    tuple[str, ...],
    BeforeValidator(
        lambda given: (given,) if isinstance(given, str | int | float) else given,
        json_schema_input_type=str | int | list[str | int],
    ),
]
Device = Literal["auto", "cpu", "gpu"]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
MAX_REPLICATES = 99_999
Replicates = Annotated[int, Field(ge=1, le=MAX_REPLICATES)]


class Settings(BaseModel):
    # Built on first use, since a command needs only its own.
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @classmethod
    def checked(cls, settings: Mapping[str, Any], place: Place = lambda path: "") -> Self:
        """The request, or an InputError that lists every mistake."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            raise InputError("\n".join(_explained(cls, problem, place) for problem in error.errors()[:50])) from None

    @model_validator(mode="before")
    @classmethod
    def _empty_is_unset(cls, given: Any) -> Any:
        """As when the entries under a key are commented out."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}

    @field_validator("*", mode="before")
    @classmethod
    def _choices_in_any_case(cls, given: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        choices = get_args(annotation) if get_origin(annotation) is Literal else ()
        return next((choice for choice in choices if choice.lower() == str(given).lower()), given)


class Request(Settings):
    """An analysis, and where its results go."""

    out: Annotated[FilePath | None, Option("Folder for the results.", "DIR")] = None
    overwrite: Annotated[bool, Option("Replace the results that the folder holds.")] = False
    json_only: Annotated[bool, Option("Write results.json, but no report, tables or config.")] = False

    def recorded(self) -> dict[str, Any]:
        """The settings that decide the results, as plain data."""
        return self.model_dump(mode="json", exclude=set(DeviceRequest.model_fields))


def default_device() -> Any:
    asked = os.environ.get("JAXBEB_DEVICE", "").lower() or "auto"
    if asked not in get_args(Device):
        raise InputError(f"The environment has JAXBEB_DEVICE={asked:.40}.", "Set it to auto, cpu or gpu.")
    return asked


class DeviceRequest(Request):
    """An analysis that can run on a GPU, or on many processes."""

    device: Annotated[
        Device,
        Option(
            "auto takes a GPU only for a job large enough to gain by it.",
            "auto|cpu|gpu",
            default="$JAXBEB_DEVICE, or auto",
        ),
    ] = Field(default_factory=default_device)
    workers: Annotated[
        Annotated[int, Field(ge=1, le=1024)] | None,
        Option("Local processes for genes, replicates and the like.", "N", default="one for each core or GPU"),
    ] = None
    scheduler: Annotated[str | None, Option("Run them on this Dask cluster instead.", "ADDRESS")] = None


def did_you_mean(word: str, choices: Sequence[str]) -> str:
    near = difflib.get_close_matches(word[:80].lower(), choices, n=1)
    return f"; did you mean {near[0]}?" if near else f"; choose from {', '.join(choices)}."


def _explained(model: Any, problem: Any, place: Place) -> str:
    path, message = tuple(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        for key in path[:-1]:
            is_table = get_origin(model) is dict  # of named settings
            model = get_args(model)[1] if is_table else model.model_fields[key].annotation
        message = "is not a setting" + did_you_mean(path[-1], list(model.model_fields))
    elif problem["type"] == "missing":
        message = "is required"
    elif problem["type"] in ("model_type", "dict_type"):
        message = f"should be lines of `name: value`, not {problem['input']!r:.60}"
    elif problem["type"] != "value_error":
        message = f"{message.replace('Input should', 'should')}, not {problem['input']!r:.60}"
    if not message.endswith((".", "?")):
        message += "."
    setting = f"{'.'.join(path):.200}: " if path else ""
    return place(path) + setting + message
