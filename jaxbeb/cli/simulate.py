"""`jaxbeb simulate`."""

from typing import Any

import click

from jaxbeb.cli.common import assignments, output_options, run_and_print


@click.command()
@click.option("--tree", metavar="FILE", help="A tree's file, or its Newick text, with lengths per codon.")
@click.option("--tips", metavar="N", help="In place of a tree: draw a random one with N tips.")
@click.option("--tree-length", metavar="T", help="Scale the tree to this length; without lengths, all are made equal.")
@click.option("--foreground", metavar="TIPS", multiple=True, help="Mark the branch above these tips' common ancestor.")
@click.option("--foreground-clade", metavar="TIPS", multiple=True, help="Mark that branch and all below it.")
@click.option("--model", metavar="NAME", help="Any model of `jaxbeb fit`.")
@click.option(
    "--classes",
    metavar="TABLE",
    help="In place of a model: PROPORTION:OMEGA for each class, with an omega for each label if they differ, "
    "as in 0.9:0.2,0.1:1:5.",
)
@click.option("--from-fit", metavar="DIR", help="Take all that is not given from the results of `jaxbeb fit`.")
@click.option(
    "--parameter", "parameters", metavar="NAME=VALUE", multiple=True, help="As in omega2=5.  [default: kappa=2]"
)
@click.option("--from-prior", is_flag=True, help="Draw the other parameters from their priors, for each replicate.")
@click.option("--prior", "priors", metavar="NAME=PRIOR", multiple=True, help="Change one, as in 'omega2=uniform(1,5)'.")
@click.option("--codons", metavar="N", help="The length of the gene.  [default: 300]")
@click.option(
    "--frequencies",
    metavar="LIST",
    help="Of the 4 bases TCAG, of the 12 by codon position, or of the codons from TTT on.  [default: equal]",
)
@click.option("--genetic-code", metavar="N", help="NCBI table number or name.  [default: 1]")
@click.option("--replicates", metavar="N", help="How many alignments.  [default: 1]")
@click.option("--seed", metavar="N", help="The same seed gives the same alignments.  [default: 1]")
@output_options("simulated-jaxbeb")
def simulate(**options: Any) -> None:
    """Simulate codon alignments, and record each site's true class.

    \b
      jaxbeb simulate --tips 12 --model M0 --parameter omega=0.3
      jaxbeb simulate --tree gene.nwk --model M2a --from-prior --replicates 100
      jaxbeb simulate --from-fit gene-jaxbeb --model M8
    """

    settings = {"out": "simulated-jaxbeb"} | {name: value for name, value in options.items() if value is not None}
    settings |= {name: assignments(f"--{name[:-1]}", options[name]) for name in ("parameters", "priors")}
    run_and_print("simulate", settings)
