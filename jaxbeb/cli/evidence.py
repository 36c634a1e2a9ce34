"""`jaxbeb evidence`."""

from pathlib import Path
from typing import Any

import click

from jaxbeb.cli.common import run_and_print
from jaxbeb.cli.options import given, options_of


@click.command()
@click.argument("alignment")
@click.option("--date-pattern", metavar="REGEX", help="Find each name's date as what the parentheses match.")
@click.option("--frequencies", metavar="RULE", help="empirical, equal, estimated, or A,C,G,T.  [default: empirical]")
@options_of("evidence", default_out="the alignment's name + -evidence")
def evidence(frequencies: str | None, date_pattern: str | None, **options: Any) -> None:
    """Compare clock and demographic models on dated trees, by marginal likelihood.

    Every clock is crossed with every coalescent. A run that was stopped resumes.

    \b
      jaxbeb evidence env.fasta --dates dates.tsv --clock strict,ucld --coalescent constant,skyline
      jaxbeb evidence env.fasta --dates-from-names --use-dates both
    """
    from jaxbeb.dating.settings import Substitution

    name = Path(options["alignment"].removesuffix(".gz")).stem
    settings: dict[str, Any] = {"out": f"{name}-evidence"} | given(options)
    if date_pattern is not None:
        settings["dates_from_names"] = date_pattern
    if frequencies is not None:
        model = Substitution.checked(options["substitution"] or {}, lambda _: "substitution: ")
        settings["substitution"] = model.model_dump() | {"frequencies": frequencies}
    run_and_print("evidence", settings)
