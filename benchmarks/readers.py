"""How the time to read a source's labels grows with its number of photos.

    python -m benchmarks.readers --photos 10000 100000

Each photo has three objects. The photos are empty files, since decoding them costs every kind the same.
They lie in clips of 100 that all have the same file names, which is the hardest case for matching names.
"""

import argparse
import io
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.records import Photo
from ocsod.tasks.ingest.listing import DecodeCache, OpenedPhoto
from ocsod.tasks.ingest.sources import list_source

WIDTH, HEIGHT = 64, 48
OBJECTS = {
    name: [(x, 5), (x + 15, 8), (x + 12, 40), (x + 2, 30), (x, 20)]
    for name, x in (("cup", 2), ("mug", 22), ("jug", 42))
}
FORMS = {
    "yolo": "yolo",
    "labelme": "labelme",
    "cvat": "cvat",
    "voc": "boxes",
    "labels": "labels",
    "photos": "photos",
}


def label_file(form):
    """Return the suffix and the content of one photo's labels."""
    if form == "yolo":
        rings = (" ".join(f"{x / WIDTH:.6f} {y / HEIGHT:.6f}" for x, y in ring) for ring in OBJECTS.values())
        return ".txt", "\n".join(f"{number} {ring}" for number, ring in enumerate(rings)).encode()
    if form == "labelme":
        shapes = [{"label": name, "points": ring} for name, ring in OBJECTS.items()]
        return ".json", json.dumps({"shapes": shapes, "imageWidth": WIDTH, "imageHeight": HEIGHT}).encode()
    if form == "voc":
        box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
        items = (
            f"<object><name>{n}</name>{box.format(*ring[0], *ring[2])}</object>"
            for n, ring in OBJECTS.items()
        )
        return ".xml", f"<annotation>{''.join(items)}</annotation>".encode()
    values, file = np.zeros((HEIGHT, WIDTH), np.uint8), io.BytesIO()
    for value, ((x0, y0), _, (x1, y1), *_) in enumerate(OBJECTS.values(), 1):
        values[y0:y1, x0:x1] = value
    Image.fromarray(values).save(file, "PNG")
    return ".png", file.getvalue()


def write_source(root, form, count):
    names = [f"clip{number // 100}/{number % 100:03}" for number in range(count)]
    files = {f"images/{name}.jpg": b"" for name in names}
    if form == "cvat":
        shapes = "".join(
            f'<polygon label="{name}" points="{";".join(f"{x},{y}" for x, y in ring)}"/>'
            for name, ring in OBJECTS.items()
        )
        images = (
            f'<image name="{name}.jpg" width="{WIDTH}" height="{HEIGHT}">{shapes}</image>' for name in names
        )
        files["annotations.xml"] = f"<annotations>{''.join(images)}</annotations>".encode()
    elif form != "photos":
        suffix, content = label_file(form)
        files |= {f"labels/{name}{suffix}": content for name in names}
        files["classes.txt"] = "\n".join(["background"] * (form == "labels") + list(OBJECTS)).encode()
    for folder in {(root / name).parent for name in files}:
        folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (root / name).write_bytes(content)


def measure(form, count):
    """Return the CPU seconds to list the source, and to make all its masks."""
    with tempfile.TemporaryDirectory() as scratch, DecodeCache(Path(scratch, "cache")) as cache:
        write_source(root := Path(scratch, "source"), form, count)
        start = time.process_time()
        listing = list_source(SourceConfig(kind=FORMS[form], name=form, path=root))
        listed, masks = time.process_time(), 0
        for each in listing.photos:
            file = each.find_file()
            opened = OpenedPhoto(each, file, Photo(each.id, str(file), WIDTH, HEIGHT), 1, b"")
            masks += sum(
                bool(region.rasterize().area) for region in each.labels.attach(opened, cache).regions()
            )
        assert (len(listing.photos), masks) == (count, 0 if form == "photos" else 3 * count)
        return listed - start, time.process_time() - listed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    arguments = parser.parse_args()
    print("| Form | Photos | List, CPU s | Every mask, CPU s |\n|---|--:|--:|--:|")
    for form in arguments.forms:
        for count in arguments.photos:
            print("| {} | {:,} | {:.1f} | {:.1f} |".format(form, count, *measure(form, count)), flush=True)


if __name__ == "__main__":
    main()
