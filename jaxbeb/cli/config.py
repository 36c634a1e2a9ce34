"""`jaxbeb run`."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from jaxbeb.cli.common import print_results
from jaxbeb.cli.options import assignments, given, options_of


@click.command("run")
@click.argument("config")
@click.option("--data", metavar="DIR", help="A folder in which, or below which, the config's input files are found.")
@click.option("--seed", metavar="N", help="Replace the config's seed.")
@click.option("--set", "changes", metavar="KEY=VALUE", multiple=True, help="Replace a setting, as in fit.grid_size=20.")
@options_of(
    "fit",
    default_out="the config's `out`, or else its name + -jaxbeb",
    only=("device", "workers", "scheduler", "out", "overwrite", "json_only"),
)
def run_config(config: str, changes: tuple[str, ...], **options: Any) -> None:
    """Run the analysis that a YAML file describes: a fit, scan, model comparison, simulation or study, or a sweep.

    Paths in CONFIG are relative to the file. A scan, comparison or study that was stopped resumes.
    """
    from jaxbeb.jobs.config_file import read_value
    from jaxbeb.jobs.run import read_experiment, run_experiment

    overrides = {key: read_value(text, f"--set {key}") for key, text in assignments("--set", changes).items()}
    overrides |= given(options)
    experiment = read_experiment(Path(config), overrides, default_out=Path(f"{Path(config).stem}-jaxbeb"))
    print_results(partial(run_experiment, experiment), experiment.output, experiment.resumes)
