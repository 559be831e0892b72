"""Finding the files of each kind of source. Little is read here, so a wrong path is refused at once."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ocsod.core.files import stamp
from ocsod.core.images.folders import is_jpeg, subfolders
from ocsod.core.layout import (
    LABEL_FOLDER,
    PHOTO_FOLDER,
    Folder,
    Twins,
    across,
    file_twins,
    has_role,
    mask_twins,
    own_words,
    search,
    split_words,
    survey,
)
from ocsod.core.text import open_text
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Split
from ocsod.tasks.ingest.classlists import find_class_list
from ocsod.tasks.ingest.labelfiles.tables import has_box_header
from ocsod.tasks.ingest.listing import ANY_SPLIT, allowed_splits

# For each kind, the first pattern that any file matches decides.
_OTHER_TASKS = r"(?!captions|person_keypoints|image_info|panoptic|stuff)"
_ANNOTATION_NAMES = {
    "lvis": (r"lvis_v1_(train|val)", r"lvis_v0\.5_(train|val)", r"lvis(?!.*image_info).*"),
    "paco": (r"paco_lvis_v1_(train|val|test)", r"paco.*(train|val|test).*"),
    "egoobjects": (r"egoobjects.*_(train|eval)", r"ego(?!.*metadata).*", r"(?!.*metadata).*"),
    "coco": (r"instances_\w+2017", r"instances.*", rf"{_OTHER_TASKS}.*"),
}
_DUTS_SPLITS: dict[str, frozenset[Split]] = {"tr": ANY_SPLIT - {"test"}, "te": frozenset({"test"})}
_ANNOTATION_FOLDER = re.compile(r"(annotation|annot|anno)s?([\W_].*)?|labels?", re.IGNORECASE)
_INSTANCE_FOLDER = re.compile(r"object|instance", re.IGNORECASE)
_PICTURE_FOLDER = re.compile(r"visuali[sz]|preview|overlay", re.IGNORECASE)

_COCO = re.compile(r'"(images|annotations)"\s*:\s*\[')
_EGOOBJECTS = re.compile(r'"(category_freeform|main_category|video_id)"')
_CVAT = re.compile(r"<annotations[\s>]")
_PER_PHOTO = {
    ".txt": re.compile(r"^[ \t]*[^\s,]+([ \t,]+[-+.\d][^\s,]*){3}", re.MULTILINE),
    ".xml": re.compile(r"<annotation[\s>]"),
    ".json": re.compile(r'"shapes"\s*:'),
}
"""For each suffix of the files that label one photo, a pattern that such a file holds."""
_LABELME_XML = re.compile(r"<(pt|nrows)>")
_HEAD_CHARACTERS = 4 << 20
_MOST_FILES = 50
"""A folder with more JSON, XML or CSV files has one for each photo, and none that covers many photos."""


class FolderPair(NamedTuple):
    photos: dict[Path, str]
    """Each folder has a prefix for its photos' ids, so that `train/1.jpg` and `test/1.jpg` differ."""
    masks: Path
    splits: frozenset[Split]


class LabelPlace(NamedTuple):
    labels: Path
    """A file, or a folder with a file for each photo."""
    photos: dict[Path, str]
    """The folders that may hold its photos, each with a prefix for their ids."""
    suffix: str = ""
    """The suffix of the files in a folder."""
    likely: tuple[Path, ...] = ()
    """The folders in which a bare file name is looked for first."""


def annotation_files(source: SourceConfig) -> list[Path]:
    """Return the file that the source names, or the files of its kind that lie least deep in its folder."""
    if source.path.is_file():
        return [] if source.path.suffix.lower() in (".xml", ".csv", ".txt", ".yaml") else [source.path]
    mark = _EGOOBJECTS if source.kind == "egoobjects" else _COCO
    for depth in 1, 3:
        found = list(_shared_files(survey(source.path, depth), ".json"))
        for pattern in _ANNOTATION_NAMES[source.kind]:
            files = [path for path in found if re.fullmatch(pattern, path.stem, re.IGNORECASE)]
            # A pattern that fits nearly any name is not enough by itself.
            if files := [path for path in files if not pattern.startswith("(?!") or _has_format(path, mark)]:
                return files
    return []


