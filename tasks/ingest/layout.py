"""Finding where a source keeps its files. Nothing here opens a file, so a wrong path is refused at once."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ocsod.core.images.folders import list_images, subfolders
from ocsod.core.layout import Folder, contents, mask_twins, survey
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Split
from ocsod.tasks.ingest.listing import ANY_SPLIT, allowed_splits
from ocsod.tasks.ingest.photos import MASK_FOLDER, PHOTO_FOLDER, SPLIT_WORD

# For each kind, the first pattern that any file matches decides.
_ANNOTATION_NAMES = {
    "lvis": (r"lvis_v1_(train|val)", r"lvis_v0\.5_(train|val)", r"lvis(?!.*image_info).*"),
    "paco": (r"paco_lvis_v1_(train|val|test)", r"paco.*(train|val|test).*"),
    "egoobjects": (r"egoobjects.*_(train|eval)", r"ego(?!.*metadata).*"),
    "coco": (r"instances_\w+2017", r"instances.*", r"(?!captions|person_keypoints|image_info|panoptic).*"),
}
_EXAMPLES = {
    "lvis": "lvis_v1_train.json",
    "paco": "paco_lvis_v1_train.json",
    "egoobjects": "EgoObjectsV1_unified_train.json",
    "coco": "annotations/instances_train2017.json",
}
_BY_CONFIG = "in the config, set `path` to the {} and `photos` to the photos."
_DUTS_SPLITS: dict[str, frozenset[Split]] = {"tr": ANY_SPLIT - {"test"}, "te": frozenset({"test"})}
_ANNOTATION_FOLDER = re.compile(r"(annotation|annot|anno)s?([\W_].*)?|labels?", re.IGNORECASE)
_BOX_FOLDER = re.compile(r"box|label|annot|xml|yolo|voc", re.IGNORECASE)


class FolderPair(NamedTuple):
    photos: Path
    masks: Path
    splits: frozenset[Split]
    prefix: str = ""
    """It begins each photo's id, so that `train/1.jpg` and `test/1.jpg` get different ids."""


class BoxFile(NamedTuple):
    photos: Path
    boxes: Path
    """A file, or a folder with a file for each photo."""
    prefix: str = ""


def annotation_files(source: SourceConfig) -> list[Path]:
    """Return the file that the source names, or the files of its kind in its folder and one level below."""
    if source.path.is_file():
        if source.path.suffix.lower() == ".zip":
            raise OcsodError(f"{source.path} is an archive. Unpack it, and name the folder or its JSON file.")
        return [source.path]
    found = [path for folder in (source.path, *subfolders(source.path)) for path in _json_files(folder)]
    for pattern in _ANNOTATION_NAMES[source.kind]:
        if files := [path for path in found if re.fullmatch(pattern, path.stem, re.IGNORECASE)]:
            return files
    raise OcsodError(
        f"{source.path} holds no {source.kind} annotations, such as {_EXAMPLES[source.kind]}. "
        "Name the folder that does, or the JSON file itself."
    )


def egoobjects_metadata(annotations: Path) -> Path | None:
    return next((path for path in _json_files(annotations.parent) if "metadata" in path.stem.lower()), None)


def photo_folders(source: SourceConfig, annotations: Path) -> tuple[Path, ...]:
    """Return the folders in which the photos of an annotation file may lie, the likeliest first."""
    here = annotations.parent
    if source.photos:
        return _with_photo_folders([source.photos], annotations)
    # A file of boxes only picks among the photos of one folder, so it can reach no further than that.
    above = (_BOX_FOLDER.match if source.kind == "boxes" else _ANNOTATION_FOLDER.fullmatch)(here.name)
    named = source.path == here.parent and _BOX_FOLDER.match(here.name)
    return _with_photo_folders([here.parent, here] if above or named else [here], annotations)


def borrowed_folders(source: SourceConfig, annotations: Path) -> tuple[Path, ...]:
    """LVIS and PACO may share a neighbour's copy of COCO. Only COCO's own names are looked for there."""
    if source.photos or source.kind not in ("lvis", "paco"):
        return ()
    here = annotations.parent
    above = (here.parent if _ANNOTATION_FOLDER.fullmatch(here.name) else here).parent
    neighbours = [path for path in subfolders(above) if path.name.lower() in ("coco", "lvis", "paco")]
    return _with_photo_folders([*neighbours, above], annotations)


def _with_photo_folders(roots: list[Path], annotations: Path) -> tuple[Path, ...]:
    """Add the roots' photo folders, except another split's: that may hold other photos of the same names."""
    own = set(SPLIT_WORD.findall(annotations.stem.lower()))

    def below(folder: Path) -> Iterator[Path]:
        for child in subfolders(folder):
            splits = set(SPLIT_WORD.findall(child.name.lower()))
            if splits & own or (not splits and PHOTO_FOLDER.search(child.name)):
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
                pairs.append(FolderPair(photos, masks, splits & allowed_splits(source)))
                break
            if photos or masks:
                raise OcsodError(f"{photos or masks} lacks its twin: DUTS has an -Image and a -Mask folder.")
    if not pairs:
        raise OcsodError(
            f"{source.path} holds neither DUTS-TR/DUTS-TR-Image nor DUTS-TE/DUTS-TE-Image. "
            "Name the unpacked folder, or run `ocsod download duts`."
        )
    return pairs


