"""How many edited copies of real photos are found, which other photos are taken for copies, and at what cost.

    python -m benchmarks.duplicates DATA [--photos 33000 100000]

Each held-out photo gets a copy for each edit. The edits are searched for one at a time, so a copy can be
found only through its original. For a larger collection, each held-out photo gets one of its copies, and
small crops of the DUTS-TR photos fill the rest. Times are CPU times.
"""

import argparse
import io
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path
from random import Random
from statistics import fmean

import cv2
from PIL import Image

from ocsod.core.images.files import preview_photo, read_photo
from ocsod.core.images.folders import list_images
from ocsod.tasks.splits.duplicates import duplicate_sets, fingerprint
from tests.support.edits import EDITS, cropped

TUNED_ON = "DUTS/DUTS-TR/DUTS-TR-Image"
HELD_OUT = (
    "DUTS/DUTS-TE/DUTS-TE-Image",
    "ECSSD/images",
    "LVIS/val2017",
    "COCO/train2017",
    "OSIE/stimuli",
    "EgoObjects/images",
)


def fingerprint_as_saved(image: Image.Image) -> bytes:
    """Save the image as a JPEG of quality 75, and decode it at the reduced size that a build uses."""
    image.save(file := io.BytesIO(), "JPEG")
    saved = Image.open(file)
    saved.draft(None, (96, 96))
    return fingerprint(saved)


def fillers(paths: list[Path], count: int, random: Random) -> Iterator[bytes]:
    for path in paths:
        image = Image.fromarray(read_photo(path))
        for _ in range(-(-count // len(paths))):
            cut = random.uniform(0.4, 0.7)
            left, top = random.uniform(0, cut), random.uniform(0, cut)
            yield fingerprint(cropped(image, left, top, cut - left, cut - top))


def search(pairs: list[tuple[bytes, bytes]], others: Iterable[bytes]) -> tuple[dict[bytes, int], str]:
    """`pairs` holds each original with its copy. Return the sets, and the figures as text."""
    everything = [*others, *(each for pair in pairs for each in pair)]
    start = time.process_time()
    sets = duplicate_sets(everything)
    seconds = time.process_time() - start
    found = fmean(sets.get(original, -1) == sets.get(copy, -2) for original, copy in pairs)
    return sets, f"{found:7.1%} found among {len(sets):,} in {seconds:.1f} s"


def joined(originals: dict[Path, bytes], sets: dict[bytes, int]) -> set[tuple[Path, ...]]:
    members = defaultdict(list)
    for path, original in originals.items():
        members[sets.get(original, path)].append(path)
    return {tuple(paths) for paths in members.values() if len(paths) > 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help=f"holds {TUNED_ON} and {', '.join(HELD_OUT)}")
    parser.add_argument("--photos", type=int, nargs="*", default=[33_000], help="sizes of larger collections")
    options = parser.parse_args()
    cv2.setNumThreads(0)
    random = Random(0)
    tuned_on = list_images(options.data / TUNED_ON)
    held_out = [path for folder in HELD_OUT for path in list_images(options.data / folder)]

    originals, seconds = {}, 0.0
    for path in tuned_on + held_out:
        image, start = preview_photo(path).image, time.process_time()
        originals[path] = fingerprint(image)
        seconds += time.process_time() - start
    print(
        f"{len(held_out)} photos are held out. A fingerprint takes {1000 * seconds / len(originals):.2f} ms."
    )
    known = joined(originals, duplicate_sets(originals.values()))
    print(f"Among the {len(originals):,} unedited photos, these are taken for copies. Look at them.")
    for paths in sorted(known):
        print("  ", *(path.relative_to(options.data) for path in paths))

    copies = defaultdict(list)
    for path in held_out:
        image = Image.fromarray(read_photo(path))
        for name, edit in EDITS.items():
            copies[name].append((originals[path], fingerprint_as_saved(edit(image, random))))
    for name, pairs in copies.items():
        sets, figures = search(pairs, originals.values())
        print(f"{name:52}{figures}; more photos joined: {joined(originals, sets) - known or 0}", flush=True)

    mixed = [pairs[index] for index, pairs in zip(range(len(held_out)), cycle(copies.values()))]
    held_out_originals = {path: originals[path] for path in held_out}
    for size in options.photos:
        count = size - 2 * len(mixed)
        sets, figures = search(mixed, islice(fillers(tuned_on, count, random), count))
        own = {each for pair in mixed for each in pair}
        own_sets = {sets.get(each) for each in own}
        wrong = sum(number in own_sets for each, number in sets.items() if each not in own)
        more = joined(held_out_originals, sets) - known or 0
        print(
            f"{'all edits in turn':52}{figures}; more photos joined: {more}; fillers taken for them: {wrong}"
        )


if __name__ == "__main__":
    main()
