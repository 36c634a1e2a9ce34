"""The output folder of any analysis, and the record of what made it."""

import platform
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from jaxbeb._version import __version__
from jaxbeb.config.base import Request
from jaxbeb.report.files import REPORT_FILES, TABLE_FILES, report_files, table_files
from jaxbeb.results.storage import RESULTS_FILE, AnyResults, Files, OutputFolder, load_results, to_json, write_whole

Progress = Callable[[str, float], None]  # what is being done, and the share of the work that is finished


def silent(stage: str, share: float) -> None:
    """Progress that nobody watches."""


def versions() -> dict[str, str]:
    from jaxbeb.runtime.programs import engine_versions

    return {"jaxbeb": __version__, "python": platform.python_version(), "numpy": np.__version__, **engine_versions()}


def open_folder(
    request: Request, analysis: str, inputs: Iterable[Path] = (), owned: Iterable[str] = ()
) -> OutputFolder | None:
    """Checked now, so that no work is wasted."""
    if not request.out:
        return None
    folder = OutputFolder(request.out, (*TABLE_FILES[analysis], *REPORT_FILES, *owned), request.overwrite, inputs)
    folder.check()
    return folder


def absolute(path: str) -> Path:
    return Path(path).absolute()


def config_file(folder: OutputFolder, analysis: str, settings: Mapping[str, Any]) -> tuple[str, str]:
    from jaxbeb.config.experiment import with_input_paths
    from jaxbeb.io.config_file import config_text

    return folder.config_name, config_text(with_input_paths({"analysis": analysis, **settings}, absolute))


def save(results: AnyResults, folder: OutputFolder | None, json_only: bool, data: Files = ()) -> None:
    """`data` are further files, which `json_only` does not leave out."""
    if not folder:
        return
    files = chain(data, [(RESULTS_FILE, to_json(results))])
    if json_only:
        folder.write(files)
    else:
        folder.write(chain(files, table_files(results), [config_file(folder, results.analysis, results.settings)]))
        redraw(results, folder.path)  # only now, so that no fault in drawing can lose the results


def redraw(results: AnyResults, folder: Path) -> None:
    written = set(write_whole(folder, report_files(results)))
    for path in {path for pattern in REPORT_FILES for path in folder.glob(pattern)} - written:
        path.unlink()


def write_report(folder: str | PathLike[str]) -> Path:
    """Draw report.html and its figures again, from the folder's results.json alone."""
    results, home = load_results(folder), Path(folder) if Path(folder).is_dir() else Path(folder).parent
    OutputFolder(home, REPORT_FILES, overwrite=True).check()
    redraw(results, home)
    return home / REPORT_FILES[0]
