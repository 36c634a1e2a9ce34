"""The `jaxbeb` command. Only this package prints or exits, and it imports nothing heavy until a command runs."""

import sys
from typing import Any

import click

from jaxbeb._version import __version__
from jaxbeb.cli.codeml import codeml
from jaxbeb.cli.config import run_config
from jaxbeb.cli.evidence import evidence
from jaxbeb.cli.example import example
from jaxbeb.cli.fit import fit
from jaxbeb.cli.report import report
from jaxbeb.cli.scan import scan
from jaxbeb.cli.schema import schema
from jaxbeb.cli.simulate import simulate
from jaxbeb.errors import InputError
from jaxbeb.runtime.process import claim_process, leave_process


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            raise _BadInput(f"{error.message}\n{error.hint}".strip()) from None
        except MemoryError:
            raise click.ClickException("Memory ran out. Ask for more, or set JAXBEB_MEMORY to what there is.") from None
        except BrokenPipeError:
            raise
        except OSError as error:  # a full disk, say
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_Commands,
    commands=[fit, evidence, scan, codeml, run_config, simulate, report, schema, example],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
@click.version_option(__version__, prog_name="jaxbeb")
def main() -> None:
    """Fast tests for positive selection, and comparisons of clock and demographic models."""


def run(*command: str) -> None:
    claim_process()
    try:
        main([*command, *sys.argv[1:]], prog_name="jaxbeb")
    except SystemExit as leaving:
        leave_process(leaving.code if isinstance(leaving.code, int) else 1)


def run_as_codeml() -> None:
    """A program of one word, for pipelines that take the path of codeml."""
    run("codeml")
