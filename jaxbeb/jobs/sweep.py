"""Run the cases of a sweep, each in a folder of its own, and set their results side by side."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from jaxbeb._version import __version__
from jaxbeb.core.input_paths import INPUT_KEYS, input_paths
from jaxbeb.core.notices import Notice
from jaxbeb.core.progress import Progress
from jaxbeb.core.settings import Request
from jaxbeb.errors import InputError
from jaxbeb.jobs.experiment import Experiment
from jaxbeb.jobs.sweep_report import compared_rows
from jaxbeb.jobs.sweep_results import SweepResults, SweepRun
from jaxbeb.output.analysis import Analysis, WholeJob, data_names
from jaxbeb.output.checkpoints import defaults_of, differences, read_part, with_defaults
from jaxbeb.output.drawn_files import REPORT
from jaxbeb.output.folder import OutputFolder
from jaxbeb.output.storage import RESULTS_FILE, stored_analysis
from jaxbeb.runner.mapping import Runner, check_placement
from jaxbeb.runtime.engine import versions


class _Case(NamedTuple):
    request: Request
    kept: Any  # its results, if an earlier run finished it
    gpu_suits: bool = False


def run_sweep(experiment: Experiment, progress: Progress) -> SweepResults:
    assert experiment.sweep
    output = experiment.output
    check_placement(output)
    may_replace = output.overwrite or _grows(experiment)
    inputs = _inputs_of(experiment)
    with OutputFolder(output.model_copy(update={"overwrite": may_replace}), "sweep", inputs) as folder:
        cases = list(_checked_cases(experiment))
        found = {index: _completed(case) for index, case in enumerate(cases) if case.kept}
        waiting = {index: case for index, case in enumerate(cases) if not case.kept}
        progress(f"{len(found)} of {len(cases)} cases", len(found) / len(cases))
        # A case that has parts of its own spreads those over the workers instead.
        has_parts = any(experiment.analysis.resumes(case.request) for case in waiting.values())
        if (output.workers or output.scheduler) and not has_parts:
            for index, results in _run_on_workers(experiment, waiting, progress):
                found[index] = results
                progress(f"{len(found)} of {len(cases)} cases", len(found) / len(cases))
        else:
            from jaxbeb.runtime.devices import gpus

            if output.device != "cpu":
                gpus()  # now, since a first case on the CPU would hide them from the rest
            for index, case in waiting.items():
                found[index] = experiment.analysis.run(case.request, partial(_within, progress, index, len(cases)))
        results = _side_by_side(experiment, experiment.sweep, [found[index] for index in range(len(cases))])
        folder.save(results)
    return results


def _inputs_of(experiment: Experiment) -> list[Path]:
    """Every file that a case may read."""
    named = input_paths([run.request.recorded() for run in experiment.runs])
    return [*named, *(file for path in named if path.is_dir() for file in path.iterdir())]


def _grows(experiment: Experiment) -> bool:
    """Whether the folder holds a sweep of these same cases, of a kind that can go on once it has finished."""
    out = experiment.output.out
    if not out or experiment.analysis.whole_job or stored_analysis(out) != "sweep":
        return False
    stored = read_part(out / RESULTS_FILE, SweepResults)
    return not stored or {one.folder for one in stored.runs} <= {one.folder for one in experiment.runs}


def _checked_cases(experiment: Experiment) -> Iterator[_Case]:
    """Every case is checked before any runs."""
    out = experiment.output.out
    for run in experiment.runs:
        try:
            yield _checked_case(experiment.analysis, run.request.model_copy(update={"out": out and out / run.folder}))
        except InputError as error:
            raise InputError(f"In the case {', '.join(run.case.values()):.200}: {error.message}", error.hint) from None


def _checked_case(analysis: Analysis, request: Request) -> _Case:
    checked = analysis.check(request)
    if not analysis.whole_job:
        checked.folder.check()
        return _Case(request, None)
    job = analysis.whole_job(checked)
    if request.out and stored_analysis(request.out) == checked.folder.analysis:
        stored: Any = read_part(request.out / RESULTS_FILE, analysis.report.results)
        is_same = stored is not None and _is_same_case(stored, request, job)
        if is_same and all((request.out / name).is_file() for name in data_names(stored)):
            return _Case(request, stored)
        if is_same or stored is None:  # it is damaged, and so is done again
            request = request.model_copy(update={"overwrite": True})
            checked = analysis.check(request)
    checked.folder.check()
    return _Case(request, None, job.gpu_suits)


def _is_same_case(stored: Any, request: Request, job: WholeJob) -> bool:
    settings = request.recorded()
    defaults = {key: value for key, value in defaults_of(request).items() if key in settings}
    changed = set(differences(with_defaults(stored.settings, defaults), settings))
    changed -= set(INPUT_KEYS) - {"from_fit"}  # the job compares these by content
    changed.discard("models")  # results list the models that the default stood for, which the job compares
    return not changed and stored.versions["jaxbeb"] == __version__ and job.made(stored)


def _completed(case: _Case) -> Any:
    """The results of a kept case, once its folder has the tables and report too."""
    request = case.request
    if request.out and not request.json_only and not (request.out / REPORT).exists():
        with OutputFolder(request.model_copy(update={"overwrite": True}), case.kept.analysis) as folder:
            folder.save(case.kept, kept=data_names(case.kept))
    return case.kept


def _run_on_workers(experiment: Experiment, cases: dict[int, _Case], progress: Progress) -> Iterator[tuple[int, Any]]:
    """Compute each case on a worker, and write its folder here."""
    analysis = experiment.analysis
    folders = {}

    def jobs() -> Iterator[tuple[int, Any]]:
        assert analysis.whole_job
        for index, case in cases.items():
            checked = analysis.check(case.request)  # again, so that only a few cases' inputs are in memory
            folders[index] = checked.folder
            yield index, analysis.whole_job(checked).compute

    suits = any(case.gpu_suits for case in cases.values())
    with Runner(experiment.output, suits, progress) as runner:
        for (index, _), (results, data) in runner.map(_compute, jobs(), len(cases)):
            with folders.pop(index) as folder:
                folder.save(results, data)
            yield index, results


def _compute(numbered: tuple[int, Any]) -> Any:
    _, compute = numbered
    return compute()


def _within(progress: Progress, index: int, count: int, stage: str, share: float) -> None:
    progress(f"Case {index + 1} of {count}", (index + share) / count)


def _side_by_side(experiment: Experiment, settings: dict[str, Any], found: list[Any]) -> SweepResults:
    runs = []
    notices = []
    for run, results in zip(experiment.runs, found, strict=True):
        runs.append(SweepRun(run.case, run.folder, compared_rows(results)))
        case = ", ".join(run.case.values())
        notices += [Notice(text=f"{case}: {notice}", **notice.details) for notice in results.notices]
    return SweepResults(1, "sweep", versions(), settings, tuple(runs), tuple(notices), tuple(found))
