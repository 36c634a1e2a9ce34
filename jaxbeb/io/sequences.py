"""What every alignment format yields, and the formats that list named lines: FASTA, Clustal and MEGA."""

import re
from dataclasses import dataclass, field

from jaxbeb.core.limits import MAX_CODONS, MAX_SEQUENCES
from jaxbeb.core.notices import Notice
from jaxbeb.io.text import COPIES, Source
from jaxbeb.runtime.memory import require_memory

_LAYOUT = str.maketrans("", "", " \t\n\f\v\xa00123456789")


@dataclass
class Sequences:
    names: list[str]
    rows: list[str]  # symbols only
    end: int  # where the alignment stops in the text; a tree may follow
    notices: list[Notice] = field(default_factory=list)


def symbols(text: str) -> str:
    """Without the blanks and position numbers that people lay sequences out with."""
    return text.translate(_LAYOUT)


def check_size(source: Source, n_sequences: int, n_bases: int) -> None:
    if n_sequences > MAX_SEQUENCES or n_bases > 3 * MAX_CODONS:
        raise source.error(
            f"{n_sequences:,} sequences of {n_bases:,} bases is past the limit of {MAX_SEQUENCES:,} sequences "
            f"and {MAX_CODONS:,} codons ({3 * MAX_CODONS:,} bases).",
            "Give one gene at a time, or fewer sequences.",
        )
    require_memory(COPIES * n_sequences * n_bases, f"{source.path}: the alignment", "Give fewer sequences or codons.")


def read_fasta(source: Source) -> Sequences:
    text = source.text
    start = text.index(">")
    after = re.compile(r"^[ \t]*(?:\(|//|\[&)", re.M).search(text, text.rfind("\n>") + 1)
    end = after.start() if after else len(text)
    check_size(source, text.count("\n>", start, end) + 1, 0)
    names, rows = [], []
    for record in re.split(r"\n[ \t]*>", text[start + 1 : end]):
        header, _, body = record.partition("\n")
        names.append(" ".join(header.split()))
        rows.append(symbols(re.sub(r"^[;#].*", "", body, flags=re.M)))
    return Sequences(names, rows, end)


def read_clustal(source: Source) -> Sequences:
    # Lines that start with a blank mark conserved columns.
    lines = re.compile(r"^(\S+)[ \t]+(.*)", re.M).finditer(
        source.text, source.text.find("\n", len(source.text) - len(source.text.lstrip())) + 1
    )
    return _from_blocks(source, [(line[1], symbols(line[2])) for line in lines])


def read_mega(source: Source, is_coding: bool) -> Sequences:
    text = re.sub(r'\[[^\[\]]*\]|"[^"]*"|^\s*#mega.*|^title\b.*', " ", source.text, flags=re.I | re.M)
    commands = re.compile(r"^[ \t]*![^;!]*;", re.M)
    settings = {
        key.lower(): value for key, value in re.findall(r"(\w+) *= *([^\s;]+)", " ".join(commands.findall(text)))
    }
    in_frame = settings.get("codonstart", "1") == "1" and settings.get("property", "exon").lower() in ("coding", "exon")
    if is_coding and not in_frame:
        raise source.error("is not marked as coding from its first base.", "Export only the coding region, in frame.")
    meanings = {"identical": ".", "matchchar": ".", "missing": "?", "indel": "-"}
    table = {ord(settings[key][0]): symbol for key, symbol in meanings.items() if key in settings}
    pieces = re.findall(
        r"#(\S+)([^#]*)", re.sub(r"^([ \t]*#\S+?)_?\{[^{}\s]*\}", r"\1", commands.sub("", text), flags=re.M)
    )
    return _from_blocks(source, [(name, symbols(body).translate(table)) for name, body in pieces])


def _from_blocks(source: Source, pieces: list[tuple[str, str]]) -> Sequences:
    """Join interleaved pieces. If the names do not simply repeat, the pieces stand alone and fail later checks."""
    names = [name for name, _ in pieces]
    count = len(set(names))
    if count and names != names[:count] * (len(names) // count):
        index = next(
            (i for i, name in enumerate(names) if name != names[i % count] or name in names[: i % count]),
            len(names) - 1,
        )
        raise source.error(
            f"the blocks do not list the same sequences once each; see {names[index]!r}.",
            "Rename a duplicate sequence, or restore a missing line.",
        )
    rows = ["".join(piece for _, piece in pieces[index::count]) for index in range(count)]
    return Sequences(names[:count], rows, len(source.text))
