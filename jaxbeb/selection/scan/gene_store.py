"""A scan's genes, stored as they finish."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jaxbeb.errors import InputError
from jaxbeb.output.checkpoints import Resumable
from jaxbeb.output.storage import RESULTS_FILE, load_record, to_json, write_whole
from jaxbeb.selection.results import FitResults
from jaxbeb.selection.scan.results import GeneOutcome

_OUTCOME = "outcome.json"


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
                outcomes.append(load_record(path, GeneOutcome))
        fitted = [outcome for outcome in outcomes if outcome.status == "ok"]
        if fitted and not any(keys.get(outcome.gene) == outcome.key for outcome in fitted):
            raise self._refusal("a scan of other genes, or on another tree")

    def load(self, gene: str) -> tuple[GeneOutcome, FitResults] | None:
        """Nothing if the gene failed, or if either of its files is missing or damaged."""
        folder = gene_folder(self._folder.parent, gene)
        with suppress(InputError):
            outcome = load_record(folder / _OUTCOME, GeneOutcome)
            if outcome.gene == gene and outcome.status == "ok":
                return outcome, load_record(folder / RESULTS_FILE, FitResults)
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