def mask_folders(source: SourceConfig) -> list[FolderPair]:
    root, splits = source.path, allowed_splits(source)
    if source.photos:
        pairs = _nested(FolderPair(source.photos, root, splits))
    elif pair := _pair_in(root):
        pairs = _nested(FolderPair(*pair, splits))
    else:
        inner = ((child, _pair_in(child)) for child in subfolders(root))
        pairs = [FolderPair(*pair, splits, f"{child.name}/") for child, pair in inner if pair]
    if not pairs:
        raise OcsodError(
            f"{root} holds no folder of photos beside a folder of masks, such as images/ and masks/. "
            f"Name the folder that holds both; or, {_BY_CONFIG.format('masks')}"
        )
    return pairs


def unlabelled_folders(source: SourceConfig) -> list[Folder]:
    folders = survey(source.path)
    masks = {twins.labels for twins in mask_twins(folders) if twins.labels not in twins.photos}
    if found := [folder for folder in folders if folder.images and folder not in masks]:
        return found
    raise OcsodError(f"{source.path} holds no photos. {contents(folders)}")


def box_files(source: SourceConfig) -> list[BoxFile]:
    path = source.path
    if path.is_file() or source.photos:
        folders = [folder for folder in photo_folders(source, path) if not MASK_FOLDER.search(folder.name)]
        photos = source.photos or next(filter(list_images, [*folders, path.parent]), None)
        files = [BoxFile(photos, path)] if photos else []
    else:
        files = _box_files_in(path) or [
            file._replace(prefix=f"{child.name}/{file.prefix}")
            for child in subfolders(path)
            for file in _box_files_in(child)
        ]
    if not files:
        raise OcsodError(
            f"{path} has no photos with boxes beside them, such as images/ and boxes.csv. "
            f"Name the folder that holds both; or, {_BY_CONFIG.format('boxes')}"
        )
    return files


def _box_files_in(folder: Path) -> list[BoxFile]:
    children = subfolders(folder)
    homes = [path for path in children if PHOTO_FOLDER.search(path.name) and list_images(path)]
    labels = [path for path in children if _BOX_FOLDER.search(path.name) and path not in homes]
    # YOLO's layout: images/train beside labels/train.
    if not homes and (folder / "images").is_dir() and (folder / "labels").is_dir():
        pairs = _nested(FolderPair(folder / "images", folder / "labels", ANY_SPLIT))
        return [BoxFile(pair.photos, pair.masks, pair.prefix) for pair in pairs]
    if not (homes := homes or ([folder] if list_images(folder) else [])):
        return []
    places = dict.fromkeys((*labels, folder, *homes))
    files = [path for place in places for path in sorted(place.glob("[!.]*"))]
    found = [path for path in files if path.suffix.lower() in (".json", ".csv", ".tsv")]
    stems = {photo.stem for photo in list_images(homes[0])}
    own = (path for path in files if path.suffix.lower() in (".xml", ".txt") and path.stem in stems)
    found += dict.fromkeys(path.parent for path in own)
    if found and len(found) * len(homes) > 1:
        raise OcsodError(
            f"{folder} has several places that could hold its photos or boxes: "
            f"{', '.join(path.name for path in (homes + found)[:8])}. Name the file of boxes itself; "
            f"or, {_BY_CONFIG.format('boxes')}"
        )
    return [BoxFile(homes[0], boxes) for boxes in found]


def _json_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*.[jJ][sS][oO][nN]"))


def _pair_in(folder: Path) -> tuple[Path, Path] | None:
    children = subfolders(folder)
    masks = [path for path in children if MASK_FOLDER.search(path.name)]
    others = [path for path in children if path not in masks]
    photos = [path for path in others if PHOTO_FOLDER.search(path.name)] or others
    if masks and photos:
        if len(masks) > 1 or len(photos) > 1:
            raise OcsodError(
                f"{folder} has several folders that could be its photos or masks: "
                f"{', '.join(path.name for path in photos + masks)}. To choose, {_BY_CONFIG.format('masks')}"
            )
        return photos[0], masks[0]
    # Some sets keep NAME.png beside NAME.jpg.
    images = list_images(folder)
    pngs = {path.stem for path in images if path.suffix.lower() == ".png"}
    paired = any(path.stem in pngs for path in images if path.suffix.lower() != ".png")
    return (folder, folder) if paired else None


def _nested(pair: FolderPair) -> list[FolderPair]:
    """Return the pair if it holds photos, and the subfolders that both sides have, such as `train`."""
    inner = [
        FolderPair(child, pair.masks / child.name, pair.splits, f"{child.name}/")
        for child in subfolders(pair.photos)
        if (pair.masks / child.name).is_dir()
    ]
    return [pair, *inner] if list_images(pair.photos) else inner
