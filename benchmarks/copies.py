"""Sources of any size, made of altered copies of the real DUTS and LVIS samples.

Each copy is shaded by its own random pattern. So it differs in its bytes and in its look, and neither the
reply store nor the search for duplicates saves any work. Its masks are the original's.
"""

import json
import shutil
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from ocsod.core.concurrency import Threads
from ocsod.core.images.folders import list_images

SALIENCY_SHARE = 0.21
TARGETS = 15
"""The most on one photo, as in configs/paper.toml. With that share of DUTS, a photo has 2.2 on average."""


def paper_sources(data: Path, folder: Path, photos: int) -> list[dict[str, str]]:
    """The config's tables for that many photos. They are made once, and kept in `folder`."""
    root = folder.resolve() / f"sources-{photos}"
    if not (root / "lvis/lvis_v1_train.json").is_file():
        salient = round(photos * SALIENCY_SHARE)
        _copy_duts(data / "DUTS/DUTS-TR", root / "duts/DUTS-TR", salient)
        _copy_lvis(data / "LVIS", root / "lvis", photos - salient)
    return [{"kind": kind, "path": str(root / kind)} for kind in ("duts", "lvis")]


def _copy_duts(original: Path, folder: Path, count: int) -> None:
    photos = list_images(original / "DUTS-TR-Image")
    for name in ("DUTS-TR-Image", "DUTS-TR-Mask"):
        (folder / name).mkdir(parents=True, exist_ok=True)

    def copy(number: int) -> None:
        photo = photos[number % len(photos)]
        _shade(photo, folder / f"DUTS-TR-Image/{number}.jpg", seed=(0, number))
        shutil.copyfile(original / f"DUTS-TR-Mask/{photo.stem}.png", folder / f"DUTS-TR-Mask/{number}.png")

    list(Threads().map(copy, range(count)))


def _copy_lvis(original: Path, folder: Path, count: int) -> None:
    lvis = json.loads((original / "lvis_v1_val.json").read_bytes())
    of_image = defaultdict(list)
    for annotation in lvis["annotations"]:
        of_image[annotation["image_id"]].append(annotation)
    originals = [image for image in lvis["images"] if of_image[image["id"]]]
    (folder / "train2017").mkdir(parents=True, exist_ok=True)

    def copy(number: int) -> tuple[dict, list[dict]]:
        image, name = originals[number % len(originals)], f"train2017/{number:012}.jpg"
        _shade(original / f"val2017/{image['id']:012}.jpg", folder / name, seed=(1, number))
        annotations = enumerate(of_image[image["id"]], number * 1000)
        return (
            image | {"id": number, "coco_url": f"http://images.cocodataset.org/{name}"},
            [annotation | {"id": id, "image_id": number} for id, annotation in annotations],
        )

    copies = list(Threads().map(copy, range(1, count + 1)))
    lvis["images"] = [image for image, _ in copies]
    lvis["annotations"] = [annotation for _, annotations in copies for annotation in annotations]
    (folder / "lvis_v1_train.json").write_text(json.dumps(lvis))


def _shade(photo: Path, copy: Path, seed: tuple[int, int]) -> None:
    pixels = cv2.imread(str(photo))
    pattern = np.random.default_rng(seed).integers(0, 256, (16, 16), np.uint8)
    shade = cv2.resize(cv2.merge([pattern] * 3), pixels.shape[1::-1])
    # At this quality, a copy's file is about as large as the original's.
    quality = 99 if photo.stat().st_size > pixels.size // 10 else 85
    cv2.imwrite(str(copy), cv2.addWeighted(pixels, 0.7, shade, 0.3, 0), [cv2.IMWRITE_JPEG_QUALITY, quality])
