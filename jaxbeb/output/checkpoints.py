"""A study's replicates, a scan's genes and a model's chains, stored as they come, so that a run can be stopped."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, Protocol, TypeVar

from jaxbeb.errors import InputError
from jaxbeb.output.storage import load_record, to_json, write_whole

_REPLICATES = "[0-9]" * 5 + ".json"


class _HasNumber(Protocol):
    @property
    def number(self) -> int: ...


Numbered = TypeVar("Numbered", bound=_HasNumber)


@dataclass(frozen=True)
class _Identity:
    schema: Literal[1]
    settings: dict[str, Any]  # all that a replicate depends on


class Resumable:
    """A folder of parts, with a record of the settings that made them."""

    def __init__(self, folder: Path, kind: str, settings: Mapping[str, Any]) -> None:
        self._folder, self._kind, self._settings = folder, kind, json.loads(json.dumps(settings))
        self._identity = folder / f"{kind}.json"

    def _changed(self) -> list[str]:
        # A setting that a later release adds is absent from an older record, and so cannot differ.
        stored = load_record(self._identity, _Identity).settings
        return [key for key, value in stored.items() if self._settings.get(key) != value]

    def can_resume(self) -> bool:
        """Whether the folder holds this same analysis. Another is refused."""
        if self._identity.exists() and (changed := self._changed()):
            raise self._refusal(f"a {self._kind} that differs in {', '.join(changed)}")
        if not self._identity.exists() and next(self._folder.glob(_REPLICATES), None):
            raise self._refusal("replicates of an unknown study")
        return self._identity.exists()

    def _refusal(self, held: str) -> InputError:
        return InputError(
            f"{self._folder.parent} holds {held}.", "Choose another folder with --out, or replace it with --overwrite."
        )

    def start_afresh(self) -> None:
        raise NotImplementedError

    def _discard(self, pattern: str) -> None:
        for path in self._folder.glob(pattern):
            path.unlink()
        self._record_settings()

    def _record_settings(self) -> None:
        write_whole(self._folder, [(self._identity.name, to_json(_Identity(1, self._settings)))])


class Checkpoints(Resumable, Generic[Numbered]):
    def __init__(self, out: Path, settings: Mapping[str, Any], kind: type[Numbered]) -> None:
        super().__init__(out / "replicates", "study", settings)
        self._record: type[Numbered] = kind

    def start_afresh(self) -> None:
        self._discard(_REPLICATES)

    def load(self, count: int) -> list[Numbered]:
        files = (path for path in sorted(self._folder.glob(_REPLICATES)) if 1 <= int(path.stem) <= count)
        return [load_record(path, self._record) for path in files]

    def save(self, replicate: Numbered) -> None:
        write_whole(self._folder, [(f"{replicate.number:05d}.json", to_json(replicate))])
