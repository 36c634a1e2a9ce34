"""`jaxbeb simulate`."""

from typing import Any

import click

from jaxbeb.cli.common import run_and_print
from jaxbeb.cli.options import given, options_of


@click.command()
@options_of("simulate", default_out="simulated-jaxbeb")
def simulate(**options: Any) -> None:
    """Simulate codon alignments, and record each site's true class.

    \b
      jaxbeb simulate --tips 12 --model M0 --parameter omega=0.3
      jaxbeb simulate --tree gene.nwk --model M2a --from-prior --replicates 100
      jaxbeb simulate --from-fit gene-jaxbeb --model M8
    """
    run_and_print("simulate", {"out": "simulated-jaxbeb"} | given(options))
