"""Photos beside PNG masks, as saliency trainers read them."""

from functools import partial
from pathlib import Path

from tasks.export.job import Job, described, id_of, write_once, write_photo
from tasks.release.groups import Row
from tasks.training.agent.examples import Case
from tasks.workspace.files import write_records


def write(job: Job) -> None:
    for split in job.splits:
        folder = job.folder / split
        write_records(folder / "index.jsonl", job.convert(split, partial(_entry, folder)))


def _entry(folder: Path, case: Case) -> Row:
    row = case.row
    photo, mask = write_photo(row, folder / "images"), f"masks/{id_of(row)}.png"
    write_once(folder / mask, row["mask"].content)
    return {"image": f"images/{photo.name}", "mask": mask, **described(row)}
