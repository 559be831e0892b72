"""The reader of sources that name their objects: COCO, LVIS, PACO and EgoObjects."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import msgspec

from ocsod.core.images.files import MAX_PIXELS
from ocsod.core.progress import log
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Outcome, Photo
from ocsod.tasks.ingest.categories import (
    SourceCategory,
    named_category,
    object_category,
    with_needed_qualifiers,
)
from ocsod.tasks.ingest.cocofile import (
    AnnotationRecord,
    AnnotationsByImage,
    CocoFile,
    ImageRecord,
    LicenseRecord,
    id_text,
    index_coco_file,
    read_coco_file,
)
from ocsod.tasks.ingest.labelfiles.formats import coco_box
from ocsod.tasks.ingest.layout import borrowed_folders, egoobjects_metadata, photo_folders
from ocsod.tasks.ingest.listing import (
    MAX_ANNOTATIONS,
    ListedPhoto,
    Listing,
    Region,
    allowed_splits,
    read_failure,
    too_many_annotations,
)
from ocsod.tasks.ingest.photos import relative_names
from ocsod.tasks.ingest.shapes import (
    ObjectLabels,
    bbox_mask,
    filled_box,
    has_shape,
    is_box_segmentation,
    segmentation_mask,
)

_IMAGE = msgspec.json.Decoder(ImageRecord, strict=False)
_COCO_NAME = re.compile(r"(?:^|/|COCO_[a-z]+\d{4}_)(\d{12})\.jpe?g$", re.IGNORECASE)
_OFFICIAL_NAME = re.compile(r"((train|val|test)20\d\d/)?(COCO_[a-z]+20\d\d_)?\d{12}\.jpg")
_CREATIVE_COMMONS = re.compile(r"creativecommons\.org/licenses/([a-z-]+)/(\d\.\d)")
_COCO_ADDRESS = re.compile(r"cocodataset\.org|mscoco\.org")
_OFFICIAL_FILE = re.compile(r"instances_[a-z]+20\d\d")
_COCO_LICENSES = {
    "1": "CC BY-NC-SA 2.0",
    "2": "CC BY-NC 2.0",
    "3": "CC BY-NC-ND 2.0",
    "4": "CC BY 2.0",
    "5": "CC BY-SA 2.0",
    "6": "CC BY-ND 2.0",
    "7": "No known copyright restrictions",
    "8": "United States Government Work",
}
"""PACO gives each photo an id from this table of COCO's, but leaves the table out."""


def list_instances(source: SourceConfig, files: Sequence[Path]) -> Listing:
    listing = Listing(source)
    taken: set[str] = set()
    for path in files:
        earlier = len(listing.photos)
        _list_file(listing, path, taken)
        taken.update(photo.origin.image_id for photo in listing.photos[earlier:])
        listing.files += filter(
            None, (path, egoobjects_metadata(path) if source.kind == "egoobjects" else None)
        )
    return listing


def _list_file(listing: Listing, path: Path, taken: Container[str]) -> None:
    """Exporters number the photos of each file from 0, so an id that is `taken` gets a prefix."""
    source = listing.source
    file, annotations = index_coco_file(path)
    if file.images is None or file.annotations is None:
        raise OcsodError(f"{path} lacks the list `images` or `annotations`. Name a file of instances.")
    reader = _RegionReader(source, path, _categories(source, path, file))
    if annotations and not reader.categories and source.kind != "egoobjects":
        raise OcsodError(f"{path} has no `categories` with names. A `boxes` source needs no names.")
    if source.kind == "paco":
        _warn_if_no_parts(path, reader.categories, annotations)
    listing.categories += reader.categories.values()
    licenses = _licenses(file)
    folders, splits = photo_folders(source, path), allowed_splits(source)
    coco_folders = folders + borrowed_folders(source, path)
    prefix = f"{path.parent.name}/{path.stem}/"

    for own_id, (image, names) in _images(listing, path, file.images, annotations).items():
        # People name their own photos as COCO does, so in a `coco` source the address must be COCO's too.
        coco_id = _coco_id(own_id, names) if source.kind != "coco" or _has_coco_address(image) else None
        image_id = prefix + own_id if own_id in taken and coco_id is None else own_id
        own = annotations.pop(own_id, ())
        in_coco = coco_id is not None
        is_public = source.kind != "coco" or (in_coco and _OFFICIAL_FILE.fullmatch(path.stem))
        license = (licenses or (_COCO_LICENSES if in_coco else {})).get(id_text(image.license))
        regions = partial(reader.regions, image_id, image, own)
        listing.photos.append(
            ListedPhoto(
                source,
                listing.origin(image_id, license, (image.flickr_url, image.coco_url, image.url)),
                coco_folders if all(map(_OFFICIAL_NAME.fullmatch, names)) else folders,
                names,
                ObjectLabels(image.width, image.height, regions),
                splits,
                annotated=bool(own),
                coco_id=coco_id,
                groups=partial(_related_frames, image, own) if source.kind == "egoobjects" else tuple,
                labels_path=None if is_public else path,
            )
        )
    for image_id, dangling in annotations.items():
        error = ItemError("dangling_id", f"{path} has no usable image with the id {image_id}.")
        listing.outcomes += (
            read_failure("target", source.name, image_id, id_text(a.id), error) for a in dangling
        )


