"""`jaxbeb report`."""

import click


@click.command()
@click.argument("folder", metavar="DIR")
def report(folder: str) -> None:
    """Draw report.html and its figures again, from the results.json in DIR."""
    from jaxbeb.api.output import write_report

    click.echo(write_report(folder))
