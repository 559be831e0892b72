"""COCO JSON. Each target is an annotation, and the list `pairs` holds the instructions."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from pathlib import Path
from tempfile import TemporaryFile

from ocsod.core.images.files import PackedFile
from ocsod.core.images.masks import read_mask
from ocsod.dataset.export.job import ExportJob, described, write_photo
from ocsod.dataset.reading import Row, Sample
from ocsod.schemas.geometry import Mask

_LISTS = "licenses", "categories", "images", "annotations", "pairs"


def write(job: ExportJob) -> None:
    # The names come from the whole release, so that a category has one id in every export of it.
    names = sorted({_category(row) for row in job.release.rows(columns=["object_name"])})
    categories = {name: id for id, name in enumerate(names, 1)}
    for split in job.splits:
        info = {"description": f"The {split} split of the ocsod release {job.release.digest}"}
        with _lists(job.folder / "annotations" / f"{split}.json", info) as add:
            for name, id in categories.items():
                add("categories", {"id": id, "name": name, "supercategory": ""})
            _list_pairs(job.convert(split, partial(_pair, job.folder / split)), categories, add)


def _category(row: Row) -> str:
    return str(row["object_name"] or "salient object")


def _pair(folder: Path, sample: Sample) -> tuple[Row, Mask]:
    mask = _encoded_mask(sample.row["mask"])
    write_photo(sample.row, folder)
    return described(sample.row), mask


@lru_cache(maxsize=256)
def _encoded_mask(mask: PackedFile) -> Mask:
    return Mask.from_bitmap(read_mask(mask))


def _list_pairs(
    pairs: Iterator[tuple[Row, Mask]], categories: dict[str, int], add: Callable[[str, Row], None]
) -> None:
    licenses: dict[str, int] = {}
    images: dict[str, int] = {}
    annotations: dict[tuple[int, int, str], int] = {}
    for row, mask in pairs:
        if (license := row["license"]) not in licenses:
            add("licenses", {"id": licenses.setdefault(license, len(licenses) + 1), "name": license})
        if (photo := row["image_id"]) not in images:
            image = {"file_name": f"{photo}.jpg", "width": mask.width, "height": mask.height}
            add(
                "images",
                {"id": images.setdefault(photo, len(images) + 1), **image, "license": licenses[license]},
            )
        place = {"image_id": images[photo], "category_id": categories[_category(row)]}
        if (target := (place["image_id"], place["category_id"], mask.digest)) not in annotations:
            box = mask.box
            shape = {
                "segmentation": mask.as_rle,
                "bbox": [*box[:2], box.width, box.height],
                "area": mask.area,
            }
            id = annotations[target] = len(annotations) + 1
            add("annotations", {"id": id, **place, **shape, "iscrowd": 0})
        add("pairs", row | place | {"annotation_id": annotations[target]})


@contextmanager
def _lists(path: Path, info: Row) -> Iterator[Callable[[str, Row], None]]:
    """Yield a function that adds to any of the file's lists, which wait on disk and not in memory.

    The file is ASCII, as pycocotools opens it in the machine's own encoding.
    """
    path.parent.mkdir(exist_ok=True)
    with ExitStack() as stack, path.open("wb") as file:
        parts = {name: stack.enter_context(TemporaryFile(dir=path.parent)) for name in _LISTS}

        def add(name: str, item: Row) -> None:
            parts[name].write(b"," * bool(parts[name].tell()) + b"\n" + json.dumps(item).encode())

        yield add
        file.write(f'{{"info": {json.dumps(info)}'.encode())
        for name, part in parts.items():
            file.write(f',\n"{name}": ['.encode())
            part.seek(0)
            shutil.copyfileobj(part, file)
            file.write(b"]")
        file.write(b"}\n")
