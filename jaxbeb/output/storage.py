"""results.json, and the output folder that holds it."""

import json
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from jaxbeb.core.settings import config_heading
from jaxbeb.errors import InputError
from jaxbeb.dating.results import DatedSimulationResults, EvidenceResults, EvidenceStudyResults
from jaxbeb.selection.results import FitResults
from jaxbeb.selection.scan.results import ScanResults
from jaxbeb.selection.study.results import SimulationResults, StudyResults, SweepResults

RESULTS_FILE = "results.json"
CONFIG_FILE = "config.yaml"
_ELSEWHERE = "Choose another folder with --out"

AnyResults = (
    FitResults
    | SimulationResults
    | StudyResults
    | SweepResults
    | ScanResults
    | EvidenceResults
    | DatedSimulationResults
    | EvidenceStudyResults
)
Record = TypeVar("Record")
Files = Iterable[tuple[str, str | bytes]]

_KINDS: dict[str, type[AnyResults]] = {
    "fit": FitResults,
    "simulate": SimulationResults,
    "study": StudyResults,
    "sweep": SweepResults,
    "scan": ScanResults,
    "evidence": EvidenceResults,
    "simulate_dated": DatedSimulationResults,
    "evidence_study": EvidenceStudyResults,
}


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def to_json(record: object) -> str:
    return _adapter(type(record)).dump_json(record).decode() + "\n"


def load_record(file: Path, kinds: Mapping[str, type[Record]], default: type[Record]) -> Record:
    """`kinds` are told apart by the file's "analysis"."""
    try:
        stored = json.loads(file.read_bytes())
        kind = kinds.get(str(stored.get("analysis")), default) if isinstance(stored, dict) else default
        return _adapter(kind).validate_python(stored)
    except OSError as error:
        raise InputError(f"{file}: cannot be read ({error.strerror}).", "Check the path.") from None
    except (ValueError, TypeError, RecursionError) as error:
        first = error.errors()[0] if isinstance(error, ValidationError) else None
        reason = f"{'.'.join(map(str, first['loc']))}: {first['msg']}" if first else error
        raise InputError(
            f"{file}: is not a result that this jaxbeb can read ({reason}).", "If a newer jaxbeb wrote it, upgrade."
        ) from None


def load_results(path: str | os.PathLike[str]) -> Any:
    """Read a results.json, or the one in a folder. The result's `analysis` says which kind it is."""
    return load_record(Path(path, RESULTS_FILE) if Path(path).is_dir() else Path(path), _KINDS, FitResults)


def require_writable(path: Path, hint: str, as_file: bool = False) -> None:
    """A folder, which need not exist yet, or else a file that exists."""
    try:
        if as_file:
            path.open("a").close()
        else:
            nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
            tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"{path}: results cannot be written there ({error.strerror}).", hint) from None


def write_whole(folder: Path, files: Files) -> list[Path]:
    """Write every file in full under a temporary name, then rename them, results.json last."""
    staged: dict[Path, Path] = {}
    try:
        for name, content in files:
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            staged[path] = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
            with staged[path].open("xb") as file:
                file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
        for path in sorted(staged, key=lambda path: path.name == RESULTS_FILE):
            staged[path].replace(path)
    finally:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)
    return list(staged)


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


def stored_analysis(folder: Path) -> str | None:
    """Which kind of results the folder holds, without loading them."""
    with suppress(OSError), (folder / RESULTS_FILE).open("rb") as file:
        found = re.search(rb'"analysis": ?"(\w+)"', file.read(200))
        return found[1].decode() if found else "unknown"
    return None
