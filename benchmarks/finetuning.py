"""Box IoU before and after `ocsod train agent`: `python -m benchmarks.finetuning DUTS WORK [-- FLAGS]`.

DUTS-TR becomes the train split of a free-viewing release, and DUTS-TE its test split. The flags go to the
training command. Each model is asked as the agent would ask it, through the embedded back end: the first one
with the built-in prompt, and the trained one with its own. WORK keeps each stage, so a stopped run goes on.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain, zip_longest
from pathlib import Path
from threading import Event

import numpy as np
from msgspec.structs import replace
from pydantic import ValidationError

from ocsod.cli.commands.train import example_builder
from ocsod.core.concurrency import cores
from ocsod.core.environment import turn_telemetry_off
from ocsod.core.files import read_records, write_records
from ocsod.core.images.folders import list_images
from ocsod.core.images.masks import read_mask
from ocsod.dataset.answers import prediction
from ocsod.dataset.reading import Release, Sample, samples
from ocsod.schemas.agent import GRID, Prediction
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Box
from ocsod.schemas.records import Split
from ocsod.schemas.replies import json_schema
from ocsod.segment.boxes import filled, hull
from ocsod.vlm.backend import Request

VALIDATION_EVERY = 40


Boxes = list[Box]


def write_duts(duts: Path, folder: Path) -> None:
    from tests.support.releases import pair_of, write_release

    pairs = {}
    # The test set comes last, so that a photo in both is never trained on.
    for part in ("DUTS-TR", "DUTS-TE"):
        for number, photo in enumerate(list_images(duts / part / f"{part}-Image")):
            bitmap = read_mask(duts / part / f"{part}-Mask" / f"{photo.stem}.png")
            split = "test" if part == "DUTS-TE" else "train" if number % VALIDATION_EVERY else "validation"
            if bitmap.any():
                pair = pair_of(
                    photo, bitmap, "free_viewing", split=split, name="salient object", source="duts"
                )
                pairs[pair.photo.id] = replace(pair, reasoning="It stands out.")
    write_release(folder, pairs.values())


def ask(model: str, release: Path, threads: int, share: slice) -> list[Boxes]:
    """The boxes for these test photos. A reply that is of no use has none."""
    import torch

    from ocsod.vlm.decoder import Decoder

    torch.set_num_threads(threads)
    builder = example_builder(None, {"name": model}, {})
    decoder, sampling = Decoder(builder.agent.model), builder.agent.model.sampling

    def boxes(sample: Sample) -> Boxes:
        prompt, image, _ = builder.example(sample, turn=0)
        schema = prompt.schema or json_schema(Prediction)
        request = Request(prompt.instructions, image, prompt.question, schema, sampling, 0)
        try:
            reply = Prediction.model_validate_json(decoder.complete(request, Event()).text)
        except (ValidationError, ItemError):
            return []
        return [found.box for found in reply.objects]

    return [boxes(sample) for sample in list(samples(list(Release(release).rows(split="test"))))[share]]


def answers(model: str, release: Path, kept: Path, scored: slice, jobs: int) -> list[Boxes]:
    if not kept.exists():
        shares = [slice(scored.start + job * scored.step, None, jobs * scored.step) for job in range(jobs)]
        with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
            dealt = zip_longest(*pool.map(partial(ask, model, release, max(1, cores() // jobs)), shares))
        write_records(kept, (boxes for boxes in chain.from_iterable(dealt) if boxes is not None))
    return list(read_records(kept, Boxes))


def true_boxes(release: Path, split: Split) -> list[Boxes]:
    rows = Release(release).rows(split=split)
    return [[found.box for found in prediction(row, read_mask(row["mask"])).objects] for row in rows]


def box_iou(boxes: Boxes, truth: Boxes) -> float:
    """Of the areas that the two sets of boxes cover."""
    said, right = filled(boxes, (GRID, GRID)), filled(truth, (GRID, GRID))
    return np.count_nonzero(said & right) / np.count_nonzero(said | right)


def with_margin(values: np.ndarray, sign: str = "") -> str:
    return f"{values.mean():{sign}.3f} ± {1.96 * values.std(ddof=1) / np.sqrt(len(values)):.3f}"


def report(before: list[Boxes], after: list[Boxes], release: Path, scored: slice) -> None:
    """The baselines tell a model that looks at the photo from one that knows where objects tend to be."""
    truths = true_boxes(release, "test")[scored]
    mean = Box(*np.mean(list(map(hull, true_boxes(release, "train"))), axis=0).round().astype(int).tolist())
    rows = {
        "After": after,
        "Before": before,
        "After, dealt to other photos": after[1:] + after[:1],
        f"The mean training box {list(mean)}": [[mean]] * len(truths),
        "The whole photo": [[Box(0, 0, GRID, GRID)]] * len(truths),
    }
    ious = {name: np.fromiter(map(box_iou, said, truths), float) for name, said in rows.items()}
    print(f"{len(truths)} photos. Margins are 95%, and those of the gains are paired.")
    for name, each in ious.items():
        print(
            f"{name:44} IoU {with_margin(each)}; {(each > 0.5).mean():4.0%} over .5; "
            f"{rows[name].count([])} with no box; After gains {with_margin(ious['After'] - each, '+')}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("duts", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--every", type=int, default=1, help="score every Nth test photo")
    parser.add_argument("--jobs", type=int, default=1, help="processes that ask at once")
    options = parser.parse_intermixed_args()
    turn_telemetry_off()
    release, trained = options.work / "release", options.work / "trained"
    if not release.exists():
        write_duts(options.duts, release)
    if not (trained / "config.json").exists():
        started = time.monotonic()
        command = ["train", "agent", release, "--model", options.model, "--out", trained, "--json"]
        printed = subprocess.check_output([sys.executable, "-m", "ocsod", *command, *options.flags])
        print(json.loads(printed), f"in {time.monotonic() - started:.0f} s", flush=True)
    scored = slice(options.every - 1, None, options.every)
    after, before = (
        answers(model, release, options.work / f"{name}-{options.every}.jsonl", scored, options.jobs)
        for name, model in (("after", str(trained)), ("before", options.model))
    )
    report(before, after, release, scored)


if __name__ == "__main__":
    main()
