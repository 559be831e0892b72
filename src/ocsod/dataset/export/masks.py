"""Photos beside PNG masks, as saliency trainers read them."""

from functools import partial
from pathlib import Path

from ocsod.core.files import write_records
from ocsod.dataset.examples import Case
from ocsod.dataset.export.job import Job, described, id_of, write_once, write_photo
from ocsod.dataset.reading import Row


def write(job: Job) -> None:
    for split in job.splits:
        folder = job.folder / split
        write_records(folder / "index.jsonl", job.convert(split, partial(_entry, folder)))


def _entry(folder: Path, case: Case) -> Row:
    row = case.row
    photo, mask = write_photo(row, folder / "images"), f"masks/{id_of(row)}.png"
    write_once(folder / mask, row["mask"].content)
    return {"image": f"images/{photo.name}", "mask": mask, **described(row)}
