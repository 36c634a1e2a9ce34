"""What the commands that run an analysis share."""

from collections.abc import Callable
from typing import Any

import click

from jaxbeb.cli.progress import progress_bar
from jaxbeb.errors import InputError
from jaxbeb.runtime.variables import check_variables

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
    """`request` is one analysis's, or an experiment."""
    from jaxbeb.output.folder import silent
    from jaxbeb.output.summary import summary

    check_variables()
    try:
        with progress_bar() as progress:
            results = analysis(request, progress or silent)
    except KeyboardInterrupt:
        click.echo(f"\n{_after_stopping(request)}", err=True)
        raise click.exceptions.Exit(1) from None
    where = f"The full results are in {out}"
    if not json_only:
        where += "; open report.html there"
    click.echo(f"{summary(results)}\n{where}")


def _after_stopping(request: Any) -> str:
    from jaxbeb.jobs.experiment import RESUMABLE, Experiment

    if isinstance(request, Experiment):
        request = request.runs[0].request
    if not isinstance(request, RESUMABLE):
        return "Stopped."
    if request.overwrite:
        return "Stopped. The same command resumes, if --overwrite is left out."
    return "Stopped. The same command resumes."
