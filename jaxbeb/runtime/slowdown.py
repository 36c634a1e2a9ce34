"""Tell the user, once, that this JAX could not compile programs in the way that makes them fast."""

import logging
import threading

_reason = ""
_is_silent = False
_lock = threading.Lock()


def report_slowdown(reason: str) -> None:
    """An empty `reason` is no slowdown."""
    global _reason
    with _lock:
        if _reason or not reason:
            return
        _reason = reason
    if not _is_silent:
        logging.getLogger("jaxbeb").warning(
            "This run is slower than it could be, since %s. Its results are not affected. "
            "Update jaxbeb, or install the JAX of its requirements.lock.",
            reason,
        )


def slowdown() -> str:
    """The reason that was reported in this process, if any. A worker sends it to its driver."""
    return _reason


def leave_report_to_driver() -> None:
    """For a worker that shares its driver's terminal."""
    global _is_silent
    _is_silent = True
