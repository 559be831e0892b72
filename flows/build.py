"""The `build-ocsodbench` flow. Each stage of a build is one Prefect task."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal

from prefect import State, flow
from prefect.artifacts import create_markdown_artifact, create_table_artifact

from ocsod.core.concurrency import Cluster
from ocsod.core.configuration import flag_settings, load_config, merged, overrides
from ocsod.core.tables import escaped, markdown_table
from ocsod.core.workspace import Workspace
from ocsod.flows.downstream import train_saliency
from ocsod.flows.stages import Supervisor, build_release
from ocsod.flows.supervision import failed, in_prefects_words, log_last, supervised
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.summary import Summary
from ocsod.tasks.preflight import preflight
from ocsod.tasks.report import findings


class NotPublishedError(OcsodError):
    """The run left the release alone, so that it would lose no rows."""

    def __init__(self, summary: Summary) -> None:
        super().__init__(findings.headline(summary))
        self.summary = summary


@flow(name="build-ocsodbench", description="Build or update a release.", persist_result=False)
def build(
    config: Path | None = None,
    settings: dict[str, Any] | None = None,
    limit: int | None = None,
    max_tokens: int | None = None,
    include_unreviewed: bool = False,
    retry_failed: bool = False,
    pseudo_labels_only: bool = False,
    replace: bool = False,
    drop_curated: bool = False,
    move_splits: bool = False,
    until: Literal["generate"] | None = None,
    endpoint: str | None = None,
    model: str | None = None,
) -> Summary | State[Any]:
    """Build or update a release.

    Args:
        config: The absolute path of a TOML file, which each run reads afresh.
        settings: Any keys that override the file's, such as {"filter": {"min_area": 0.01}}.
        limit: Take at most this many photos from each source. None keeps the file's limit.
        max_tokens: Pay for at most this many tokens, and publish the finished photos.
        include_unreviewed: Also release the pairs that await review, with the status unreviewed.
        retry_failed: Ask again where every try gave an unusable reply.
        pseudo_labels_only: Only make masks from boxes, with no language model.
        replace: Publish even if the release would lose over a tenth of its rows, or any curated row.
        drop_curated: Do what replace does, but only if some of the lost rows are curated.
        move_splits: Move photos to the splits that their sources now state.
        until: Choose generate to stop before the verifier is needed.
        endpoint: The server of the writer and the verifier: an OpenAI-style base URL that ends in /v1.
        model: The name of the writer and the verifier.
    """
    fields = flag_settings(
        limit=limit,
        max_tokens=max_tokens,
        until=until,
        include_unreviewed=include_unreviewed,
        retry_failed=retry_failed,
        pseudo_labels_only=pseudo_labels_only,
        replace=replace,
        drop_curated=drop_curated,
        move_splits=move_splits,
    )
    # Ray's workers get a pickle of this function and of all that it names, except plain functions.
    return _build(config, settings or {}, fields, endpoint, model)


def _build(
    path: Path | None,
    settings: dict[str, Any],
    fields: dict[str, Any],
    endpoint: str | None,
    model: str | None,
) -> Summary | State[Any]:
    def work(supervisor: Supervisor) -> tuple[BuildConfig, dict[str, Any], Summary]:
        given = merged(settings, overrides(path, fields, endpoint or None, model or None))
        config = load_config(path, given)
        with preflight(config), _cluster(config) as cluster:
            return config, given, build_release(config, path, given, supervisor, cluster)

    if isinstance(outcome := supervised(work), State):
        return outcome
    config, given, summary = outcome
    _post_summary(summary)
    if summary.withheld and config.until is None:
        return failed(findings.headline(summary), NotPublishedError(summary), "NotPublished")
    _log_ending(summary, Workspace(config.workspace))
    if config.saliency.after_build and not summary.withheld:
        trained = train_saliency(path, given, return_state=True)
        if not trained.is_completed():
            message = f"The release is published, but training failed: {trained.message}"
            return failed(message, OcsodError(message))
    return summary


def _cluster(config: BuildConfig) -> AbstractContextManager[Cluster | None]:
    if config.ray.address is None:
        return nullcontext()
    from ocsod.flows.cluster import ray_cluster

    return ray_cluster(config)


def _post_summary(summary: Summary) -> None:
    funnel = findings.funnel_table(summary.funnel)
    rows = [dict(zip(funnel.header, row, strict=True)) for row in funnel.rows]
    create_table_artifact(rows, key="funnel", description="What became of each item")
    lines = [in_prefects_words(line) for line in (findings.headline(summary), *findings.quality(summary))]
    tables = findings.rows_table(summary, "mode"), findings.usage_table(summary)
    parts = ["\n".join(f"- {escaped(line)}" for line in lines), *map(markdown_table, tables)]
    create_markdown_artifact("\n\n".join(parts), key="summary")


def _log_ending(summary: Summary, workspace: Workspace) -> None:
    lines = [*findings.quality(summary), findings.headline(summary)]
    if not summary.withheld:
        lines.append(f"The release is in {workspace.release}, and its report is {workspace.report}")
    log_last(map(in_prefects_words, lines))
