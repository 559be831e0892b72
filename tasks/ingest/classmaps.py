"""The reader of class maps, which are pictures that give each pixel the number or the colour of its class."""

import json
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray
from PIL import ImageOps

from ocsod.core.files import stamp
from ocsod.core.images.drawing import Colour
from ocsod.core.images.files import is_deep, opened_image
from ocsod.core.images.foreground import VOID
from ocsod.core.images.masks import evenly_spaced, turn_of_labels
from ocsod.core.images.orientation import turned
from ocsod.core.names import StemFolder
from ocsod.core.text import listed, one_line, read_text
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Bitmap, Mask
from ocsod.schemas.hashing import digest
from ocsod.schemas.records import Outcome
from ocsod.tasks.ingest.categories import SourceCategory, normal_name, own_categories
from ocsod.tasks.ingest.classlists import ClassList, find_class_list
from ocsod.tasks.ingest.layout import FolderPair, ade_record, instance_folder
from ocsod.tasks.ingest.listing import (
    MAX_ANNOTATIONS,
    DecodeCache,
    ListedPhoto,
    Listing,
    OpenedPhoto,
    Region,
    read_failure,
    too_many_annotations,
)
from ocsod.tasks.ingest.pairing import paired_files
from ocsod.tasks.ingest.photos import refuse_stray_links

_Numbers = NDArray[Any]

_BACKGROUND_NAME = re.compile(r"back ?ground|bg|void|unlabell?ed|ignored?|none|nothing|empty")
_INSTANCES_PER_CLASS = 1000
"""Cityscapes numbers an instance as its class times this, plus a count."""
_GAP = 0.02
"""Pieces of one class are one object if the gap between them is under this share of the photo's side."""
_SMALL_PIECE = 0.05
"""A piece with less than this share of its class's largest piece belongs to the nearest larger piece."""
_MOST_PIECES = 100


class _Map(NamedTuple):
    numbers: _Numbers
    """The numbers are greys, a palette's indexes, or colours as 0xRRGGBB."""
    colours: dict[int, Colour]
    """The colour of each number that the map holds. A map of 16 bits has none."""
    values: list[int]
    in_colour: bool
    """Whether the numbers are colours."""

    @property
    def has_colours(self) -> bool:
        return any(len(set(colour)) > 1 for colour in self.colours.values())


class _Object(NamedTuple):
    id: str
    name: str
    mask: Mask


def _read_map(path: Path) -> _Map:
    with opened_image(path, "mask") as image:
        if image.format == "JPEG":
            raise ItemError("unreadable_mask", f"{path} is a JPEG, which blurs its classes. Save it as PNG.")
        ImageOps.exif_transpose(image, in_place=True)
        palette = np.reshape(image.getpalette() or [], (-1, 3)).tolist() if image.mode == "P" else []
        deep, in_colour = is_deep(image), False
        if deep or image.mode in ("P", "L"):
            numbers = np.asarray(image).astype(np.int32)
        else:
            red, green, blue, alpha = (np.asarray(each, np.int32) for each in image.convert("RGBA").split())
            in_colour = not (np.array_equal(red, green) and np.array_equal(green, blue))
            numbers = (red << 16 | green << 8 | blue if in_colour else red) * (alpha > 0)
    values = _distinct(numbers)
    colours: dict[int, Colour] = {}
    for value in () if deep else values:
        packed = value if in_colour else value * 0x010101
        r, g, b = palette[value] if value < len(palette) else packed.to_bytes(3)
        colours[value] = r, g, b
    return _Map(numbers, colours, values, in_colour)


def _distinct(numbers: _Numbers) -> list[int]:
    """Return the distinct values. Sorting the first pixel of each run is far quicker than sorting all."""
    flat = numbers.ravel()
    return list(np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[:1])).tolist())


def _voc_colour(index: int) -> Colour:
    """Pascal VOC's palette, which most tools use, spreads the bits of an index over the three channels."""
    red, green, blue = (
        sum((index >> 3 * bit + channel & 1) << 7 - bit for bit in range(3)) for channel in range(3)
    )
    return red, green, blue


_VOC_INDEXES = {_voc_colour(index): index for index in range(256)}


def _indexes(image: _Map) -> dict[int, int]:
    """Give each value of the map the number that stands for it in a list with no colours, or -1."""
    if not image.in_colour:
        return {value: value for value in image.values}
    return {value: _VOC_INDEXES.get(colour, -1) for value, colour in image.colours.items()}


class _Legend(Struct, frozen=True):
    """What the values of class maps mean. An empty name means that the value is no class."""

    where: str
    by_value: dict[int, str]
    by_colour: dict[Colour, str]

    def is_instance(self, value: int) -> bool:
        return value >= _INSTANCES_PER_CLASS and value not in self.by_value

    def names(self, image: _Map) -> dict[int, str]:
        """Name the values of the map that the list knows."""
        known = {(0, 0, 0): "", _voc_colour(VOID): ""} | self.by_colour
        by_colour = {value: known[colour] for value, colour in image.colours.items() if colour in known}
        # A palette may have another order than the list. So its indexes count only if its colours do not.
        fits = len(by_colour) == len(image.values) or (image.has_colours and any(by_colour.values()))
        if self.by_colour and (image.in_colour or fits):
            return by_colour
        names = {}
        for value, index in _indexes(image).items():
            if self.is_instance(index):
                index //= _INSTANCES_PER_CLASS
            if index in self.by_value:
                names[value] = self.by_value[index]
        return names


