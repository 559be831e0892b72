"""Running work side by side, in threads and in an event loop."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    # A cluster's scheduler grants a few of a machine's cores, and only Linux says which.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers(Protocol):
    """Runs a function on many items, in this machine's threads or on a cluster."""

    def map(self, work: Callable[[T], R], items: Iterable[T], /) -> Generator[R, None, None]:
        """Yield the results in order. Closing the generator drops the items that still wait.

        Items are read only as workers need them. On a cluster, `work` may run twice for an item, and must
        not write to a database.
        """


class Cluster(Protocol):
    def workers(self, *, batch: int | None = None, gpu: bool = False) -> Workers:
        """Each task takes `batch` items. The default suits work on photos."""


@dataclass(frozen=True)
class Threads:
    """Workers for code that releases the GIL. Threads start at once, and end with their process."""

    count: int = field(default_factory=cores)
    lookahead: int = 16
    """How many items to queue for each extra thread, so that one slow item keeps no thread waiting."""

    def map(self, work: Callable[[T], R], items: Iterable[T], /) -> Generator[R, None, None]:
        pool = ThreadPoolExecutor(self.count)
        try:
            futures = (pool.submit(work, item) for item in items)
            # A lone thread has no queue: it takes turns with the caller, on one core.
            for future in ahead(futures, self.lookahead * (self.count - 1)):
                yield future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def ahead(items: Iterable[T], count: int) -> Iterator[T]:
    """Yield each item only after `count` later items have been read."""
    queue: deque[T] = deque()
    for item in items:
        queue.append(item)
        if len(queue) > count:
            yield queue.popleft()
    yield from queue


async def gather(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run the coroutines together. The first error cancels the rest, and is raised outside any group."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


async def in_background(load: Callable[[], T]) -> T:
    """Run `load` in a thread that Ctrl-C does not wait for, since loading a model can take an hour."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(load())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)
