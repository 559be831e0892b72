"""Sources of any size, made of altered copies of the real DUTS and LVIS samples.

Each copy is shaded by its own random pattern. So it differs in its bytes and in its look, and neither the
reply store nor the search for duplicates saves any work. Its masks are the original's.
"""

import json
import math
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from ocsod.core.concurrency import Threads
from ocsod.core.images.folders import list_images

SALIENCY_SHARE = 0.21
TARGETS = 15
"""The most on one photo, as in configs/paper.toml. With that share of DUTS, a photo has 2.8 on average."""


def paper_sources(data: Path, folder: Path, photos: int, megapixels: int = 0) -> list[dict[str, str]]:
    """The config's tables for that many photos. They are made once, and kept in `folder`.

    With `megapixels`, the photos and their labels are enlarged to that size.
    """
    root = folder.resolve() / (f"sources-{photos}-{megapixels}mp" if megapixels else f"sources-{photos}")
    if not (root / "lvis/lvis_v1_train.json").is_file():
        salient = round(photos * SALIENCY_SHARE)
        _copy_duts(data / "DUTS/DUTS-TR", root / "duts/DUTS-TR", salient, megapixels)
        _copy_lvis(data / "LVIS", root / "lvis", photos - salient, megapixels)
    return [{"kind": kind, "path": str(root / kind)} for kind in ("duts", "lvis")]


def _copy_duts(original: Path, folder: Path, count: int, megapixels: int) -> None:
    photos = list_images(original / "DUTS-TR-Image")
    for name in ("DUTS-TR-Image", "DUTS-TR-Mask"):
        (folder / name).mkdir(parents=True, exist_ok=True)

    def copy(number: int) -> None:
        photo = photos[number % len(photos)]
        size = _shade(photo, folder / f"DUTS-TR-Image/{number}.jpg", (0, number), megapixels)
        mask = cv2.imread(str(original / f"DUTS-TR-Mask/{photo.stem}.png"), cv2.IMREAD_UNCHANGED)
        cv2.imwrite(str(folder / f"DUTS-TR-Mask/{number}.png"), cv2.resize(mask, size))

    list(Threads().map(copy, range(count)))


def _copy_lvis(original: Path, folder: Path, count: int, megapixels: int) -> None:
    lvis = json.loads((original / "lvis_v1_val.json").read_bytes())
    of_image = defaultdict(list)
    for annotation in lvis["annotations"]:
        of_image[annotation["image_id"]].append(annotation)
    originals = [image for image in lvis["images"] if of_image[image["id"]]]
    (folder / "train2017").mkdir(parents=True, exist_ok=True)

    def copy(number: int) -> tuple[dict, list[dict]]:
        image, name = originals[number % len(originals)], f"train2017/{number:012}.jpg"
        photo = original / f"val2017/{image['id']:012}.jpg"
        width, height = _shade(photo, folder / name, (1, number), megapixels)
        scaled = (_scaled(annotation, width / image["width"]) for annotation in of_image[image["id"]])
        annotations, url = enumerate(scaled, number * 1000), f"http://images.cocodataset.org/{name}"
        return (
            image | {"id": number, "width": width, "height": height, "coco_url": url},
            [annotation | {"id": id, "image_id": number} for id, annotation in annotations],
        )

    copies = list(Threads().map(copy, range(1, count + 1)))
    lvis["images"] = [image for image, _ in copies]
    lvis["annotations"] = [annotation for _, annotations in copies for annotation in annotations]
    (folder / "lvis_v1_train.json").write_text(json.dumps(lvis))


def _scaled(annotation: dict, scale: float) -> dict:
    return annotation | {
        "bbox": [value * scale for value in annotation["bbox"]],
        "segmentation": [[round(value * scale, 2) for value in ring] for ring in annotation["segmentation"]],
    }


def _shade(photo: Path, copy: Path, seed: tuple[int, int], megapixels: int) -> tuple[int, int]:
    """Return the copy's width and height."""
    pixels, chance = cv2.imread(str(photo)), np.random.default_rng(seed)
    shade = cv2.resize(cv2.merge([chance.integers(0, 256, (16, 16), np.uint8)] * 3), pixels.shape[1::-1])
    # At this quality, a copy's file is about as large as the original's.
    quality = 99 if photo.stat().st_size > pixels.size // 10 else 85
    pixels = cv2.addWeighted(pixels, 0.7, shade, 0.3, 0)
    if megapixels:
        scale = math.sqrt(megapixels * 1e6 / pixels[..., 0].size)
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale)
        # Noise makes the file as large as a camera's, and as slow to decode: about 7 MB at 24 megapixels.
        pixels, quality = (
            cv2.add(pixels, cv2.merge([chance.integers(0, 12, pixels.shape[:2], np.uint8)] * 3)),
            93,
        )
    cv2.imwrite(str(copy), pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return pixels.shape[1], pixels.shape[0]
