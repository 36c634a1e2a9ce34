"""`jaxbeb scan`."""

from pathlib import Path
from typing import Any

import click

from jaxbeb.cli.common import device_option, output_options, run_and_print
from jaxbeb.cli.fit import fit, given_settings

_OWN = ("alignment", "tree", "device", "out", "overwrite", "json_only")


@click.command()
@click.argument("folder")
@click.option("--tree", metavar="FILE", help="The species tree, which is pruned to each gene.")
@click.option(
    "--family",
    metavar="WHICH",
    help="What q-values correct for: each test across the genes, or all tests of selection together.  [default: test]",
)
@click.option("--workers", metavar="N", help="Processes of the local cluster.  [default: one for each core or GPU]")
@click.option("--scheduler", metavar="ADDRESS", help="Use this Dask scheduler in place of a local cluster.")
@click.option("--dashboard", is_flag=True, help="Serve Dask's dashboard at 127.0.0.1:8787; it needs bokeh.")
@click.option("--batched/--no-batched", default=None, help="Fit genes as one vmapped batch.  [default: on a GPU]")
@device_option
@output_options("the folder's name + -jaxbeb")
def scan(**options: Any) -> None:
    """Run `jaxbeb fit` on every gene of a folder, and correct the tests for one another.

    FOLDER may also be a manifest: a table with the column `alignment`, and any of `gene`, `tree` and `site_map`.
    The same command resumes a scan that was stopped.
    """

    genes = Path(options["folder"]).resolve()
    default = (genes.name if genes.is_dir() else genes.stem) + "-jaxbeb"
    run_and_print("scan", {"out": default} | given_settings(options))


scan.params[2:2] = [option for option in fit.params if option.name not in _OWN]
