"""The build's last stage, which turns the annotations and the decisions into the release."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

import msgspec
from msgspec.structs import replace

import ocsod
from ocsod.core.cache import DiskCache
from ocsod.core.concurrency import Cluster, Threads, cores
from ocsod.core.files import stamp, sweep
from ocsod.core.progress import Progress, log
from ocsod.core.stage_cache import StageCache
from ocsod.core.workspace import Workspace
from ocsod.dataset.card import RECIPE, added_sections, is_edited, write_card
from ocsod.dataset.reading import Release, readable_rows
from ocsod.evaluate.dataset.evaluation import audit_figures, dataset_figures
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.credits import Credit
from ocsod.schemas.description import FORMAT_VERSION as DESCRIPTION_VERSION
from ocsod.schemas.description import Description, Figure
from ocsod.schemas.hashing import digest
from ocsod.schemas.modes import ModeSpec
from ocsod.schemas.records import Split
from ocsod.schemas.release import FORMAT_VERSION, NO_TARGET, PAIRS
from ocsod.schemas.review import Reviews
from ocsod.schemas.summary import Changes, Summary
from ocsod.tasks.annotation.stage import Annotated
from ocsod.tasks.ledger import Ledger, open_ledger
from ocsod.tasks.release.changes import record_changes
from ocsod.tasks.release.entries import Entered
from ocsod.tasks.release.recipe import write_recipe
from ocsod.tasks.release.shards import write_release_shards
from ocsod.tasks.release.summarize import summarize
from ocsod.tasks.report import findings
from ocsod.tasks.report.page import write_report

_AUDIT_METHOD = (
    "Reviewers audit a random sample and see no model's opinion. Precision is the share of the accepted "
    "pairs that they keep unchanged, and false rejections are the same share of the rejected pairs."
)
_MAX_THREADS = 4
"""More threads would wait for the GIL, and each holds a row group's photos."""


def update_release(
    config: BuildConfig,
    annotated: Annotated | None,
    reviews: Reviews,
    progress: Progress,
    cluster: Cluster | None = None,
) -> Summary:
    """Write the ledger, and the release unless it would lose rows. If both are up to date, they stay."""
    workspace = Workspace(config.workspace)
    files = workspace.intake, workspace.annotations, workspace.pseudo_labels, workspace.pseudo_label_outcomes
    inputs = (
        config.model_dump(mode="json"),
        [stamp(path) for path in (*files, workspace.excluded)],
        hashlib.sha256(msgspec.msgpack.encode(reviews)).digest(),
    )
    if summary := StageCache("release", Summary, config, inputs, _outputs(workspace)).result():
        release = Release(workspace.release)
        _delete_old_shards(release, release, set())
        usage = {prompt: each.reused() for prompt, each in summary.usage.items()}
        return replace(summary, usage=usage, changes=record_changes(release, release, workspace.changes))
    ledger_cache = _ledger_cache(config)
    summary, entered = summarize(config, annotated, reviews, ledger_cache.result())
    if summary.withheld:
        return summary
    changes = _write_release(config, progress, cluster)
    if config.review.fixations is None:  # A recording's files are not among the inputs.
        if entered:
            ledger_cache.write(entered)
        StageCache("release", Summary, config, inputs, _outputs(workspace)).write(summary)
    return replace(summary, changes=changes)


def _ledger_cache(config: BuildConfig) -> StageCache[Entered]:
    """It holds while the release's ledger is out of date in nothing but the decisions."""
    workspace = Workspace(config.workspace)
    files = workspace.intake, workspace.annotations, workspace.excluded
    inputs = config.review.model_dump(mode="json"), config.include_unreviewed, list(map(stamp, files))
    return StageCache("ledger", Entered, config, inputs, [workspace.ledger])


def _outputs(workspace: Workspace) -> list[Path]:
    """Return the files that this stage writes, and those of an unfinished build, which it removes."""
    release = Release(workspace.release, missing_ok=True)
    shards = (shard for config in release.stored for shard in release.shards(config))
    others = (path for pattern in ("*.*", f"{RECIPE}/**/*") for path in release.folder.glob(pattern))
    return [*shards, *sorted(others), workspace.ledger, workspace.draft_ledger, workspace.build_state]


