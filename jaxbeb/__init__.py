"""Fast tests for positive selection, and comparisons of clock and demographic models, in JAX.

Importing this package loads nothing heavy and changes no setting of the host program.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxbeb._version import __version__
from jaxbeb.errors import InputError

if TYPE_CHECKING:
    from jaxbeb.dating.simulate.run import simulate_dated
    from jaxbeb.dating.run import evidence
    from jaxbeb.dating.study.run import evidence_study
    from jaxbeb.selection.run import fit
    from jaxbeb.selection.log_likelihood import log_likelihood
    from jaxbeb.output.folder import write_report
    from jaxbeb.selection.simulate.run import simulate
    from jaxbeb.selection.study.run import study
    from jaxbeb.selection.settings import FitRequest
    from jaxbeb.jobs.run import run, run_config
    from jaxbeb.output.summary import summary
    from jaxbeb.selection.results import FitResults
    from jaxbeb.output.storage import load_results
    from jaxbeb.selection.scan.run import scan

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
    "fit": "api.fit",
    "evidence": "api.evidence",
    "evidence_study": "api.evidence_study",
    "simulate_dated": "api.dated_simulation",
    "run": "experiments",
    "run_config": "experiments",
    "scan": "scans.scan",
    "simulate": "api.simulate",
    "study": "api.study",
    "write_report": "api.output",
    "log_likelihood": "api.likelihood",
    "FitRequest": "config.request",
    "FitResults": "results.records",
    "load_results": "results.storage",
    "summary": "report.summary",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxbeb' has no attribute {name!r}")
    return getattr(import_module(f"jaxbeb.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
