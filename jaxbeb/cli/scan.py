"""`jaxbeb scan`."""

from pathlib import Path
from typing import Any

import click

from jaxbeb.cli.common import run_and_print
from jaxbeb.cli.options import given, options_of


@click.command()
@click.argument("folder")
@options_of("scan", default_out="the folder's name + -jaxbeb")
def scan(**options: Any) -> None:
    """Run `jaxbeb fit` on every gene of a folder, and correct the tests for one another.

    FOLDER may also be a manifest: a table with the column `alignment`, and any of `gene`, `tree` and `site_map`.
    The same command resumes a scan that was stopped.
    """
    genes = Path(options["folder"]).resolve()
    name = genes.name if genes.is_dir() else genes.stem
    run_and_print("scan", {"out": f"{name}-jaxbeb"} | given(options))
