"""Draw the report of stored results again."""

from os import PathLike
from pathlib import Path

from jaxbeb.errors import InputError
from jaxbeb.output.drawn_files import REPORT
from jaxbeb.output.folder import redraw
from jaxbeb.output.gallery import FIGURES
from jaxbeb.output.storage import (
    RESULTS_FILE,
    load_results,
    require_writable,
)
from jaxbeb.selection.scan.gene_store import gene_folder
from jaxbeb.selection.scan.results import ScanResults


def _fitted_gene(scan: Path, gene: str) -> Path:
    """A finished scan says which of its stored fits are current; one that is still running has no list yet."""
    listed = load_results(scan) if (scan / RESULTS_FILE).is_file() else None
    stale = isinstance(listed, ScanResults) and not any(g.gene == gene and g.status == "ok" for g in listed.genes)
    if stale or not (gene_folder(scan, gene) / RESULTS_FILE).is_file():
        raise InputError(f"{scan}: the scan has no results for the gene {gene!r}.", "See its row in genes.tsv.")
    return gene_folder(scan, gene)


def write_report(folder: str | PathLike[str], gene: str | None = None) -> Path:
    """Draw report.html and its figures again, from the folder's results.json alone; or those of a scan's gene."""
    folder = folder if gene is None else _fitted_gene(Path(folder), gene)
    results, home = load_results(folder), Path(folder) if Path(folder).is_dir() else Path(folder).parent
    require_writable(home / FIGURES, "Copy results.json to a folder that can be written.")
    try:
        redraw(results, home)
    except (LookupError, ValueError, TypeError, AssertionError) as error:
        raise InputError(
            f"{folder}: the parts of results.json do not fit together ({error!r:.100}).",
            "Use the file as it was written.",
        ) from error
    return home / REPORT
