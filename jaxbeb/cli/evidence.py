"""`jaxbeb evidence`."""

from pathlib import Path
from typing import Any

import click

from jaxbeb.cli.common import assignments, device_option, output_options, run_and_print


@click.command()
@click.argument("alignment")
@click.option("--dates", metavar="FILE", help="A table of each sequence's name and sampling date.")
@click.option("--date-column", metavar="HEADING|N", help="Which column of that table has the sampling dates.")
@click.option("--dates-from-names", is_flag=True, help="Find the date in each sequence's name.")
@click.option("--date-pattern", metavar="REGEX", help="The same, where the date is what the parentheses match.")
@click.option("--date-order", metavar="dmy|mdy", help="How to read a date such as 03/04/2005, if no other shows it.")
@click.option("--drop-undated", is_flag=True, help="Leave out the sequences that have no date.")
@click.option("--allow-outlying-dates", is_flag=True, help="Dates far from the rest, or in the future, are meant.")
@click.option("--name-map", metavar="FILE", help="A table of sequences' names, and the names that their dates go by.")
@click.option("--clock", metavar="LIST", multiple=True, help="Of strict, uced and ucld.  [default: strict]")
@click.option(
    "--coalescent",
    metavar="LIST",
    multiple=True,
    help="Of constant, exponential, expansion, logistic and skyline.  [default: constant,exponential]",
)
@click.option("--use-dates", metavar="yes|no|both", help="`both` tests the temporal signal.  [default: yes]")
@click.option("--substitution", metavar="MODEL", help="HKY or GTR, with any of +G4 and +I.  [default: HKY+G4]")
@click.option("--frequencies", metavar="RULE", help="empirical, equal, estimated, or A,C,G,T.  [default: empirical]")
@click.option("--prior", "priors", metavar="NAME=PRIOR", multiple=True, help="As in 'clock_rate=lognormal(-7,1)'.")
@click.option("--skyline-groups", metavar="N", help="How many sizes a skyline has.  [default: 10]")
@click.option("--use-ambiguities", is_flag=True, help="Let R, Y and so on rule out bases; by default they are missing.")
@click.option("--constant-sites", metavar="A,C,G,T", help="Counts of those that an alignment of SNPs leaves out.")
@click.option(
    "--estimators",
    metavar="LIST",
    multiple=True,
    help="Of hme, shme, aicm, ps, ss and gss, which is always made. ps and ss are slow.  [default: hme,shme,aicm,gss]",
)
@click.option("--runs", metavar="N", help="Independent runs of each model.  [default: 2]")
@click.option("--target-ess", metavar="N", help="For every parameter, over all the runs.  [default: 400]")
@click.option("--target-se", metavar="X", help="For each log marginal likelihood.  [default: 0.15]")
@click.option("--path-se", metavar="X", help="The same, for ps and ss.  [default: 0.3]")
@click.option("--path-steps", metavar="N", help="Steps between the powers of ps and ss.  [default: 50]")
@click.option("--max-sweeps", metavar="N", help="The budget of each stage of each model.  [default: 200000]")
@click.option("--share-trees/--no-share-trees", default=None, help="Bridge between coalescents.  [default: share]")
@click.option("--batched", is_flag=True, help="Run the chains as one vmapped batch, on a GPU if there is one.")
@click.option("--seed", metavar="N", help="The same seed gives the same results.  [default: 1]")
@device_option
@output_options("the alignment's name + -evidence")
def evidence(frequencies: str | None, date_pattern: str | None, **options: Any) -> None:
    """Compare clock and demographic models on dated trees, by marginal likelihood.

    Every clock is crossed with every coalescent. A run that was stopped resumes.

    \b
      jaxbeb evidence env.fasta --dates dates.tsv --clock strict,ucld --coalescent constant,skyline
      jaxbeb evidence env.fasta --dates-from-names --use-dates both
    """
    from jaxbeb.dating.settings import Substitution

    settings = {name: value for name, value in options.items() if value is not None}
    settings |= {name: ",".join(options[name]) or None for name in ("clock", "coalescent", "estimators")}
    settings |= {"priors": assignments("--prior", options["priors"])}
    settings |= {"dates_from_names": date_pattern} if date_pattern is not None else {}
    settings.setdefault("out", f"{Path(options['alignment'].removesuffix('.gz')).stem}-evidence")
    if frequencies is not None:
        model = Substitution.checked(settings.get("substitution", {}), lambda _: "substitution: ")
        settings["substitution"] = model.model_dump() | {"frequencies": frequencies}
    run_and_print("evidence", settings)
