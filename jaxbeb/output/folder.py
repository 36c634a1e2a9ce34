"""The output folder of any analysis, and the record of what made it."""

import platform
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from jaxbeb._version import __version__
from jaxbeb.core.settings import Request
from jaxbeb.errors import InputError
from jaxbeb.output.drawn_files import FIGURES, REPORT, TABLE_FILES, drawn_files, report_files, table_files
from jaxbeb.output.checkpoints import ChainStore, Checkpoints, Resumable, gene_folder
from jaxbeb.selection.scan.results import ScanResults
from jaxbeb.output.storage import RESULTS_FILE, AnyResults, Files, OutputFolder, load_results, require_writable, stored_analysis, to_json, write_whole
from jaxbeb.runtime.memory import require_address_space

Progress = Callable[[str, float], None]  # what is being done, and the share of the work that is finished


def silent(stage: str, share: float) -> None:
    """Progress that nobody watches."""


@contextmanager
def engine(device: str, gpu_suits: bool = False) -> Iterator[None]:
    """Load JAX, and compute on the device that was asked for or, under "auto", that suits the job."""
    require_address_space()
    from threadpoolctl import threadpool_limits

    from jaxbeb.runtime.devices import on_device

    # BLAS's idle threads spin on the cores that the kernel needs.
    with on_device(device, gpu_suits), threadpool_limits(1, "blas"):
        yield


def versions() -> dict[str, str]:
    """With the device of the job that is under way."""
    from jaxbeb.runtime.devices import current_device, engine_versions

    return {
        "jaxbeb": __version__,
        "python": platform.python_version(),
        "numpy": np.__version__,
        **engine_versions(current_device()),
    }


def open_folder(
    request: Request, analysis: str, inputs: Iterable[Path] = (), owned: Iterable[str] = ()
) -> OutputFolder | None:
    """Checked now, so that no work is wasted."""
    if not request.out:
        return None
    tables = [*TABLE_FILES[analysis], *TABLE_FILES.get(stored_analysis(request.out) or "", ())]
    owned = dict.fromkeys([*tables, *drawn_files(request.out), *owned])
    folder = OutputFolder(request.out, list(owned), request.overwrite, inputs)
    require_writable(request.out / FIGURES, "Choose another folder with --out.")
    folder.check()
    return folder


def open_resumable_folder(
    request: Request, analysis: str, inputs: Iterable[Path], parts: Resumable | None, owned: Iterable[str] = ()
) -> tuple[OutputFolder | None, bool]:
    """With whether it holds `parts` of this same analysis, whose results may then be replaced."""
    is_same_kind = request.out and stored_analysis(request.out) in (None, analysis)
    resumes = bool(parts and is_same_kind and not request.overwrite and parts.can_resume())
    resumable = request.model_copy(update={"overwrite": request.overwrite or resumes})
    return open_folder(resumable, analysis, inputs, owned), resumes


def begin_resumable(
    request: Request, analysis: str, folder: OutputFolder | None, discarded: Checkpoints[Any] | ChainStore | None
) -> None:
    """`discarded` are the parts of an analysis that does not resume."""
    if folder and discarded:
        for path in folder.held():  # results that were to be replaced must not pass for the new ones meanwhile
            path.unlink()
        discarded.start_afresh()
    if folder and not request.json_only:
        write_whole(folder.path, [(folder.config_name, resolved_config(analysis, request.recorded()))])


def absolute(path: str) -> Path:
    return Path(path).absolute()


def resolved_config(analysis: str, settings: Mapping[str, Any]) -> str:
    from jaxbeb.jobs.experiment import with_input_paths
    from jaxbeb.jobs.config_file import config_text

    return config_text(with_input_paths({"analysis": analysis, **settings}, absolute))


def _config(results: AnyResults) -> str:
    return resolved_config(results.analysis, results.settings)


def save(results: AnyResults, folder: OutputFolder | None, json_only: bool, data: Files = ()) -> None:
    """`data` are further files, which `json_only` does not leave out."""
    if not folder:
        return
    files = chain(data, [(RESULTS_FILE, to_json(results))])
    if json_only:
        folder.write(files)
        if (old := folder.path / folder.config_name).exists() and old.read_bytes() != _config(results).encode():
            old.unlink()  # it would rerun some other analysis
    else:
        folder.write(chain(files, table_files(results), [(folder.config_name, _config(results))]))
        redraw(results, folder.path)  # only now, so that no fault in drawing can lose the results


def redraw(results: AnyResults, folder: Path) -> None:
    earlier = {folder / name for name in drawn_files(folder)}
    for path in earlier - set(write_whole(folder, report_files(results))):
        path.unlink(missing_ok=True)


def _fitted_gene(scan: Path, gene: str) -> Path:
    """A finished scan says which of its stored fits are current; one that is still running has no list yet."""
    listed = load_results(scan) if (scan / RESULTS_FILE).is_file() else None
    stale = isinstance(listed, ScanResults) and not any(g.gene == gene and g.status == "ok" for g in listed.genes)
    if stale or not (gene_folder(scan, gene) / RESULTS_FILE).is_file():
        raise InputError(f"{scan}: the scan has no results for the gene {gene!r}.", "See its row in genes.tsv.")
    return gene_folder(scan, gene)


def write_report(folder: str | PathLike[str], gene: str | None = None) -> Path:
    """Draw report.html and its figures again, from the folder's results.json alone; or those of a scan's gene."""
    folder = folder if gene is None else _fitted_gene(Path(folder), gene)
    results, home = load_results(folder), Path(folder) if Path(folder).is_dir() else Path(folder).parent
    require_writable(home / FIGURES, "Copy results.json to a folder that can be written.")
    try:
        redraw(results, home)
    except (LookupError, ValueError, TypeError, AssertionError) as error:
        raise InputError(
            f"{folder}: the parts of results.json do not fit together ({error!r:.100}).",
            "Use the file as it was written.",
        ) from error
    return home / REPORT
