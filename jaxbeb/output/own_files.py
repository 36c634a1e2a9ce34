"""Tell the files that jaxbeb wrote in a folder from the user's, and replace or delete only those."""

import hashlib
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Literal

from jaxbeb.errors import InputError
from jaxbeb.output.analysis import data_names
from jaxbeb.output.drawn_files import REPORT, table_files
from jaxbeb.output.gallery import FIGURES
from jaxbeb.output.storage import RESULTS_FILE, Files, as_bytes, load_record, load_results, to_json, write_whole

RECORD_FILE = ".jaxbeb-files.json"


@dataclass(frozen=True)
class _Record:
    schema: Literal[1]
    files: dict[str, list[str]]  # each one's SHA-256; while it is being replaced, the old and the new


class OwnFiles:
    """A folder's tables, report, figures and data files that are as jaxbeb wrote them. An edited one is the user's.

    results.json and config.yaml are not among them, since their own first lines say who wrote them.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._digests = _recorded(folder)

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._digests))

    def is_users(self, name: str) -> bool:
        return name not in self._digests and (self._folder / name).exists()

    def place_for(self, name: str) -> str:
        """The name itself or, if a file of the user's has it, one beside it."""
        place = PurePosixPath(name)
        while self.is_users(str(place)):
            place = place.with_stem(f"{place.stem}-jaxbeb")
        return str(place)

    def disown(self, name: str) -> None:
        del self._digests[name]

    def replace(self, old: Iterable[str], new: Files, unrecorded: Files = (), keep_record: bool = True) -> None:
        """Write the `new` and `unrecorded` files, all or none, and then delete those of the `old` that remain."""
        written: dict[str, str] = {}
        keep_record = keep_record or (self._folder / RECORD_FILE).exists()

        def staged() -> Iterator[tuple[str, str | bytes]]:
            for name, content in new:
                place = self.place_for(name)
                if place != name:
                    logging.getLogger("jaxbeb").warning(
                        "%s is not as jaxbeb wrote it, so it stays, and the new one is %s.", self._folder / name, place
                    )
                encoded = as_bytes(content)
                written[place] = hashlib.sha256(encoded).hexdigest()
                yield place, encoded
            yield from unrecorded
            if keep_record:
                yield RECORD_FILE, _record_text(self._digests, written)

        stale = set(old)
        write_whole(self._folder, staged())
        had_files = bool(stale & self._digests.keys())
        for name in stale - written.keys():
            (self._folder / name).unlink(missing_ok=True)
            self.disown(name)
        self._digests |= written
        if keep_record and had_files:
            write_whole(self._folder, [(RECORD_FILE, _record_text(self._digests))])


def _record_text(*versions: dict[str, str]) -> str:
    files: dict[str, list[str]] = {}
    for digests in versions:
        for name, digest in digests.items():
            files.setdefault(name, []).append(digest)
    return to_json(_Record(1, files))


def _recorded(folder: Path) -> dict[str, str]:
    """The digests of our files, by name."""
    try:
        record = load_record(folder / RECORD_FILE, _Record).files
    except InputError:
        return _digests(folder, _recognised(folder))
    return {name: digest for name, digest in _digests(folder, record).items() if digest in record[name]}


def _digests(folder: Path, names: Iterable[str]) -> dict[str, str]:
    digests = {}
    for name in names:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            continue
        with suppress(OSError), (folder / name).open("rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


def _recognised(folder: Path) -> Iterator[str]:
    """Our files in a folder with no record, as from release 0.4.0 or --json-only: those that its results explain."""
    page = _text_of(folder / REPORT)
    has_report = " - jaxbeb</title>" in page
    if has_report:
        yield REPORT
        for stem in re.findall(rf'<a href="({FIGURES}/[A-Za-z0-9-]+)\.svg">', page):
            yield f"{stem}.pdf"
            if _text_of(folder / f"{stem}.svg") in page:  # the page has a copy of each figure
                yield f"{stem}.svg"
    with suppress(InputError):
        results = load_results(folder / RESULTS_FILE)
        yield from data_names(results)
        if has_report or (folder / "config.yaml").exists():  # or else no tables were written
            for name, text in table_files(results):
                first_heading = text.split(maxsplit=1)[0]
                if _text_of(folder / name).split(maxsplit=1)[:1] == [first_heading]:
                    yield name


def _text_of(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""
