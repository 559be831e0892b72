"""Speed and IoU of the three pseudo-label methods, side by side.

    python -m benchmarks.pseudolabels --data DIR [--photos N] [--sets ...] [--methods ...] [--workers N]

The first table times the whole command. The second times each method from file to label, once it is loaded.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeVar

import cv2
from pycocotools import mask as rle

from ocsod.core.environment import turn_telemetry_off
from ocsod.core.images.encoding import png_bytes
from ocsod.core.images.files import read_photo
from ocsod.core.images.folders import list_images
from ocsod.core.images.masks import read_mask
from ocsod.schemas.config.pseudolabels import Method, PseudoLabelConfig
from ocsod.schemas.config.sources import FilterConfig
from ocsod.schemas.geometry import Box, Mask
from ocsod.schemas.records import PseudoLabel
from ocsod.segment.boxes import boxes_from_mask, resized
from ocsod.segment.cutouts import Labeller
from ocsod.segment.methods import label_pixels, load_labeller
from ocsod.tasks.pseudolabels.scoring import quality

T = TypeVar("T")

FOLDERS = {
    "duts-tr": ("DUTS/DUTS-TR/DUTS-TR-Image", "DUTS/DUTS-TR/DUTS-TR-Mask"),
    "duts-te": ("DUTS/DUTS-TE/DUTS-TE-Image", "DUTS/DUTS-TE/DUTS-TE-Mask"),
    "ecssd": ("ECSSD/images", "ECSSD/ground_truth_mask"),
}
SETS = [*FOLDERS, "lvis"]
METHODS = ["opencv", "grabcut", "sam2"]
OBJECTS_A_PHOTO = 3


class Case(NamedTuple):
    photo: Path
    groups: list[tuple[Box, ...]]
    truths: list[Mask]


def evenly(items: Sequence[T], count: int) -> list[T]:
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def salient_cases(data: Path, name: str, count: int) -> Iterator[Case]:
    photos, masks = (data / folder for folder in FOLDERS[name])
    for photo in evenly(list_images(photos), count):
        if (truth := read_mask(masks / f"{photo.stem}.png")).any():
            yield Case(photo, [boxes_from_mask(truth)], [Mask.from_bitmap(truth)])


def lvis_cases(data: Path, count: int) -> Iterator[Case]:
    """One label for each object that is large enough for a build, as for a source that has only boxes."""
    lvis = json.loads((data / "LVIS/lvis_v1_val.json").read_bytes())
    shapes = defaultdict(list)
    for annotation in lvis["annotations"]:
        shapes[annotation["image_id"]].append(annotation["segmentation"])
    photos = {path.name: path for path in list_images(data / "LVIS/val2017")}
    images = [image for image in lvis["images"] if Path(image["coco_url"]).name in photos]
    for image in evenly(images, count):
        size = image["height"], image["width"]
        masks = [Mask.from_rle(rle.merge(rle.frPyObjects(shape, *size))) for shape in shapes[image["id"]]]
        large = [mask for mask in masks if mask.area_ratio >= FilterConfig().min_area]
        if truths := evenly(large, OBJECTS_A_PHOTO):
            yield Case(photos[Path(image["coco_url"]).name], [(mask.box,) for mask in truths], truths)


def measure(cases: list[Case], method: Method, labeller: Labeller, workers: int) -> dict[str, float]:
    def label(case: Case) -> tuple[PseudoLabel, ...]:
        return label_pixels(read_photo(case.photo), case.groups, method, labeller)

    label(cases[0])
    wall, cpu = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(workers) as pool:
        labels = [label for photo in pool.map(label, cases) for label in photo]
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    truths = [truth for case in cases for truth in case.truths]
    ious = [label.mask.iou(truth) for label, truth in zip(labels, truths, strict=True)]
    confidences = [label.confidence for label in labels]
    scores = quality(confidences, ious)
    return {
        "labels": len(labels),
        "IoU": scores.mean_iou,
        "wall ms": 1000 * wall / len(cases),
        "CPU ms": 1000 * cpu / len(cases),
        "confidence": fmean(confidences),
        "Spearman": scores.confidence_correlation or float("nan"),
        "top half": scores.confident_half_iou,
        "flagged": fmean(bool(label.flags) for label in labels),
    }


def compare_methods(options: argparse.Namespace) -> None:
    config = PseudoLabelConfig(sam2_model=options.sam2_model)
    labellers = {method: load_labeller(method, config) for method in options.methods}
    print(f"Times are for one photo, with {options.workers} worker(s). Speed-up is in CPU time, over opencv.")
    for number, name in enumerate(options.sets):
        count = options.photos
        cases = [
            *(lvis_cases(options.data, count) if name == "lvis" else salient_cases(options.data, name, count))
        ]
        reference = float("nan")
        for method, labeller in labellers.items():
            some = evenly(cases, options.sam2_photos or count) if method == "sam2" else cases
            row = measure(some, method, labeller, options.workers)
            reference = row["CPU ms"] if method == "opencv" else reference
            row["speed-up"] = reference / row["CPU ms"]
            if number == 0 and method == options.methods[0]:
                print(f"{'':16}", *(f"{column:>10}" for column in row))
            cells = (f"{value:10.3f}" if value < 1 else f"{value:10.4g}" for value in row.values())
            print(f"{name:8}{method:8}", *cells, flush=True)


def run_command(title: str, photos: Path, masks: Path, out: Path, *flags: object) -> float:
    arguments = ["pseudolabel", photos, "--boxes-from-masks", masks, "--out", out, "--json", *flags]
    command = [sys.executable, "-m", "ocsod", *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        printed = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"This failed: {' '.join(command)}")
    figures = json.loads(printed)
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    row = f"{figures['labelled']:8}{seconds:10.2f}{megabytes:10.0f}{figures['mean_iou']:10.3f}"
    print(f"{title:32}{row}", flush=True)
    return seconds


@contextmanager
def only_cores(count: int) -> Iterator[None]:
    """Where the system allows it, so that no thread beside the workers gets a core for free."""
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def time_command(options: argparse.Namespace, scratch: Path) -> None:
    name = next((name for name in options.sets if name in FOLDERS), "duts-te")
    photos, masks = (options.data / folder for folder in FOLDERS[name])
    print(f"{f'ocsod pseudolabel, {name}':32}{'photos':>8}{'seconds':>10}{'peak MB':>10}{'IoU':>10}")

    first = list_images(photos)[0]
    for size, folder in ((400, 300), scratch / "small"), ((6000, 4000), scratch / "large"):
        folder.mkdir()
        cv2.imwrite(str(folder / "photo.jpg"), cv2.resize(read_photo(first)[..., ::-1], size))
        truth = resized(read_mask(masks / f"{first.stem}.png"), size[::-1])
        (folder / "photo.png").write_bytes(png_bytes(truth))
    run_command("grabcut, compiling if need be", scratch / "small", scratch / "small", scratch / "first")
    for method in options.methods:
        flags = "--method", method, "--sam2-model", options.sam2_model
        run_command(
            f"{method}, 24 megapixels", scratch / "large", scratch / "large", scratch / method, *flags
        )

    times = []
    for cores in options.scaling:
        with only_cores(cores):
            out = scratch / str(cores)
            times.append(run_command(f"grabcut, {cores} core(s)", photos, masks, out, "--workers", cores))
    run_command("the same again, all cached", photos, masks, out)
    for cores, seconds in zip(options.scaling[1:], times[1:], strict=True):
        print(f"{cores} cores are {times[0] / seconds:.2f} times as fast as {options.scaling[0]}.")
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    data = os.environ.get("OCSOD_TEST_DATA")
    parser.add_argument(
        "--data", type=Path, default=data, required=not data, help="holds DUTS/, ECSSD/, LVIS/"
    )
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--photos", type=int, default=100, help="evenly spaced, from each set")
    parser.add_argument(
        "--sam2-photos", type=int, help="fewer for sam2, which takes seconds a photo on a CPU"
    )
    parser.add_argument("--sam2-model", default=PseudoLabelConfig().sam2_model)
    parser.add_argument("--workers", type=int, default=1, help="for the second table")
    parser.add_argument(
        "--scaling", type=int, nargs="*", default=[1, 2], help="cores; none skips the first table"
    )
    options = parser.parse_args()
    turn_telemetry_off()
    cv2.setNumThreads(0)
    # This comes first: a child inherits its parent's peak memory, which torch would raise.
    if options.scaling:
        with TemporaryDirectory() as scratch:
            time_command(options, Path(scratch))
    compare_methods(options)


if __name__ == "__main__":
    main()
