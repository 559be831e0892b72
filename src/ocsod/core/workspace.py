"""The folder that holds a build's state."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

from ocsod.core.disk_space import writing_in
from ocsod.core.files import exclusively, sweep

_LOCKED: ContextVar[Path | None] = ContextVar("locked", default=None)


@dataclass(frozen=True)
class Workspace:
    """Replies, reviews and splits are kept permanently. `cache/` and `build/` can be derived again."""

    root: Path

    @property
    def replies(self) -> Path:
        return self.root / "replies.sqlite"

    @property
    def reviews(self) -> Path:
        return self.root / "reviews.sqlite"

    @property
    def splits(self) -> Path:
        return self.root / "splits.sqlite"

    @property
    def excluded(self) -> Path:
        return self.root / "excluded.json"

    @property
    def decoys(self) -> Path:
        return self.root / "decoys.sqlite"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def build(self) -> Path:
        return self.root / "build"

    @property
    def ledger(self) -> Path:
        return self.build / "ledger.sqlite"

    @property
    def draft_ledger(self) -> Path:
        return self.build / "draft-ledger.sqlite"

    @property
    def dry_run(self) -> "Workspace":
        """A dry run keeps its ledger apart, so that it leaves that of a build alone."""
        return Workspace(self.build / "dry-run")

    @property
    def dry_run_sheet(self) -> Path:
        return self.root / "dry-run.html"

    @property
    def scenes(self) -> Path:
        return self.build / "scenes.jsonl"

    @property
    def annotations(self) -> Path:
        return self.build / "annotations.jsonl"

    @property
    def journal(self) -> Path:
        return self.build / "journal.jsonl"

    @property
    def build_state(self) -> Path:
        return self.build / "state.json"

    @property
    def preview(self) -> Path:
        return self.root / "preview.html"

    @property
    def pseudo_labels(self) -> Path:
        return self.build / "pseudo-labels.jsonl"

    @property
    def pseudo_label_outcomes(self) -> Path:
        return self.build / "pseudo-label-outcomes.jsonl"

    @property
    def release(self) -> Path:
        return self.root / "release"

    @property
    def report(self) -> Path:
        return self.release / "report.html"

    @property
    def changes(self) -> Path:
        return self.root / "changes.csv"

    @property
    def contact_sheet(self) -> Path:
        return self.root / "pseudo-labels.jpg"

    @property
    def intake(self) -> Path:
        return self.build / "intake.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep a second build out. The lock is re-entrant, as a command takes it before its flow does."""
        if _LOCKED.get() == self.root:
            yield
            return
        busy = f"Another build is running in {self.root}. Wait for it, or stop it."
        with writing_in(self.root), exclusively(self.root / "build.lock", busy):
            # Other commands may be writing into the workspace too, so only a build's own files are swept.
            for place in (f".{self.contact_sheet.name}", "build/**/", "release/**/"):
                sweep(self.root, place)
            held = _LOCKED.set(self.root)
            try:
                yield
            finally:
                _LOCKED.reset(held)
