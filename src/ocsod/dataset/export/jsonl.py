"""The formats that list their rows in JSON Lines: photos beside PNG masks, and Qwen's conversations."""

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ocsod.core.files import write_records
from ocsod.dataset.answers import without_control_tokens
from ocsod.dataset.export.job import ExportJob, described, id_of, write_once, write_photo
from ocsod.dataset.reading import Row, Sample

if TYPE_CHECKING:
    from ocsod.dataset.examples import ExampleBuilder


def write_masks(job: ExportJob) -> None:
    """Write photos beside PNG masks, as saliency trainers read them."""
    for split in job.splits:
        folder = job.folder / split
        write_records(folder / "index.jsonl", job.convert(split, partial(_entry, folder)))


def _entry(folder: Path, sample: Sample) -> Row:
    row = sample.row
    photo, mask = write_photo(row, folder / "images"), f"masks/{id_of(row)}.png"
    write_once(folder / mask, row["mask"].content)
    return {"image": f"images/{photo.name}", "mask": mask, **described(row)}


def write_qwen(job: ExportJob) -> None:
    """Write the agent's training examples for `qwen-vl-finetune`."""
    builder = job.open_builder()
    for split in job.splits:
        with (job.folder / f"{split}.jsonl").open("w") as file:
            file.writelines(job.convert(split, partial(_lines, builder, job.folder)))


def _lines(builder: "ExampleBuilder", folder: Path, sample: Sample) -> str:
    lines = []
    for turn in range(builder.turns):
        prompt, picture, answer = builder.example(sample, turn)
        image = f"images/{hashlib.sha256(picture).hexdigest()[:24]}.jpg"
        write_once(folder / image, picture)
        # That trainer would learn a system turn as if it were an answer, so there is none.
        question = "\n<image>\n".join(map(without_control_tokens, (prompt.instructions, prompt.question)))
        conversations = [{"from": "human", "value": question}, {"from": "gpt", "value": answer}]
        entry = {
            "id": sample.row["id"],
            "stage": prompt.name,
            "image": image,
            "conversations": conversations,
        }
        lines.append(f"{json.dumps(entry)}\n")
    return "".join(lines)
