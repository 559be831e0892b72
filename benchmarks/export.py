"""Each export's time and memory as a release grows: `python -m benchmarks.export DUTS`.

The release repeats DUTS-TR's photos, each made distinct by a few bytes after its end, with three pairs a
photo. `stream` reads one epoch of the trainer's shuffled stream. The last rows publish it and hydrate it.
"""

import argparse
import resource
import shutil
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from benchmarks.commands import cost_of
from ocsod.core.images.folders import list_images
from ocsod.core.images.masks import read_mask
from tests.support.command import OCSOD
from tests.support.releases import pair_of, write_release

OBSERVERS = ("free_viewing", ""), ("intent", "I want a closer look"), ("intent", "I need a picture of it")
FORMATS = ["masks", "coco", "reasonseg", "qwen-vl"]
PUBLISHING = {
    "publish": "publish release --out public",
    "no photos": "publish release --out bare --without-photos",
    "hydrate": "hydrate bare --photos . --out whole",
}
ONE_EPOCH = """
import ocsod
from ocsod.training.agent.batches import ExampleStream
stream = ExampleStream(ocsod.Release("release"), "train", 2, 0)
assert sum(stream[index].turn for index in range(stream.epoch_length)) == stream.epoch_length // 2
"""


def write_copies(duts: Path, folder: Path, photos: int) -> int:
    pairs = []
    for number, photo in enumerate(islice(cycle(list_images(duts / "DUTS-TR/DUTS-TR-Image")), photos)):
        (copy := folder / f"{number}.jpg").write_bytes(photo.read_bytes() + str(number).encode())
        bitmap = read_mask(duts / "DUTS-TR/DUTS-TR-Mask" / f"{photo.stem}.png")
        pairs += [pair_of(copy, bitmap, *observer, split="train") for observer in OBSERVERS]
    write_release(folder / "release", pairs)
    return len(pairs)


def measure(name: str, command: list[object], folder: Path, pairs: int) -> None:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    cost = cost_of(command, folder)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{pairs:8,} pairs  {name:10} {cost} {cpu:7.1f} CPU-s {cpu / cost.seconds:4.1f} cores", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("duts", type=Path)
    parser.add_argument("--photos", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--formats", nargs="*", choices=FORMATS, default=FORMATS)
    options = parser.parse_args()
    for photos in options.photos:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            pairs = write_copies(options.duts, folder, photos)
            for form in options.formats:
                measure(form, [OCSOD, "export", "release", "--format", form, "--out", "out"], folder, pairs)
                shutil.rmtree(folder / "out")
            measure("stream", [sys.executable, "-c", ONE_EPOCH], folder, pairs)
            for name, arguments in PUBLISHING.items():
                measure(name, [OCSOD, *arguments.split()], folder, pairs)


if __name__ == "__main__":
    main()
