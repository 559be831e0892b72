"""The agent's training examples, as the JSONL of Qwen's `qwen-vl-finetune`."""

import hashlib
import json
from functools import partial

from ocsod.dataset.answers import inert
from ocsod.dataset.examples import Case
from ocsod.dataset.export.job import Job, write_once


def write(job: Job) -> None:
    for split in job.splits:
        with (job.folder / f"{split}.jsonl").open("w") as file:
            file.writelines(job.convert(split, partial(_lines, job)))


def _lines(job: Job, case: Case) -> str:
    lines = []
    for turn in range(job.tutor.turns):
        prompt, picture, answer = job.tutor.example(case, turn)
        image = f"images/{hashlib.sha256(picture).hexdigest()[:24]}.jpg"
        write_once(job.folder / image, picture)
        # That trainer takes every turn but the human's for an answer to learn, so there is no system turn.
        conversations = [
            {"from": "human", "value": f"{inert(prompt.instructions)}\n<image>\n{inert(prompt.question)}"},
            {"from": "gpt", "value": answer},
        ]
        entry = {
            "id": case.row["id"],
            "stage": prompt.name,
            "image": image,
            "conversations": conversations,
        }
        lines.append(f"{json.dumps(entry)}\n")
    return "".join(lines)
