"""The table of source kinds, and the listing and the credit of each source in the config.

To add a kind, add its name to `SourceKind`, and give it a row in `KINDS`.
"""

import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from ocsod.core.layout import contents, survey
from ocsod.core.text import listed
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.pseudolabels import Method
from ocsod.schemas.config.sources import BOX_KINDS, MIXED_KINDS, SourceConfig, SourceKind
from ocsod.schemas.credits import NOT_STATED, Credit
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ingest import layout
from ocsod.tasks.ingest.classmaps import list_class_maps
from ocsod.tasks.ingest.instances import list_instances
from ocsod.tasks.ingest.listing import Listing
from ocsod.tasks.ingest.saliency import list_masks
from ocsod.tasks.ingest.shapefiles import list_shapes
from ocsod.tasks.ingest.unlabelled import list_unlabelled

T = TypeVar("T")


@dataclass(frozen=True)
class KindSpec(Generic[T]):
    find_files: Callable[[SourceConfig], list[T]]
    """This function reads little, so a wrong path is refused at once."""
    list_photos: Callable[[SourceConfig, list[T]], Listing]
    example: str
    """The files of a typical source."""
    salient: bool = False
    """Whether the source marks what is salient. Otherwise, it names objects."""
    labeller: Method | None = None
    """What makes masks from the source's boxes by default, in place of `pseudo_labels.method`."""


KINDS: dict[SourceKind, KindSpec[Any]] = {
    "duts": KindSpec(
        layout.duts_folders, list_masks, "DUTS-TR/DUTS-TR-Image or DUTS-TE/DUTS-TE-Image", salient=True
    ),
    "masks": KindSpec(layout.mask_folders, list_masks, "images/a.jpg beside masks/a.png", salient=True),
    "lvis": KindSpec(layout.annotation_files, list_instances, "lvis_v1_train.json"),
    "paco": KindSpec(layout.annotation_files, list_instances, "paco_lvis_v1_train.json"),
    "coco": KindSpec(layout.annotation_files, list_instances, "annotations/instances_train.json"),
    "cvat": KindSpec(layout.cvat_places, list_shapes, "images/a.jpg beside annotations.xml"),
    "labelme": KindSpec(layout.labelme_places, list_shapes, "a.jpg beside a.json"),
    "yolo": KindSpec(layout.yolo_places, list_shapes, "images/a.jpg beside labels/a.txt"),
    "labels": KindSpec(layout.class_map_folders, list_class_maps, "images/a.jpg beside labels/a.png"),
    "boxes": KindSpec(
        layout.box_places, list_shapes, "images/a.jpg beside boxes.csv or Annotations/a.xml", salient=True
    ),
    "egoobjects": KindSpec(
        layout.annotation_files, list_instances, "EgoObjectsV1_unified_train.json", labeller="sam2"
    ),
    "photos": KindSpec(layout.unlabelled_folders, list_unlabelled, "a.jpg", labeller="sam2"),
}
"""The kinds with the most careful masks come first, and win where several sources label one object."""

_BY_DETAIL: tuple[SourceKind, ...] = (
    *("duts", "lvis", "paco", "egoobjects", "coco", "cvat", "labelme", "yolo", "labels", "masks", "boxes"),
)
"""If several kinds can read a folder, the one that comes first here keeps the most of its labels."""
_ARCHIVES = ".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"

_FLICKR = "Each photo keeps its own Flickr licence, which its rows give."

_PUBLISHED = {
    credit.source: credit
    for credit in (
        Credit(
            "duts",
            "DUTS",
            "No licence is stated. The authors reserve all rights to the masks; the photos are from ImageNet "
            "and SUN.",
            "Wang et al., Learning to Detect Salient Objects with Image-level Supervision, CVPR 2017",
            "http://saliencydetection.net/duts/",
        ),
        Credit(
            "lvis",
            "LVIS",
            f"Annotations: CC BY 4.0. The photos are COCO's. {_FLICKR}",
            "Gupta, Dollár and Girshick, LVIS: A Dataset for Large Vocabulary Instance Segmentation, "
            "CVPR 2019",
            "https://www.lvisdataset.org/",
        ),
        Credit(
            "paco",
            "PACO-LVIS",
            "Part annotations: not stated apart from the repository's licence. The object masks are LVIS's "
            f"(CC BY 4.0), and the photos COCO's. {_FLICKR}",
            "Ramanathan et al., PACO: Parts and Attributes of Common Objects, CVPR 2023",
            "https://github.com/facebookresearch/paco",
        ),
        Credit(
            "egoobjects",
            "EgoObjects",
            "MIT",
            "Zhu et al., EgoObjects: A Large-Scale Egocentric Dataset for Fine-Grained Object Understanding, "
            "ICCV 2023",
            "https://github.com/facebookresearch/EgoObjects",
        ),
        Credit(
            "coco",
            "COCO",
            f"Annotations: CC BY 4.0. {_FLICKR}",
            "Lin et al., Microsoft COCO: Common Objects in Context, ECCV 2014",
            "https://cocodataset.org/",
        ),
    )
}
"""The authors and terms of each public dataset, as its authors state them."""


