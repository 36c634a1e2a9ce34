"""What the commands that run an analysis share."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from jaxbeb.cli.progress import progress_bar
from jaxbeb.core.progress import Progress, silent
from jaxbeb.runtime.variables import check_variables

if TYPE_CHECKING:
    from jaxbeb.core.settings import Request


def run_and_print(name: str, settings: Mapping[str, Any]) -> None:
    """Run the analysis of that name on a command's settings."""
    from jaxbeb.output.analysis import find_analysis

    analysis = find_analysis(name)
    request = analysis.request.checked(settings)
    print_results(partial(analysis.run, request), request, analysis.resumes)


def print_results(run: Callable[[Progress], Any], output: "Request", resumes: bool) -> None:
    """Call `run` under a progress bar, and print its summary. `output` says where the results go."""
    from jaxbeb.output.summary import summary

    check_variables()
    try:
        with progress_bar() as progress:
            results = run(progress or silent)
    except KeyboardInterrupt:
        click.echo(f"\n{_after_stopping(output, resumes)}", err=True)
        raise click.exceptions.Exit(1) from None
    where = f"The full results are in {output.out}"
    if not output.json_only:
        where += "; open report.html there"
    click.echo(f"{summary(results)}\n{where}")


def _after_stopping(output: "Request", resumes: bool) -> str:
    if not resumes:
        return "Stopped."
    if output.overwrite:
        return "Stopped. The same command resumes, if --overwrite is left out."
    return "Stopped. The same command resumes."
