"""The `build-ocsodbench` flow.

Each Prefect task is one stage, and passes its results on as files in the workspace. All photos share one
task, since one limit of calls over all of them keeps the GPU busy. A build resumes from the workspace, and
not from Prefect.
"""

import asyncio
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from ocsod.core.concurrency import Cluster
from ocsod.core.configuration import load_config
from ocsod.core.progress import Progress, log
from ocsod.core.workspace import Workspace
from ocsod.curation.decisions import load_reviews
from ocsod.curation.exchange import pull_answers, send_queue
from ocsod.curation.rebuild import remember_build
from ocsod.flows.artifacts import post_summary, watched
from ocsod.flows.downstream import train_saliency
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.summary import Summary
from ocsod.tasks.annotation.stage import Annotated, annotate_workspace
from ocsod.tasks.intake import ingest
from ocsod.tasks.preflight import preflight
from ocsod.tasks.pseudolabels.stage import label_workspace
from ocsod.tasks.release.publish import publish
from ocsod.tasks.release.summarize import summarize

stage = task(cache_policy=NO_CACHE, persist_result=False)


@flow(name="build-ocsodbench", persist_result=False)
def build(config: Path | None = None, settings: dict[str, Any] | None = None) -> Summary:
    """Build or update a release.

    Args:
        config: The absolute path of a TOML file, which each run reads afresh.
        settings: Keys that override the file's, such as {"limit": 100}.
    """
    # Ray's workers get a pickle of this function and of all that it names, except plain functions.
    return _build(config, settings)


def _build(config: Path | None, settings: dict[str, Any] | None) -> Summary:
    loaded = load_config(config, settings or {})
    with preflight(loaded), _cluster(loaded) as cluster, watched() as progress:
        fetch_decisions(loaded)
        read_sources(loaded, progress, cluster)
        labelled = make_pseudo_labels.submit(loaded, progress, cluster)
        annotated = None if loaded.pseudo_labels_only else annotate(loaded, progress)
        summary = release(loaded, annotated, labelled.result(), progress, cluster)
        if not summary.withheld:
            if not loaded.pseudo_labels_only:
                remember_build(Workspace(loaded.workspace), config, settings or {})
            send_for_review(loaded, progress)
    post_summary(summary)
    if loaded.saliency.after_build and not summary.withheld:
        train_saliency(config, settings)
    return summary


@stage
def fetch_decisions(config: BuildConfig) -> None:
    with _label_studio_is_optional("The build uses the decisions that it already has"):
        pull_answers(Workspace(config.workspace), config.review)


@stage
def read_sources(config: BuildConfig, progress: Progress, cluster: Cluster | None) -> None:
    ingest(config, progress, cluster)


@stage
def make_pseudo_labels(config: BuildConfig, progress: Progress, cluster: Cluster | None) -> set[str]:
    """Return the ids of the photos that were left out because reviewers have removed them."""
    removed = set(load_reviews(Workspace(config.workspace)).removed_photos)
    label_workspace(config, progress, cluster, removed)
    return removed


@stage
def annotate(config: BuildConfig, progress: Progress) -> Annotated:
    return asyncio.run(annotate_workspace(config, progress))


@stage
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
    summary = summarize(config, annotated, reviews)
    if not summary.withheld:
        publish(workspace, progress, cluster)
    return summary


@stage
def send_for_review(config: BuildConfig, progress: Progress) -> None:
    with _label_studio_is_optional("The next build, or `ocsod review`, sends the waiting pairs"):
        if sent := send_queue(Workspace(config.workspace), config.review, progress):
            log.print(f"Sent {sent:,} screens to Label Studio.")


def _cluster(config: BuildConfig) -> AbstractContextManager[Cluster | None]:
    if config.ray.address is None:
        return nullcontext()
    from ocsod.flows.cluster import ray_cluster

    return ray_cluster(config)


@contextmanager
def _label_studio_is_optional(consequence: str) -> Iterator[None]:
    """Turn an error into a warning that ends with `consequence`."""
    try:
        yield
    except OcsodError as error:
        get_run_logger().warning("%s %s.", error, consequence)
        log.print(f"warning: {error} {consequence}.")
