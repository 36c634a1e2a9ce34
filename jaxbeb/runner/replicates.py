"""Run those of a study's replicates that are not stored yet, and store each as it finishes."""

from collections.abc import Callable, Iterable, Sequence

from jaxbeb.core.progress import Progress
from jaxbeb.output.checkpoints import Checkpoints, Numbered
from jaxbeb.runner.pool import Workers


def gather_replicates(
    run: Callable[[Sequence[int], Workers], Iterable[Numbered]],
    total: int,
    bytes_each: float,
    checkpoints: Checkpoints[Numbered] | None,
    progress: Progress,
) -> list[Numbered]:
    done = {one.number: one for one in checkpoints.load(total)} if checkpoints else {}
    progress("Starting the engine", len(done) / total)
    with Workers(bytes_each) as workers:
        for replicate in run([number for number in range(1, total + 1) if number not in done], workers):
            if checkpoints:
                checkpoints.save(replicate)
            done[replicate.number] = replicate
            progress("Fitting replicates", len(done) / total)
    return [done[number] for number in sorted(done)]
