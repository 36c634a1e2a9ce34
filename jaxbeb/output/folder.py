"""The output folder of any analysis."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from jaxbeb.core.settings import Request
from jaxbeb.errors import InputError
from jaxbeb.output.checkpoints import Resumable
from jaxbeb.output.config_copy import config_heading, resolved_config
from jaxbeb.output.drawn_files import drawn_files, report_files, table_files, table_names
from jaxbeb.output.gallery import FIGURES
from jaxbeb.output.storage import (
    RESULTS_FILE,
    Files,
    require_writable,
    stored_analysis,
    to_json,
    write_whole,
)

CONFIG_FILE = "config.yaml"
_ELSEWHERE = "Choose another folder with --out"


class OutputFolder:
    """A folder in which we own the files that match `owned`, and touch nothing else."""

    def __init__(self, path: Path, owned: Sequence[str], overwrite: bool, inputs: Iterable[Path] = ()) -> None:
        self.path, self._owned, self._overwrite, self._inputs = path, (RESULTS_FILE, *owned), overwrite, list(inputs)

    @property
    def config_name(self) -> str:
        """A config that the user wrote is never replaced."""
        for name in (CONFIG_FILE, *(f"config-resolved{copy or ''}.yaml" for copy in range(100))):
            if not (self.path / name).exists() or _is_ours(self.path / name):
                break
        return name

    def held(self) -> list[Path]:
        return [path for pattern in self._owned for path in sorted(self.path.glob(pattern))]

    def check(self) -> None:
        """Refuse, before any work is done, a folder that holds results or cannot be written."""
        for folder in dict.fromkeys((self.path / pattern).parent for pattern in self._owned):
            require_writable(folder, "Choose another folder with --out.")
        for path in self.held():
            name = path.relative_to(self.path)
            if any(path.exists() and own.exists() and path.samefile(own) for own in self._inputs):
                raise InputError(
                    f"{self.path} holds the input {name}, which the results would replace.", _ELSEWHERE + "."
                )
            if path.is_dir() or not self._overwrite:
                raise InputError(f"{self.path} already holds {name}.", f"{_ELSEWHERE}, or replace it with --overwrite.")

    def write(self, files: Files) -> None:
        self.check()  # another run may have finished meanwhile
        written = set(write_whole(self.path, files))
        for path in set(self.held()) - written:  # a table of the replaced run would contradict the new results
            path.unlink()


def _is_ours(config: Path) -> bool:
    if not config.is_file():
        return False
    heading, _, body = config.read_bytes().partition(b"\n")
    return heading == config_heading(body).encode()


def open_folder(
    request: Request, analysis: str, inputs: Iterable[Path] = (), owned: Iterable[str] = ()
) -> OutputFolder | None:
    """Checked now, so that no work is wasted."""
    if not request.out:
        return None
    tables = table_names(analysis) + table_names(stored_analysis(request.out))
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


def begin_resumable(request: Request, analysis: str, folder: OutputFolder | None, discarded: Resumable | None) -> None:
    """`discarded` are the parts of an analysis that does not resume."""
    if folder and discarded:
        for path in folder.held():  # results that were to be replaced must not pass for the new ones meanwhile
            path.unlink()
        discarded.start_afresh()
    if folder and not request.json_only:
        write_whole(folder.path, [(folder.config_name, resolved_config(analysis, request.recorded()))])


def _config(results: Any) -> str:
    return resolved_config(results.analysis, results.settings)


def save(results: Any, folder: OutputFolder | None, json_only: bool, data: Files = ()) -> None:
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


def redraw(results: Any, folder: Path) -> None:
    earlier = {folder / name for name in drawn_files(folder)}
    for path in earlier - set(write_whole(folder, report_files(results))):
        path.unlink(missing_ok=True)
