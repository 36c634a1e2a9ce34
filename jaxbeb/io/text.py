"""Read a file as text."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from jaxbeb.errors import InputError
from jaxbeb.runtime.memory import memory_limit, require_memory

MAX_BYTES = 2**30
_GREATEST_PACKING = 400  # gzip shrinks even identical sequences less than 200-fold, and a run of one letter 1,000-fold
_PIECE_BYTES = 2**20  # a read reserves all that it asks for, however small the file
COPIES = 12  # at the peak of reading an alignment


@dataclass(frozen=True)
class Source:
    path: Path
    text: str  # with "\n" line ends
    sha256: str  # of the file as it is on disk
    lines_before: int = 0  # in the file, if the text is only a part of it
    part: str = ""  # follows the path in messages, as in " (tree 2)"

    def error(self, problem: str, hint: str = "", line: int | None = None) -> InputError:
        line = self.lines_before + (line or 1) if line or self.lines_before else None
        return InputError(f"{self.path}{self.part}{f', line {line}' if line else ''}: {problem}", hint)

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


def _pieces(path: Path, file: io.BufferedIOBase) -> Iterator[tuple[bytes, int]]:
    """Each with the size so far. The limits are checked as they come, since a pipe does not tell its size."""
    size = 0
    while piece := file.read(_PIECE_BYTES):
        size += len(piece)
        if size > MAX_BYTES:
            raise InputError(f"{path}: holds more than {MAX_BYTES // 2**20} MiB of text.", "Give one gene at a time.")
        if size > memory_limit() / 3:  # the pieces could hardly be joined
            _require_room(path, size)
        yield piece, size


def _require_room(path: Path, size: int) -> None:
    require_memory(COPIES * size, f"{path}: reading it", "Give one gene at a time, or ask for more memory.")


def _unpacked(path: Path, stored: bytes) -> bytes:
    packed, pieces = io.BytesIO(stored), []
    with gzip.open(packed) as file:
        for piece, size in _pieces(path, file):
            pieces.append(piece)
            if size > 2**26 and size > _GREATEST_PACKING * packed.tell():
                raise InputError(
                    f"{path}: unpacks to over {_GREATEST_PACKING} times its size, which no alignment does.",
                    "Check the file; if it is right, unpack it first.",
                )
    return b"".join(pieces)


def read_source(path: Path, errors: str = "strict") -> Source:
    try:
        with path.open("rb") as file:
            stored = content = b"".join(piece for piece, _ in _pieces(path, file))
        if path.suffix.lower() == ".gz":
            content = _unpacked(path, stored)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read ({reason}).", "Check the path and the file.") from None
    _require_room(path, len(content))
    try:
        text = content.decode("utf-8-sig", errors)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: is not UTF-8 text.", "Save it as plain text in UTF-8.") from None
    source = Source(path, text.replace("\r\n", "\n").replace("\r", "\n"), hashlib.sha256(stored).hexdigest())
    if not text.strip():
        raise source.error("the file is empty.", "Check that it was written completely.")
    if "\0" in text:
        raise source.error(
            "is not UTF-8 text.", "Save it as plain text in UTF-8.", source.line_at(source.text.index("\0"))
        )
    return source
