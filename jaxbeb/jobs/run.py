"""Run any request, or a config file."""

import glob
from collections.abc import Mapping
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, overload

from jaxbeb.core.input_paths import absolute, with_input_paths
from jaxbeb.core.progress import Progress, silent
from jaxbeb.core.settings import Request
from jaxbeb.io.text import read_source
from jaxbeb.jobs.config_file import read_config
from jaxbeb.jobs.experiment import MAX_PROBLEMS, Document, Experiment, override, plan_experiment
from jaxbeb.jobs.sweep import run_sweep
from jaxbeb.output.analysis import ANALYSES, find_analysis
from jaxbeb.selection.results import FitResults
from jaxbeb.selection.settings import FitRequest


@overload
def run(request: FitRequest, progress: Progress | None = None) -> FitResults: ...
@overload
def run(request: Request, progress: Progress | None = None) -> Any: ...
def run(request: Request, progress: Progress | None = None) -> Any:
    """Carry out a request. `progress` is told each stage, and the share of the work that is done."""
    analysis = next(one for one in map(find_analysis, ANALYSES) if isinstance(request, one.request))
    return analysis.run(request, progress or silent)


def run_config(path: str | PathLike[str], progress: Progress | None = None, **overrides: Any) -> Any:
    """Run a config file. The keywords replace its settings; paths among them are relative to the working directory."""
    return run_experiment(read_experiment(Path(path), overrides), progress or silent)


def read_experiment(path: Path, overrides: Mapping[str, Any], default_out: Path | None = None) -> Experiment:
    document = read_config(read_source(path))
    given = {key: str(value) if isinstance(value, PathLike) else value for key, value in overrides.items()}
    written = {key: document.settings.pop(key, None) for key in ("data", "out")}
    for key, value in written.items():
        if isinstance(value, list | dict):
            document.complain((key,), "should be the name of one folder.")
    beside = {key: path.parent / _at_home(str(value)) for key, value in written.items() if value is not None}
    data = Path(given.pop("data")) if "data" in given else beside.get("data")
    document.settings = with_input_paths(document.settings, cache(partial(_located, document, data)))
    document.settings["out"] = beside.get("out", default_out)
    for key, value in with_input_paths(given, absolute).items():
        override(document, key, value)
    return plan_experiment(document)


def _at_home(name: str) -> Path:
    return Path(name).expanduser() if name.startswith("~/") else Path(name)


def _located(document: Document, data: Path | None, name: str) -> Path:
    """Beside the config file or else, given a data folder, in it or up to two folders below it."""
    path = document.path.absolute().parent / _at_home(name)
    if not data or len(document.problems) >= MAX_PROBLEMS or path.exists() or Path(name).is_absolute():
        return path
    for depth in range(3):
        found = sorted(data.absolute().glob("*/" * depth + glob.escape(name)))
        if len(found) > 1:
            document.complain(("data",), f"{name} could be {found[0]} or {found[1]}; write its folder too.")
        if found:
            return found[0]
    document.complain(("data",), f"{name} is not in {data}; name the folder that holds it with --data.")
    return path


def run_experiment(experiment: Experiment, progress: Progress) -> Any:
    if not experiment.sweep:
        return experiment.analysis.run(experiment.runs[0].request, progress)
    return run_sweep(experiment, progress)
