"""What the commands that run an analysis share."""

from collections.abc import Callable
from typing import Any

import click

from jaxbeb.cli.progress import progress_bar
from jaxbeb.errors import InputError

Command = Callable[..., None]

device_option = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "gpu"], case_sensitive=False),
    help="auto takes a GPU only for a job large enough to gain by it.  [default: $JAXBEB_DEVICE, or auto]",
)


def output_options(default: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in (
            click.option("--json-only", is_flag=True, help="Write results.json, but no report, tables or config."),
            click.option("--overwrite", is_flag=True, help="Replace the results that the folder holds."),
            click.option("--out", metavar="DIR", help=f"Folder for the results.  [default: {default}]"),
        ):
            command = option(command)
        return command

    return decorate


def assignments(option: str, given: tuple[str, ...]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in given:
        name, equals, value = text.partition("=")
        if not equals or name in found:
            raise InputError(f"{option} {text!r} cannot be used.", "Write NAME=VALUE, once for each name.")
        found[name] = value
    return found


def run_and_print(analysis: Callable[..., Any], request: Any, out: Any, json_only: bool) -> None:
    from jaxbeb.api.output import silent
    from jaxbeb.report.summary import summary

    with progress_bar() as progress:
        results = analysis(request, progress or silent)
    click.echo(f"{summary(results)}\nThe full results are in {out}" + "; open report.html there" * (not json_only))