def _write_release(config: BuildConfig, progress: Progress, cluster: Cluster | None) -> tuple[Changes, ...]:
    """New shards go beside the old, and the card is replaced last: a reader sees one release or the other."""
    workspace = Workspace(config.workspace)
    folder = workspace.release
    previous = Release(folder, missing_ok=True)
    workers = cluster.workers(batch=1) if cluster else Threads(min(cores(), _MAX_THREADS), lookahead=2)
    with open_ledger(workspace, latest=True) as ledger:
        summary = ledger.note("summary", Summary)
        files = write_release_shards(workspace, ledger, workers, progress)
        release = Release.draft(folder, files)
        description = _description(config, summary, ledger, release)
        removed = ledger.called_unsafe()
        removed.update(ledger.note("excluded", list[str]))
    changes = record_changes(previous, release, workspace.changes)
    write_recipe(config, folder / RECIPE)
    _keep_edited_card(previous, workspace)
    write_card(release, description, added_sections(previous), has_report=True)
    workspace.draft_ledger.replace(workspace.ledger)
    _delete_old_shards(previous, release, removed)
    with open_ledger(workspace) as ledger:
        write_report(ledger, workspace.report)
    return changes


def _description(config: BuildConfig, summary: Summary, ledger: Ledger, release: Release) -> Description:
    quality, modes = findings.quality(summary), ledger.released_modes()
    if summary.audit:
        quality.append(_AUDIT_METHOD)
    return Description(
        DESCRIPTION_VERSION,
        ocsod.__version__,
        config.dataset.model_dump(mode="json"),
        ledger.note("credits", tuple[Credit, ...]),
        tuple(quality),
        figures=(
            *_headline_figures(release, modes, Workspace(config.workspace)),
            *audit_figures(summary.audit),
        ),
        why_empty="" if summary.released else findings.why_empty(summary),
        modes=modes,
    )


def _headline_figures(release: Release, modes: Sequence[ModeSpec], workspace: Workspace) -> list[Figure]:
    """They are computed again only if the pairs have changed."""
    if not (shards := [shard.name for shard in release.shards(PAIRS)]):
        return []
    with DiskCache(workspace.cache / "figures.sqlite", list[Figure]) as known:
        if (key := digest(ocsod.__version__, shards, length=32)) not in known:
            known[key] = dataset_figures(release, modes, brief=True)
        return known[key]


def _keep_edited_card(previous: Release, workspace: Workspace) -> None:
    if is_edited(previous):
        copy = workspace.root / f"README-{digest(previous.card, length=8)}.md"
        copy.write_bytes(previous.card)
        log.print(
            f"The release's card may have been edited, so it is saved as {copy}. The new card keeps any "
            "whole section that you added. Other text belongs in the config's [dataset] table."
        )


def _delete_old_shards(previous: Release, release: Release, removed: set[str]) -> None:
    """Another program may be streaming the previous release, so its shards stay until the next build.

    Those that hold a `removed` photo or pair go at once. So do those of format 1, whose photos have metadata.
    A row of `no_target` does not name the pair that its text came from, so those shards go with any removal.
    """
    kept = {shard for config in release.stored for shard in release.shards(config)}
    for config in previous.stored if previous.format == FORMAT_VERSION else ():
        if removed and config == NO_TARGET:
            continue
        for shard in set(previous.shards(config)) - kept:
            rows = readable_rows([shard], ["id", "image_id"]) if removed else ()
            if all(map(removed.isdisjoint, rows)):
                kept.add(shard)
    for split in get_args(Split):  # A config may have dropped a mode, so any name counts.
        for stale in set(release.folder.glob(f"data/*-{split}-{16 * '[0-9a-f]'}.parquet")) - kept:
            stale.unlink(missing_ok=True)
    sweep(release.folder / "data")  # A cluster's worker may have died while it wrote.
