"""`Release.pairs` beside `load_dataset`, in a shuffled DataLoader: `python -m benchmarks.reading PHOTOS`.

PHOTOS is a release, or a folder of photos from which one is written, with five pairs a photo. Each reader
runs in a new process with an empty cache, and turns every photo and mask into an array. The clock starts
after torch is imported, and includes the reader's own import.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

OBSERVERS = [("free_viewing", ""), ("preference", "A keen photographer")]
OBSERVERS += [("intent", f"I want a closer look at thing {number}") for number in range(3)]


def write_copies(source: Path, folder: Path, photos: int) -> Path:
    """Each round through the folder shifts its photos by one more pixel, so that no two files are alike."""
    import cv2
    from PIL import Image

    from ocsod.core.images.files import read_photo
    from tests.support.releases import pair_of, write_release

    files, pairs = sorted(source.glob("*.jpg")), []
    for number, file in enumerate(islice(cycle(files), photos)):
        copy, pixels = folder / f"{number}.jpg", read_photo(file)
        if shift := number // len(files):
            Image.fromarray(np.roll(pixels, shift, 1)).save(copy, qtables=Image.open(file).quantization)
        else:
            copy.write_bytes(file.read_bytes())
        height, width = pixels.shape[:2]
        disc = cv2.circle(np.zeros((height, width), np.uint8), (width // 2, height // 2), height // 5, 1, -1)
        pairs += [pair_of(copy, disc > 0, *observer, split="train") for observer in OBSERVERS]
    return write_release(folder / "release", pairs)


def decoded_bytes(rows: list[dict[str, Any]]) -> int:
    return sum(np.asarray(row["image"]).nbytes + np.asarray(row["mask"]).nbytes for row in rows)


def cpu_seconds() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def one_epoch(reader: str, release: str, workers: int) -> dict[str, float]:
    from torch.utils.data import DataLoader

    began, cpu = time.perf_counter(), cpu_seconds()
    if reader == "ocsod":
        import ocsod

        pairs = ocsod.Release(release).pairs("train")
    else:
        from datasets import load_dataset

        pairs = load_dataset(release, split="train")
    batches = iter(DataLoader(pairs, 16, shuffle=True, num_workers=workers, collate_fn=decoded_bytes))
    total, first = next(batches), time.perf_counter() - began
    total += sum(batches)
    return {
        "pairs": len(pairs),
        "decoded_gb": total / 1e9,
        "first_batch_s": first,
        "epoch_s": time.perf_counter() - began,
        "cpu_s": cpu_seconds() - cpu,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--photos", type=int, default=3300)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--reader", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.reader:
        print(json.dumps(one_epoch(options.reader, str(options.source), options.workers)))
        return
    with tempfile.TemporaryDirectory() as scratch:
        release = options.source
        if not (release / "README.md").is_file():
            release = write_copies(options.source, Path(scratch), options.photos)
        for reader in "ocsod", "load_dataset":
            cache = Path(scratch, reader)
            command = [release, "--reader", reader, "--workers", str(options.workers)]
            printed = subprocess.check_output(
                [sys.executable, "-m", "benchmarks.reading", *command],
                env=os.environ | {"HF_HOME": str(cache), "HF_HUB_OFFLINE": "1", "TQDM_DISABLE": "1"},
            )
            on_disk = sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())
            figures = json.loads(printed) | {"cache_mb": on_disk / 1e6}
            print(f"{reader:13}", *(f"{name} {value:,.1f} " for name, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
