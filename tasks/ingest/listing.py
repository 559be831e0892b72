"""The records that the readers of all kinds of source share: a listed photo, and an opened one."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, TypeVar, get_args

from msgspec import Struct, msgpack
from msgspec.structs import replace

from ocsod.core.cache import DiskCache
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.credits import NOT_STATED
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Box, Mask
from ocsod.schemas.hashing import digest
from ocsod.schemas.records import Level, Origin, Outcome, Photo, Split, Stage, State
from ocsod.tasks.ingest.categories import SourceCategory
from ocsod.tasks.ingest.photos import find_photo

T = TypeVar("T")

ANY_SPLIT: frozenset[Split] = frozenset(get_args(Split))

_PUBLIC_URL = re.compile(r"https?://([\w-]+\.)+(?!(local|lan|internal|corp|home)/)[a-z]{2,}/[^\s?#]*")
"""Any other URL could name a private server, or hold a password or a signed query."""

MAX_ANNOTATIONS = 2000
"""The limit for one photo. The filter compares each of a photo's masks with every other."""

_CACHE_REVISION = 3
"""Every key of `DecodeCache` has this number. Raise it when the same file would be read differently."""


class DecodeCache(DiskCache[tuple[str, bytes]]):
    """The result or the error of decoding each file, so that a second build decodes none of them again."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder / "probes.sqlite", tuple[str, bytes])

    def result(self, kind: type[T], decode: Callable[[], T], *inputs: object) -> T:
        """Return or raise what `decode` does for these inputs. An input of None is a missing file."""
        if None in inputs:
            return decode()
        key = digest(_CACHE_REVISION, inputs, length=32)
        if stored := self.get(key):
            reason, content = stored
            if reason:
                raise ItemError(reason, msgpack.decode(content))
            return msgpack.decode(content, type=kind)
        try:
            result = decode()
        except ItemError as error:
            # Store only the error of a damaged file. One with an errno, as from a lost mount, may go away.
            if getattr(error.__cause__, "errno", None) is None:
                self[key] = error.reason, msgpack.encode(error.detail)
            raise
        self[key] = "", msgpack.encode(result)
        return result


class Region(Struct, frozen=True, gc=False):
    """One annotation of a named object. The filter drops most regions before their masks are needed."""

    id: str
    category: SourceCategory
    rasterize: Callable[[], Mask]
    """This function raises `ItemError` if the shape is bad."""
    crowd: bool = False
    exhaustive: bool = True
    """Whether every instance of its category in this photo is annotated."""
    boxed: bool = False
    """Whether it is only a box, which `rasterize` fills. The source's labeller then makes its mask."""


class PhotoLabels(Protocol):
    """The labels of one photo, in the form in which their source keeps them."""

    def attach(self, opened: "OpenedPhoto", cache: DecodeCache) -> "OpenedPhoto":
        """Add the labels to the photo, in its upright frame. Raise `ItemError` if they do not fit it."""


class ListedPhoto(Struct, frozen=True, eq=False, gc=False):
    """One photo as one source lists it. Its file has not been opened, and may not exist."""

    source: SourceConfig
    origin: Origin
    folders: tuple[Path, ...]
    file_names: tuple[str, ...]
    """The photo's file has the first of these names that exists in one of the folders."""
    labels: PhotoLabels
    splits: frozenset[Split]
    """The splits that the photo may go to."""
    annotated: bool = True
    coco_id: int | None = None
    groups: Callable[[], Iterable[str]] = tuple
    """Photos that share a group share a split."""
    labels_path: Path | None = None
    """The file or folder of its labels, whose name may state a split. A public dataset has None."""

    @property
    def id(self) -> str:
        return f"{self.origin.source}:{self.origin.image_id}"

    def mask_origin(self, *, boxed: bool) -> str:
        return self.source.labeller if boxed and self.source.labeller else self.source.mask_origin

    def find_file(self) -> Path | None:
        return find_photo(self.folders, self.file_names)

    def outcome(self, state: State, stage: Stage, reason: str, detail: str = "", photo: str = "") -> Outcome:
        source, image_id = self.origin.source, self.origin.image_id
        return Outcome("photo", self.id, photo or self.id, source, state, stage, reason, detail, image_id)


class OpenedPhoto(Struct, frozen=True, eq=False, gc=False):
    """A listed photo whose file could be decoded, with its source's labels in the upright frame."""

    listed: ListedPhoto
    file: Path
    """The file in this source. `photo.path` differs if another source's copy of the photo is used."""
    photo: Photo
    orientation: int
    fingerprint: bytes
    salient_boxes: tuple[Box, ...] = ()
    salient_mask: Mask | None = None
    regions: Callable[[], Iterable[Region | Outcome]] = tuple
    """This function reads the named objects. It gives an outcome for each annotation that cannot be used."""
    names_objects: bool = False
    """Whether its salient boxes have names. They then give a pseudo-label, but no saliency target."""
    labels_version: object = None
    """This value changes whenever the regions do, if they come from a file of the photo's own."""

    @property
    def is_salient(self) -> bool:
        """Whether its source marks what is salient in it."""
        return bool(self.salient_boxes or self.salient_mask)


@dataclass
class Listing:
    """All the photos that one source lists."""

    source: SourceConfig
    photos: list[ListedPhoto] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    """The outcomes of the files and records that belong to no listed photo."""
    categories: list[SourceCategory] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    """The annotation files that the regions are read from."""

    def origin(self, image_id: str, own_license: str | None = None, urls: Iterable[object] = ()) -> Origin:
        """A photo with no licence of its own takes that of its source. Only a public URL is kept."""
        published = "MIT" if self.source.kind == "egoobjects" else NOT_STATED
        url = next((url for url in urls if isinstance(url, str) and _PUBLIC_URL.fullmatch(url)), "")
        return Origin(self.source.name, image_id, own_license or self.source.license or published, url)

    def add(self, photo: ListedPhoto) -> None:
        if _escaped(photo.id) == photo.id:
            self.photos.append(photo)
        else:
            self.fail(photo.origin.image_id, ItemError("bad_name", "Its file name is not UTF-8. Rename it."))

    def fail(self, image_id: str, error: ItemError, state: State = "failed") -> None:
        image_id, error = _escaped(image_id), ItemError(error.reason, _escaped(error.detail))
        self.outcomes.append(
            replace(read_failure("photo", self.source.name, image_id, image_id, error), state=state)
        )


def read_failure(level: Level, source: str, image_id: str, label: str, error: ItemError) -> Outcome:
    """The outcome of a bad photo record or annotation. `label` is its id in the source."""
    photo = f"{source}:{image_id}"
    id = photo if level == "photo" else f"{photo}:{label}"
    return Outcome(level, id, photo, source, "failed", "read", error.reason, error.detail, label)


def too_many_annotations(where: object) -> ItemError:
    cause = f"{where}: the photo has over {MAX_ANNOTATIONS:,} objects. Cut it into tiles."
    return ItemError("too_many_annotations", cause)


def allowed_splits(source: SourceConfig) -> frozenset[Split]:
    return frozenset({source.split}) if source.split else ANY_SPLIT


def _escaped(text: str) -> str:
    """Escape the bytes of a file name that are not UTF-8, since JSON and Parquet cannot store them."""
    return text.encode(errors="backslashreplace").decode()
