"""The stages of a build, in their order. This module does not import Prefect, which takes seconds to start.

Each stage passes its results on as files in the workspace, and a build resumes from those. All photos share
one stage, since one limit of calls over all of them keeps the GPU busy.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from ocsod.core.concurrency import Cluster
from ocsod.core.environment import return_freed_memory
from ocsod.core.progress import Progress, log
from ocsod.core.workspace import Workspace
from ocsod.curation.decisions import load_reviews
from ocsod.curation.exchange import pull_answers, send_queue
from ocsod.curation.rebuild import remember_build
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.summary import Summary
from ocsod.tasks.annotation.stage import Annotated, annotate_workspace
from ocsod.tasks.intake import ingest
from ocsod.tasks.pseudolabels.stage import label_workspace
from ocsod.tasks.release.stage import update_release

P = ParamSpec("P")
R = TypeVar("R")

CHECK_SECONDS = 0.2


class Supervisor:
    """Runs each stage as a plain call, and can stop the stages. A Prefect flow runs each as a task."""

    def __init__(self, show: Progress) -> None:
        self._show, self._stopped = show, threading.Event()

    def task(self, stage: Callable[P, R]) -> Callable[P, R]:
        return stage

    def progress(self, stage: str, done: int, total: int) -> None:
        self.check()
        self._show(stage, done, total)

    def check(self) -> None:
        """Raise if the work must stop."""
        if self._stopped.is_set():
            raise OcsodError("The build has stopped.")

    @contextmanager
    def beside(self, stage: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> Iterator[Callable[[], R]]:
        """Run a stage in a thread, and yield a function that waits for it. An error in the block stops it."""
        context, task = copy_context(), self.task(stage)
        with ThreadPoolExecutor(1) as thread:
            try:
                yield thread.submit(lambda: context.run(task, *args, **kwargs)).result
            except BaseException:
                self._stopped.set()
                raise


def build_release(
    config: BuildConfig,
    config_file: Path | None,
    settings: dict[str, Any],
    supervisor: Supervisor,
    cluster: Cluster | None = None,
) -> Summary:
    """Call this inside `preflight`. `config` is what `config_file` and `settings` load as."""
    task, progress = supervisor.task, supervisor.progress
    task(fetch_decisions)(config)
    task(read_sources)(config, progress, cluster)
    with supervisor.beside(make_pseudo_labels, config, progress, cluster) as labelled:
        annotated = None if config.pseudo_labels_only else task(annotate)(config, supervisor)
        removed = labelled()
    summary = task(release)(config, annotated, removed, progress, cluster)
    if not summary.withheld:
        if not config.pseudo_labels_only:
            # Publishing after review must neither spend the budget again nor go on without one.
            free = {} if config.max_tokens is None else {"max_tokens": 0}
            remember_build(Workspace(config.workspace), config_file, settings | free)
        task(send_for_review)(config, progress)
    return summary


def fetch_decisions(config: BuildConfig) -> None:
    with _label_studio_is_optional("The build uses the decisions that it already has"):
        pull_answers(Workspace(config.workspace), config.review)


def read_sources(config: BuildConfig, progress: Progress, cluster: Cluster | None) -> None:
    ingest(config, progress, cluster)


def make_pseudo_labels(config: BuildConfig, progress: Progress, cluster: Cluster | None) -> set[str]:
    """Return the ids of the photos that were left out because reviewers have removed them."""
    removed = set(load_reviews(Workspace(config.workspace)).removed_photos)
    label_workspace(config, progress, cluster, removed)
    return removed


def annotate(config: BuildConfig, supervisor: Supervisor) -> Annotated:
    """A stop cancels the calls at once. It does not wait for a photo to end and report its progress."""

    async def until_stopped() -> Annotated:
        work = asyncio.create_task(annotate_workspace(config, supervisor.progress))
        try:
            while not work.done():
                supervisor.check()
                await asyncio.wait([work], timeout=CHECK_SECONDS)
            return work.result()
        finally:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)

    return asyncio.run(until_stopped())


def release(
    config: BuildConfig,
    annotated: Annotated | None,
    removed: set[str],
    progress: Progress,
    cluster: Cluster | None,
) -> Summary:
    workspace = Workspace(config.workspace)
    reviews = load_reviews(workspace)
    if reviews.removed_photos.keys() != removed:  # Answers have arrived during this build.
        label_workspace(config, progress, cluster, reviews.removed_photos)
    return_freed_memory()
    return update_release(config, annotated, reviews, progress, cluster)


def send_for_review(config: BuildConfig, progress: Progress) -> None:
    with _label_studio_is_optional("The next build, or `ocsod review`, sends the waiting pairs"):
        if sent := send_queue(Workspace(config.workspace), config.review, progress):
            log.print(f"Sent {sent:,} screens to Label Studio.")


@contextmanager
def _label_studio_is_optional(consequence: str) -> Iterator[None]:
    """Turn an error into a warning that ends with `consequence`."""
    try:
        yield
    except OcsodError as error:
        log.print(f"warning: {error} {consequence}.")
