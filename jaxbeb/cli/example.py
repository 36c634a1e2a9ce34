"""`jaxbeb example`."""

from pathlib import Path

import click

from jaxbeb.cli.common import run_and_print

EXAMPLE = Path(__file__).parents[1] / "example"


@click.command()
@click.option("--out", metavar="DIR", default="example-jaxbeb", show_default=True, help="Folder for the results.")
@click.option("--overwrite", is_flag=True, help="Replace the results that the folder holds.")
def example(out: str, overwrite: bool) -> None:
    """Run `jaxbeb fit` on a small simulated gene."""
    run_and_print(
        "fit", {"alignment": EXAMPLE / "gene.fasta", "tree": EXAMPLE / "gene.nwk", "out": out, "overwrite": overwrite}
    )
    click.echo("\n" + (EXAMPLE / "truth.txt").read_text(encoding="utf-8"), nl=False)
