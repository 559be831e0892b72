"""Showing progress and the summary in Prefect's UI, as the terminal shows them."""

import contextvars
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast
from uuid import UUID

from httpx import HTTPError
from prefect import get_run_logger
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)

from ocsod.core.progress import Progress, terminal_progress
from ocsod.core.tables import escaped, markdown_table
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.summary import Summary
from ocsod.tasks.report import findings

POST_EVERY_SECONDS = 10


@contextmanager
def watched() -> Iterator[Progress]:
    """Show progress in the terminal and the UI. A task that reports after the block ends is stopped."""
    percent: dict[str, float] = {}
    over = threading.Event()
    # A thread posts it, so that a slow Prefect server never holds up a model call.
    poster = threading.Thread(target=contextvars.copy_context().run, args=(_post_progress, percent, over))
    with terminal_progress() as show:

        def progress(stage: str, done: int, total: int) -> None:
            if over.is_set():
                raise OcsodError("The build has stopped.")
            percent[stage] = 100 * done / total if total else 100
            show(stage, done, total)

        poster.start()
        try:
            yield progress
        finally:
            over.set()
            poster.join()


def post_summary(summary: Summary) -> None:
    get_run_logger().info("%s", findings.headline(summary))
    funnel = findings.funnel_table(summary.funnel)
    rows = [dict(zip(funnel.header, row, strict=True)) for row in funnel.rows]
    create_table_artifact(rows, key="funnel", description="What became of each item")
    lines = [f"- {escaped(line)}" for line in (findings.headline(summary), *findings.quality(summary))]
    tables = findings.rows_table(summary, "mode"), findings.usage_table(summary)
    create_markdown_artifact("\n\n".join(["\n".join(lines), *map(markdown_table, tables)]), key="summary")


def _post_progress(percent: dict[str, float], over: threading.Event) -> None:
    artifacts: dict[str, tuple[UUID, float]] = {}
    last = False
    while not last:
        last = over.wait(POST_EVERY_SECONDS)
        for stage, value in list(percent.items()):
            with suppress(HTTPError):
                if stage not in artifacts:
                    key = "-".join(re.findall("[a-z0-9]+", stage.lower()))
                    artifacts[stage] = cast(UUID, create_progress_artifact(value, key, escaped(stage))), value
                elif artifacts[stage][1] != value:
                    update_progress_artifact(artifacts[stage][0], value)
                    artifacts[stage] = artifacts[stage][0], value
