"""Export a release in another trainer's format. The folder gets the whole export or nothing."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ocsod.core.concurrency import Threads
from ocsod.core.progress import Progress
from ocsod.dataset.export import coco, jsonl, reasonseg
from ocsod.dataset.export.job import ExportJob
from ocsod.dataset.reading import Release
from ocsod.dataset.writing import staging
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.modes import Mode
from ocsod.schemas.records import Split
from ocsod.schemas.release import PAIRS, PSEUDO_LABELS

if TYPE_CHECKING:
    from ocsod.dataset.examples import ExampleBuilder

MANIFEST = "ocsod-export.json"
FORMAT_VERSION = 1
FORMATS: dict[str, Callable[[ExportJob], None]] = {
    "coco": coco.write,
    "masks": jsonl.write_masks,
    "pseudo-labels": jsonl.write_masks,
    "reasonseg": reasonseg.write,
    "qwen-vl": jsonl.write_qwen,
}


def export(
    release: Release,
    form: str,
    out: Path,
    *,
    modes: Sequence[Mode],
    splits: Sequence[Split],
    open_builder: Callable[[], "ExampleBuilder"],
    threads: Threads,
    progress: Progress,
) -> ExportJob:
    """No `modes` or `splits` means all of them."""
    if form == "pseudo-labels" and modes:
        raise OcsodError("Pseudo-labels have no modes. Leave out --mode.")
    for mode in modes:
        release.require_mode(mode)
    configs: list[str] = [*sorted(set(modes))] or [PSEUDO_LABELS if form == "pseudo-labels" else PAIRS]
    for config in configs:
        release.require(config)
        for split in splits:
            release.require(config, split)
    with staging(out, MANIFEST) as folder:
        # The card holds the licences and the credits, which must travel with the photos.
        (folder / "RELEASE.md").write_bytes(release.card)
        job = ExportJob(release, configs, splits, folder, open_builder, threads, progress)
        FORMATS[form](job)
        if not job.written:
            raise OcsodError(f"No row could be exported. The first: {next(iter(job.skipped.values()))}")
        manifest = {"format": FORMAT_VERSION, "layout": form, "release": release.digest, "configs": configs}
        manifest |= {"rows": job.written, "skipped": job.skipped}
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    return job
