"""What a source says of its photos, before any of them is opened."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args

from msgspec import Struct

from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Level, Origin, Outcome, Split, Stage, State
from ocsod.tasks.ingest.boxfiles import BoxIndex
from ocsod.tasks.ingest.photos import find_photo, refuse_stray_links

ANY_SPLIT: frozenset[Split] = frozenset(get_args(Split))


class Category(Struct, frozen=True):
    name: str
    """In plain words: "car" for `car_(automobile)`, "mug handle" for `mug:handle`."""
    whole: str
    """For a part, the name of its object; otherwise empty."""
    synonyms: tuple[str, ...]
    rule_names: tuple[str, ...]
    """What a rule may call it: "car (automobile):wheel" and "car:wheel"."""


class Region(Struct, frozen=True, gc=False):
    """One annotation. Most are dropped by their category or their number, and so are never drawn."""

    id: str
    category: Category
    draw: Callable[[], Mask]
    """Raises `ItemError` if the shape is bad. For a source of boxes, gives the filled box."""
    crowd: bool = False
    exhaustive: bool = True
    """Whether every instance of its category in this photo is annotated."""


class Instances(Struct, frozen=True, gc=False):
    """The named objects of one photo, on the canvas that the annotation file gives."""

    width: int
    height: int
    regions: Callable[[], Iterator[Region | Outcome]]
    """A bad annotation comes as its outcome."""


class SaliencyMask(Struct, frozen=True):
    path: Path


class SalientBoxes(Struct, frozen=True):
    file: BoxIndex


class Entry(Struct, frozen=True, eq=False, gc=False):
    """One photo as one source lists it."""

    source: SourceConfig
    origin: Origin
    folders: tuple[Path, ...]
    file_names: tuple[str, ...]
    """The photo is the first of these that lies in one of the folders."""
    labels: Instances | SaliencyMask | SalientBoxes
    splits: frozenset[Split]
    """Where it may go."""
    annotated: bool = True
    coco_id: int | None = None
    groups: Callable[[], Iterable[str]] = tuple
    """Photos that share a group share a split."""

    @property
    def id(self) -> str:
        return f"{self.origin.source}:{self.origin.image_id}"

    @property
    def mask_origin(self) -> str:
        return self.source.labeller or self.source.mask_origin

    @property
    def relatives(self) -> frozenset[str]:
        return frozenset(self.groups() if self.coco_id is None else [f"coco:{self.coco_id}"])

    def path(self) -> Path | None:
        return find_photo(self.folders, self.file_names)

    def own_path(self) -> Path:
        """Raises `ItemError` unless the photo is there, and belongs to the source."""
        if (path := self.path()) is None:
            advice = f"Run `ocsod download {self.source.kind}`, or set" if self.coco_id is not None else "Set"
            raise ItemError(
                "missing_photo",
                f"{self.file_names[0]} was not found near {self.source.photos or self.source.path}. "
                f"{advice} the source's `photos` to the folder that has it.",
            )
        if not isinstance(self.labels, SaliencyMask):  # There, no file's content chooses the photo.
            refuse_stray_links(path, self.folders)
        return path

    def outcome(self, state: State, stage: Stage, reason: str, detail: str = "", photo: str = "") -> Outcome:
        source, image_id = self.origin.source, self.origin.image_id
        return Outcome("photo", self.id, photo or self.id, source, state, stage, reason, detail, image_id)


@dataclass
class Listing:
    source: SourceConfig
    entries: list[Entry] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    """Of the files and records that belong to no entry."""
    categories: list[Category] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """Those that the entries' regions were read from."""

    def add(self, entry: Entry) -> None:
        if _printable(entry.id) == entry.id:
            self.entries.append(entry)
        else:
            self.fail(entry.origin.image_id, ItemError("bad_name", "Its file name is not UTF-8. Rename it."))

    def fail(self, image_id: str, error: ItemError) -> None:
        image_id, error = _printable(image_id), ItemError(error.reason, _printable(error.detail))
        self.outcomes.append(unreadable("photo", self.source.name, image_id, image_id, error))


def unreadable(level: Level, source: str, image_id: str, label: str, error: ItemError) -> Outcome:
    """The outcome of a bad photo record or annotation. `label` is its id in the source."""
    photo = f"{source}:{image_id}"
    id = photo if level == "photo" else f"{photo}:{label}"
    return Outcome(level, id, photo, source, "failed", "read", error.reason, error.detail, label)


def allowed_splits(source: SourceConfig) -> frozenset[Split]:
    return frozenset({source.split}) if source.split else ANY_SPLIT


def _printable(text: str) -> str:
    """A file name may hold bytes that are no text, which neither JSON nor Parquet can store."""
    return text.encode(errors="backslashreplace").decode()
