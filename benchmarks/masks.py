"""`ocsod evaluate masks` beside PySODMetrics, on one thread each. The two ratios are of CPU time.

    python -m benchmarks.masks MASKS [--count N] [--maps DIR]

MASKS is a folder of true masks, such as DUTS-TE-Mask. Without `--maps`, each gets a made-up soft prediction.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import py_sod_metrics  # noqa: F401  Imported before any clock starts.

from benchmarks.commands import cost_of
from ocsod.core.concurrency import cores
from ocsod.core.names import StemFolder
from ocsod.metrics.mask_scores import TRUTH_THRESHOLD, MaskScores, measure_mask
from tests.support.sodmetrics import read_grey, reference_scores, soft_map

Files = list[tuple[Path, Path]]
"""Each a prediction and its truth."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("masks", type=Path)
    parser.add_argument("--count", type=int, default=500, help="how many of the masks to use")
    parser.add_argument("--maps", type=Path, help="a model's predictions for them")
    options = parser.parse_args()
    cv2.setNumThreads(0)
    truths = StemFolder(options.masks.resolve())
    with tempfile.TemporaryDirectory() as scratch:
        folder, stems = Path(scratch), truths.stems[: options.count]
        if not options.maps:
            for seed, stem in enumerate(stems):
                cv2.imwrite(str(folder / f"{stem}.png"), soft_map(read_grey(truths[stem]), seed))
        maps = StemFolder((options.maps or folder).resolve())
        files = [(maps[stem], truths[stem]) for stem in stems]
        print(f"{len(files):,} maps")
        on_arrays(files)
        on_files(files, folder)


def on_arrays(files: Files) -> None:
    arrays = list(map(read_pair, files))
    start = time.process_time()
    expected = reference_scores(arrays, weighted=False)
    middle = time.process_time()
    total = MaskScores()
    for prediction, truth in arrays:
        total.add("", measure_mask(prediction, truth > TRUTH_THRESHOLD, weighted=False))
    found = total.compute()
    report("MAE, S, F and E on arrays", middle - start, time.process_time() - middle, expected, found)


def on_files(files: Files, folder: Path) -> None:
    """Only ocsod's time includes its start-up, and the intervals."""
    start = time.process_time()
    expected = reference_scores(map(read_pair, files))
    reference = time.process_time() - start

    for copies, workers in dict.fromkeys([(1, 1), (10, 1), (10, cores())]):
        root = folder / f"{copies}-{workers}"
        for name, originals in zip(("maps", "truth"), zip(*files, strict=True), strict=True):
            (root / name).mkdir(parents=True)
            for number, file in enumerate(originals * copies):
                (root / name / f"{number}{file.suffix}").symlink_to(file)
        command = [Path(sys.executable).with_name("ocsod"), "evaluate", "masks", "maps", "truth"]
        start = commands_time()
        cost = cost_of([*command, "--format", "json", "--workers", workers], root)
        if copies == 1:
            log = (root / "log").read_text()
            (found,) = json.loads(log[log.index("{") :])["rows"]
            report("All metrics from files", reference, commands_time() - start, expected, found)
        print(f"ocsod on {copies * len(files):6,} maps, --workers {workers}: {cost}")


def commands_time() -> float:
    times = os.times()
    return times.children_user + times.children_system


def read_pair(files: tuple[Path, Path]) -> tuple[np.ndarray, np.ndarray]:
    prediction, truth = map(read_grey, files)
    return cv2.resize(prediction, truth.shape[::-1]), truth


def report(title: str, theirs: float, ours: float, expected: dict, found: dict) -> None:
    difference = max(abs(found[key] - value) for key, value in expected.items())
    print(
        f"{title}: PySODMetrics {theirs:.2f} s, ocsod {ours:.2f} s, {theirs / ours:.1f} times as fast; "
        f"scores differ by at most {difference:.0e}"
    )


if __name__ == "__main__":
    main()
