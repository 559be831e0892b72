"""Fixation files and maps to test with."""

import json

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

SIZE = 80, 60


def contrast_map(photo_file):
    """A crude model that anyone can rebuild: the blurred distance from the photo's mean grey."""
    grey = np.asarray(Image.open(photo_file), float).mean(axis=2)
    return gaussian_filter(abs(grey - grey.mean()), 20) + 1


def viewed(photos=4, subjects=3, each=6, size=SIZE):
    """Rows of photo, subject, x and y. Each photo draws gaze to a spot of its own, and a little elsewhere."""
    random, rows = np.random.default_rng(0), []
    for photo in range(photos):
        spot = random.uniform(0.25, 0.75, 2)
        for subject in range(subjects):
            for _ in range(each):
                place = random.normal(spot, 0.06) if random.random() < 0.8 else random.random(2)
                rows.append((f"p{photo}", subject, *(place.clip(0, 0.99) * size).round(1).tolist()))
    return rows


def write_csv(path, rows, header="image,subject,x,y", size=SIZE):
    if size:
        header, rows = f"{header},width,height", [(*row, *size) for row in rows]
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return path


def write_freeview(path, rows, sizes, splits=None):
    """Takes positions on photos of `sizes` to COCO-FreeView's display, behind a forced first fixation."""
    scanpaths = {}
    for stem, subject, x, y in rows:
        width, height = sizes[stem]
        scale = min(1680 / width, 1050 / height)
        start = {"name": f"{stem}.jpg", "subject": subject, "split": (splits or {}).get(stem, "train")}
        scanpath = scanpaths.setdefault((stem, subject), start | {"X": [840.0], "Y": [525.0]})
        scanpath["X"].append(x * scale + (1680 - scale * width) / 2)
        scanpath["Y"].append(y * scale + (1050 - scale * height) / 2)
    rest = {"condition": "freeview", "correct": 1, "fixOnTarget": False}
    records = [
        each | rest | {"T": [200] * len(each["X"]), "length": len(each["X"])} for each in scanpaths.values()
    ]
    path.write_text(json.dumps(records))
    return path


def write_maps(folder, maps):
    folder.mkdir(parents=True, exist_ok=True)
    for stem, values in maps.items():
        np.save(folder / f"{stem}.npy", values)
    return folder


def smooth_maps(stems, size=SIZE):
    random = np.random.default_rng(1)
    return {stem: gaussian_filter(random.random(size[::-1]), 3) ** 8 for stem in stems}
