"""`jaxbeb fit`."""

from pathlib import Path
from typing import Any

import click

from jaxbeb.cli.common import run_and_print
from jaxbeb.cli.options import given, options_of


@click.command()
@click.argument("alignment")
@options_of("fit", default_out="the alignment's name + -jaxbeb")
def fit(**options: Any) -> None:
    """Test one gene for positive selection, and find the selected sites.

    ALIGNMENT holds coding sequences aligned by codon, in FASTA, PHYLIP, NEXUS, Clustal or MEGA format.
    """
    name = Path(options["alignment"].removesuffix(".gz")).stem
    run_and_print("fit", {"out": f"{name}-jaxbeb"} | given(options))
