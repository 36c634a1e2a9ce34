"""Simulate a dated alignment, from settings to files."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxbeb.core.progress import Progress, silent
from jaxbeb.core.tree import Tree
from jaxbeb.dating.model.parameters import NUCLEOTIDES
from jaxbeb.dating.report.reports import SIMULATION_REPORT
from jaxbeb.dating.results import SummaryTree
from jaxbeb.dating.simulate.results import DatedSimulationResults
from jaxbeb.dating.simulate.settings import SimulateDatedRequest
from jaxbeb.output.analysis import Analysis, WholeJob
from jaxbeb.output.folder import OutputFolder
from jaxbeb.runtime.engine import versions
from jaxbeb.runtime.memory import require_memory

_FILES = "simulated.fasta", "simulated_dates.tsv", "simulated.nwk"


class _Checked(NamedTuple):
    request: SimulateDatedRequest
    folder: OutputFolder


def simulate_dated(**settings: Any) -> DatedSimulationResults:
    """The keywords are the settings of a `simulate_dated` config; nothing is written without `out`."""
    return run_dated_simulation(SimulateDatedRequest.checked(settings))


def check_dated_simulation(request: SimulateDatedRequest) -> _Checked:
    require_memory(6 * (request.tips or len(request.tip_dates)) * request.sites, "The simulation", "Use fewer sites.")
    return _Checked(request, OutputFolder(request, "simulate_dated", data=_FILES))


def run_dated_simulation(request: SimulateDatedRequest, progress: Progress = silent) -> DatedSimulationResults:
    with check_dated_simulation(request).folder as folder:
        progress("Simulating", 0.0)
        results, files = _simulated(request)
        folder.save(results, files)
    return results


def _whole_job(checked: _Checked) -> WholeJob:
    return WholeJob(partial(_simulated, checked.request), made=lambda results: True)  # it reads no file


def _simulated(request: SimulateDatedRequest) -> tuple[DatedSimulationResults, list[tuple[str, str]]]:
    """The results, and the data files by name."""
    from jaxbeb.dating.simulate import genealogy

    dates, (parents, heights), rates, bases, values = genealogy.simulate_dated(
        request, np.random.default_rng(request.seed)
    )
    names = [f"t{tip + 1}" for tip in range(len(dates))]
    letters = np.frombuffer(NUCLEOTIDES.encode(), np.uint8)
    sequences = {name: letters[row].tobytes().decode() for name, row in zip(names, bases, strict=True)}
    results = DatedSimulationResults(
        schema=1,
        analysis="simulate_dated",
        versions=versions(),
        settings=request.recorded(),
        dates=dict(zip(names, dates.tolist(), strict=True)),
        parameters=values | {"tmrca": float(dates.max() - heights[-1])},
        tree=SummaryTree(parents, heights, heights, heights, np.ones(len(heights)), rates),
        notices=(),
        sequences=sequences,
    )
    texts = (
        "".join(f">{name}\n{row}\n" for name, row in sequences.items()),
        "name\tdate\n" + "".join(f"{name}\t{date!r}\n" for name, date in results.dates.items()),
        Tree.from_parents(parents, names + [""] * (len(names) - 1), heights[parents] - heights).newick() + "\n",
    )
    return results, list(zip(_FILES, texts, strict=True))


SIMULATE_DATED = Analysis(
    SimulateDatedRequest,
    check_dated_simulation,
    run_dated_simulation,
    SIMULATION_REPORT,
    whole_job=_whole_job,
    data_names=lambda results: _FILES,
)
