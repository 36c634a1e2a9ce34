"""The genes of a scan: the files of a folder, or the rows of a manifest."""

from collections import Counter
from collections.abc import Collection
from difflib import get_close_matches
from os.path import realpath
from pathlib import Path
from typing import NamedTuple

from jaxbeb.core.notices import Notice
from jaxbeb.core.settings import did_you_mean
from jaxbeb.core.words import listed
from jaxbeb.errors import InputError
from jaxbeb.io.table import has_no_value, read_rows
from jaxbeb.io.text import Source, read_source

MAX_GENES = 200_000
_COLUMNS = ("alignment", "gene", "tree", "site_map")
_FILES = ("alignment", "tree", "site_map")
_NOT_ALIGNMENTS = {
    ".nwk", ".newick", ".tre", ".tree", ".trees", ".treefile", ".ctl", ".yaml", ".yml", ".json", ".tsv", ".csv",
    ".html", ".md", ".log", ".sh", ".py", ".pdf", ".fai",
}  # fmt: skip


class ListedGene(NamedTuple):
    name: str
    files: dict[str, Path]  # its alignment, and any tree or site map of its own


def list_genes(path: Path, other_inputs: Collection[Path]) -> tuple[list[ListedGene], list[Notice]]:
    """With any notices."""
    genes, notices = _in_folder(path, other_inputs) if path.is_dir() else _in_manifest(read_source(path))
    if not 0 < len(genes) <= MAX_GENES:
        raise InputError(
            f"{path}: holds {len(genes):,} alignments.", f"Give a folder or manifest of 1 to {MAX_GENES:,}."
        )
    return genes, notices


def _unpacked(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _in_folder(folder: Path, other_inputs: Collection[Path]) -> tuple[list[ListedGene], list[Notice]]:
    others = {realpath(path) for path in other_inputs}
    try:
        files = sorted(path for path in folder.iterdir() if not (path.name.startswith(".") or path.is_dir()))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read ({error.strerror}).", "Check the path.") from None
    files = [path for path in files if realpath(path) not in others]
    passed_over = [path.name for path in files if _unpacked(path).suffix.lower() in _NOT_ALIGNMENTS]
    files = [path for path in files if _unpacked(path).suffix.lower() not in _NOT_ALIGNMENTS]
    stems = Counter(_unpacked(path).stem for path in files)
    genes = [
        ListedGene(_printable(stem if stems[stem := _unpacked(path).stem] == 1 else path.name), {"alignment": path})
        for path in files
    ]
    if passed_over:
        return genes, [
            Notice(
                "files-passed-over",
                f"Files that are not named like alignments were passed over: {listed(passed_over)}.",
            )
        ]
    return genes, []


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)[1:-1]


def _in_manifest(source: Source) -> tuple[list[ListedGene], list[Notice]]:
    layout = "A manifest's first row names its columns: alignment, and any of gene, tree and site_map."
    rows = iter(read_rows(source, heading="alignment").items())
    headings = ((line, [cell.lower().lstrip("#").replace(" ", "_") for cell in row]) for line, row in rows)
    line, header = next((one for one in headings if "alignment" in one[1]), (0, []))  # titles may stand above
    if not header:
        raise source.error("is neither a folder nor a manifest.", f"{layout} For one gene, use `jaxbeb fit`.")
    for name in header:
        if header.count(name) > 1 if name in _COLUMNS else _is_misspelt(name, header):
            raise source.error(
                f"the column {name!r:.40} is unknown or repeated{did_you_mean(name, _COLUMNS)}", layout, line
            )
    genes, seen = [], dict[str, int]()
    for line, row in rows:
        cells = dict(zip(header, row, strict=False))
        files = {key: source.path.parent / cells[key] for key in _FILES if _names_a_file(source, cells.get(key, ""))}
        if len(row) > len(header) or "alignment" not in files:
            raise source.error(
                "does not have one alignment under that heading.", "Quote a path with a blank or comma.", line
            )
        name = cells.get("gene") or _unpacked(files["alignment"]).stem  # even NA, which is influenza's neuraminidase
        if seen.setdefault(name, line) != line:
            raise source.error(
                f"the gene {name!r} is also on line {seen[name]}.", "Name each in a column `gene`.", line
            )
        genes.append(ListedGene(name, files))
    if unused := [name for name in header if name not in _COLUMNS]:
        return genes, [Notice("columns-unused", f"These columns of {source.path} were not used: {listed(unused)}.")]
    return genes, []


def _names_a_file(source: Source, cell: str) -> bool:
    """NA and the like stand for an empty cell, unless there is a file of that name."""
    return not has_no_value(cell) or (source.path.parent / cell).is_file()


def _is_misspelt(name: str, header: list[str]) -> bool:
    return any(known not in header and (known in name or get_close_matches(name, [known])) for known in _COLUMNS)
