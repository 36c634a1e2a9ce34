"""A scan's genes, stored as they finish."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jaxbeb.output.checkpoints import Store, read_part, require_known_schema
from jaxbeb.output.folder import remove_report
from jaxbeb.output.storage import RESULTS_FILE, to_json, write_whole
from jaxbeb.selection.results import FitResults
from jaxbeb.selection.scan.results import GeneOutcome

_FOLDER = "by-gene"
_OUTCOME = "outcome.json"
_LONGEST_NAME = 100  # of a gene's folder


class GeneStore(Store):
    """Each gene has a key, made from the settings and its own inputs, which says whether its stored fit is current."""

    def __init__(self, out: Path, settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        super().__init__(out / _FOLDER, "scan", f"*/{_OUTCOME}", settings, defaults)

    def stamp(self) -> str:
        """The settings' part of each gene's key: the record as stored, so that it outlasts a release."""
        return self._identity.read_text(encoding="utf-8") if self.is_current() else self._identity_text()

    def can_resume(self) -> bool:
        if self._changed() is None:  # the record is lost, but the keys still tell
            require_known_schema(self._identity)
            return self._has_parts()
        return super().can_resume()

    def _discard_parts(self) -> None:
        """A gene's old fit stays until its new one replaces it."""

    def require_same_scan(self, keys: Mapping[str, str]) -> None:
        """Refuse a folder that holds fits, none of which was made from the inputs that `keys` has by gene."""
        outcomes = [read_part(path, GeneOutcome) for path in self.folder.glob(self._pattern)]
        fitted = [outcome for outcome in outcomes if outcome and outcome.status == "ok"]
        if fitted and not any(keys.get(outcome.gene) == outcome.key for outcome in fitted):
            raise self.refusal("a scan of other genes, or on another tree")

    def load(self, gene: str) -> tuple[GeneOutcome, FitResults] | None:
        """Nothing if the gene failed, or if either of its files is missing or damaged."""
        folder = gene_folder(self.folder.parent, gene)
        outcome = read_part(folder / _OUTCOME, GeneOutcome)
        if not outcome or outcome.gene != gene or outcome.status != "ok":
            return None
        results = read_part(folder / RESULTS_FILE, FitResults)
        return (outcome, results) if results else None

    def save(self, outcome: GeneOutcome, results: str | None) -> None:
        """The outcome vouches for the results, so the old one goes first and the new one comes last."""
        folder = gene_folder(self.folder.parent, outcome.gene)
        self.begin()
        (folder / _OUTCOME).unlink(missing_ok=True)
        remove_report(folder)
        if results:
            write_whole(folder, [(RESULTS_FILE, results)])
        else:
            (folder / RESULTS_FILE).unlink(missing_ok=True)
        write_whole(folder, [(_OUTCOME, to_json(outcome))])


def gene_folder(out: Path, gene: str) -> Path:
    """Any name gives one folder of its own, inside `out`."""
    name = quote(gene, safe=" +=,@()")
    if len(name) > _LONGEST_NAME or name.startswith(".") or name == "scan.json":
        name = f"{name[:80].lstrip('.')}%%{hashlib.sha256(gene.encode()).hexdigest()[:12]}"
    return out / _FOLDER / name
