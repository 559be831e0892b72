"""The reader of the sources whose labels are files of shapes: `yolo`, `labelme`, `cvat` and `boxes`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ocsod.core.files import stamp
from ocsod.core.images.folders import list_images, stem_clashes
from ocsod.core.images.masks import evenly_spaced
from ocsod.core.images.orientation import UPRIGHT
from ocsod.schemas.config.sources import FourCorners, SourceConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Outcome, Photo
from ocsod.segment.boxes import clipped, hull
from ocsod.tasks.ingest.categories import SourceCategory, normal_name, own_categories
from ocsod.tasks.ingest.classlists import class_list_file, find_class_list
from ocsod.tasks.ingest.frames import BoxFrames, as_stored
from ocsod.tasks.ingest.labelfiles import LabelFiles, read_labels
from ocsod.tasks.ingest.labelfiles.entries import Entry
from ocsod.tasks.ingest.labelfiles.formats import YoloClasses
from ocsod.tasks.ingest.layout import LabelPlace
from ocsod.tasks.ingest.listing import (
    MAX_ANNOTATIONS,
    DecodeCache,
    ListedPhoto,
    Listing,
    OpenedPhoto,
    Region,
    allowed_splits,
    read_failure,
    too_many_annotations,
)
from ocsod.tasks.ingest.shapes import (
    ObjectLabels,
    filled_box,
    is_box_polygon,
    parallelogram_error,
    turned_regions,
)

_NO_NAME = re.compile(r"((salient|main) ?)?(objects?|obj|foreground|fg|item|target)?|saliency|(class ?)?\d+")
"""Such a name says only that something is there."""


@dataclass(frozen=True)
class _ShapeLabels:
    """The labels of all the photos of one file or folder."""

    index: LabelFiles
    frames: BoxFrames
    categories: dict[str, SourceCategory]
    """There are none if the boxes of each photo make one saliency mask."""
    four_corners: FourCorners

    def attach(self, opened: OpenedPhoto, cache: DecodeCache) -> OpenedPhoto:
        photo, only_boxes = opened.photo, opened.listed.source.kind == "boxes"
        entries = self.index.entries(opened.file)
        if len(entries) > MAX_ANNOTATIONS:
            raise too_many_annotations(self.index.file(opened.file))
        opened = replace(opened, labels_version=(stamp(self.index.file(opened.file)), self.four_corners))
        if not only_boxes:
            for entry in entries:
                if entry.fault and not entry.id:
                    raise ItemError("bad_record", f"{entry.where}: {entry.fault}.")
            if (size := entries[0].photo_size) and all(side.is_integer() for side in size):
                canvas = replace(photo, width=int(size[0]), height=int(size[1]))
                regions = partial(self._regions, opened.listed, canvas)
                return ObjectLabels(canvas.width, canvas.height, regions).attach(opened, cache)

        turn = opened.orientation if self.frames.are_stored(photo, opened.orientation, cache) else UPRIGHT
        if only_boxes:
            boxes = self.frames.upright_boxes(photo, turn)
            if not any(clipped(box, photo.width, photo.height) for box in boxes):
                cause = f"{self.index.path}: every box of {photo.path} lies outside the photo."
                raise ItemError("bad_box", cause)
            opened = replace(opened, salient_boxes=boxes)
        if not self.categories and only_boxes:
            return opened
        regions = partial(self._regions, opened.listed, as_stored(photo, turn))
        return replace(opened, regions=partial(turned_regions, regions, turn), names_objects=True)

    def _regions(self, listed: ListedPhoto, canvas: Photo) -> Iterator[Region | Outcome]:
        """Shapes of one name in one group are pieces of one object."""
        source, objects = listed.source, defaultdict(list)
        for place, entry in enumerate(self.index.entries(Path(canvas.path))):
            objects[entry.name, entry.group or place].append(entry)
        for (name, _), entries in objects.items():
            first = entries[0]
            if name not in self.categories:
                cause = first.fault or (
                    f"no name is listed for the class {first.category:.40}"
                    if first.category
                    else "it has no name"
                )
                fault = ItemError("no_category", f"{first.where}: {cause}.")
                yield read_failure("target", source.name, listed.origin.image_id, first.id, fault)
                continue
            outlines = [entry for entry in entries if source.kind != "boxes" and self._is_mask(entry)]
            rasterize = partial(_outlined, outlines, canvas) if outlines else partial(_boxed, entries, canvas)
            yield Region(first.id, self.categories[name], rasterize, first.crowd, boxed=not outlines)

    def _is_mask(self, entry: Entry) -> bool:
        if entry.layout == "polygon" and self.four_corners != "mask":
            with suppress(ItemError):  # The fault is reported when the shape is rasterized.
                return not is_box_polygon(entry.values(), self.four_corners)
        return entry.has_outline


def _outlined(entries: Sequence[Entry], canvas: Photo) -> Mask:
    masks = [entry.mask(canvas) for entry in entries]
    mask = masks[0] if len(masks) == 1 else Mask.union(masks)
    if not mask.area:
        raise ItemError("empty_mask", f"{entries[0].where} covers no pixel of the photo.")
    return mask


def _boxed(entries: Sequence[Entry], canvas: Photo) -> Mask:
    return filled_box(hull(entry.box(canvas) for entry in entries), canvas.width, canvas.height)


def list_shapes(source: SourceConfig, places: Sequence[LabelPlace]) -> Listing:
    listing = Listing(source)
    photos = {folder: list_images(folder) for folder in {each for place in places for each in place.photos}}
    indexes = [
        _read(listing, place, [each for key in place.photos for each in photos[key]]) for place in places
    ]
    _require_a_match(places, indexes, photos)
    names = [name for index in indexes for name in index.names]
    has_names = source.kind != "boxes" or not all(map(_NO_NAME.fullmatch, map(normal_name, names)))
    categories = own_categories(names) if has_names and source.names else {}
    listing.categories += categories.values()
    # LabelMe and CVAT have shapes of their own for boxes.
    four_corners = _yolo_four_corners(source, indexes) if source.kind == "yolo" else "mask"

    labelled: dict[Path, tuple[LabelPlace, _ShapeLabels]] = {}
    folders: dict[Path, tuple[str, LabelPlace, _ShapeLabels]] = {}
    for place, index in zip(places, indexes, strict=True):
        frames = BoxFrames(index, list(index.listed), source.label_frame)
        labels = _ShapeLabels(index, frames, categories, four_corners)
        for photo in index.listed:
            if (other := labelled.setdefault(photo, (place, labels))[0]) is not place:
                raise OcsodError(
                    f"Both {_files(other)} and {_files(place)} label {photo}. Name only one of them"
                    + (", after moving it to a folder of its own." if other.labels == place.labels else ".")
                )
        # A file of labels may reach many folders. Only those whose photos it names are part of the source.
        used = place.photos if place.suffix else {photo.parent for photo in index.listed}
        folders |= {key: (prefix, place, labels) for key, prefix in place.photos.items() if key in used}
        prefix = next((prefix for key, prefix in place.photos.items() if key in used), "")
        for name in index.orphans:
            cause = f"{place.labels} has labels for {name}, and no such photo was found."
            listing.fail(prefix + name, ItemError("missing_photo", cause))

    splits = allowed_splits(source)
    for folder, (prefix, _, _) in folders.items():
        clashes, home = stem_clashes(photos[folder]), (folder,)
        for photo in photos[folder]:
            if photo in clashes:
                listing.fail(prefix + photo.name, clashes[photo])
                continue
            place, labels = labelled.get(photo) or folders[folder][1:]
            origin, annotated = listing.origin(prefix + photo.stem), photo in labelled
            listing.add(
                ListedPhoto(
                    source, origin, home, (photo.name,), labels, splits, annotated, labels_path=place.labels
                )
            )
    return listing


def _read(listing: Listing, place: LabelPlace, photos: Sequence[Path]) -> LabelFiles:
    source, classes = listing.source, None
    is_yolo = (place.suffix or place.labels.suffix.lower()) == ".txt"
    # If names are turned off, the list only says whether there are key points. A broken one is ignored.
    with suppress(*(() if source.names else (OcsodError,))):
        if is_yolo and (found := find_class_list(source, place.labels)):
            classes = YoloClasses(found.names, found.has_key_points)
            listing.files += filter(None, [class_list_file(source, place.labels)])
    return read_labels(place.labels, photos, place.suffix, classes, place.likely, source.iscrowd)


def _yolo_four_corners(source: SourceConfig, indexes: Sequence[LabelFiles]) -> FourCorners:
    """YOLO writes an oriented box as a polygon, so a source with only four-cornered ones may have no mask."""
    if source.four_corners != "auto":
        return source.four_corners
    rings, labelled = [], [(index, photo) for index in indexes for photo in index.listed]
    for index, photo in evenly_spaced(labelled):
        with suppress(ItemError):  # The fault is reported when the photo is read.
            rings += [entry.values() for entry in index.entries(photo) if entry.has_outline]
    errors = [error for ring in rings if (error := parallelogram_error(ring)) is not None]
    if not errors or len(errors) < len(rings):
        return "auto"
    # A tool may round a box to whole pixels, or cut it off at the photo's edge.
    if sum(error < 1e-3 for error in errors) > 0.75 * len(errors):
        return "box"
    raise OcsodError(
        f"The polygons in {source.path} all have four corners, so they could be oriented boxes, or the "
        'outlines of flat objects. Set the source\'s `four_corners = "box"` to have a mask made from each, '
        'or `four_corners = "mask"` if they are the masks.'
    )


def _require_a_match(
    places: Sequence[LabelPlace], indexes: Sequence[LabelFiles], photos: dict[Path, list[Path]]
) -> None:
    if any(index.listed for index in indexes):
        return
    for place, index in zip(places, indexes, strict=True):
        if index.orphans:
            first = photos[next(iter(place.photos))][0]
            raise OcsodError(
                f"No label in {place.labels} belongs to any of the photos: it names "
                f"'{next(iter(index.orphans))}', and the first photo is {first}."
            )
    raise OcsodError(f"{places[0].labels} holds no boxes or shapes.")


def _files(place: LabelPlace) -> str:
    return f"the {place.suffix} files in {place.labels}" if place.suffix else str(place.labels)
