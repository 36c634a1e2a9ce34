"""The store of a long run's parts, such as genes, replicates or chains. It is what lets a stopped run resume."""

import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic_core import to_jsonable_python

from jaxbeb.core.settings import Settings
from jaxbeb.errors import InputError
from jaxbeb.output.storage import Files, load_record, to_json, write_whole

SCHEMA = 1  # of every kind of part


@dataclass(frozen=True)
class _Identity:
    schema: Literal[1]
    settings: dict[str, Any]  # all that a part depends on


class Store:
    """A folder of parts, with a record of the settings that made them.

    Nothing in it changes until the first new part is saved. Parts that other settings made are then discarded.
    """

    def __init__(
        self,
        folder: Path,
        kind: str,
        pattern: str,
        settings: Mapping[str, Any],
        defaults: Mapping[str, Any],
        outlasts_results: bool = True,
    ) -> None:
        """`pattern` matches the parts' files. `defaults` stand for settings that an earlier release lacked.

        A store that does not outlast its results is removed when they are saved, so any results beside it are
        another run's.
        """
        self.folder = folder
        self.outlasts_results = outlasts_results
        self.on_first_save: Callable[[], None] = lambda: None
        self._kind = kind
        self._pattern = pattern
        self._settings = json.loads(json.dumps(settings))
        self._defaults = json.loads(json.dumps({key: defaults[key] for key in settings if key in defaults}))
        self._identity = folder / f"{kind}.json"
        self._has_begun = False
        self._beginning = threading.Lock()  # each model of a comparison saves from its own thread

    def can_resume(self) -> bool:
        """Whether the folder holds this same analysis. The parts of any other are refused."""
        changed = self._changed()
        if changed != [] and self._has_parts():
            require_known_schema(self._identity)
            if changed:
                raise self.refusal(f"a {self._kind} that differs in {', '.join(changed)}")
            raise self.refusal(f"a {self._kind} whose settings are not known: {self._identity} is missing or damaged")
        return changed == []

    def is_current(self) -> bool:
        """Whether the stored parts were made with these settings."""
        return self._changed() == []

    def refusal(self, held: str) -> InputError:
        return InputError(
            f"{self.folder.parent} holds {held}.", "Choose another folder with --out, or replace it with --overwrite."
        )

    def begin(self) -> None:
        """Make the folder this analysis's, if it is not yet."""
        with self._beginning:
            if self._has_begun:
                return
            if not self.is_current():
                self._discard_parts()
                write_whole(self.folder, [(self._identity.name, self._identity_text())])
            self.on_first_save()
            self._has_begun = True

    def write(self, files: Files) -> None:
        self.begin()
        write_whole(self.folder, files)

    def remove(self) -> None:
        """Delete the store, once the results have all that it held."""
        if self.is_current():
            self._discard_parts()
            self._identity.unlink()
            with suppress(OSError):
                self.folder.rmdir()

    def _changed(self) -> list[str] | None:
        """The settings that differ from the stored ones, or None if those are missing or damaged."""
        try:
            stored = with_defaults(load_record(self._identity, _Identity).settings, self._defaults)
        except InputError:
            return None
        return differences(stored, self._settings)

    def _identity_text(self) -> str:
        return to_json(_Identity(1, self._settings))

    def _has_parts(self) -> bool:
        return any(self.folder.glob(self._pattern))

    def _discard_parts(self) -> None:
        for path in self.folder.glob(self._pattern):
            path.unlink()


def read_part[Record](path: Path, kind: type[Record]) -> Record | None:
    """The record in a file, or None if that is missing or damaged and so must be made again."""
    try:
        return load_record(path, kind)
    except InputError:
        require_known_schema(path)
        return None


def require_known_schema(path: Path) -> None:
    """Refuse a JSON file that is unreadable only because a newer release wrote it."""
    try:
        schema = int(json.loads(path.read_bytes())["schema"])
    except (OSError, ValueError, TypeError, LookupError, RecursionError, OverflowError):
        return
    if schema > SCHEMA:
        raise newer_schema(path, schema)


def newer_schema(path: Path, schema: int) -> InputError:
    return InputError(
        f"{path}: was written by a newer jaxbeb (schema {schema}).",
        "Upgrade; or delete that file, to do its work again.",
    )


def defaults_of(settings: Settings, prefix: str = "") -> dict[str, Any]:
    """The default of each setting that has one, as plain data."""
    defaults = {}
    for name, field in type(settings).model_fields.items():
        if isinstance(value := getattr(settings, name), Settings):
            defaults[prefix + name] = defaults_of(value)
        elif not field.is_required():
            defaults[prefix + name] = to_jsonable_python(field.get_default(call_default_factory=True))
    return defaults


def with_defaults(stored: Any, defaults: Any) -> Any:
    """Stored settings, with the default for each one that they lack, at any depth."""
    if isinstance(stored, dict) and isinstance(defaults, dict):
        return defaults | {key: with_defaults(value, defaults.get(key)) for key, value in stored.items()}
    if isinstance(stored, list) and isinstance(defaults, list) and len(stored) == len(defaults):
        return list(map(with_defaults, stored, defaults))
    return stored


def differences(stored: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    """The names of the settings that are not the same in both."""
    return [key for key in {**settings, **stored} if stored.get(key) != settings.get(key)]
