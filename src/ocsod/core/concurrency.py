"""Running work side by side."""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    # A cluster's scheduler grants a few of a machine's cores, and only Linux says which.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers(Protocol):
    """This machine's threads, or a cluster."""

    def map(self, work: Callable[[T], R], items: Iterable[T], /) -> Generator[R, None, None]:
        """The results in order. Items are taken as workers need them, and closing drops those that wait.

        On a cluster, `work` may run twice for an item, and must write to no database.
        """


class Cluster(Protocol):
    def workers(self, *, batch: int | None = None, gpu: bool = False) -> Workers:
        """Each task takes `batch` items; by default, as many as suit work on photos."""


@dataclass(frozen=True)
class Threads:
    """For work that leaves the GIL. Unlike processes, they start at once and die with their parent."""

    count: int = field(default_factory=cores)
    lookahead: int = 16
    """Items queued for each further thread, so that a slow one keeps no other thread waiting."""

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
    """The items, each once `count` later ones have been taken."""
    queue: deque[T] = deque()
    for item in items:
        queue.append(item)
        if len(queue) > count:
            yield queue.popleft()
    yield from queue


async def gather(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Unlike `asyncio.gather`, an error cancels the rest; unlike a task group, it is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]
