"""How a setting is described. Its command-line option, its help and its entry in the schema all follow from this."""

from dataclasses import dataclass
from typing import Any, Literal, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo


@dataclass(frozen=True)
class Option:
    """Annotates a field, as in `grid_size: Annotated[int, Option("Points on each axis.", "D")] = 10`."""

    help: str
    metavar: str = ""  # stands for the value in --help; an option without one is a switch
    default: str = ""  # in words, if the field's default does not speak for itself
    # "each": may be given many times. "joined": the same, and the values are lists to be joined by commas.
    repeats: Literal["", "each", "joined"] = ""
    flag: str = ""  # if it is not the field's name
    on_command_line: bool = True

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> Any:
        return handler(schema) | {"description": self.help}


def option_of(field: FieldInfo) -> Option | None:
    return next((item for item in field.metadata if isinstance(item, Option)), None)


def command_line_options(settings: type[BaseModel]) -> list[dict[str, Any]]:
    """Each setting that is an option, as the plain data from which `cli/options.py` builds it."""
    options = []
    for name, field in settings.model_fields.items():
        option = option_of(field)
        if option and option.on_command_line and not field.is_required():
            flag = option.flag or "--" + name.replace("_", "-")
            if not option.metavar and field.default is not False:
                flag += f"/--no-{flag[2:]}"
            default = option.default or _default_text(field)
            options.append({
                "name": name,
                "flag": flag,
                "metavar": option.metavar,
                "repeats": "assignments" if get_origin(field.annotation) is dict else option.repeats,
                "help": f"{option.help}  [default: {default}]" if default else option.help,
            })  # fmt: skip
    return options


def _default_text(field: FieldInfo) -> str:
    default = field.get_default(call_default_factory=True)
    if not default:
        return ""
    if isinstance(default, bool):
        return "yes"
    if isinstance(default, tuple):
        return ",".join(default)
    return f"{default:g}" if isinstance(default, float) else str(default)
