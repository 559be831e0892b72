"""Box IoU before and after `ocsod train agent`: `python -m benchmarks.finetuning DUTS WORK [-- FLAGS]`.

DUTS-TR becomes the train split of a free-viewing release, and DUTS-TE its test split. The flags go to the
training command, and ./ocsod.toml applies throughout. Both models are asked through the embedded back end, as
the agent asks them.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import chain, repeat
from pathlib import Path
from threading import Event
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from pydantic import ValidationError

from ocsod.commands.train_agent import tutor_for
from schemas.agent import GRID, Prediction, Reflection
from schemas.errors import ItemError
from schemas.geometry import Box
from schemas.replies import json_schema
from tasks.environment import turn_telemetry_off
from tasks.imaging.folders import list_images
from tasks.imaging.masks import read_mask
from tasks.models.backend import Request
from tasks.pseudolabels.boxes import filled, hull
from tasks.release.reading import Release
from tasks.training.agent.answers import prediction
from tasks.training.agent.examples import cases

VALIDATION_EVERY = 40


class Answer(NamedTuple):
    truth: list[Box]
    boxes: list[Box] | None
    """None if the reply was of no use."""
    verdicts: list[tuple[bool, bool | None]]
    """Whether each reflection should finish, and whether it did."""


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


def ask(model: str, release: Path, share: slice) -> list[Answer]:
    """Each test photo's prediction, and its reflections on boxes that are right or disturbed."""
    from tasks.models.decoder import Decoder

    tutor = tutor_for(None, {"name": model}, {})
    decoder, sampling = Decoder(tutor.agent.model), tutor.agent.model.sampling

    def reply(case, turn, kind):
        prompt, image, right = tutor.example(case, turn)
        request = Request(prompt.instructions, image, prompt.question, json_schema(kind), sampling, 0)
        try:
            return kind.model_validate_json(right), kind.model_validate_json(
                decoder.complete(request, Event()).text
            )
        except (ValidationError, ItemError):
            return kind.model_validate_json(right), None

    answers = []
    for case in list(cases(list(Release.open(release).rows(split="test"))))[share]:
        truth, said = reply(case, 0, Prediction)
        boxes, verdicts = said and [found.box for found in said.objects], []
        for turn in range(1, tutor.turns):
            right, judged = reply(case, turn, Reflection)
            verdicts.append((right.answer == "finish", judged and judged.answer == "finish"))
        answers.append(Answer([found.box for found in truth.objects], boxes, verdicts))
    return answers


def box_iou(boxes: list[Box] | None, truth: list[Box]) -> float:
    """Of the areas that the two sets of boxes cover."""
    said, right = filled(boxes or [], (GRID, GRID)), filled(truth, (GRID, GRID))
    return np.count_nonzero(said & right) / np.count_nonzero(said | right)


def report(name: str, boxes: list[list[Box] | None], answers: list[Answer]) -> None:
    ious = np.array([box_iou(said, answer.truth) for said, answer in zip(boxes, answers, strict=True)])
    margin = 1.96 * ious.std(ddof=1) / np.sqrt(len(ious))
    print(
        f"{name:40} IoU {ious.mean():.3f} ± {margin:.3f}; {(ious > 0.5).mean():.0%} over .5",
        flush=True,
    )


def score(name: str, model: str, release: Path, every: int, jobs: int) -> list[Answer]:
    shares = [slice(job * every, None, jobs * every) for job in range(jobs)]
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        answers = list(chain.from_iterable(pool.map(ask, repeat(model), repeat(release), shares)))
    report(name, [answer.boxes for answer in answers], answers)
    print(f"  {len(answers)} photos, {sum(not answer.boxes for answer in answers)} with no usable box")
    if verdicts := [verdict for answer in answers for verdict in answer.verdicts]:
        right, finishing = np.mean([(should == did, should) for should, did in verdicts], axis=0)
        print(f"  {right:.0%} of reflections have the right verdict; {finishing:.0%} should finish")
    return answers


def baselines(release: Path, answers: list[Answer]) -> None:
    rows = Release.open(release).rows(split="train")
    hulls = [hull(found.box for found in prediction(row, read_mask(row["mask"])).objects) for row in rows]
    mean = Box(*np.mean(hulls, axis=0).round().astype(int).tolist())
    report("The whole photo", [[Box(0, 0, GRID, GRID)]] * len(answers), answers)
    report(f"The mean training box {list(mean)}", [[mean]] * len(answers), answers)
    others = np.random.default_rng(0).permutation(len(answers))
    report("Those answers, dealt to other photos", [answers[other].boxes for other in others], answers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("duts", type=Path)
    parser.add_argument("work", type=Path, help="keeps the release and the trained model")
    parser.add_argument("flags", nargs="*")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--every", type=int, default=1, help="score every Nth test photo")
    parser.add_argument("--jobs", type=int, default=1, help="processes that ask at once")
    parser.add_argument("--only", choices=["release", "before", "after"])
    options = parser.parse_intermixed_args()
    turn_telemetry_off()
    release, trained = options.work / "release", options.work / "trained"
    if not release.exists():
        write_duts(options.duts, release)
    if options.only in (None, "before"):
        score("Before", options.model, release, options.every, options.jobs)
    if options.only in (None, "after"):
        if not (trained / "config.json").exists():
            started = time.monotonic()
            command = ["train", "agent", release, "--model", options.model, "--out", trained, "--json"]
            printed = subprocess.check_output([sys.executable, "-m", "ocsod", *command, *options.flags])
            print(json.loads(printed), f"in {time.monotonic() - started:.0f} s", flush=True)
        baselines(release, score("After", str(trained), release, options.every, options.jobs))


if __name__ == "__main__":
    main()
