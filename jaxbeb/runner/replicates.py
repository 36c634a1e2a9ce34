"""Run those numbered replicates of a study or bootstrap that are not stored yet, and store each as it finishes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from jaxbeb.core.progress import Progress
from jaxbeb.output.checkpoints import Store, read_part
from jaxbeb.output.storage import to_json
from jaxbeb.runner.mapping import Runner

REPLICATE_FILES = "[0-9][0-9][0-9][0-9][0-9].json"
COMPILER_BYTES = 2**29  # beside what a replicate needs: on a first run, every worker compiles at once


class _HasNumber(Protocol):
    @property
    def number(self) -> int: ...


class Series[Numbered: _HasNumber](NamedTuple):
    """The replicates 1 to `total`, and how they are made."""

    kind: type[Numbered]
    total: int
    run_one: Callable[[int], Numbered]
    run_batch: Callable[[Sequence[int]], list[Numbered]] | None = None
    batch_size: int = 1
    batched: bool | None = False  # None is for a GPU only
    prefix: str = ""  # of their files' names


def study_store(out: Path | None, settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> Store | None:
    return Store(out / "replicates", "study", REPLICATE_FILES, settings, defaults) if out else None


def gather_replicates[Numbered: _HasNumber](
    series: Series[Numbered], runner: Runner, store: Store | None, progress: Progress
) -> list[Numbered]:
    """All of the series, in order."""
    numbers = range(1, series.total + 1)
    done = _stored(series, store) if store and store.is_current() else {}
    missing = [number for number in numbers if number not in done]
    progress("Starting the engine", len(done) / series.total)
    for replicate in _run(series, missing, runner) if missing else ():
        if replicate.number in done:  # its batch was run again for another's sake
            continue
        if store:
            store.write([(_file_name(series, replicate.number), to_json(replicate))])
        done[replicate.number] = replicate
        progress(f"{len(done):,} of {series.total:,} replicates", len(done) / series.total)
    return [done[number] for number in numbers]


def _file_name(series: Series[Any], number: int) -> str:
    return f"{series.prefix}{number:05d}.json"


def _stored[Numbered: _HasNumber](series: Series[Numbered], store: Store) -> dict[int, Numbered]:
    found = {}
    for number in range(1, series.total + 1):
        replicate = read_part(store.folder / _file_name(series, number), series.kind)
        if replicate and replicate.number == number:
            found[number] = replicate
    return found


def _run[Numbered: _HasNumber](series: Series[Numbered], missing: Sequence[int], runner: Runner) -> Iterable[Numbered]:
    runner.start(len(missing))
    is_batched = runner.on_gpu if series.batched is None else series.batched
    if not (is_batched and series.run_batch):
        return (replicate for _, replicate in runner.map(series.run_one, missing, len(missing)))
    # A replicate's batch depends only on its number and the total, so that a resumed run repeats it exactly.
    batches = list(dict.fromkeys(map(partial(_batch_of, series), missing)))
    return (replicate for _, batch in runner.map(series.run_batch, batches, len(batches)) for replicate in batch)


def _batch_of(series: Series[Any], number: int) -> range:
    first = number - (number - 1) % series.batch_size
    return range(first, min(first + series.batch_size, series.total + 1))
