"""Keep a second run out of an output folder."""

import errno
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import IO

from jaxbeb.errors import InputError

LOCK_FILE = ".jaxbeb.lock"

# From Lustre mounted without `flock`, and from NFS without its lock service.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder for the block, or refuse it if another run does. A folder made only for the lock is removed.

    The lock is the kernel's, and ends with its process. So a file that a killed run leaves behind blocks nobody.
    """
    new_folders = list(takewhile(lambda path: not path.exists(), (folder, *folder.absolute().parents)))
    path = folder / LOCK_FILE
    with _open_locked(path):
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
                for new_folder in new_folders:
                    new_folder.rmdir()


def _open_locked(path: Path) -> IO[bytes]:
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            file: IO[bytes] = path.open("ab")  # NFS locks only a file that is open for writing
        except PermissionError:  # another user's run made it
            file = path.open("rb")
        try:
            _lock(file)
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                file.close()
                raise InputError(
                    f"{path.parent} is in use by another run of jaxbeb.",
                    "Wait for it to end, or choose another folder with --out.",
                ) from None
            logging.getLogger("jaxbeb").warning(
                "%s is on a file system without locks, so see that no other run uses that folder.", path.parent
            )
            return file
        # A run that ended just now may have deleted the file that we opened.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                return file
        file.close()


def _lock(file: IO[bytes]) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
