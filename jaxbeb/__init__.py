"""Fast tests for positive selection, and comparisons of clock and demographic models, in JAX.

Importing this package loads nothing heavy and changes no setting of the host program.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxbeb._version import __version__
from jaxbeb.errors import InputError

if TYPE_CHECKING:
    from jaxbeb.api.dated_simulation import simulate_dated
    from jaxbeb.api.evidence import evidence
    from jaxbeb.api.evidence_study import evidence_study
    from jaxbeb.api.fit import fit
    from jaxbeb.api.likelihood import log_likelihood
    from jaxbeb.api.output import write_report
    from jaxbeb.api.simulate import simulate
    from jaxbeb.api.study import study
    from jaxbeb.config.request import FitRequest
    from jaxbeb.experiments import run, run_config
    from jaxbeb.report.summary import summary
    from jaxbeb.results.records import FitResults
    from jaxbeb.results.storage import load_results
    from jaxbeb.scans.scan import scan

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
