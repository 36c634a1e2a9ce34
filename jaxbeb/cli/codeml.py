"""`jaxbeb codeml`."""

import logging
import os
import sys
from pathlib import Path
from typing import Any

import click

from jaxbeb.cli.options import options_of
from jaxbeb.cli.progress import progress_bar


@click.command()
@click.argument("control_file", default="codeml.ctl")
@click.option(
    "--beb-lengths",
    type=click.Choice(["prior", "mle"], case_sensitive=False),
    default="prior",
    envvar="JAXBEB_BEB_LENGTHS",
    show_default=True,
    show_envvar=True,
    help="If an omega exceeds BEB's grid: refit the lengths or widen the grid (prior), or do as codeml (mle).",
)
@options_of("fit", only=("device",))
def codeml(control_file: str, beb_lengths: Any, device: str | None) -> None:
    """Run a codeml control file, and write codeml's output files.

    CONTROL_FILE defaults to codeml.ctl. Its paths are relative to the working directory.
    """
    from jaxbeb.codeml.run import run_control_file

    # ete3 takes any text on standard error for a failure, even JAX's remark that a GPU is not being used.
    logging.basicConfig(stream=sys.stdout)
    logging.captureWarnings(True)
    with progress_bar() as progress:
        for results in run_control_file(Path(control_file), beb_lengths, device, progress):
            lines = [f"Notice: {notice}" for notice in results.notices]
            lines += [
                f"Tree {number}, NSsites {one.site_model}: lnL = {one.fit.lnL:.6f}, np = {len(one.vector)}"
                for number, tree in enumerate(results.trees, start=1)
                for one in tree.fits
            ]
            if results.pairs:
                lines.append(f"Compared {len(results.pairs)} pairs of sequences.")
            _say("\n".join(lines))


def _say(text: str) -> None:
    """The results are in files, so a screen that fails is no failure: Biopython gives codeml one that is read-only."""
    try:
        click.echo(text)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
