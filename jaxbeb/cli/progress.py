"""Progress on standard error: a bar on a terminal, and plain lines in a log."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from jaxbeb.core.progress import Progress as Report

_SECONDS_BETWEEN_LINES = 60.0


@contextmanager
def progress_lines() -> Iterator[Report]:
    """Print the latest stage once a minute, so that a short run prints nothing."""
    began = time.monotonic()
    ended = threading.Event()
    latest = "Reading"

    def note(stage: str, share: float) -> None:
        nonlocal latest
        latest = f"{stage}, {share:.0%} done"

    def print_lines() -> None:
        with suppress(OSError):  # a log that fails must not end the run
            while not ended.wait(_SECONDS_BETWEEN_LINES):
                elapsed = timedelta(seconds=round(time.monotonic() - began))
                print(f"[{elapsed}] {latest}", file=sys.stderr, flush=True)

    printer = threading.Thread(target=print_lines, daemon=True)
    printer.start()
    try:
        yield note
    finally:
        ended.set()
        printer.join()


@contextmanager
def progress_bar() -> Iterator[Report | None]:
    """Draw a bar, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        Progress,
        SpinnerColumn,
        TaskProgressColumn,
        TextColumn,
        TimeElapsedColumn,
        TimeRemainingColumn,
    )

    stage_column = TextColumn("{task.description:<22}", markup=False)
    columns = (
        SpinnerColumn(),
        stage_column,
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
    )
    with Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=5, speed_estimate_period=600
    ) as bar:
        task = bar.add_task("Reading", total=1.0)
        yield lambda stage, share: bar.update(task, description=stage, completed=share)
