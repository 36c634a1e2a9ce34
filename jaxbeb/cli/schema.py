"""`jaxbeb schema`."""

import json

import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of config files, for an editor."""
    from jaxbeb.jobs.schema import json_schema

    click.echo(json.dumps(json_schema(), indent=1))
