"""`ocsod predict`: a folder of photos becomes a folder of saliency maps."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from ocsod.core.concurrency import Threads
from ocsod.core.files import replacing, write_records
from ocsod.core.images.files import read_photo
from ocsod.core.images.folders import claim_folder, stem_clashes
from ocsod.core.progress import Progress
from ocsod.schemas.errors import ItemError
from ocsod.tasks.pseudolabels.folder import SKIPPED, Skipped
from ocsod.training.saliency.network import Network, gpu_precision, squared

MARK = ".predicted"
GPU_BATCH = 16


class _Square(NamedTuple):
    """A photo on its way through the network."""

    photo: Path
    width: int
    height: int
    planes: Tensor


@dataclass
class Predicted:
    maps: int = 0
    seconds: float = 0
    skipped: list[Skipped] = field(default_factory=list)


def predict_folder(network: Network, photos: Sequence[Path], out: Path, progress: Progress) -> Predicted:
    """Write `STEM.png` for each photo. Threads read and write while the network works."""
    claim_folder(out, MARK)
    run, clashes = Predicted(), stem_clashes(photos)
    began = time.monotonic()

    def read(photo: Path) -> _Square | None:
        try:
            if photo in clashes:
                raise clashes[photo]
            pixels = read_photo(photo)
        except ItemError as error:
            # A file's name may hold bytes that are no text, which JSON cannot store.
            name, detail = (text.encode(errors="replace").decode() for text in (photo.name, error.detail))
            run.skipped.append(Skipped(name, error.reason, detail))
            _map_of(photo, out).unlink(missing_ok=True)  # It would pass for this model's.
            return None
        return _Square(photo, pixels.shape[1], pixels.shape[0], squared(pixels, network.side))

    threads = Threads(lookahead=4)
    squares = threads.map(read, photos)
    written = threads.map(lambda each: _write(each, out), _logits(network, filter(None, squares)))
    with closing(squares), closing(written):
        for _ in written:
            run.maps += 1
            progress("Predicting", run.maps + len(run.skipped), len(photos))
    run.seconds = time.monotonic() - began
    run.skipped.sort(key=lambda skipped: skipped.name)
    write_records(out / SKIPPED, run.skipped)
    return run


@torch.inference_mode()
def _logits(network: Network, squares: Iterable[_Square]) -> Iterator[_Square]:
    precision = gpu_precision()
    device, size = ("cuda", GPU_BATCH) if precision else ("cpu", 1)
    network.to(device)
    waiting = iter(squares)
    while batch := list(islice(waiting, size)):
        # The batch's size picks the GPU's kernels, and so their rounding. Padding keeps it the same.
        photos = torch.zeros((size, 3, network.side, network.side), dtype=torch.uint8, device=device)
        for index, each in enumerate(batch):
            photos[index] = each.planes
        with torch.autocast(device, precision, enabled=precision is not None):
            logits = network(photos / 255).cpu()
        yield from (each._replace(planes=planes) for each, planes in zip(batch, logits, strict=False))


def _write(square: _Square, out: Path) -> None:
    """The logits are enlarged, not the map, which keeps its edges sharp."""
    logits = cv2.resize(square.planes[0].numpy(), (square.width, square.height))
    # The sigmoid, in place: a photo may have 80 megapixels.
    grey = cv2.convertScaleAbs(np.tanh(np.multiply(logits, 0.5, out=logits), out=logits), None, 127.5, 127.5)
    with replacing(_map_of(square.photo, out)) as scratch:
        scratch.write_bytes(cv2.imencode(".png", grey)[1].tobytes())


def _map_of(photo: Path, out: Path) -> Path:
    return out / f"{photo.stem}.png"
