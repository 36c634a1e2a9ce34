"""Each command's options, built from the declarations on its settings.

Loading those settings would make `--help` four times slower, so their options are kept as data in options.json.
`python -m scripts.refresh` writes it, and a test checks that it is current.
"""

import json
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import click

from jaxbeb.errors import InputError

OPTIONS_FILE = Path(__file__).with_name("options.json")

Command = Callable[..., None]


def options_of(analysis: str, default_out: str = "", only: Collection[str] = ()) -> Callable[[Command], Command]:
    """Give a command the options of an analysis, or `only` some. `default_out` says where it writes by default."""

    def decorate(command: Command) -> Command:
        declared = json.loads(OPTIONS_FILE.read_bytes())[analysis]
        for option in reversed([one for one in declared if not only or one["name"] in only]):
            command = click.option(
                option["flag"],
                option["name"],
                metavar=option["metavar"] or None,
                help=f"{option['help']}  [default: {default_out}]" if option["name"] == "out" else option["help"],
                callback=_COLLECTORS.get(option["repeats"]),
                **_kind(option),
            )(command)
        return command

    return decorate


def _kind(option: Mapping[str, Any]) -> dict[str, Any]:
    if option["repeats"]:
        return {"multiple": True}
    return {} if option["metavar"] else {"is_flag": True, "default": None}


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were on the command line. The others keep their settings' defaults."""
    return {name: value for name, value in options.items() if value is not None}


def assignments(option: str, texts: tuple[str, ...]) -> dict[str, str]:
    """The values of an option that is repeated as NAME=VALUE."""
    found: dict[str, str] = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or name in found:
            raise InputError(f"{option} {text!r} cannot be used.", "Write NAME=VALUE, once for each name.")
        found[name] = value
    return found


_COLLECTORS: dict[str, Callable[[click.Context, click.Parameter, tuple[str, ...]], Any]] = {
    "each": lambda context, option, texts: texts or None,
    "joined": lambda context, option, texts: ",".join(texts) or None,
    "assignments": lambda context, option, texts: assignments(option.opts[0], texts) or None,
}
