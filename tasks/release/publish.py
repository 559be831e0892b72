"""Turn the draft ledger into the release."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import product, starmap
from pathlib import Path
from typing import get_args

import msgspec

from ocsod.core.cache import DiskCache
from ocsod.core.concurrency import Cluster, Threads, Workers, cores
from ocsod.core.files import read_records, replacing, stamp, sweep
from ocsod.core.progress import Progress
from ocsod.core.workspace import Workspace
from ocsod.dataset.reading import Release
from ocsod.schemas.credits import Credit
from ocsod.schemas.hashing import digest
from ocsod.schemas.modes import MODES
from ocsod.schemas.records import LabelledPhoto, Split
from ocsod.schemas.release import FORMAT_VERSION, PSEUDO_LABELS
from ocsod.schemas.summary import Summary
from ocsod.tasks.ledger import Ledger, open_ledger
from ocsod.tasks.release.card import ShardListing, render_card
from ocsod.tasks.release.shards import Shard, ShardRow, plan_shards, write_shard
from ocsod.tasks.report.page import write_report

STAGE = "Publishing"
_MOST_THREADS = 4
"""More threads would wait for the GIL, and each holds a row group's photos."""


def publish(workspace: Workspace, progress: Progress, cluster: Cluster | None = None) -> None:
    """New shards go beside the old, and the card is replaced last: a reader sees one release or the other."""
    release = workspace.release
    kept = _shards_to_keep(Release(release, missing_ok=True))
    workers = cluster.workers(batch=1) if cluster else Threads(min(cores(), _MOST_THREADS), lookahead=2)
    with open_ledger(workspace, latest=True) as ledger:
        summary = ledger.note("summary", Summary)
        total = summary.released + summary.count("pseudo_label", "accepted")
        files = _write_shards(workspace, _shards(workspace, ledger), workers, progress, total)
        write_report(ledger, workspace.report)
        card = render_card(files, summary, ledger.note("credits", list[Credit]))
    with replacing(release / "README.md") as scratch:
        scratch.write_text(card, encoding="utf-8")
    workspace.draft_ledger.replace(workspace.ledger)

    kept |= {release / path for splits in files.values() for paths in splits.values() for path in paths}
    for config in (*MODES, PSEUDO_LABELS):
        for stale in set(release.glob(f"data/{config}-*.parquet")) - kept:
            stale.unlink(missing_ok=True)
    sweep(release / "data")  # A cluster's worker may have died while it wrote.


def _shards_to_keep(previous: Release) -> set[Path]:
    """Another program may be streaming the previous release, so its shards stay until the next publish.

    Those of an older format go at once, because the photos of version 1 still have their metadata.
    """
    configs = previous.listed if previous.format == FORMAT_VERSION else ()
    return {shard for config in configs for shard in previous.shards(config)}


def _shards(workspace: Workspace, ledger: Ledger) -> Iterator[Shard]:
    for mode, split in product(MODES, get_args(Split)):
        photos, records = ledger.released(mode, split)
        yield from plan_shards(mode, split, photos, starmap(ShardRow, records))
    for split in get_args(Split):
        labelled = (
            each for each in read_records(workspace.pseudo_labels, LabelledPhoto) if each.split == split
        )
        rows = [ShardRow(each.photo, msgspec.json.encode(each)) for each in labelled]
        yield from plan_shards(PSEUDO_LABELS, split, [row.photo for row in rows], rows)


def _write_shards(
    workspace: Workspace, shards: Iterator[Shard], workers: Workers, progress: Progress, total: int
) -> ShardListing:
    """A shard that is missing, or that anything has touched since it was written, is written again."""
    release = workspace.release
    files: defaultdict[str, defaultdict[Split, list[str]]] = defaultdict(lambda: defaultdict(list))
    done = 0
    with DiskCache(workspace.cache / "shards.sqlite", str) as stamps:

        def outdated() -> Iterator[Shard]:
            nonlocal done
            for shard in shards:
                files[shard.config][shard.split].append(shard.name)
                if stamps.get(shard.name) == digest(stamp(release / shard.name)):
                    progress(STAGE, done := done + len(shard.rows), total)
                else:
                    yield shard

        with closing(workers.map(partial(_written, release), outdated())) as written:
            for name, rows in written:
                (release / name).stat()  # A worker's file has to be visible here, too.
                stamps[name] = digest(stamp(release / name))
                progress(STAGE, done := done + rows, total)
    return files


def _written(release: Path, shard: Shard) -> tuple[str, int]:
    write_shard(release, shard)
    return shard.name, len(shard.rows)
