"""Time a saliency model on one core of this CPU, as it runs here and in float32, and score both sets of maps.

python -m benchmarks.predict RUN PHOTOS MASKS [--photos N]
"""

import argparse
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import torch
from PIL import Image

import ocsod
from ocsod.core.progress import silent
from ocsod.training.saliency import precision

TURN = 20
"""The two take turns of this many photos, so that other work on the machine slows both alike."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("folder", type=Path, metavar="PHOTOS")
    parser.add_argument("masks", type=Path)
    parser.add_argument("--photos", type=int, default=300, help="this many, evenly spaced")
    options = parser.parse_args()
    listed = sorted(options.folder.glob("*.jpg"))
    count = min(options.photos, len(listed))
    photos = [listed[index * len(listed) // count] for index in range(count)]

    torch.set_num_threads(1)
    with patch.object(torch.cuda, "is_available", lambda: False):
        model = ocsod.SaliencyModel(options.run)
    ways = {"float32": patch.object(precision, "cpu_has_bfloat16", lambda: False), "default": nullcontext()}
    seconds, scores = dict.fromkeys(ways, 0.0), {name: ocsod.MaskScores() for name in ways}
    for start in range(0, count, TURN):
        some = photos[start : start + TURN]
        for name, way in ways.items():
            with tempfile.TemporaryDirectory() as out, way:
                began = time.process_time()
                model.predict_folder(some, Path(out), silent)
                seconds[name] += time.process_time() - began
                for path in Path(out).glob("*.png"):
                    scores[name].update(Image.open(path), Image.open(options.masks / path.name).convert("L"))

    print(f"{count} photos, from file to file. This CPU has bfloat16: {precision.cpu_has_bfloat16()}")
    for name in ways:
        figures = scores[name].compute()
        print(
            f"{name}: {count / seconds[name]:.2f} images a CPU-second, "
            f"S {figures['s_measure']:.4f}, MAE {figures['mae']:.4f}"
        )


if __name__ == "__main__":
    main()