def sources_to_read(config: BuildConfig) -> list[SourceConfig]:
    """Return the sources that this build reads. Give each its own name, and a labeller if it needs one."""
    if not config.sources:
        raise OcsodError("No source is named. Pass --source KIND=PATH, or add [[sources]] to the config.")
    kinds = Counter(source.kind for source in config.sources if not source.name)
    sources: dict[str, SourceConfig] = {}
    for source in config.sources:
        name = source.name or (
            source.kind if kinds[source.kind] == 1 else f"{source.kind}-{source.path.stem}"
        )
        if name in sources:
            raise OcsodError(
                f"{sources[name].path} and {source.path} are both called '{name}'. "
                "Give each source its own `name` in the config."
            )
        labeller = None
        if source.kind in BOX_KINDS + MIXED_KINDS:
            labeller = source.labeller or KINDS[source.kind].labeller or config.pseudo_labels.method
        sources[name] = source.model_copy(update={"name": name, "labeller": labeller})
    if not config.pseudo_labels_only:
        return list(sources.values())
    if salient := [source for source in sources.values() if KINDS[source.kind].salient]:
        return salient
    raise OcsodError(
        "Pseudo-labels come from boxes around salient objects, and no source has any. "
        "Add a duts, masks or boxes source, or build without --pseudo-labels-only."
    )


def find_files(source: SourceConfig, advice: str = "") -> list[Any]:
    """Find the source's files. A refusal ends with the `advice`, or else with the kind that reads them."""
    for path in filter(None, (source.path, source.photos)):
        if not path.exists():
            raise OcsodError(f"{path} does not exist. Correct the path of the source '{source.name}'.")
    if source.photos and not source.photos.is_dir():
        raise OcsodError(f"{source.photos} is a file, but `photos` names a folder.")
    if source.path.suffix.lower() in _ARCHIVES and source.path.is_file():
        raise OcsodError(f"{source.path} is an archive. Unpack it, and name its folder.")
    if source.kind in ("duts", "masks", "labels", "photos") and not source.path.is_dir():
        raise OcsodError(f"{source.path} is a file, but a {source.kind} source is a folder.")
    if found := KINDS[source.kind].find_files(source):
        return found
    folder = source.path if source.path.is_dir() else source.path.parent
    held = (
        contents(survey(folder), "It") if folder == source.path else contents(survey(folder, 1), "Its folder")
    )
    raise OcsodError(
        f"{source.path} is no {source.kind} source, which has files such as {KINDS[source.kind].example}. "
        f"{held} {advice or _advice(source.model_copy(update={'path': folder}))}"
    )


def readable_kinds(source: SourceConfig, among: Sequence[SourceKind] = _BY_DETAIL) -> list[SourceKind]:
    """Return the kinds, other than its own, that find their labels in the source's path."""
    kinds: list[SourceKind] = []
    for kind in among:
        with suppress(OcsodError):
            other = source.model_copy(update={"kind": kind})
            if kind != source.kind and KINDS[kind].find_files(other):
                kinds.append(kind)
    return kinds


def _advice(source: SourceConfig) -> str:
    if kinds := readable_kinds(source):
        return f"The kind `{kinds[0]}` reads it: --source {shlex.quote(f'{kinds[0]}={source.path}')}"
    advice = (
        "If photos and labels lie apart, set `path` to the labels and `photos` to the photos, in a config."
    )
    if source.kind == "duts":
        return "Name the unpacked folder, or run `ocsod download duts`."
    if any(folder.holds_photos for folder in survey(source.path)) and source.kind != "photos":
        return f"{advice} For photos with no labels, use --source {shlex.quote(f'photos={source.path}')}"
    return advice


def list_source(source: SourceConfig, advice: str = "") -> Listing:
    return KINDS[source.kind].list_photos(source, find_files(source, advice))


def source_warnings(listing: Listing) -> Iterator[str]:
    """Say what a source's folder holds that its kind does not read."""
    source = listing.source
    if source.kind in _PUBLISHED or not source.path.is_dir() or source.photos:
        return
    if source.kind == "photos" and (kinds := readable_kinds(source)):
        yield f"{source.path} has labels, which `photos` does not use. The kind `{kinds[0]}` reads them."
    if source.kind == "masks" and readable_kinds(source, ["labels"]):
        yield f"{source.path} has a list of classes. The kind `labels` makes a named target of each class."
    read = {path for photo in listing.photos for path in (*photo.folders, photo.labels_path)}
    if left := [each for each in survey(source.path) if each.holds_photos and each.path not in read]:
        names = listed([f"{folder}/ ({len(folder.images):,})" for folder in left])
        yield f"The source '{source.name}' leaves out the images in {names}."


def credit_for(listing: Listing) -> Credit:
    """A file in COCO's format is credited to COCO only if its photos are COCO's."""
    source = listing.source
    credit = _PUBLISHED.get(source.kind)
    if credit is None or (source.kind == "coco" and all(photo.coco_id is None for photo in listing.photos)):
        made = f" (objects listed by the writer, and masked by {source.labeller})"
        credit = Credit(source.name, source.name + made * (source.kind == "photos"), NOT_STATED, "", "")
    return replace(
        credit,
        source=source.name,
        license=source.license or credit.license,
        citation=source.citation or credit.citation,
    )
