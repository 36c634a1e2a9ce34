"""Each model's chains, stored as they grow."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np

from jaxbeb.dating.settings import file_stem
from jaxbeb.errors import InputError
from jaxbeb.output.checkpoints import Resumable
from jaxbeb.output.storage import write_whole

_CHAINS = ".chains.npz"
Restored = TypeVar("Restored")


class ChainStore(Resumable):
    """Each model's arrays, in one file of NumPy's."""

    def __init__(self, out: Path, settings: Mapping[str, Any]) -> None:
        super().__init__(out / "checkpoints", "comparison", settings)

    def can_resume(self) -> bool:
        return any(self._folder.glob(f"*{_CHAINS}")) and super().can_resume()

    def start_afresh(self) -> None:
        self._discard(f"*{_CHAINS}")

    def load(self, model: str, restore: Callable[[Mapping[str, Any]], Restored]) -> Restored | None:
        if not (path := self._folder / (file_stem(model) + _CHAINS)).exists():
            return None
        try:
            with path.open("rb") as file, np.load(file) as arrays:
                if arrays["schema"] != 1:
                    raise ValueError(f"schema {arrays['schema']}")
                return restore(arrays)
        except (OSError, EOFError, ValueError, LookupError, BadZipFile) as error:
            raise InputError(
                f"{path}: is not a checkpoint that this jaxbeb can read ({error!s:.100}).",
                "If a newer jaxbeb wrote it, upgrade; or delete it, to sample that model again.",
            ) from None

    def save(self, model: str, arrays: Mapping[str, Any]) -> None:
        np.savez(content := io.BytesIO(), schema=1, **arrays)
        write_whole(self._folder, [(file_stem(model) + _CHAINS, content.getvalue())])
