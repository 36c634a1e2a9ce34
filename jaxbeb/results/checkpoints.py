"""A study's replicates and a scan's genes, stored as each finishes, so that a run that is stopped loses none."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from jaxbeb.errors import InputError
from jaxbeb.results.scans import GeneOutcome
from jaxbeb.results.storage import RESULTS_FILE, load_record, to_json, write_whole
from jaxbeb.results.studies import Replicate

_REPLICATES = "[0-9]" * 5 + ".json"
_OUTCOME = "outcome.json"


@dataclass(frozen=True)
class _Identity:
    schema: Literal[1]
    settings: dict[str, Any]  # all that a replicate depends on


class _Resumable:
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

    def _record_settings(self) -> None:
        write_whole(self._folder, [(self._identity.name, to_json(_Identity(1, self._settings)))])


class Checkpoints(_Resumable):
    def __init__(self, out: Path, settings: Mapping[str, Any]) -> None:
        super().__init__(out / "replicates", "study", settings)

    def start_afresh(self) -> None:
        for path in self._folder.glob(_REPLICATES):
            path.unlink()
        self._record_settings()

    def load(self, count: int) -> list[Replicate]:
        files = (path for path in sorted(self._folder.glob(_REPLICATES)) if 1 <= int(path.stem) <= count)
        return [load_record(path, {}, Replicate) for path in files]

    def save(self, replicate: Replicate) -> None:
        write_whole(self._folder, [(f"{replicate.number:05d}.json", to_json(replicate))])


class GeneStore(_Resumable):
    def __init__(self, out: Path, settings: Mapping[str, Any]) -> None:
        super().__init__(gene_folder(out, "any").parent, "scan", settings)

    def begin(self) -> str:
        """The settings' part of each gene's key: the record as stored, so that it outlasts a release."""
        with suppress(InputError):
            if self._identity.exists() and not self._changed():
                return self._identity.read_text(encoding="utf-8")
        self._record_settings()
        return self._identity.read_text(encoding="utf-8")

    def require_no_fits(self) -> None:
        if any(path.with_name(_OUTCOME).exists() for path in self._folder.glob(f"*/{RESULTS_FILE}")):
            raise self._refusal("a scan of other genes, or on another tree")

    def load(self, gene: str) -> GeneOutcome | None:
        """Nothing if the gene is missing or damaged, so that it is fitted again."""
        folder = gene_folder(self._folder.parent, gene)
        with suppress(InputError):
            outcome = load_record(folder / _OUTCOME, {}, GeneOutcome)
            return outcome if outcome.gene == gene and (folder / RESULTS_FILE).is_file() else None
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
