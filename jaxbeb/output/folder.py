"""The output folder of any analysis."""

from collections.abc import Collection, Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any, Self

from jaxbeb.core.settings import Request
from jaxbeb.errors import InputError
from jaxbeb.output.checkpoints import Store
from jaxbeb.output.config_copy import config_heading, resolved_config
from jaxbeb.output.drawn_files import REPORT, is_of_report, report_files, table_files, table_names
from jaxbeb.output.gallery import FIGURES
from jaxbeb.output.lock import locked
from jaxbeb.output.own_files import RECORD_FILE, OwnFiles
from jaxbeb.output.storage import (
    RESULTS_FILE,
    UNKNOWN_ANALYSIS,
    Files,
    require_writable,
    stored_analysis,
    to_json,
    write_whole,
)

CONFIG_FILE = "config.yaml"
_ELSEWHERE = "Choose another folder with --out"
_CONFIG_NAMES = (CONFIG_FILE, "config-resolved.yaml", *(f"config-resolved{copy}.yaml" for copy in range(1, 100)))


class OutputFolder:
    """Where a request's results go. A run holds it in a `with` block, which locks it. Without `out` it does nothing.

    Results that it holds stay until `save` has new ones, and files that jaxbeb did not write are never touched.
    """

    def __init__(
        self,
        request: Request,
        analysis: str,
        inputs: Iterable[Path] = (),
        store: Store | None = None,
        data: Iterable[str] = (),
        unused_tables: Collection[str] = (),
    ) -> None:
        """`data` names the files that the run will write beside its tables and report."""
        self._request = request
        self.analysis = analysis
        self._inputs = {_file_id(path) for path in inputs if path.exists()}
        self._store = store
        self._planned = list(data)
        if not request.json_only:
            self._planned += [name for name in (*table_names(analysis), REPORT) if name not in unused_tables]
        self._lock = ExitStack()

    def __enter__(self) -> Self:
        if not (out := self._request.out):
            return self
        require_writable(out, f"{_ELSEWHERE}.")
        with ExitStack() as stack:
            stack.enter_context(locked(out))
            self.check()
            self._lock = stack.pop_all()
        if self._store:
            self._store.on_first_save = self._write_first_config
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def check(self) -> None:
        """Refuse, before any work, a folder that cannot be written, or where the run would replace what it may not."""
        if not (out := self._request.out):
            return
        folders = {out, out / FIGURES, *((out / name).parent for name in self._planned)}
        if self._store:
            folders.add(self._store.folder)
        for folder in folders:
            require_writable(folder, f"{_ELSEWHERE}.")
        for name in (RESULTS_FILE, *self._planned):
            if self._is_input(out / name):
                raise InputError(f"{out} holds the input {name}, which the results would replace.", f"{_ELSEWHERE}.")
        own = OwnFiles(out)
        held = stored_analysis(out)
        in_the_way = [name for name in self._planned if own.is_users(name)]
        if held == UNKNOWN_ANALYSIS:
            in_the_way.append(RESULTS_FILE)
        if not self._request.overwrite:
            store = self._store
            resumes = store and store.can_resume() and store.outlasts_results and held == self.analysis
            if held not in (None, UNKNOWN_ANALYSIS) and not resumes:
                raise InputError(
                    f"{out} already holds {RESULTS_FILE}.", f"{_ELSEWHERE}, or replace it with --overwrite."
                )
        if in_the_way:
            raise InputError(
                f"{out} holds {in_the_way[0]}, which jaxbeb did not write or which was changed since.",
                f"{_ELSEWHERE}, or move that file; --overwrite replaces only jaxbeb's own.",
            )

    def save(self, results: Any, data: Files = (), kept: Iterable[str] = ()) -> None:
        """Replace the folder's results. `data` are further files, and `kept` names those that are there already."""
        if not (out := self._request.out):
            return
        own = OwnFiles(out)
        for name in own:
            if self._is_input(out / name):
                own.disown(name)
        old = set(own) - set(kept)  # a table of the replaced run would contradict the new results
        config = out / _config_name(out)
        if self._request.json_only:
            own.replace(old, data, [(RESULTS_FILE, to_json(results))], keep_record=False)
            if config.exists() and config.read_bytes() != _config_of(results).encode():
                config.unlink()  # it would rerun some other analysis
        else:
            unrecorded = [(RESULTS_FILE, to_json(results)), (config.name, _config_of(results))]
            own.replace(old, chain(data, table_files(results)), unrecorded)
            _draw(results, own)  # only now, so that no fault in drawing can lose the results

    def _is_input(self, path: Path) -> bool:
        return path.exists() and _file_id(path) in self._inputs

    def _write_first_config(self) -> None:
        """Let a stopped run be resumed from its folder alone. Earlier results keep their own config."""
        out = self._request.out
        if out and not self._request.json_only and not (out / RESULTS_FILE).exists():
            write_whole(out, [(_config_name(out), resolved_config(self.analysis, self._request.recorded()))])


def _file_id(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _config_name(folder: Path) -> str:
    """The first of the config's names that no file of the user's has."""
    return next(name for name in _CONFIG_NAMES if not (folder / name).exists() or _is_our_config(folder / name))


def _is_our_config(path: Path) -> bool:
    if not path.is_file():
        return False
    heading, _, body = path.read_bytes().partition(b"\n")
    return heading == config_heading(body).encode()


def _config_of(results: Any) -> str:
    return resolved_config(results.analysis, results.settings)


def _draw(results: Any, own: OwnFiles) -> None:
    own.replace(filter(is_of_report, own), report_files(results, own.place_for))


def redraw(results: Any, folder: Path) -> Path:
    """Write the report of these results, and return its path."""
    with locked(folder):
        own = OwnFiles(folder)
        _draw(results, own)
        return folder / own.place_for(REPORT)


def remove_report(folder: Path) -> None:
    """Delete the report and figures that `redraw` wrote there, if any."""
    if (folder / REPORT).exists() or (folder / RECORD_FILE).exists():
        own = OwnFiles(folder)
        own.replace(filter(is_of_report, own), (), keep_record=False)