def egoobjects_metadata(annotations: Path) -> Path | None:
    files = _shared_files(survey(annotations.parent, 0), ".json")
    return next((path for path in files if "metadata" in path.stem.lower()), None)


def photo_folders(source: SourceConfig, annotations: Path) -> tuple[Path, ...]:
    """Return the folders in which the photos of an annotation file may lie, the likeliest first."""
    return _with_photo_folders(_photo_roots(source, annotations), annotations)


def _photo_roots(source: SourceConfig, annotations: Path) -> list[Path]:
    """An annotation file can reach only what lies in or below these folders."""
    here = annotations.parent
    if source.photos:
        return [source.photos]
    named = here != source.path and here.is_relative_to(source.path) and LABEL_FOLDER.match(here.name)
    return [here.parent, here] if named or _ANNOTATION_FOLDER.fullmatch(here.name) else [here]


def borrowed_folders(source: SourceConfig, annotations: Path) -> tuple[Path, ...]:
    """LVIS and PACO may share a neighbour's copy of COCO. Only COCO's own names are looked for there."""
    if source.photos or source.kind not in ("lvis", "paco"):
        return ()
    here = annotations.parent
    above = (here.parent if _ANNOTATION_FOLDER.fullmatch(here.name) else here).parent
    neighbours = [path for path in subfolders(above) if path.name.lower() in ("coco", "lvis", "paco")]
    return _with_photo_folders([*neighbours, above], annotations)


def _with_photo_folders(roots: list[Path], annotations: Path) -> tuple[Path, ...]:
    """Add the roots' photo folders. Those of another split may hold other photos of the same names."""
    own = split_words(annotations.stem)

    def below(folder: Path) -> Iterator[Path]:
        for child in subfolders(folder):
            # CVAT keeps the photos of `instances_default.json` in `images/default`.
            is_subset = f"_{annotations.stem}".lower().endswith(f"_{child.name}".lower())
            splits = split_words(child.name)
            if is_subset or splits & own or (not splits and PHOTO_FOLDER.search(child.name)):
                yield child

    folders: list[Path] = []
    for top in roots:
        for child in below(top):
            folders += [*below(child), child]
        folders.append(top)
    return tuple(dict.fromkeys(folders))


def duts_folders(source: SourceConfig) -> list[FolderPair]:
    pairs = []
    children = subfolders(source.path)
    for half, splits in _DUTS_SPLITS.items():
        for home in (source.path, *children, *(path for child in children for path in child.glob("DUTS*/"))):
            inside = {path.name.lower(): path for path in subfolders(home)}
            photos, masks = inside.get(f"duts-{half}-image"), inside.get(f"duts-{half}-mask")
            if photos and masks:
                if source.split and source.split not in splits:
                    raise OcsodError(
                        f"{photos} cannot be pinned to {source.split}: DUTS-TE goes only to test, and "
                        "DUTS-TR never does. Remove `split`, or name one half's folder."
                    )
                pairs.append(FolderPair({photos: ""}, masks, splits & allowed_splits(source)))
                break
            if photos or masks:
                raise OcsodError(f"{photos or masks} is alone, but DUTS needs an -Image and a -Mask folder.")
    return pairs


def mask_folders(source: SourceConfig) -> list[FolderPair]:
    return _folder_pairs(source, mask_twins)


def class_map_folders(source: SourceConfig) -> list[FolderPair]:
    def find(folders: Sequence[Folder]) -> list[Twins]:
        maps = [each for each in folders if not any(map(_PICTURE_FOLDER.search, each.parts))]
        instances = {
            instance_folder(each.path) for each in maps if each.images and not is_jpeg(each.images[0])
        }
        return mask_twins([each for each in maps if each.path not in instances])

    pairs = _folder_pairs(source, find)
    for pair in pairs:
        if "SegmentationObject" in pair.masks.parts[-2:]:
            raise OcsodError(
                f"{pair.masks} numbers each photo's objects, and gives no classes. It needs "
                "SegmentationClass beside it. Name the folder that holds both."
            )
        is_ade = any(ade_record(path).is_file() for path in pair.masks.glob("*_seg.png"))
        if not is_ade and not find_class_list(source, pair.masks):
            raise _no_class_list(pair.masks, "`background` and then the name of each value", "masks")
    return pairs


