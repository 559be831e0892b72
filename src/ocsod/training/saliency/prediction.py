"""Predict saliency maps with a trained model, for one photo or for a folder."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from ocsod.core.concurrency import Threads
from ocsod.core.environment import let_torch_threads_sleep, require_extra
from ocsod.core.files import replacing, sha256_of, write_records
from ocsod.core.images.arrays import PhotoLike, as_pixels
from ocsod.core.images.files import read_photo
from ocsod.core.images.folders import SKIPPED, Skipped, claim_folder, image_names, stem_clashes
from ocsod.core.images.masks import floats_as_greys
from ocsod.core.progress import Progress
from ocsod.core.versioned import decode_versioned, write_json
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Pixels
from ocsod.schemas.hashing import digest
from ocsod.training.saliency.run import MODEL

MARK = ".predicted"


class _Square(NamedTuple):
    """A photo's size, and its square: the pixels that the network takes, or the logits that it gives."""

    size: tuple[int, int]
    planes: NDArray[np.uint8] | NDArray[np.float32]
    name: str = ""


class _MapOrigins(msgspec.Struct, kw_only=True):
    """What the maps in a folder were made from."""

    format: int = 1
    model: str
    photos: dict[str, str]
    """For the digest of each map's name, the digest of its photo's folder."""


@dataclass
class PredictedFolder:
    maps: int = 0
    seconds: float = 0
    skipped: list[Skipped] = field(default_factory=list)


class SaliencyModel:
    """A model that `ocsod train saliency` wrote. `checkpoint` is the run's folder, or the model file in it.

    It runs on a CUDA GPU if there is one.
    """

    def __init__(self, checkpoint: Path | str) -> None:
        require_extra("train", "Predicting")
        let_torch_threads_sleep()
        from ocsod.training.saliency.checkpoints import load_model

        self._file = Path(checkpoint, MODEL) if Path(checkpoint).is_dir() else Path(checkpoint)
        self._network = load_model(self._file)

    def __call__(self, image: PhotoLike) -> NDArray[np.float32]:
        """Return the saliency of each pixel, from 0 to 1, at the size of the upright photo."""
        (logits,) = self._logits([self._square(as_pixels(image))])
        return _saliency_map(logits)

    def predict_folder(self, photos: Sequence[Path], out: Path, progress: Progress) -> PredictedFolder:
        """Write `STEM.png` for each photo. Threads read and write while the network works."""
        _claim(out, self._file, photos)
        run, clashes = PredictedFolder(), stem_clashes(photos)
        began = time.monotonic()

        def read(photo: Path) -> _Square | None:
            try:
                if photo in clashes:
                    raise clashes[photo]
                return self._square(read_photo(photo), f"{photo.stem}.png")
            except ItemError as error:
                # A file's name may hold bytes that are not text, which JSON cannot store.
                name, detail = (text.encode(errors="replace").decode() for text in (photo.name, error.detail))
                run.skipped.append(Skipped(name, error.reason, detail))
                return None

        def write(logits: _Square) -> None:
            grey = floats_as_greys(_saliency_map(logits))
            with replacing(out / logits.name) as scratch:
                scratch.write_bytes(cv2.imencode(".png", grey)[1].tobytes())

        threads = Threads(lookahead=4)
        squares = threads.map(read, photos)
        written = threads.map(write, self._logits(filter(None, squares)))
        with closing(squares), closing(written):
            for _ in written:
                run.maps += 1
                progress("Predicting", run.maps + len(run.skipped), len(photos))
        run.seconds = time.monotonic() - began
        run.skipped.sort(key=lambda skipped: skipped.name)
        write_records(out / SKIPPED, run.skipped)
        return run

    def _square(self, pixels: Pixels, name: str = "") -> _Square:
        return _Square((pixels.shape[1], pixels.shape[0]), self._network.squared(pixels), name)

    def _logits(self, squares: Iterable[_Square]) -> Iterator[_Square]:
        waiting = iter(squares)
        while batch := list(islice(waiting, self._network.batch_size)):
            logits = self._network.predict([each.planes for each in batch])
            yield from (each._replace(planes=planes) for each, planes in zip(batch, logits, strict=True))


def _claim(out: Path, model_file: Path, photos: Sequence[Path]) -> None:
    """Refuse to mix the maps of two models, or to overwrite the maps of other photos with the same names."""

    def key(name: str | Path) -> str:
        return digest(os.fsencode(name))

    claim_folder(out, MARK)
    model = sha256_of(model_file)
    folders = {folder: key(folder.resolve()) for folder in {photo.parent for photo in photos}}
    new = {key(f"{photo.stem}.png"): folders[photo.parent] for photo in photos}
    maps, path = {key(name): out / name for name in image_names(out)}, out / MARK / "origins.json"
    before = _MapOrigins(model=model, photos={})
    if path.is_file():
        before = decode_versioned(path.read_bytes(), _MapOrigins, before.format, path)
    for name, earlier in maps.items():
        if name in new and before.photos.get(name, new[name]) != new[name]:
            raise OcsodError(f"{earlier} is the map of another folder's photo. Name a new folder with --out.")
        if name not in new and before.model != model:
            raise OcsodError(
                f"{earlier} is another model's map, and would be mixed with the new ones. Name a new folder "
                "with --out."
            )
    # An earlier map must not be taken for a new one if its photo is skipped, or if this run is stopped.
    for name in maps.keys() & new.keys():
        maps[name].unlink()
    write_json(path, _MapOrigins(model=model, photos=before.photos | new))


def _saliency_map(logits: _Square) -> NDArray[np.float32]:
    """The logits are enlarged before the sigmoid, which keeps the map's edges sharp."""
    values = np.asarray(cv2.resize(logits.planes, logits.size), np.float32)
    # This is the sigmoid. It works in place, as a photo may have 80 megapixels.
    values *= 0.5
    np.tanh(values, out=values)
    values += 1
    values *= 0.5
    return values
