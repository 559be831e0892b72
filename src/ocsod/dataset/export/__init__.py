"""Export a release in another trainer's format. The folder gets the whole export or nothing."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ocsod.core.concurrency import Threads
from ocsod.core.disk_space import writing_in
from ocsod.core.files import exclusively
from ocsod.core.progress import Progress
from ocsod.dataset.examples import ExampleBuilder
from ocsod.dataset.export import coco, jsonl, reasonseg
from ocsod.dataset.export.job import ExportJob
from ocsod.dataset.reading import Release
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.modes import Mode
from ocsod.schemas.records import Split
from ocsod.schemas.release import PAIRS, PSEUDO_LABELS

MANIFEST = "ocsod-export.json"
FORMAT_VERSION = 1
FORMATS: dict[str, Callable[[ExportJob], None]] = {
    "coco": coco.write,
    "masks": jsonl.write_masks,
    "pseudo-labels": jsonl.write_masks,
    "reasonseg": reasonseg.write,
    "qwen-vl": jsonl.write_qwen,
}

_PARTIAL = ".ocsod-partial"
_LOCK = ".ocsod-lock"


def export(
    release: Release,
    form: str,
    out: Path,
    *,
    modes: Sequence[Mode],
    splits: Sequence[Split],
    open_builder: Callable[[], ExampleBuilder],
    threads: Threads,
    progress: Progress,
) -> ExportJob:
    """No `modes` or `splits` means all of them."""
    if form == "pseudo-labels" and modes:
        raise OcsodError("Pseudo-labels have no modes. Leave out --mode.")
    configs: list[str] = [*sorted(set(modes))] or [PSEUDO_LABELS if form == "pseudo-labels" else PAIRS]
    for config in configs:
        release.require(config)
        for split in splits:
            release.require(config, split)
    with writing_in(out), _staging(out) as folder:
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


@contextmanager
def _staging(out: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `out` at the end.

    It lies inside `out`, which may be a disk of its own.
    """
    partial = out / _PARTIAL
    _require_empty(out)
    with exclusively(out / _LOCK, f"Another export is writing {out}. Let it finish."):
        try:
            _require_empty(out)
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            yield partial
            for entry in sorted(partial.iterdir(), key=lambda entry: entry.name == MANIFEST):
                entry.rename(out / entry.name)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
            (out / _LOCK).unlink(missing_ok=True)


def _require_empty(out: Path) -> None:
    if out.is_file() or any(out.glob("[!.]*")):
        raise OcsodError(f"{out} is not an empty folder. Name a new one with --out.")
