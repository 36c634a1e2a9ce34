"""What the commands that run an analysis share."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from jaxbeb.cli.progress import progress_bar, progress_lines
from jaxbeb.core.progress import Progress, silent
from jaxbeb.runtime.variables import check_variables

if TYPE_CHECKING:
    from jaxbeb.core.settings import Request


def run_and_print(name: str, settings: Mapping[str, Any]) -> None:
    """Run the analysis of that name on a command's settings."""
    from jaxbeb.output.analysis import find_analysis

    analysis = find_analysis(name)
    request = analysis.request.checked(settings)
    print_results(partial(analysis.run, request), request, analysis.resumes(request))


def print_results(run: Callable[[Progress], Any], output: "Request", resumes: bool) -> None:
    """Call `run` while showing its progress, and print its summary. `output` says where the results go."""
    from jaxbeb.output.summary import summary

    check_variables()
    try:
        with progress_bar() if sys.stderr.isatty() else progress_lines() as progress:
            results = run(progress or silent)
    except KeyboardInterrupt:
        click.echo("\nStopped. The same command resumes." if resumes else "\nStopped.", err=True)
        raise click.exceptions.Exit(1) from None
    where = f"The full results are in {output.out}"
    if not output.json_only:
        where += "; open report.html there"
    click.echo(f"{summary(results)}\n{where}")
