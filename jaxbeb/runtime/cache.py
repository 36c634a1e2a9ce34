"""A size-capped folder of compiled programs. Every failure to use it only costs a compilation."""

import os
import platform
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs

MAX_BYTES = 256 * 2**20
_SUFFIX = ".program"


def cache_folder() -> Path:
    named = os.environ.get("JAXBEB_CACHE_DIR") or platformdirs.user_cache_dir("jaxbeb")
    # A Dockerfile or a quoted value leaves ~ as it is. Path.expanduser would raise for a user without a home.
    return Path(os.path.expanduser(named))  # noqa: PTH111


@cache
def processor_identity() -> str:
    """Machine code is specific to a CPU model, and a cluster's nodes share one home folder."""
    with suppress(OSError):
        first_processor = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
        wanted = ("model name", "flags", "Features", "CPU part")
        return "".join(line for line in first_processor.splitlines() if line.startswith(wanted))
    return f"{platform.machine()} {platform.processor()} {platform.node()}"


def load(key: str) -> bytes | None:
    path = cache_folder() / (key + _SUFFIX)
    with suppress(OSError), path.open("rb") as file:
        # An entry is code that will be run, so another user's is never trusted.
        if not hasattr(os, "getuid") or os.fstat(file.fileno()).st_uid == os.getuid():
            with suppress(OSError):
                os.utime(path)
            return file.read()
    return None


def save(key: str, content: bytes) -> None:
    folder = cache_folder()
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, suffix=_SUFFIX, delete=False) as file:
            file.write(content)
        Path(file.name).replace(folder / (key + _SUFFIX))
        _drop_least_recently_used(folder)


def _drop_least_recently_used(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.glob("*" + _SUFFIX)]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MAX_BYTES:
            path.unlink()
