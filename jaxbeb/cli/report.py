"""`jaxbeb report`."""

import click


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--gene", metavar="NAME", help="In a scan's folder, draw this gene's full report.")
def report(folder: str, gene: str | None) -> None:
    """Draw report.html and its figures again, from the results.json in DIR."""
    from jaxbeb.jobs.redraw import write_report

    click.echo(write_report(folder, gene))
