"""Read a file as text."""

import gzip
import hashlib
import io
import zlib
from dataclasses import dataclass
from pathlib import Path

from jaxbeb.errors import InputError
from jaxbeb.runtime.memory import require_memory

MAX_BYTES = 2**30
_GREATEST_PACKING = 400  # gzip shrinks even identical sequences less than 200-fold, and a run of one letter 1,000-fold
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


def _unpacked(path: Path, stored: bytes) -> bytes:
    packed, pieces, size = io.BytesIO(stored), [], 0
    with gzip.open(packed) as file:
        while size <= MAX_BYTES and (piece := file.read(2**24)):
            pieces.append(piece)
            size += len(piece)
            if size > 2**26 and size > _GREATEST_PACKING * packed.tell():
                raise InputError(
                    f"{path}: unpacks to over {_GREATEST_PACKING} times its size, which no alignment does.",
                    "Check the file; if it is right, unpack it first.",
                )
    return b"".join(pieces)


def read_source(path: Path, errors: str = "strict") -> Source:
    try:
        with path.open("rb") as file:
            stored = content = file.read(MAX_BYTES + 1)
        if path.suffix.lower() == ".gz":
            content = _unpacked(path, stored)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot be read ({reason}).", "Check the path and the file.") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: holds more than {MAX_BYTES // 2**20} MiB of text.", "Give one gene at a time.")
    require_memory(COPIES * len(content), f"{path}: reading it", "Give one gene at a time, or ask for more memory.")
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
