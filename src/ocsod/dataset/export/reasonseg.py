"""LISA's ReasonSeg: for each pair, a photo beside a JSON file of its instruction and polygons."""

import json
import shutil
from functools import partial
from pathlib import Path

from ocsod.core.images.masks import read_mask
from ocsod.dataset.answers import inert, reasoning_of
from ocsod.dataset.examples import Case
from ocsod.dataset.export.job import Job, upright_jpeg, write_once, write_photo
from ocsod.dataset.export.polygons import polygons
from ocsod.dataset.reading import Row


def write(job: Job) -> None:
    root, photos = job.folder / "reason_seg" / "ReasonSeg", job.folder / "photos"
    for split in job.splits:
        folder = root / {"validation": "val"}.get(split, split)
        explanations = job.convert(split, partial(_pair, folder, photos))
        (root / "explanatory").mkdir(parents=True, exist_ok=True)
        with (root / "explanatory" / f"{folder.name}.json").open("w") as file:
            file.write("[")
            file.writelines(f"{',' * bool(n)}\n{json.dumps(each)}" for n, each in enumerate(explanations))
            file.write("]\n")
    shutil.rmtree(photos, ignore_errors=True)


def _pair(folder: Path, photos: Path, case: Case) -> Row:
    """LISA opens its JSON in the machine's own encoding, so it is written as ASCII."""
    row = case.row
    shapes = [
        {"label": "target", "shape_type": "polygon", "points": points}
        for points in polygons(read_mask(row["mask"]))
    ]
    text, link = inert(row["instruction"]), folder / f"{row['id']}.jpg"
    photo = write_photo(row, photos)
    write_once(
        link.with_suffix(".json"),
        json.dumps({"text": [text], "is_sentence": True, "shapes": shapes}).encode(),
    )
    try:
        link.hardlink_to(photo)
    except OSError:
        # exFAT and many mounted buckets have no links.
        write_once(link, upright_jpeg(row))
    return {"image": link.name, "json": f"{link.stem}.json", "query": text, "outputs": reasoning_of(row)}
