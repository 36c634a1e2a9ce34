"""Simulate alignments, from settings to files."""

from collections.abc import Iterator
from itertools import count
from typing import Unpack

from jaxbeb.core.progress import Progress, silent
from jaxbeb.output.analysis import Analysis
from jaxbeb.output.folder import OutputFolder, open_folder, save
from jaxbeb.runtime.engine import versions
from jaxbeb.runtime.memory import require_memory
from jaxbeb.runtime.threads import map_on_cores
from jaxbeb.selection.simulate.inputs import ReadDesign, read_design
from jaxbeb.selection.simulate.report import REPORT
from jaxbeb.selection.simulate.results import SimulatedGene, SimulationResults
from jaxbeb.selection.simulate.settings import SimulateOptions, SimulateRequest

_TREE_FILE = "simulated.nwk"
_FILES = (_TREE_FILE, "simulated.fasta", f"simulated_{'[0-9]' * 5}.fasta")


def simulate(**options: Unpack[SimulateOptions]) -> SimulationResults:
    """Simulate codon alignments. The options are those of `jaxbeb simulate`; nothing is written without `out`."""
    return run_simulation(SimulateRequest.checked(options))


def check_simulation(request: SimulateRequest) -> tuple[ReadDesign, OutputFolder | None]:
    read = read_design(request, request.seed)
    n_tips, n_codons = len(read.design.tree.tips), read.design.n_codons
    require_memory(
        n_codons * (request.replicates * (3 * n_tips + 100) + 20 * n_tips),
        f"Simulating {request.replicates:,} alignments of {n_tips:,} sequences and {n_codons:,} codons",
        "Simulate fewer at a time, with different seeds.",
    )
    return read, open_folder(request, "simulate", read.files, _FILES)


def run_simulation(request: SimulateRequest, progress: Progress = silent) -> SimulationResults:
    read, folder = check_simulation(request)
    progress("Starting the engine", 0.0)
    from jaxbeb.selection.simulate.alignments import simulate as simulate_one

    design, done = read.design, count(1)

    def gene(number: int) -> SimulatedGene:
        alignment, values, classes, class_of_site = simulate_one(design, (request.seed, number))
        sequences = {name: "".join(alignment.codons(row)) for row, name in enumerate(alignment.names)}
        file = f"simulated_{number:05d}.fasta" if request.replicates > 1 else "simulated.fasta"
        progress("Simulating", next(done) / request.replicates)
        return SimulatedGene(file, values, classes, class_of_site, sequences)

    genes = map_on_cores(gene, range(1, request.replicates + 1))
    results = SimulationResults(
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
    save(results, folder, request.json_only, _data_files(results))
    return results


def _data_files(results: SimulationResults) -> Iterator[tuple[str, str]]:
    yield _TREE_FILE, results.tree + "\n"
    for gene in results.genes:
        yield gene.file, "".join(f">{name}\n{row}\n" for name, row in (gene.sequences or {}).items())


SIMULATE = Analysis(SimulateRequest, check_simulation, run_simulation, REPORT)
