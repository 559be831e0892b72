"""Whether the same photos give the same targets in every form that a tool can export.

    python -m benchmarks.forms COCO_FOLDER yolo=EXPORT labels=EXPORT ...

Export the COCO folder with an outside tool first. A box is compared with the box of COCO's mask. A class map
can give a pixel to only one object, so it is compared on the pixels that at most one class claims in COCO.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from ocsod.core.configuration import load_config
from ocsod.core.progress import silent
from ocsod.schemas.geometry import Mask
from ocsod.tasks.intake import SceneMaker

EVERYTHING = {"min_area": 0, "max_area": 1, "max_instances": 2000, "same_object_iou": 1}


def targets(kind, path, settings=None, **keys):
    """By the photo's stem and the target's name."""
    with tempfile.TemporaryDirectory() as workspace:
        source = {"kind": kind, "path": path, **keys}
        config = load_config(None, {"sources": [source], "workspace": workspace, "filter": settings or {}})
        scenes, _ = SceneMaker(config, silent, dry_run=True).make()
    return {(Path(scene.photo.path).stem, each.name): each for scene in scenes for each in scene.targets}


def iou(truth, found, counted):
    if found.boxed:
        size = truth.mask.width, truth.mask.height
        one, other = (Mask.from_boxes([mask.box for mask in each.masks], *size) for each in (truth, found))
        return one.iou(other)
    one, other = truth.mask.bitmap() & counted, found.mask.bitmap() & counted
    return (one & other).sum() / (one | other).sum() if (one | other).any() else np.nan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coco")
    parser.add_argument("exports", nargs="+", metavar="KIND=PATH")
    arguments = parser.parse_args()
    truths, claims = targets("coco", arguments.coco), defaultdict(int)
    for (stem, _), target in targets("coco", arguments.coco, EVERYTHING, iscrowd="mask").items():
        claims[stem] += target.mask.bitmap().astype(np.uint8)
    print(f"| Export | Of {len(truths)} targets | Others | Mean IoU | At .95 or more | Lowest |")
    print("|---|--:|--:|--:|--:|--:|")
    for export in arguments.exports:
        kind, _, path = export.partition("=")
        found = targets(kind, path)
        shared = truths.keys() & found.keys()
        ious = np.array(
            [iou(truths[key], found[key], kind != "labels" or claims[key[0]] < 2) for key in shared]
        )
        ious = ious[~np.isnan(ious)]
        print(
            f"| {kind}={Path(path).name} | {len(shared)} | {len(found) - len(shared)} | {ious.mean():.3f} | "
            f"{(ious >= 0.95).sum()} of {len(ious)} | {ious.min():.2f} |"
        )


if __name__ == "__main__":
    main()