def _warn_if_no_parts(
    path: Path, categories: dict[str, SourceCategory], annotations: AnnotationsByImage
) -> None:
    parts = {id for id, category in categories.items() if category.whole}
    if parts and not any(id_text(each.category_id) in parts for own in annotations.values() for each in own):
        log.print(
            f"warning: {path} has 0 parts among its annotations, although it lists {len(parts):,} part "
            "categories. Only whole objects will become targets."
        )


def _images(
    listing: Listing, path: Path, records: list[msgspec.Raw], annotations: AnnotationsByImage
) -> dict[str, tuple[ImageRecord, tuple[str, ...]]]:
    """Return the usable records with their file names. A bad record's outcome covers its annotations too."""
    images: dict[str, tuple[ImageRecord, tuple[str, ...]]] = {}
    faults: dict[str, ItemError] = {}
    for index, record in enumerate(records):
        try:
            image = _IMAGE.decode(record)
        except ValueError as error:
            cause = f"{path}: images[{index}]: {error}."
            faults[_id_of_bad_record(record, index)] = ItemError("bad_record", cause)
            continue
        image_id, names = id_text(image.id), _file_names(image)
        if images.setdefault(image_id, (image, names))[0] != image:
            faults[image_id] = ItemError("ambiguous_id", f"{path} gives several images the id {image_id}.")
        elif not names:
            faults[image_id] = ItemError("bad_record", f"{path}: images[{index}] has no file_name.")
        elif image.width * image.height > MAX_PIXELS:
            faults[image_id] = ItemError("oversized_photo", f"{path}: images[{index}] has too many pixels.")
        elif len(annotations.get(image_id, ())) > MAX_ANNOTATIONS:
            faults[image_id] = too_many_annotations(path)
    for image_id, fault in faults.items():
        listing.fail(image_id, fault)
        annotations.pop(image_id, None)
        images.pop(image_id, None)
    return images


def _id_of_bad_record(record: msgspec.Raw, index: int) -> str:
    try:
        return id_text(msgspec.json.decode(record)["id"])
    except (ValueError, LookupError, TypeError):
        return f"images[{index}]"


