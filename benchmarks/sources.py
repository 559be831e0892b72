"""Reading an LVIS file, side by side with the `lvis` package: `python -m benchmarks.sources SAMPLE.json`.

The sample, a real LVIS file, is repeated up to each size. Each reader runs in a process of its own, which
reads and indexes the file, and then makes every mask of the same photos. Their masks must be identical.
"""

import argparse
import hashlib
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import cycle
from pathlib import Path

LVIS_TRAIN_ANNOTATIONS = 1_300_000

Masks = Callable[[int], Iterator[bytes]]
"""The RLE of each annotation of one photo in so many."""


def write_repeated(sample: Path, path: Path, size: int) -> int:
    """Write a file of about `size` annotations, and return its number of photos."""
    content = json.loads(sample.read_text())
    shapes = defaultdict(list)
    for annotation in content.pop("annotations"):
        rest = {key: value for key, value in annotation.items() if key not in ("id", "image_id")}
        shapes[annotation["image_id"]].append(json.dumps(rest)[1:])
    images, written = [], 0
    with path.open("w") as file:
        file.write('{"annotations": [')
        for id, image in enumerate(cycle(content["images"])):
            if written >= size:
                break
            images.append(
                image | {"id": id, "coco_url": f"http://images.cocodataset.org/train2017/{id:012}.jpg"}
            )
            for shape in shapes[image["id"]]:
                file.write(f'{", " if written else ""}{{"id": {written + 1}, "image_id": {id}, {shape}')
                written += 1
        file.write(f"], {json.dumps(content | {'images': images})[1:]}")
    return len(images)


def ocsod_reader() -> Callable[[Path], Masks]:
    from ocsod.schemas.config.sources import SourceConfig
    from ocsod.schemas.errors import ItemError
    from ocsod.tasks.ingest.listing import Listing, Region
    from ocsod.tasks.ingest.shapes import ObjectLabels
    from ocsod.tasks.ingest.sources import list_source

    def masks(listing: Listing, every: int) -> Iterator[bytes]:
        for photo in listing.photos[::every]:
            assert isinstance(photo.labels, ObjectLabels)
            for region in photo.labels.regions():
                assert isinstance(region, Region)
                with suppress(ItemError):
                    yield region.rasterize().counts.encode()

    return lambda path: partial(masks, list_source(SourceConfig(kind="lvis", path=path, name="lvis")))


def lvis_reader() -> Callable[[Path], Masks]:
    from lvis import LVIS  # type: ignore[import-untyped]
    from pycocotools.mask import area

    def masks(dataset: LVIS, every: int) -> Iterator[bytes]:
        for image_id in dataset.get_img_ids()[::every]:
            for annotation in dataset.img_ann_map[image_id]:
                if area(mask := dataset.ann_to_rle(annotation)):
                    yield mask["counts"]

    return lambda path: partial(masks, LVIS(str(path)))


READERS = {"ocsod": ocsod_reader, "lvis": lvis_reader}


def measure(reader: str, path: Path, every: int) -> tuple[list[list[float]], str]:
    """Seconds, CPU seconds and peak GB after the index and after the masks. Imports count as memory only."""
    index, checksum = READERS[reader](), hashlib.sha256()
    started, cpu = time.perf_counter(), time.process_time()

    def so_far() -> list[float]:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return [time.perf_counter() - started, time.process_time() - cpu, peak / 1e9]

    masks = index(path)
    indexed = so_far()
    for counts in masks(every):
        checksum.update(counts)
    return [indexed, so_far()], checksum.hexdigest()


def compare(path: Path, every: int) -> Iterator[str]:
    command = [sys.executable, "-m", "benchmarks.sources", str(path), "--every", str(every), "--measure"]
    (ours, our_masks), (theirs, their_masks) = (
        json.loads(subprocess.check_output([*command, reader])) for reader in READERS
    )
    if our_masks != their_masks:
        sys.exit("The two readers made different masks.")
    for figures in zip(ours, theirs, strict=True):
        yield " | ".join(f"{a:,.2f} | {b:,.2f} | {b / a:.1f}x" for a, b in zip(*figures, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sample", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[LVIS_TRAIN_ANNOTATIONS], help="annotations")
    parser.add_argument("--every", type=int, default=10, help="make the masks of one photo in this many")
    parser.add_argument("--measure", choices=READERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(options.measure, options.sample, options.every)))
        return
    print("| Annotations | MB | Work | Seconds | lvis | | CPU seconds | lvis | | Peak GB | lvis | |")
    print("|---" * 12 + "|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lvis_v1_train.json")
        for size in options.sizes:
            photos = write_repeated(options.sample, path, size)
            works = (
                "Read and index",
                f"And mask {len(range(0, photos, options.every)):,} of {photos:,} photos",
            )
            for work, figures in zip(works, compare(path, options.every), strict=True):
                print(f"| {size:,} | {path.stat().st_size / 1e6:,.0f} | {work} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
