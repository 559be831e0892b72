"""The agent's accuracy and cost, apart from its language model.

    python -m benchmarks.agent real LVIS.json PHOTOS [--photos 12] [--segmenter NAME]
    python -m benchmarks.agent scale [--photos 40 400]

`real` has real photos, a real SAM 2, and a scripted model whose first box is wrong and whose second is true.
The reference is transformers' own SAM 2 pipeline on the true boxes, with one pass a photo: the agent should
reach its IoU, in about its time however many rounds and instructions a photo has.

`scale` has no SAM 2 and an instant model, and so times all the rest, at two sizes.
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from pycocotools import mask as rle

from ocsod.agent.masking import Masker
from ocsod.core.images.files import read_photo
from ocsod.core.progress import silent
from ocsod.evaluate.agent.evaluation import evaluate
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Pair
from tests.support.agent import BoxFiller, Oracle, bbox
from tests.support.datasets import bitmap, photo, save
from tests.support.endpoint import Endpoint
from tests.support.releases import pair_of, write_release

TARGETS = 3
MIN_AREA = 0.005


def lvis_pairs(annotations: Path, folder: Path, photos: int) -> list[Pair]:
    """Of non-square photos, each with three objects, which take turns in the two driven modes."""
    content, by_photo, pairs = json.loads(annotations.read_bytes()), defaultdict(list), []
    names = {category["id"]: category["name"].replace("_", " ") for category in content["categories"]}
    for annotation in content["annotations"]:
        by_photo[annotation["image_id"]].append(annotation)
    for image in content["images"]:
        height, width = image["height"], image["width"]
        large = [each for each in by_photo[image["id"]] if each["area"] > MIN_AREA * height * width]
        if height != width and len(large) >= TARGETS and len(pairs) < photos * TARGETS:
            file = folder / image["coco_url"].rpartition("/")[2]
            for index, each in enumerate(large[:TARGETS]):
                mask = Mask.from_rle(rle.merge(rle.frPyObjects(each["segmentation"], height, width)))
                name, mode = names[each["category_id"]], ("intent", "preference")[index % 2]
                pairs.append(pair_of(file, mask.bitmap(), mode, f"{name} ({each['id']})", name=name))
    return pairs


@contextmanager
def scripted(folder: Path, oracle: Oracle, **agent: object) -> Iterator[dict[str, object]]:
    """The settings of an evaluation in `folder`."""
    with Endpoint(oracle) as server:
        model = {"name": "scripted", "endpoints": [server.url]}
        evaluation = {"release": folder / "release", "out": folder / "scores"}
        yield {"agent": {"model": model, "evaluation": evaluation, **agent}}


def reference_iou(pairs: Sequence[Pair], name: str) -> float:
    import torch
    from transformers import Sam2Model, Sam2Processor

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model, processor = Sam2Model.from_pretrained(name).to(device), Sam2Processor.from_pretrained(name)
    truths, ious = defaultdict(list), []
    for pair in pairs:
        truths[pair.photo.path].append(pair.target.mask)
    for path, masks in truths.items():
        boxes = [[list(mask.box) for mask in masks]]
        inputs = processor(images=read_photo(path).copy(), input_boxes=boxes, return_tensors="pt").to(device)
        with torch.inference_mode():
            logits = model(**inputs, multimask_output=False).pred_masks.cpu()
        (found,) = processor.post_process_masks(logits, inputs["original_sizes"])
        ious += [Mask.from_bitmap(each[0].numpy()).iou(mask) for each, mask in zip(found, masks, strict=True)]
    return float(np.mean(ious))


def real(arguments: argparse.Namespace, folder: Path) -> None:
    import ocsod.segment.sam2  # noqa: F401  # So that neither side pays for importing torch.

    pairs = lvis_pairs(arguments.annotations, arguments.folder, arguments.photos)
    write_release(folder / "release", pairs)
    truths = {p.text: [bbox(p.target.mask.box, (p.photo.width, p.photo.height))] for p in pairs}
    with scripted(folder, Oracle(truths, errs=True), segmenter=arguments.segmenter) as settings:
        start = time.process_time()
        figures = evaluate(None, settings, silent).figures
    middle = time.process_time()
    reference = reference_iou(pairs, arguments.segmenter)
    seconds = middle - start, time.process_time() - middle
    print(f"{len(pairs) // TARGETS} photos, {len(pairs)} pairs, {figures['calls']} model calls")
    print("agent      gIoU", *(f"{figures[f'k{k}.giou']:.4f} (k={k})" for k in (1, 2, 3)), end="")
    print(f", {seconds[0]:.1f} CPU-seconds\nreference  gIoU {reference:.4f}, {seconds[1]:.1f} CPU-seconds")


def scale(arguments: argparse.Namespace, folder: Path) -> None:
    size, box = (640, 480), (200, 120, 440, 360)
    for photos in arguments.photos:
        run = folder / str(photos)
        files = (save(photo(seed, [box], size), run / f"{seed}.jpg") for seed in range(photos))
        asked = [("free_viewing", ""), ("preference", "A cook"), *(("intent", f"Task {n}") for n in range(3))]
        pairs = [pair_of(file, bitmap(box, size=size), *each) for file in files for each in asked]
        write_release(run / "release", pairs)
        with scripted(run, Oracle({"": [bbox(box, size)]}, errs=True)) as settings:
            for name in ("first run", "rerun"):
                with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                    seconds, peak = fresh.submit(_cost, settings).result()
                each = 1000 * seconds / len(pairs)
                print(f"{len(pairs):7,} pairs, {name:9}: {each:5.1f} CPU-ms a pair, {peak} MB")


def _cost(settings: dict[str, object]) -> tuple[float, int]:
    cv2.setNumThreads(0)
    start = time.process_time()
    with patch.object(Masker, "_load", BoxFiller().load), patch.object(Masker, "check"):
        assert evaluate(None, settings, silent).figures["giou"] > 0.99
    # Unlike `ru_maxrss`, this leaves out what the parent held when it started this process.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return time.process_time() - start, int(peak) >> 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the release and results")
    parts = parser.add_subparsers(required=True)
    (part := parts.add_parser("real")).set_defaults(run=real)
    part.add_argument("annotations", type=Path)
    part.add_argument("folder", type=Path)
    part.add_argument("--photos", type=int, default=12)
    part.add_argument("--segmenter", default="facebook/sam2.1-hiera-tiny")
    (part := parts.add_parser("scale")).set_defaults(run=scale)
    part.add_argument("--photos", type=int, nargs="+", default=[40, 400])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        arguments.run(arguments, arguments.keep or Path(folder))


if __name__ == "__main__":
    main()
