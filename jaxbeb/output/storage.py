"""Read and write results.json and other records, each whole or not at all."""

import json
import os
import re
import tempfile
import uuid
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from jaxbeb.errors import InputError
from jaxbeb.output.analysis import find_report

RESULTS_FILE = "results.json"
UNKNOWN_ANALYSIS = "unknown"  # of a results.json that is not jaxbeb's
_OPENING = b'{"schema":1,"analysis":"'  # of every results.json

Files = Iterable[tuple[str, str | bytes]]


_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def to_json(record: object) -> str:
    return _adapter(type(record)).dump_json(record).decode() + "\n"


def load_record[Record](file: Path, kind: type[Record]) -> Record:
    return _load(file, lambda stored: kind)


def _load(file: Path, kind_of: Callable[[Any], type]) -> Any:
    try:
        stored = json.loads(file.read_bytes())
        return _adapter(kind_of(stored)).validate_python(stored)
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
    return _load(Path(path, RESULTS_FILE) if Path(path).is_dir() else Path(path), _kind_of_results)


def _kind_of_results(stored: Any) -> type:
    name = str(stored.get("analysis")) if isinstance(stored, dict) else None
    if not (report := find_report(name)):
        raise ValueError("analysis: not a kind that it knows")
    return report.results


def require_writable(path: Path, hint: str, as_file: bool = False) -> None:
    """Refuse a folder, which need not exist yet, or else a file that exists, if it cannot be written."""
    try:
        if as_file:
            path.open("a").close()
        else:
            nearest = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
            tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"{path}: results cannot be written there ({error.strerror}).", hint) from None


def as_bytes(content: str | bytes) -> bytes:
    return content.encode(errors="backslashreplace") if isinstance(content, str) else content


def write_whole(folder: Path, files: Files) -> None:
    """Write every file in full under a temporary name, then rename them.

    A hidden file, which is a record of the others, goes first; and results.json, which vouches for them, goes last.
    """
    staged: dict[Path, Path] = {}
    try:
        for name, content in files:
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            staged[path] = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
            with staged[path].open("xb") as file:
                file.write(as_bytes(content))
                file.flush()
                os.fsync(file.fileno())
        for path in sorted(staged, key=lambda path: (path.name == RESULTS_FILE, not path.name.startswith("."))):
            staged[path].replace(path)
    finally:
        for temporary in staged.values():
            temporary.unlink(missing_ok=True)


def stored_analysis(folder: Path) -> str | None:
    """Which kind of results the folder holds, without loading them. A stump, as a crash can leave, is none."""
    try:
        with (folder / RESULTS_FILE).open("rb") as file:
            opening = file.read(200)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return UNKNOWN_ANALYSIS
    if found := re.search(rb'"schema": ?\d+,\s*"analysis": ?"(\w+)"', opening):
        return found[1].decode()
    return None if _OPENING.startswith(opening.strip(b"\0")) else UNKNOWN_ANALYSIS