def _legend(classes: ClassList, sample: Sequence[Path], void: int | None) -> _Legend:
    def name_of(name: str) -> str:
        return "" if _BACKGROUND_NAME.fullmatch(normal_name(name)) else name

    by_colour = {colour: name_of(name) for colour, name in classes.colours.items()}
    first = 0 if classes.numbered or not name_of(classes.names[0]) else _first_value(classes, sample, void)
    by_value = {value + first: name_of(name) for value, name in classes.names.items()}
    by_value = {0: "", VOID: "", 0xFFFF: ""} | by_value | ({} if void is None else {void: ""})
    return _Legend(classes.where, by_value, by_colour)


def _first_value(classes: ClassList, sample: Sequence[Path], void: int | None) -> int:
    """Return the value of a plain list's first class. It is 0, or 1 if the maps use 0 for the background."""
    if void == 0:
        return 1
    seen: set[int] = set()
    void_borders = []
    for path in sample:
        with suppress(ItemError):  # The file is reported when it is read.
            image = _read_map(path)
            if classes.colours and image.has_colours:
                return 0  # The maps are read by their colours.
            seen.update(_indexes(image).values())
            border = np.concatenate([image.numbers[[0, -1]].ravel(), image.numbers[:, [0, -1]].ravel()])
            void_borders.append(np.mean(border == (VOID if void is None else void)))
    count, name = len(classes.names), classes.names[0]
    if count in seen and count != VOID:
        return 1
    if void is not None or not void_borders or (0 in seen and np.mean(void_borders) > 0.5):
        return 0
    raise OcsodError(
        f"The maps in {sample[0].parent} hold the values {listed(list(map(str, sorted(seen))))}, and "
        f"{classes.where} does not say whether {name!r} is 0 or 1. If 0 is the background, put `background` "
        f"first in the list, or set the source's `void = 0`. If {name!r} is 0, set `void = 255`."
    )


class _SharedLegend:
    """The legend of some maps. It is decided when the first of them is read."""

    def __init__(self, classes: ClassList, files: Sequence[Path], void: int | None) -> None:
        self._inputs = classes, evenly_spaced(files), void
        self._legend: tuple[_Legend, str] | None = None
        self._lock = threading.Lock()

    def get(self) -> tuple[_Legend, str]:
        """Return the legend and its digest."""
        with self._lock:
            if self._legend is None:
                legend = _legend(*self._inputs)
                self._legend = legend, digest(list(legend.by_value.items()), list(legend.by_colour.items()))
            return self._legend


class _MapLabels(Struct, frozen=True, gc=False):
    path: Path
    instances: Path | None
    """A second map, which gives each object a value of its own."""
    legend: _SharedLegend | None
    """The full ADE20K has no legend. It names each map's classes in a file beside it."""
    categories: dict[str, SourceCategory]

    def attach(self, opened: OpenedPhoto, cache: DecodeCache) -> OpenedPhoto:
        source, files = opened.listed.source, list(filter(None, (self.path, self.instances)))
        for file in files:
            refuse_stray_links(file, (file.parent,), source)
        legend_version = self.legend.get()[1] if self.legend else stamp(ade_record(self.path))
        key = "class map", legend_version, source.label_frame, list(map(stamp, files)), opened.photo
        objects, unknown = cache.result(tuple[list[_Object], list[str]], partial(self._read, opened), *key)
        regions = partial(self._regions, opened.listed, objects, unknown)
        return replace(opened, regions=regions, labels_version=digest(key))

    def _regions(
        self, listed_photo: ListedPhoto, objects: Sequence[_Object], unknown: Sequence[str]
    ) -> Iterator[Region | Outcome]:
        categories = self.categories or own_categories(each.name for each in objects)
        for each in objects:
            yield Region(each.id, categories[each.name], partial(_identity, each.mask))
        if unknown:
            where = self.legend.get()[0].where if self.legend else ade_record(self.path)
            cause = f"{self.path} holds {listed(unknown)}, which {where} does not name."
            fault = ItemError("no_category", cause)
            origin = listed_photo.origin
            yield read_failure("target", origin.source, origin.image_id, unknown[0], fault)

    def _read(self, opened: OpenedPhoto) -> tuple[list[_Object], list[str]]:
        """Return the objects in the upright frame, and the values that have no name."""
        image, instances = _read_map(self.path), None
        if self.legend:
            names = self.legend.get()[0].names(image)
        else:
            image, instances, names = _split_ade(self.path, image)
        if self.instances and (instances := _read_map(self.instances).numbers).shape != image.numbers.shape:
            raise ItemError("size_mismatch", f"{self.instances} and {self.path} differ in size.")
        classes = {value: name for value, name in names.items() if one_line(name)}
        unknown = [_value_text(image, value) for value in image.values if value not in names]
        if not classes and not unknown:
            held = listed([_value_text(image, value) for value in image.values])
            raise ItemError("empty_mask", f"{self.path} holds only {held}, which means background or void.")
        if len(classes) > MAX_ANNOTATIONS:
            raise too_many_annotations(self.path)

        def outlines() -> Bitmap:
            # Every other class is filled, so that most borders between classes show.
            return np.isin(image.numbers, list(classes)[::2])

        size, frame = (image.numbers.shape[1], image.numbers.shape[0]), opened.listed.source.label_frame
        turn = turn_of_labels(opened.photo, opened.orientation, size, outlines, str(self.path), frame)
        objects = []
        for value, name in classes.items():
            inside = image.numbers == value
            if instances is not None:
                parts = _by_instance(inside, instances)
            elif self.legend and self.legend.get()[0].is_instance(value) and not image.in_colour:
                parts = iter([inside])
            else:
                parts = _pieces(inside)
            for number, part in enumerate(parts, 1):
                mask = Mask.from_bitmap(turned(part, turn))
                objects.append(_Object(f"{_value_text(image, value)}.{number}", name, mask))
                if len(objects) > MAX_ANNOTATIONS:
                    raise too_many_annotations(self.instances or self.path)
        return objects, unknown


