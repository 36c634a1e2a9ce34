"""results.json, and the output folder that holds it."""

import os
import tempfile
import uuid
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from jaxbeb.errors import InputError
from jaxbeb.results.records import FitResults

RESULTS_FILE = "results.json"


@cache
def _adapter() -> TypeAdapter[FitResults]:
    return TypeAdapter(FitResults)


def to_json(results: FitResults) -> str:
    return _adapter().dump_json(results).decode() + "\n"


def load_results(path: str | os.PathLike[str]) -> FitResults:
    """Read a results.json, or the one in a folder."""
    file = Path(path, RESULTS_FILE) if Path(path).is_dir() else Path(path)
    try:
        return _adapter().validate_json(file.read_bytes())
    except OSError as error:
        raise InputError(f"{file}: cannot be read ({error.strerror}).", "Check the path.") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{file}: is not a result that this jaxbeb can read ({'.'.join(map(str, first['loc']))}: {first['msg']}).",
            "If a newer jaxbeb wrote it, upgrade.",
        ) from None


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


class OutputFolder:
    """A folder in which we own the files named `owned`, and touch nothing else."""

    def __init__(self, path: Path, owned: tuple[str, ...], overwrite: bool) -> None:
        self.path, self._owned, self._overwrite = path, (RESULTS_FILE, *owned), overwrite

    def check(self) -> None:
        """Refuse, before any work is done, a folder that holds results or cannot be written."""
        require_writable(self.path, "Choose another folder with --out.")
        for name in self._owned:
            if (self.path / name).is_dir() or ((self.path / name).exists() and not self._overwrite):
                raise InputError(
                    f"{self.path} already holds {name}.",
                    "Choose another folder with --out, or replace it with --overwrite.",
                )

    def write(self, files: Mapping[str, str]) -> None:
        """Write every file in full under a temporary name, then rename them, results.json last."""
        self.check()  # another run may have finished meanwhile
        self.path.mkdir(parents=True, exist_ok=True)
        staged = {name: self.path / f".{name}.{uuid.uuid4().hex}" for name in files}
        try:
            for name, temporary in staged.items():
                with temporary.open("x", encoding="utf-8", newline="") as file:
                    file.write(files[name])
                    file.flush()
                    os.fsync(file.fileno())
            for name in reversed(self._owned):
                if name in staged:
                    staged[name].replace(self.path / name)
                else:  # a table of the replaced run would contradict the new results
                    (self.path / name).unlink(missing_ok=True)
        finally:
            for temporary in staged.values():
                temporary.unlink(missing_ok=True)
