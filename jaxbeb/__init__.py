"""Fast tests for positive selection, and comparisons of clock and demographic models, in JAX.

Importing this package loads nothing heavy and changes no setting of the host program.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxbeb._version import __version__
from jaxbeb.errors import InputError

if TYPE_CHECKING:
    from jaxbeb.dating.run import evidence
    from jaxbeb.dating.simulate.run import simulate_dated
    from jaxbeb.dating.study.run import evidence_study
    from jaxbeb.jobs.redraw import write_report
    from jaxbeb.jobs.run import run, run_config
    from jaxbeb.output.storage import load_results
    from jaxbeb.output.summary import summary
    from jaxbeb.selection.log_likelihood import log_likelihood
    from jaxbeb.selection.results import FitResults
    from jaxbeb.selection.run import fit
    from jaxbeb.selection.scan.run import scan
    from jaxbeb.selection.settings import FitRequest
    from jaxbeb.selection.simulate.run import simulate
    from jaxbeb.selection.study.run import study

__all__ = [
    "FitRequest",
    "FitResults",
    "InputError",
    "__version__",
    "evidence",
    "evidence_study",
    "fit",
    "load_results",
    "log_likelihood",
    "run",
    "run_config",
    "scan",
    "simulate",
    "simulate_dated",
    "study",
    "summary",
    "write_report",
]

_HOMES = {
    "fit": "selection.run",
    "FitRequest": "selection.settings",
    "FitResults": "selection.results",
    "log_likelihood": "selection.log_likelihood",
    "scan": "selection.scan.run",
    "simulate": "selection.simulate.run",
    "study": "selection.study.run",
    "evidence": "dating.run",
    "evidence_study": "dating.study.run",
    "simulate_dated": "dating.simulate.run",
    "run": "jobs.run",
    "run_config": "jobs.run",
    "write_report": "jobs.redraw",
    "load_results": "output.storage",
    "summary": "output.summary",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxbeb' has no attribute {name!r}")
    return getattr(import_module(f"jaxbeb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
