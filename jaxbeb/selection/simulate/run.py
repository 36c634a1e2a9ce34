"""Simulate alignments, from settings to files."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple, Unpack

import numpy as np

from jaxbeb.core.progress import Progress, silent
from jaxbeb.output.analysis import Analysis, WholeJob
from jaxbeb.output.folder import OutputFolder
from jaxbeb.runtime.engine import versions
from jaxbeb.runtime.memory import require_memory
from jaxbeb.runtime.threads import map_on_cores
from jaxbeb.selection.models.modifiers import is_shared
from jaxbeb.selection.simulate.inputs import ReadDesign, read_design
from jaxbeb.selection.simulate.report import REPORT
from jaxbeb.selection.simulate.results import SimulatedGene, SimulationResults
from jaxbeb.selection.simulate.settings import SimulateOptions, SimulateRequest

_TREE_FILE = "simulated.nwk"


class _Checked(NamedTuple):
    request: SimulateRequest
    read: ReadDesign
    folder: OutputFolder


def simulate(**options: Unpack[SimulateOptions]) -> SimulationResults:
    """Simulate codon alignments. The options are those of `jaxbeb simulate`; nothing is written without `out`."""
    return run_simulation(SimulateRequest.checked(options))


def check_simulation(request: SimulateRequest) -> _Checked:
    read = read_design(request, request.seed)
    n_tips = len(read.design.tree.tips)
    n_codons = read.design.n_codons
    require_memory(
        n_codons * (request.replicates * (3 * n_tips + 100) + 20 * n_tips),
        f"Simulating {request.replicates:,} alignments of {n_tips:,} sequences and {n_codons:,} codons",
        "Simulate fewer at a time, with different seeds.",
    )
    data = [_TREE_FILE, *(_file_name(request, number) for number in range(1, request.replicates + 1))]
    return _Checked(request, read, OutputFolder(request, "simulate", read.files, data=data))


def _file_name(request: SimulateRequest, number: int) -> str:
    return f"simulated_{number:05d}.fasta" if request.replicates > 1 else "simulated.fasta"


def run_simulation(request: SimulateRequest, progress: Progress = silent) -> SimulationResults:
    _, read, folder = check_simulation(request)
    with folder:
        results = _simulated(request, read, progress)
        folder.save(results, _data_files(results))
    return results


def _whole_job(checked: _Checked) -> WholeJob:
    request, read, _ = checked
    design = read.design

    def compute() -> tuple[SimulationResults, list[tuple[str, str]]]:
        results = _simulated(request, read, silent)
        return results, list(_data_files(results))

    def made(results: SimulationResults) -> bool:
        gene = results.genes[0]
        return (
            isinstance(request.model, str | None)  # a user's own is known only by name
            and (results.tree, results.model) == (design.tree.newick(), design.model.name)
            and np.array_equal(results.codon_frequencies, design.frequencies)
            and len(gene.class_of_site) == design.n_codons
            and design.values.items() <= gene.parameters.items()
            and set(filter(is_shared, gene.parameters)) == set(design.modifiers.parameters)
        )

    return WholeJob(compute, made)


def _simulated(request: SimulateRequest, read: ReadDesign, progress: Progress) -> SimulationResults:
    progress("Starting the engine", 0.0)
    from jaxbeb.selection.simulate.alignments import simulate as simulate_one

    design = read.design
    rates_vary = design.modifiers.rate_classes > 1
    done = count(1)

    def gene(number: int) -> SimulatedGene:
        simulated = simulate_one(design, (request.seed, number))
        alignment = simulated.alignment
        sequences = {name: "".join(alignment.codons(row)) for row, name in enumerate(alignment.names)}
        progress("Simulating", next(done) / request.replicates)
        return SimulatedGene(
            file=_file_name(request, number),
            parameters=simulated.values,
            classes=simulated.classes,
            class_of_site=simulated.class_of_site,
            sequences=sequences,
            site_rates=simulated.site_rates if rates_vary else None,
            rate_class_of_site=simulated.rate_class_of_site if rates_vary else None,
        )

    genes = map_on_cores(gene, range(1, request.replicates + 1))
    return SimulationResults(
        schema=1,
        analysis="simulate",
        versions=versions(),
        settings=request.recorded(),
        model=design.model.name,
        tree=design.tree.newick(),
        codon_frequencies=design.frequencies,
        genes=tuple(genes),
        notices=tuple(read.notices),
    )


def _data_files(results: SimulationResults) -> Iterator[tuple[str, str]]:
    yield _TREE_FILE, results.tree + "\n"
    for gene in results.genes:
        yield gene.file, "".join(f">{name}\n{row}\n" for name, row in (gene.sequences or {}).items())


def _data_names(results: SimulationResults) -> list[str]:
    return [_TREE_FILE, *(gene.file for gene in results.genes)]


SIMULATE = Analysis(
    SimulateRequest, check_simulation, run_simulation, REPORT, whole_job=_whole_job, data_names=_data_names
)
