"""A study's replicates, a scan's genes and a model's chains, stored as they come, so that a run can be stopped."""

import hashlib
import io
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar
from urllib.parse import quote
from zipfile import BadZipFile

import numpy as np

from jaxbeb.dating.settings import file_stem
from jaxbeb.errors import InputError
from jaxbeb.dating.results import EvidenceReplicate
from jaxbeb.selection.results import FitResults
from jaxbeb.selection.scan.results import GeneOutcome
from jaxbeb.output.storage import RESULTS_FILE, load_record, to_json, write_whole
from jaxbeb.selection.study.results import Replicate

_REPLICATES = "[0-9]" * 5 + ".json"
_OUTCOME = "outcome.json"
_CHAINS = ".chains.npz"

Numbered = TypeVar("Numbered", Replicate, EvidenceReplicate)
Restored = TypeVar("Restored")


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
        stored = load_record(self._identity, {}, _Identity).settings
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
        return [load_record(path, {}, self._record) for path in files]

    def save(self, replicate: Numbered) -> None:
        write_whole(self._folder, [(f"{replicate.number:05d}.json", to_json(replicate))])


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


class GeneStore(Resumable):
    def __init__(self, out: Path, settings: Mapping[str, Any]) -> None:
        super().__init__(gene_folder(out, "any").parent, "scan", settings)

    def begin(self) -> str:
        """The settings' part of each gene's key: the record as stored, so that it outlasts a release."""
        with suppress(InputError):
            if self._identity.exists() and not self._changed():
                return self._identity.read_text(encoding="utf-8")
        self._record_settings()
        return self._identity.read_text(encoding="utf-8")

    def require_same_scan(self, keys: Mapping[str, str]) -> None:
        """Refuse a folder that holds fits, none of which was made from the inputs that `keys` has by gene."""
        outcomes = []
        for path in self._folder.glob(f"*/{_OUTCOME}"):
            with suppress(InputError):
                outcomes.append(load_record(path, {}, GeneOutcome))
        fitted = [outcome for outcome in outcomes if outcome.status == "ok"]
        if fitted and not any(keys.get(outcome.gene) == outcome.key for outcome in fitted):
            raise self._refusal("a scan of other genes, or on another tree")

    def load(self, gene: str) -> tuple[GeneOutcome, FitResults] | None:
        """Nothing if the gene failed, or if either of its files is missing or damaged."""
        folder = gene_folder(self._folder.parent, gene)
        with suppress(InputError):
            outcome = load_record(folder / _OUTCOME, {}, GeneOutcome)
            if outcome.gene == gene and outcome.status == "ok":
                return outcome, load_record(folder / RESULTS_FILE, {}, FitResults)
        return None

    def save(self, outcome: GeneOutcome, results: str | None) -> None:
        """The outcome vouches for the results, so the old one goes first and the new one comes last."""
        folder = gene_folder(self._folder.parent, outcome.gene)
        if results is None and not outcome.key:
            return  # its file could not be read, perhaps only for now; an earlier fit keeps its own key
        for name in (_OUTCOME, "report.html", RESULTS_FILE):
            (folder / name).unlink(missing_ok=True)
        write_whole(folder, [(RESULTS_FILE, results)] if results else [])
        write_whole(folder, [(_OUTCOME, to_json(outcome))])


def gene_folder(out: Path, gene: str) -> Path:
    """Any name gives one folder of its own, inside `out`."""
    name = quote(gene, safe=" +=,@()")
    if len(name) > 100 or name.startswith(".") or name == "scan.json":
        name = f"{name[:80].lstrip('.')}%%{hashlib.sha256(gene.encode()).hexdigest()[:12]}"
    return out / "by-gene" / name