@dataclass(frozen=True)
class _RegionReader:
    """The reader that turns the annotations of one file into regions."""

    source: SourceConfig
    path: Path
    categories: dict[str, SourceCategory]

    def regions(
        self, image_id: str, image: ImageRecord, stored: Iterable[AnnotationRecord]
    ) -> Iterator[Region | Outcome]:
        annotations = list(stored)
        not_exhaustive = set(map(id_text, image.not_exhaustive_category_ids or ()))
        ids = [id_text(annotation.id) for annotation in annotations]
        owners = set(ids)
        for id, annotation in zip(ids, annotations, strict=True):
            category_id = id_text(annotation.category_id)
            category = self._category(annotation)
            if category is None:
                reason = "no_category" if annotation.category_id is None else "dangling_id"
                fault = ItemError(reason, f"{self.path} names no category with the id {category_id}.")
                yield read_failure("target", self.source.name, image_id, id, fault)
            else:
                boxed = self._is_box(annotation, image)
                rasterize = partial(self._mask, annotation, image, owners, boxed)
                crowd = annotation.is_crowd(self.source.iscrowd)
                yield Region(id, category, rasterize, crowd, category_id not in not_exhaustive, boxed)

    def _is_box(self, annotation: AnnotationRecord, image: ImageRecord) -> bool:
        source, shape = self.source, annotation.segmentation
        if source.kind != "coco":
            return source.kind == "egoobjects"
        # People drew all of COCO's own polygons.
        is_drawn = source.four_corners == "auto" and _has_coco_address(image)
        return not has_shape(shape) or (not is_drawn and is_box_segmentation(shape, source.four_corners))

    def _category(self, annotation: AnnotationRecord) -> SourceCategory | None:
        """One category of EgoObjects can hold plates and coasters, so a box's own name comes first."""
        name = annotation.category_freeform
        if self.source.kind == "egoobjects" and isinstance(name, str) and name.strip():
            return object_category(name)
        return self.categories.get(id_text(annotation.category_id))

    def _mask(self, annotation: AnnotationRecord, image: ImageRecord, owners: set[str], boxed: bool) -> Mask:
        if annotation.obj_ann_id is not None and id_text(annotation.obj_ann_id) not in owners:
            raise ItemError(
                "dangling_id", f"it is a part of object {annotation.obj_ann_id}, which the photo lacks."
            )
        size = image.width, image.height
        if self.source.kind == "egoobjects":
            return bbox_mask(annotation.bbox, *size)
        if boxed and not has_shape(annotation.segmentation):
            if (entry := coco_box(annotation, str(self.path))).is_empty:
                raise ItemError("no_mask", "it has no segmentation, and its bbox is empty.")
            return filled_box(entry.box(Photo("", "", *size)), *size)
        mask = segmentation_mask(annotation.segmentation, *size)
        return filled_box(mask.box, *size) if boxed else mask


def _categories(source: SourceConfig, path: Path, file: CocoFile) -> dict[str, SourceCategory]:
    metadata = egoobjects_metadata(path) if source.kind == "egoobjects" else None
    vocabulary = read_coco_file(metadata) if metadata else file
    records = vocabulary.named_categories()
    names = {record.name for record in records.values()}
    if source.kind == "paco":  # A file that was cut down may list a part without its object.
        names |= {name.partition(":")[0] for name in names}
    categories = {id: named_category(each.name, names, each.synonyms or ()) for id, each in records.items()}
    if source.kind != "coco":
        # The qualifiers of LVIS only explain a word, so the filter adds them where one photo needs them.
        return categories
    qualified = with_needed_qualifiers([categories.values()])
    return {id: qualified[category] for id, category in categories.items()}


def _licenses(file: CocoFile) -> dict[str, str]:
    """Give each Creative Commons licence its short name, such as CC BY-NC 2.0."""
    licenses = {}
    for record in file.licenses if isinstance(file.licenses, list) else ():
        if isinstance(record, LicenseRecord):
            known = _CREATIVE_COMMONS.search(record.url or "")
            licenses[id_text(record.id)] = f"CC {known[1].upper()} {known[2]}" if known else record.name or ""
    return licenses


def _file_names(image: ImageRecord) -> tuple[str, ...]:
    """`coco_url` comes first, because the `file_name` of LVIS v0.5 is that of an older COCO."""
    return relative_names(("/".join((image.coco_url or "").rsplit("/", 2)[-2:]), image.file_name, image.url))


def _has_coco_address(image: ImageRecord) -> bool:
    return bool(_COCO_ADDRESS.search(image.coco_url or ""))


def _coco_id(image_id: str, file_names: tuple[str, ...]) -> int | None:
    """Return the id if the photo is one of COCO's, whose file names are their ids in twelve digits."""
    for name in file_names:
        if (found := _COCO_NAME.search(name)) and str(int(found[1])) == image_id:
            return int(image_id)
    return None


def _related_frames(image: ImageRecord, annotations: Iterable[AnnotationRecord]) -> tuple[str, ...]:
    """Frames are related by a shared object or group. `video_id` is only a capture condition."""
    groups = {f"object:{id_text(a.instance_id)}" for a in annotations if a.instance_id not in (None, -1, "")}
    if image.group_id is not None:
        groups.add(f"group:{image.group_id}")
    return tuple(f"egoobjects:{group}" for group in sorted(groups))
