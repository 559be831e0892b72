"""Running work side by side."""

import asyncio
import os
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


def cores() -> int:
    # A cluster's scheduler grants a few of a machine's cores, and only Linux says which.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


async def gather(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Unlike `asyncio.gather`, an error cancels the rest; unlike a task group, it is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]
