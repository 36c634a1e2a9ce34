"""Each model's chains, stored as they grow."""

import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from jaxbeb.dating.settings import file_stem
from jaxbeb.errors import InputError
from jaxbeb.output.checkpoints import SCHEMA, Store, newer_schema

_CHAINS = ".chains.npz"

# What reading a damaged archive can raise. zipfile has the last two for a header that names an unknown method.
_DAMAGE = (OSError, EOFError, ValueError, LookupError, TypeError, BadZipFile, NotImplementedError, RuntimeError)


class ChainStore(Store):
    """Each model's arrays, in one file of NumPy's."""

    def __init__(self, out: Path, settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        super().__init__(out / "checkpoints", "comparison", f"*{_CHAINS}", settings, defaults)

    def load[Restored](self, model: str, restore: Callable[[Mapping[str, Any]], Restored]) -> Restored | None:
        """The model's chains, or None if they are missing or damaged and so must be sampled again."""
        if not self.is_current():
            return None
        path = self.folder / (file_stem(model) + _CHAINS)
        try:
            with path.open("rb") as file, np.load(file) as archive:
                arrays = dict(archive)  # which checks each one's checksum
            schema = int(arrays["schema"])
        except _DAMAGE:
            return None
        if schema > SCHEMA:
            raise newer_schema(path, schema)
        try:
            return restore(arrays)
        except (ValueError, LookupError) as error:  # the file is whole, so it is not to be discarded unasked
            raise InputError(
                f"{path}: is not a checkpoint that this jaxbeb can read ({error!s:.100}).",
                "If a newer jaxbeb wrote it, upgrade; or delete it, to sample that model again.",
            ) from None

    def save(self, model: str, arrays: Mapping[str, Any]) -> None:
        content = io.BytesIO()
        np.savez(content, schema=SCHEMA, **arrays)
        self.write([(file_stem(model) + _CHAINS, content.getvalue())])