def instance_folder(classes: Path) -> Path | None:
    """Find the maps that tell objects apart, such as SegmentationObject beside SegmentationClass."""
    for side, tail in (classes, ""), (classes.parent, classes.name):
        if (
            has_role(side.name)
            and not (tail and own_words(side.name))
            and not _INSTANCE_FOLDER.search(side.name)
        ):
            for other in _named_for_instances(side.parent, stamp(side.parent)):
                if any((other / tail).glob("*.[pP][nN][gG]")):
                    return other / tail
    return None


@lru_cache(16)
def _named_for_instances(folder: Path, version: object) -> list[Path]:
    """Thousands of folders of maps may ask for this. The `version` changes with the folder's content."""
    named = (each for each in subfolders(folder) if _INSTANCE_FOLDER.search(each.name))
    return [each for each in named if not _PICTURE_FOLDER.search(each.name)]


def ade_record(class_map: Path) -> Path:
    """The full ADE20K names the classes of `STEM_seg.png` in `STEM.json`."""
    return class_map.with_name(f"{class_map.name.removesuffix('_seg.png')}.json")


def unlabelled_folders(source: SourceConfig) -> list[Folder]:
    folders = survey(source.path)
    masks = {twins.labels for twins in mask_twins(folders) if twins.labels not in twins.photos}
    return [folder for folder in folders if folder.images and not (folder in masks or folder.is_output)]


def yolo_places(source: SourceConfig) -> list[LabelPlace]:
    places = _label_folders(source, ".txt")
    for place in places:
        if not find_class_list(source, place.labels):
            raise _no_class_list(place.labels, "the name of each class", "boxes")
    return places


def labelme_places(source: SourceConfig) -> list[LabelPlace]:
    """The first LabelMe, which was a web tool, used XML. CVAT still exports that format."""
    return _label_folders(source, ".json") or _label_folders(source, ".xml", _LABELME_XML)


def cvat_places(source: SourceConfig) -> list[LabelPlace]:
    files = [source.path] if source.path.is_file() else _shared_files(survey(source.path, 3), ".xml")
    return _with_photos(source, [path for path in files if _has_format(path, _CVAT)])


def box_places(source: SourceConfig) -> list[LabelPlace]:
    if source.path.is_file() and source.path.suffix.lower() not in (".yaml", ".yml"):
        return _with_photos(source, [source.path])
    places = [place for suffix in _PER_PHOTO for place in _label_folders(source, suffix)]
    if source.path.is_file():
        return places
    tables = list(_shared_files(survey(source.path, 3), ".csv", ".tsv"))
    files = annotation_files(source.model_copy(update={"kind": "coco"}))
    files += filter(has_box_header, tables)
    places += _with_photos(source, files) + cvat_places(source)
    # The reader says what is wrong with the header of a lone table.
    is_lone = len(tables) == 1 and "class" not in tables[0].stem.lower()
    return places or (_with_photos(source, tables) if is_lone else [])


def _twins(
    source: SourceConfig, find: Callable[[list[Folder]], list[Twins]], files: Callable[[Folder], list[str]]
) -> list[Twins]:
    path = source.path.parent if source.path.is_file() else source.path
    if not (photos := source.photos) or photos == path:
        return search(path, find)
    return across(photos, path, files) or [
        twins
        for twins in search(path, find)
        if all(each.path.is_relative_to(photos) for each in twins.photos)
    ]


