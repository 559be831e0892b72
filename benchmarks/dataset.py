"""The time and memory of `ocsod evaluate dataset`: `python -m benchmarks.dataset SCRATCH [--pairs N...]`.

Each made-up photo has two overlapping targets with three texts each, and 7% of the photos are in the test
split. The words follow Zipf's law. The command reads no photo, and only the test split's masks, so only those
have a real size.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from ocsod.core.images.files import probe_photo
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Origin, Pair, Photo, Target
from tests.support.releases import write_release

WORDS, OBJECTS, JOBS = 8000, 1200, 600


def made_up(folder: Path, photos: int) -> Iterator[Pair]:
    chance = np.random.default_rng(0)
    weights = np.cumsum(1 / np.arange(1, WORDS + 1))

    def words(count: int, most: int = WORDS) -> str:
        return " ".join(f"w{rank}" for rank in weights.searchsorted(chance.random(count) * weights[most - 1]))

    for number in range(photos):
        file = folder / f"{number}.png"
        Image.frombytes("L", (4, 1), number.to_bytes(4)).save(file)
        split, (width, height) = ("test", (640, 480)) if number % 100 < 7 else ("train", (16, 12))
        photo = Photo(probe_photo(file).id, str(file), width, height)
        for mode, opening in ("intent", "I want to"), ("preference", "A"):
            box = chance.uniform([0, 0, 0.6, 0.6], [0.4, 0.4, 1, 1]) * ([width, height] * 2)
            mask = Mask.from_boxes([box.astype(int).tolist()], width, height)
            target = Target(f"{number}{mode}", "object", words(1, OBJECTS), mask, Origin("made-up", "", ""))
            for draft in range(3):
                age, own = chance.choice(["retired", "young", "keen"]), chance.choice(["her", "his", "the"])
                who = f"{age} {words(1, JOBS)} who likes" if mode == "preference" else words(1)
                text = f"{opening} {who} {own} {words(chance.integers(3, 9))}"
                yield Pair(
                    f"{target.id}{draft}", photo, split, target, mode, text, "", "", "", (), found_blind=True
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--pairs", type=int, nargs="+", default=[20_000, 200_000])
    parser.add_argument("--write", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for pairs in options.pairs:
        folder = options.scratch / str(pairs)
        if options.write:
            (folder / "photos").mkdir(parents=True, exist_ok=True)
            write_release(folder / "release", list(made_up(folder / "photos", pairs // 6)))
            continue
        # A child's peak memory starts at its parent's, so another process writes the release.
        if not (folder / "release/README.md").is_file():
            write = ["-m", "benchmarks.dataset", options.scratch, "--pairs", str(pairs), "--write"]
            subprocess.run([sys.executable, *write], check=True)
        command = [sys.executable, "-m", "ocsod", "evaluate", "dataset", folder, "--json"]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        print(
            f"{pairs:,} pairs: {usage.ru_utime + usage.ru_stime:.1f} CPU s, {usage.ru_maxrss / 1024:.0f} MB"
        )


if __name__ == "__main__":
    main()
