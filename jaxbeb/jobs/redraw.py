"""Draw the report of stored results again."""

import json
import re
from os import PathLike
from pathlib import Path

from jaxbeb.errors import InputError
from jaxbeb.output.folder import redraw
from jaxbeb.output.gallery import FIGURES
from jaxbeb.output.storage import RESULTS_FILE, load_results, require_writable
from jaxbeb.selection.scan.gene_store import gene_folder


def _fitted_gene(scan: Path, gene: str) -> Path:
    """The folder of a gene's fit, unless the scan's results show that fit to be left over from other settings."""
    folder = gene_folder(scan, gene)
    if not (folder / RESULTS_FILE).is_file() or _is_left_over(scan / RESULTS_FILE, folder / RESULTS_FILE, gene):
        raise InputError(f"{scan}: the scan has no results for the gene {gene!r}.", "See its row in genes.tsv.")
    return folder


def _is_left_over(listing: Path, fit: Path, gene: str) -> bool:
    if not listing.is_file() or listing.stat().st_mtime < fit.stat().st_mtime:
        return False  # the scan that fitted it has not finished
    # Searched as text, since loading the results of a genome takes seconds.
    name = re.escape(json.dumps(gene, ensure_ascii=False).encode(errors="backslashreplace"))
    return not re.search(rb'"gene": ?%b,\s*"key": ?"\w*",\s*"status": ?"ok"' % name, listing.read_bytes())


def write_report(folder: str | PathLike[str], gene: str | None = None) -> Path:
    """Draw report.html and its figures again, from the folder's results.json alone; or those of a scan's gene."""
    folder = folder if gene is None else _fitted_gene(Path(folder), gene)
    results = load_results(folder)
    home = Path(folder) if Path(folder).is_dir() else Path(folder).parent
    require_writable(home / FIGURES, "Copy results.json to a folder that can be written.")
    try:
        return redraw(results, home)
    except InputError:
        raise
    except (LookupError, ValueError, TypeError, AssertionError) as error:
        raise InputError(
            f"{folder}: the parts of results.json do not fit together ({error!r:.100}).",
            "Use the file as it was written.",
        ) from error
