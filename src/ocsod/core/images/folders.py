"""Folders of images: listing them, and writing one `STEM.png` for each photo."""

import os
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from functools import cache
from pathlib import Path

import msgspec
from PIL import Image

from ocsod.schemas.errors import ItemError, OcsodError

RAW_SUFFIXES = frozenset({".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"})
"""Of a camera's raw file, Pillow would read only the thumbnail."""
UNSUPPORTED_SUFFIXES = RAW_SUFFIXES | {".heic", ".heif", ".hif", ".jxl"}
"""Pillow cannot open these photos without a plugin. They are listed, so that each can be refused by name."""
JPEG_SUFFIXES = ".jpg", ".jpeg", ".jpe", ".jfif"
PHOTO_SUFFIXES = UNSUPPORTED_SUFFIXES | {
    *JPEG_SUFFIXES,
    *(".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".gif", ".ppm", ".pgm", ".jp2"),
}
"""A file with one of these suffixes counts as an image unopened, so that a damaged one is reported."""
SKIPPED = "report/skipped.jsonl"

_TEXT_SUFFIXES = {".csv", ".json", ".md", ".tsv", ".txt", ".xml", ".yaml", ".yml"}
_NOT_PHOTOS = {"BUFR", "EPS", "FLI", "GRIB", "HDF5", "ICNS", "ICO", "IPTC", "MPEG", "WMF"}
"""These are no photos, or Pillow needs another program to decode them."""
_USUAL_FORMATS = "JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "AVIF"


class Skipped(msgspec.Struct):
    """A photo for which a command wrote no `STEM.png`. It is one line of the file `SKIPPED`."""

    name: str
    reason: str
    detail: str


@cache
def image_formats() -> tuple[str, ...]:
    """Return Pillow's names for the formats that a photo may have."""
    Image.init()
    return tuple(dict.fromkeys(name for name in (*_USUAL_FORMATS, *Image.ID) if name not in _NOT_PHOTOS))


def list_images(folder: Path) -> list[Path]:
    """List the image files directly in `folder`, sorted by name."""
    return [folder / name for name in image_names(folder)]


def image_names(folder: Path, suffixes: Container[str] = PHOTO_SUFFIXES) -> list[str]:
    """List the names in sorted order. Hidden files, such as macOS's `._*`, are left out."""
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if not (entry.name.startswith(".") or entry.is_dir())]
    except OSError as error:
        raise OcsodError(f"Cannot list {folder}: {error.strerror}. Name a folder of images.") from None
    return images_among(folder, names, suffixes)


def images_among(folder: Path, names: Iterable[str], suffixes: Container[str] = PHOTO_SUFFIXES) -> list[str]:
    """Keep the names with one of the `suffixes`, and those of other files that Pillow can open."""
    usual, unusual = [], []
    for name in names:
        stem, suffix = os.path.splitext(name)  # noqa: PTH122 (a Path costs more)
        if (suffix := suffix.lower()) in suffixes and suffix not in UNSUPPORTED_SUFFIXES:
            usual.append((stem, name))
        elif suffix not in _TEXT_SUFFIXES:
            unusual.append((stem, name, suffix))
    # An original, such as a HEIC file beside a JPEG of the same stem, has been converted already.
    converted = {stem for stem, _ in usual}
    others = (
        name
        for stem, name, suffix in unusual
        if stem not in converted and (suffix in suffixes or _is_image(folder / name))
    )
    return sorted([*(name for _, name in usual), *others])


def is_jpeg(name: str) -> bool:
    return name.lower().endswith(JPEG_SUFFIXES)


def _is_image(path: Path) -> bool:
    try:
        if not path.is_file():  # Opening a pipe would wait for ever.
            return False
        with Image.open(path, formats=image_formats()) as image:
            # A format with no signature, such as TGA, would claim many files of other kinds.
            has_signature = image.format == "MPO" or Image.OPEN[image.format or ""][1] is not None
            return has_signature or Image.registered_extensions().get(path.suffix.lower()) == image.format
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError):
        return False


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*/") if not path.name.startswith((".", "__MACOSX")))


def claim_folder(out: Path, mark: str) -> None:
    """Refuse a folder of images, unless the folder `mark` within it shows that this command wrote them."""
    if not (out / mark).is_dir() and out.exists() and list_images(out):
        raise OcsodError(f"{out} holds images that could be overwritten. Name a new folder with --out.")
    (out / mark).mkdir(parents=True, exist_ok=True)


def stem_clashes(photos: Sequence[Path]) -> dict[Path, ItemError]:
    namesakes = Counter(photo.stem for photo in photos)
    return {
        photo: ItemError("ambiguous_name", f"Another photo has the stem of {photo}. Rename one.")
        for photo in photos
        if namesakes[photo.stem] > 1
    }
