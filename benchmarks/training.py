"""Train a saliency model, predict DUTS-TE and ECSSD with it, and score the maps: each as its own command.

python -m benchmarks.training RELEASE --data DIR --out DIR [flags of `ocsod train saliency`]...
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

TEST_SETS = {
    "DUTS-TE": ("DUTS/DUTS-TE/DUTS-TE-Image", "DUTS/DUTS-TE/DUTS-TE-Mask"),
    "ECSSD": ("ECSSD/images", "ECSSD/ground_truth_mask"),
}
SCORES = "s_measure", "mean_f", "mean_e", "mae"


def ocsod(*arguments: object) -> dict[str, Any]:
    """The command's figures, and what the whole command took."""
    used, began = cpu_seconds(), time.monotonic()
    command = [sys.executable, "-m", "ocsod", *map(str, arguments), "--json"]
    figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return {**figures, "wall_seconds": time.monotonic() - began, "cpu_seconds": cpu_seconds() - used}


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("release", type=Path)
    parser.add_argument("--data", type=Path, required=True, help="holds DUTS/ and ECSSD/")
    parser.add_argument("--out", type=Path, required=True, help="gets the run, its maps and figures.json")
    options, flags = parser.parse_known_args()

    run = options.out / "run"
    trained = ocsod("train", "saliency", options.release, "--out", run, *flags)
    trained["peak_megabytes"] = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    figures = {"train": trained}
    print(
        f"Training on {trained['device']}: {trained['wall_seconds']:,.0f} s, {trained['cpu_seconds']:,.0f} "
        f"CPU s and {trained['peak_megabytes']:,.0f} MB; {trained['images_per_second']:,.1f} images a "
        f"second, {trained['data_wait']:.1%} waiting for data",
        flush=True,
    )
    for name, (photos, masks) in TEST_SETS.items():
        predicted = ocsod("predict", run, options.data / photos, "--out", options.out / name)
        scores = ocsod("evaluate", "masks", options.out / name, options.data / masks)
        figures[name] = scores | predicted
        row = ", ".join(f"{key} {scores[key]:.3f}" for key in SCORES)
        print(f"{name}: {row}; {predicted['images_per_second']:,.1f} images a second", flush=True)
    (options.out / "figures.json").write_text(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
