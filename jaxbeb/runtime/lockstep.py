"""Run ordinary sequential code for many items, and serve the costly calls that they make in batches."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any

from jaxbeb.runtime.threads import on_one_thread

Ask = Callable[[int, Any], Any]  # (stage, question) -> answer
_Asked = tuple[int, Any, Future[Any]]


def in_lockstep[Item, Result](
    task: Callable[[Item, Ask], Result], items: Sequence[Item], serve: Callable[[list[Any]], Sequence[Any]]
) -> list[Result]:
    """Map `task`, each in a thread. When all are waiting, the questions of the earliest stage are served together.

    Which questions share a batch depends only on the items, never on timing.
    """
    events: SimpleQueue[tuple[int, _Asked | None]] = SimpleQueue()
    results: list[Future[Result]] = [Future() for _ in items]

    def ask(index: int, stage: int, question: Any) -> Any:
        answer: Future[Any] = Future()
        events.put((index, (stage, question, answer)))
        return answer.result()

    def run(index: int) -> None:
        try:
            results[index].set_result(task(items[index], partial(ask, index)))
        except BaseException as error:
            results[index].set_exception(error)
        events.put((index, None))

    for index in range(len(items)):
        threading.Thread(target=on_one_thread(run), args=(index,), daemon=True).start()
    waiting: dict[int, _Asked] = {}
    running = len(items)
    while True:
        waiting |= {index: asked for index, asked in (events.get() for _ in range(running)) if asked}
        if not waiting:
            return [result.result() for result in results]
        earliest = min(stage for stage, _, _ in waiting.values())
        served = [waiting.pop(index) for index in sorted(waiting) if waiting[index][0] == earliest]
        try:
            for (_, _, answer), found in zip(served, serve([question for _, question, _ in served]), strict=True):
                answer.set_result(found)
        except Exception as error:  # or the threads would wait for ever, holding their genes
            for _, _, answer in [*served, *waiting.values()]:
                answer.set_exception(error)
            raise
        running = len(served)
