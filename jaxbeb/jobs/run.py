"""Run any request, or a config file."""

import glob
from collections.abc import Mapping
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any, overload

from jaxbeb.core.input_paths import absolute, with_input_paths
from jaxbeb.core.notices import Notice
from jaxbeb.core.progress import Progress, silent
from jaxbeb.core.settings import Request
from jaxbeb.errors import InputError
from jaxbeb.io.text import read_source
from jaxbeb.jobs.config_file import read_config
from jaxbeb.jobs.experiment import MAX_PROBLEMS, Document, Experiment, override, plan_experiment
from jaxbeb.jobs.sweep_report import compared_rows
from jaxbeb.jobs.sweep_results import SweepResults, SweepRun
from jaxbeb.output.analysis import ANALYSES, find_analysis
from jaxbeb.output.folder import open_folder, save
from jaxbeb.output.storage import RESULTS_FILE, load_results
from jaxbeb.runtime.engine import versions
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
    output, notices = experiment.output, []
    requests = [
        one.request.model_copy(update={"out": output.out and output.out / one.folder}) for one in experiment.runs
    ]
    for one, request in zip(experiment.runs, requests, strict=True):
        try:
            experiment.analysis.check(request)
        except InputError as error:
            raise InputError(f"In the case {', '.join(one.case.values()):.200}: {error.message}", error.hint) from None
    folder = open_folder(output.model_copy(update={"overwrite": output.overwrite or _resumes(experiment)}), "sweep")
    from jaxbeb.runtime.devices import gpus

    if output.device != "cpu":
        gpus()  # now, since a first case on the CPU would hide them from the rest
    found = []
    for index, (one, request) in enumerate(zip(experiment.runs, requests, strict=True)):
        found.append(experiment.analysis.run(request, partial(_within, progress, index, len(requests))))
        notices += [
            Notice(text=f"{', '.join(one.case.values())}: {notice}", **notice.details) for notice in found[-1].notices
        ]
    runs = (SweepRun(one.case, one.folder, compared_rows(own)) for one, own in zip(experiment.runs, found, strict=True))
    results = SweepResults(1, "sweep", versions(), experiment.sweep, tuple(runs), tuple(notices), tuple(found))
    save(results, folder, output.json_only)
    return results


def _within(progress: Progress, index: int, count: int, stage: str, share: float) -> None:
    progress(f"Case {index + 1} of {count}", (index + share) / count)


def _resumes(experiment: Experiment) -> bool:
    """Whether the folder holds a sweep of these same resumable analyses, which are checked one by one."""
    out = experiment.output.out
    if not (out and (out / RESULTS_FILE).is_file() and experiment.analysis.resumes):
        return False
    stored = load_results(out)
    return isinstance(stored, SweepResults) and {one.folder for one in stored.runs} <= {
        one.folder for one in experiment.runs
    }
