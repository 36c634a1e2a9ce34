"""Carry out a codeml control file, and write codeml's output files."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from jaxbeb.codeml.control import Control
from jaxbeb.codeml.control_file import read_control, read_values
from jaxbeb.codeml.files import output_files, output_names
from jaxbeb.codeml.inputs import DataSet, read_data_sets
from jaxbeb.codeml.results import DataSetResults, TreeFits
from jaxbeb.core.notices import Notice
from jaxbeb.core.progress import Progress, silent
from jaxbeb.core.words import listed
from jaxbeb.errors import InputError
from jaxbeb.io.text import read_source
from jaxbeb.output.storage import require_writable
from jaxbeb.runtime.engine import engine
from jaxbeb.selection.checks.doubts import doubts
from jaxbeb.selection.likelihood.memory import gpu_suits
from jaxbeb.selection.settings import BebLengths, FitRequest

if TYPE_CHECKING:
    from jaxbeb.codeml.fits import GivenValues

VALUES_FILE = Path("in.codeml")
PRUNED_TREES = Path("genetrees.trees")


def run_control_file(
    path: Path, beb_lengths: BebLengths, device: str | None, progress: Progress | None = None
) -> Iterator[DataSetResults]:
    """Each alignment's results, once they have been added to the files. Bad input leaves earlier files as they were."""
    started, report = time.monotonic(), progress or silent
    control = read_control(
        read_source(path, errors="replace")
    )  # codeml reads bytes, so a comment may be in any encoding
    request = control.request(beb_lengths, device)
    data_sets = read_data_sets(control, request)
    has_values = VALUES_FILE.is_file() and VALUES_FILE.stat().st_size and not control.is_pairwise
    numbers = read_values(read_source(VALUES_FILE)) if has_values else []
    _check_outputs(path, control)
    if control.only_prunes:
        trees = (planned.tree for data_set in data_sets for planned in data_set.trees)
        _write({PRUNED_TREES: "".join(f"{len(t.tips)} 1\n{t.newick()}\n\n" for t in trees)}, append=False)
        return

    report("Starting the engine", 0.0)
    from jaxbeb.codeml.fits import GivenValues

    are_final = numbers[:1] == [-1]
    given = GivenValues(VALUES_FILE, numbers[are_final:], are_final) if numbers else None
    sizes = [len(one.trees) or len(one.alignment.names) * (len(one.alignment.names) - 1) // 2 for one in data_sets]
    done, total = count(1), sum(sizes)
    suits = not control.is_pairwise and gpu_suits(max(one.alignment.cells.size for one in data_sets))
    for number, data_set in enumerate(data_sets, start=1):
        with engine(request.device, suits):
            results = _analyse(data_set, control, request, given, lambda: report("Fitting", next(done) / total))
        _write(output_files(results, control, number, time.monotonic() - started), append=number > 1)
        yield results


def _check_outputs(path: Path, control: Control) -> None:
    inputs = [file for file in (path, control.seqfile, control.treefile, VALUES_FILE) if file and file.exists()]
    outputs = [PRUNED_TREES] if control.only_prunes else output_names(control)
    if len({output.resolve() for output in outputs}) < len(outputs):
        raise InputError(f"{path}: outfile = {control.outfile} is the name of another output.", "Choose another.")
    for output in outputs:
        if output.exists() and any(map(output.samefile, inputs)):
            raise InputError(f"{path}: the output {output} would replace an input.", "Rename one of them.")
        if output.is_dir() or not output.parent.is_dir():
            raise InputError(f"{path}: the output {output} is a folder, or lies in none.", "Correct outfile.")
        hint = "Choose another outfile or working directory."
        require_writable(output if output.exists() else output.parent, hint, as_file=output.exists())


def _write(files: Mapping[Path, str], append: bool) -> None:
    for path, text in files.items():
        with path.open("a" if append else "w", encoding="utf-8") as file:
            file.write(text)


def _analyse(
    data_set: DataSet, control: Control, request: FitRequest, given: "GivenValues | None", finished: Callable[[], None]
) -> DataSetResults:
    from jaxbeb.codeml.fits import fit_tree
    from jaxbeb.codeml.nei_gojobori import counted_distances
    from jaxbeb.codeml.pairwise import fit_pairs
    from jaxbeb.codeml.tree_tests import compare_trees
    from jaxbeb.selection.likelihood.frequency_models import frequency_model
    from jaxbeb.selection.likelihood.gene import Gene

    alignment, notices, trees, pairs = data_set.alignment, [*control.notices(), *data_set.notices], [], []
    if control.is_pairwise:
        pairs = fit_pairs(
            alignment, request, request.fix | ({"omega": control.omega} if control.fixes_omega else {}), finished
        )
        if impossible := [f"{pair.later + 1} v {pair.earlier + 1}" for pair in pairs if np.isnan(pair.lnL)]:
            notices.append(
                Notice(
                    "impossible-pairs",
                    f"These pairs have probability zero, so their estimates are nan: {listed(impossible, 50)}. Every "
                    "path between two of their codons passes through one of frequency zero. Try CodonFreq = 0 or 1.",
                    "warning",
                )
            )
        if stopped := [f"{pair.later + 1} v {pair.earlier + 1}" for pair in pairs if not pair.converged]:
            text = f"The fits of these pairs did not converge, so do not rely on them: {listed(stopped, 50)}."
            notices.append(Notice("unconverged-fit", text, "warning"))
    elif given:
        gave = "the parameters; nothing was fitted" if given.are_final else "a start"
        notices.append(Notice("given-values", f"{given.path} gave {gave}."))
    for planned in data_set.trees:
        gene = Gene.as_requested(replace(alignment, names=planned.names), planned.tree, request)
        reported = list(zip(control.NSsites, planned.reported, strict=True))
        fits, more = fit_tree(gene, planned.selection, reported, request, given)
        by_name = dict(zip(planned.names, alignment.names, strict=True))
        trees.append(replace(fits, tree=replace(fits.tree, names=tuple(by_name.get(n, "") for n in fits.tree.names))))
        notices += more + _departures(fits, control)
        finished()
    by_model = zip(*(tree.fits for tree in trees), strict=True) if len(trees) > 1 else ()
    counted = frequency_model(alignment, request.codon_freq, estimate=False, modifiers=request.modifiers)[0]
    return DataSetResults(
        alignment=alignment,
        whole_alignment=data_set.whole_alignment,
        gaps=data_set.gaps,
        frequencies=counted.frequencies_and_factors(counted.start, np)[0],
        counted=counted_distances(alignment),
        trees=trees,
        comparisons=[
            compare_trees(np.array([fit.by_pattern for fit in fits]), alignment.patterns().counts) for fits in by_model
        ],
        pairs=pairs,
        notices=list(dict.fromkeys(notices)),
    )


def _departures(tree: TreeFits, control: Control) -> list[Notice]:
    """These avoid the words that scripts search the main file for."""
    fits = {f"NSsites {one.site_model}": one.fit for one in tree.fits}
    notices = doubts(fits)
    for name, fit in fits.items():
        if fit.beb and (widened := fit.beb.widened_axes):
            ranges = "; ".join(f"{key.replace('omega', 'w')} {axis.distribution}" for key, axis in widened.items())
            notices.append(
                Notice(
                    "beb-departs",
                    f"The site probabilities of {name} depart from codeml's. An omega lies above codeml's grid, which "
                    f"inflates them, so the grid was widened, with points on a log scale: {ranges}. The fit itself is "
                    "unchanged. `jaxbeb codeml --beb-lengths mle` gives codeml's figures.",
                    models=[name],
                )
            )
        if fit.beb and fit.beb.held_at:
            notices.append(
                Notice(
                    "beb-departs",
                    f"The site probabilities of {name} depart from codeml's. An omega lies above the grid, where "
                    "codeml's collapse, so branch lengths were held at the best fit within it. The fit itself is "
                    "unchanged. `jaxbeb codeml --beb-lengths mle` gives codeml's figures.",
                    models=[name],
                )
            )
        if control.model == 3 == control.NSsites[0] and fit.parameters["omega1"].bound == "upper":
            notices.append(
                Notice(
                    "at-codemls-limit",
                    "In model D, w1 stopped at codeml's limit. `jaxbeb fit --models D` has no such limit.",
                    models=[name],
                )
            )
    return notices
