"""`jaxbeb fit`."""

from pathlib import Path
from typing import Any

import click

from jaxbeb.cli.common import assignments, device_option, output_options, run_and_print


@click.command()
@click.argument("alignment")
@click.option(
    "--tree",
    metavar="FILE",
    help="Newick or NEXUS tree.  [default: the tree in the alignment file, or else neighbour joining]",
)
@click.option(
    "--name-map", metavar="FILE", help="A table of sequences' names, and the names that the tree has for them."
)
@click.option(
    "--models",
    metavar="LIST",
    help="Any of M0, M0-null, M1a, M2a, M2a-rel, M3, M3-2, M7, M8a, M8, branch, free-ratio, A-null, A, B, C and D.  "
    "[default: M0,M1a,M2a,M7,M8a,M8; with a foreground, A-null,A too]",
)
@click.option(
    "--foreground",
    metavar="TIPS",
    multiple=True,
    help="Mark the branch above these tips' common ancestor, as in A or A,B; A,B=2 gives it label 2.  "
    "[default: the tree's labels]",
)
@click.option("--foreground-clade", metavar="TIPS", multiple=True, help="Mark that branch and all below it.")
@click.option("--each-branch", is_flag=True, help="Test every branch in turn as the foreground.")
@click.option(
    "--codon-freq",
    metavar="NAME",
    help="Fequal, F1x4, F3x4, F61, F1x4MG, F3x4MG, FMutSel0 or FMutSel.  [default: F3x4]",
)
@click.option("--estimate-freq", is_flag=True, help="Estimate the frequencies instead of counting them.")
@click.option("--genetic-code", metavar="N", help="NCBI table number or name.  [default: 1]")
@click.option(
    "--branch-lengths",
    metavar="HOW",
    help="estimate, fixed (as in the tree), proportional (to the tree's) or M0 (estimated under M0, then held).  "
    "[default: estimate]",
)
@click.option("--drop-gap-columns", is_flag=True, help="Leave out codon columns with a gap or an ambiguous base.")
@click.option("--mask-stops", is_flag=True, help="Treat internal stop codons as missing instead of refusing them.")
@click.option("--fix", metavar="NAME=VALUE", multiple=True, help="Fix a parameter, as in kappa=2 or M8:omega_s=3.")
@click.option("--start", metavar="NAME=VALUE", multiple=True, help="Also climb from this value of a parameter.")
@click.option(
    "--se",
    metavar="HOW",
    help="Standard errors: hessian, scores (codeml's), or none, which skips intervals too.  [default: hessian]",
)
@click.option("--grid-size", metavar="D", help="Points on each axis of the BEB grid.  [default: 10]")
@click.option(
    "--prior",
    "priors",
    metavar="NAME=PRIOR",
    multiple=True,
    help="Change a BEB prior, as in 'omega_s=uniform(1,21)', 'p0=beta(2,1)' or 'p0,p1=dirichlet(2,1,1)'.",
)
@click.option(
    "--beb-lengths",
    metavar="HOW",
    help="If an omega exceeds BEB's grid: prior (refit the lengths within it; for C and D, widen it) or mle "
    "(codeml's figures).  [default: prior]",
)
@click.option("--reference", metavar="NAME", help="Whose residues label the sites.  [default: the first sequence]")
@click.option("--site-map", metavar="FILE", help="A table of alignment columns and your own numbers for them.")
@click.option("--bootstrap", metavar="N", help="Also find p-values and power from N simulated alignments.")
@click.option("--effect-omega", metavar="W", help="The omega at which the bootstrap measures power.  [default: 4]")
@click.option("--effect-share", metavar="P", help="The share of sites that have it.  [default: 0.05]")
@click.option("--seed", metavar="N", help="For the bootstrap.  [default: 1]")
@device_option
@output_options("the alignment's name + -jaxbeb")
def fit(**options: Any) -> None:
    """Test one gene for positive selection, and find the selected sites.

    ALIGNMENT holds coding sequences aligned by codon, in FASTA, PHYLIP, NEXUS, Clustal or MEGA format.
    """
    run_and_print(
        "fit", {"out": Path(options["alignment"].removesuffix(".gz")).stem + "-jaxbeb"} | given_settings(options)
    )


def given_settings(options: dict[str, Any]) -> dict[str, Any]:
    settings = {name: value for name, value in options.items() if value is not None}
    for name, option in (("priors", "--prior"), ("fix", "--fix"), ("start", "--start")):
        settings[name] = assignments(option, settings[name])
    return settings
