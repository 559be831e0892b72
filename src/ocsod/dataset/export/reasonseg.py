"""LISA's ReasonSeg: for each pair, a photo beside a JSON file of its instruction and polygons."""

import json
import shutil
from collections import defaultdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from ocsod.core.images.masks import read_mask
from ocsod.dataset.answers import reasoning_of, without_control_tokens
from ocsod.dataset.export.job import ExportJob, upright_jpeg, write_once, write_photo
from ocsod.dataset.reading import Row, Sample
from ocsod.schemas.geometry import Bitmap

Ring = NDArray[np.int32]
"""Points as x, y, through the centres of the mask's own edge pixels."""


def write(job: ExportJob) -> None:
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


def _pair(folder: Path, photos: Path, sample: Sample) -> Row:
    """LISA opens its JSON in the machine's own encoding, so it is written as ASCII."""
    row = sample.row
    shapes = [
        {"label": "target", "shape_type": "polygon", "points": points}
        for points in polygons(read_mask(row["mask"]))
    ]
    text, link = without_control_tokens(row["instruction"]), folder / f"{row['id']}.jpg"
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


def polygons(bitmap: Bitmap) -> list[list[list[int]]]:
    """Return a polygon for each separate piece. OpenCV paints them back to the same pixels and holes."""
    lines, tree = cv2.findContours(bitmap.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    within = defaultdict(list)
    for number, line in enumerate(lines):
        within[tree[0, number, 3]].append((number, np.asarray(line[:, 0], np.int32)))
    pieces = (_bridged(ring, [hole for _, hole in within[number]], bitmap) for number, ring in within[-1])
    return [_corners(piece).tolist() for piece in pieces]


def _bridged(outline: Ring, holes: list[Ring], bitmap: Bitmap) -> Ring:
    """Return the outline, with a detour around each hole.

    A detour leaves from the edge straight above its hole, and returns the same way. That way lies within
    the mask, so painting it adds nothing. The edge may be that of a higher hole, so the lowest go first.
    """
    if not holes:
        return outline
    detours: dict[tuple[int, int], list[list[int]]] = {}

    def walked(ring: Ring) -> list[list[int]]:
        return [point for x, y in ring.tolist() for point in ([x, y], *detours.pop((x, y), ()))]

    for hole in sorted(holes, key=lambda ring: -ring[:, 1].min()):
        hole = np.roll(hole, -int(hole[:, 1].argmin()), axis=0)
        x, y = hole[0].tolist()
        top = int(np.flatnonzero(~bitmap[:y, x]).max(initial=-1)) + 1
        around = [*walked(hole), [x, y], [x, top]]
        detours.setdefault((x, top), []).extend(around)
    return np.array(walked(outline), np.int32)


def _corners(ring: Ring) -> Ring:
    """Leave out the points in the middle of a straight run."""
    steps = np.sign(np.roll(ring, -1, axis=0) - ring)
    turns = (steps != np.roll(steps, 1, axis=0)).any(axis=1)
    return ring[turns] if turns.any() else ring
