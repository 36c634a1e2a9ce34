"""A study's finished replicates, a file each, so that a study that is stopped loses none."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from jaxbeb.errors import InputError
from jaxbeb.results.storage import load_record, to_json, write_whole
from jaxbeb.results.studies import Replicate

FOLDER = "replicates"
_IDENTITY = "study.json"
_REPLICATES = "[0-9]" * 5 + ".json"


@dataclass(frozen=True)
class _Identity:
    schema: Literal[1]
    settings: dict[str, Any]  # all that a replicate depends on


class Checkpoints:
    def __init__(self, out: Path, settings: Mapping[str, Any]) -> None:
        self._folder, self._settings = out / FOLDER, json.loads(json.dumps(settings))

    def can_resume(self) -> bool:
        """Whether the folder holds this same study. Another study is refused."""
        if not (self._folder / _IDENTITY).exists():
            if next(self._folder.glob(_REPLICATES), None):
                raise self._refusal("replicates of an unknown study")
            return False
        stored = load_record(self._folder / _IDENTITY, {}, _Identity).settings
        # A setting that a later release adds is absent from an older study, and so cannot differ.
        if changed := [key for key, value in stored.items() if self._settings.get(key) != value]:
            raise self._refusal(f"a study that differs in {', '.join(changed)}")
        return True

    def _refusal(self, held: str) -> InputError:
        return InputError(
            f"{self._folder.parent} holds {held}.", "Choose another folder with --out, or replace it with --overwrite."
        )

    def start_afresh(self) -> None:
        for path in self._folder.glob(_REPLICATES):
            path.unlink()
        write_whole(self._folder, [(_IDENTITY, to_json(_Identity(1, self._settings)))])

    def load(self, count: int) -> list[Replicate]:
        files = (path for path in sorted(self._folder.glob(_REPLICATES)) if 1 <= int(path.stem) <= count)
        return [load_record(path, {}, Replicate) for path in files]

    def save(self, replicate: Replicate) -> None:
        write_whole(self._folder, [(f"{replicate.number:05d}.json", to_json(replicate))])