def _folder_pairs(source: SourceConfig, find: Callable[[list[Folder]], list[Twins]]) -> list[FolderPair]:
    found = _twins(source, find, lambda folder: folder.images)
    prefixes = _unique_prefixes({folder: twins.prefix(folder) for twins in found for folder in twins.photos})
    return [
        FolderPair(
            {each.path: prefixes[each] for each in twins.photos}, twins.labels.path, allowed_splits(source)
        )
        for twins in found
    ]


def _label_folders(
    source: SourceConfig, suffix: str, mark: re.Pattern[str] | None = None
) -> list[LabelPlace]:
    def files(folder: Folder) -> list[str]:
        """A folder may hold other files with this suffix, such as captions."""
        paths = (folder.path / name for name in folder.with_suffix(suffix))
        filled = (path for path in paths if path.is_file() and path.stat().st_size > 4)
        is_labels = any(_has_format(path, mark or _PER_PHOTO[suffix]) for path in islice(filled, _MOST_FILES))
        return folder.with_suffix(suffix) if is_labels else []

    found = _twins(source, partial(file_twins, files=files), files)
    prefixes = _unique_prefixes(
        {each: _id_prefix(twins.prefix(each).split("/")) for twins in found for each in twins.photos}
    )
    return [
        LabelPlace(twins.labels.path, {each.path: prefixes[each] for each in twins.photos}, suffix)
        for twins in found
    ]


def _with_photos(source: SourceConfig, files: Sequence[Path]) -> list[LabelPlace]:
    """Give each file that covers many photos the folders that could hold them."""

    @cache
    def folders_in(home: Path, depth: int) -> dict[Path, str]:
        folders = survey(home, depth)
        named = home.relative_to(source.path).parts if home.is_relative_to(source.path) else ()
        above = _id_prefix(named if not source.photos else ())
        prefixes = _unique_prefixes({each: _id_prefix(each.parts) for each in folders if each.holds_photos})
        return {each.path: above + prefix for each, prefix in prefixes.items()}

    places = []
    for file in files:
        root = _photo_roots(source, file)[0]
        photos, likely = folders_in(root, 3), photo_folders(source, file)
        if source.photos in photos:
            likely = (root, *likely)
        if not photos and not source.photos and LABEL_FOLDER.match(file.parent.name):
            # From a folder such as `boxes`, the file reaches only a folder that is named for photos.
            likely = _with_photo_folders([file.parent.parent], file)
            photos = {path: "" for folder in likely for path in folders_in(folder, 0)}
        if photos:
            places.append(LabelPlace(file, photos, likely=likely))
    return places


def _id_prefix(parts: Sequence[str]) -> str:
    """Make a prefix for ids. A part such as `images` says nothing, and is left out."""
    kept = [part for part in parts if part and not (PHOTO_FOLDER.search(part) and not split_words(part))]
    return "".join(f"{part}/" for part in kept)


def _unique_prefixes(prefixes: dict[Folder, str]) -> dict[Folder, str]:
    """Folders that would share a prefix get their whole paths."""
    users = Counter(prefixes.values())
    return {
        folder: prefix if users[prefix] == 1 else "".join(f"{part}/" for part in folder.parts)
        for folder, prefix in prefixes.items()
    }


def _shared_files(folders: Sequence[Folder], *suffixes: str) -> Iterator[Path]:
    """Yield the files that could each hold the labels of many photos."""
    for folder in folders:
        if len(names := folder.with_suffix(*suffixes)) <= _MOST_FILES or not folder.images:
            yield from (folder.path / name for name in names[: _MOST_FILES**2])


def _has_format(path: Path, mark: re.Pattern[str]) -> bool:
    """Whether the beginning of the file shows its format."""
    try:
        with open_text(path, errors="replace") as file:
            return bool(mark.search(file.read(_HEAD_CHARACTERS)))
    except OSError:
        return False


def _no_class_list(labels: Path, lines: str, kind: str) -> OcsodError:
    return OcsodError(
        f"The classes in {labels} have numbers and no names. No list of names, such as classes.txt, "
        "labelmap.txt or a data.yaml with `names`, lies in or above it. Put a classes.txt there with "
        f"{lines}, one on each line, or set the source's `classes`. The kind `{kind}` needs no names."
    )