def list_class_maps(source: SourceConfig, pairs: Sequence[FolderPair]) -> Listing:
    listing = Listing(source)
    paired = [paired_files(listing, pair) for pair in pairs]
    maps = [mask for files in paired for _, _, mask in files]
    # One class list means the same in all the folders that use it.
    legends: dict[str, tuple[_SharedLegend, dict[str, SourceCategory]]] = {}
    for pair, files in zip(pairs, paired, strict=True):
        is_ade = files and ade_record(files[0][2]).is_file()
        classes = None if is_ade else find_class_list(source, pair.masks)
        if classes and classes.where not in legends:
            is_only_list = not legends and classes == find_class_list(source, pairs[-1].masks)
            sample = maps if is_only_list else [mask for _, _, mask in files]
            legends[classes.where] = (
                _SharedLegend(classes, sample, source.void),
                own_categories(classes.names.values()),
            )
            listing.categories += legends[classes.where][1].values()
        legend, categories = legends[classes.where] if classes else (None, {})
        instances = (path := instance_folder(pair.masks)) and StemFolder(path)
        for image_id, photo, mask in files:
            own = instances[mask.stem] if instances and mask.stem in instances else None
            labels = _MapLabels(mask, own, legend, categories)
            place = (photo.parent,), (photo.name,)
            origin = listing.origin(image_id)
            listing.add(ListedPhoto(source, origin, *place, labels, pair.splits, labels_path=pair.masks))
    return listing


def _by_instance(inside: Bitmap, instances: _Numbers) -> Iterator[Bitmap]:
    for number in _distinct(instances[inside]):
        yield inside & (instances == number)


def _pieces(inside: Bitmap) -> Iterator[Bitmap]:
    """A class map does not tell objects apart, so each separate piece counts as one."""
    reach = np.ones((max(1, round(_GAP * max(inside.shape))),) * 2, np.uint8)
    count, labels = cv2.connectedComponents(cv2.dilate(inside.view(np.uint8), reach))
    areas = np.bincount(labels[inside], minlength=count)
    smallest = _SMALL_PIECE * areas.max()
    large = [piece for piece in np.argsort(-areas)[:_MOST_PIECES] if areas[piece] >= smallest]
    if len(large) == 1:
        yield inside
        return
    if len(large) < count - 1:
        from scipy.ndimage import distance_transform_edt  # It is slow to import, and seldom needed.

        nearest = distance_transform_edt(~np.isin(labels, large), return_distances=False, return_indices=True)
        labels = labels[tuple(nearest)]
    for piece in sorted(large):
        yield inside & (labels == piece)


def _split_ade(path: Path, image: _Map) -> tuple[_Map, _Numbers, dict[int, str]]:
    """The full ADE20K keeps a class in a map's red and green, and an instance in its blue."""
    packed = image.numbers if image.in_colour else image.numbers * 0x010101
    numbers = (packed >> 16) // 10 * 256 + (packed >> 8 & 255)
    try:
        objects = json.loads(read_text(ade_record(path), errors="replace"))["annotation"]["object"]
        names = {int(each["name_ndx"]): str(each["name"]).partition(",")[0] for each in objects}
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise ItemError("bad_record", f"{ade_record(path)} is not a record of ADE20K: {error!r}.") from None
    values = _distinct(numbers)
    names = {value: names.get(value, "") for value in values if value in names or not value}
    return _Map(numbers, {}, values, in_colour=False), packed & 255, names


def _value_text(image: _Map, value: int) -> str:
    return f"#{value:06x}" if image.in_colour else str(value)


def _identity(mask: Mask) -> Mask:
    return mask
