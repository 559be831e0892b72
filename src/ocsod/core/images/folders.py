"""Folders of images: listing them, and writing one `STEM.png` for each photo."""

import os
from collections import Counter
from collections.abc import Container, Sequence
from pathlib import Path

from ocsod.schemas.errors import ItemError, OcsodError

UNSUPPORTED_SUFFIXES = frozenset({".heic", ".heif", ".hif", ".jxl"})
"""Pillow cannot open these photos without a plugin. They are listed, so that each can be refused by name."""
PHOTO_SUFFIXES = UNSUPPORTED_SUFFIXES | {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif"}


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
    images = [
        (name, path.stem, path.suffix.lower())
        for name in names
        if (path := Path(name)).suffix.lower() in suffixes
    ]
    # A HEIC file beside a JPEG of the same stem has been converted already.
    converted = {stem for _, stem, suffix in images if suffix not in UNSUPPORTED_SUFFIXES}
    return sorted(
        name for name, stem, suffix in images if suffix not in UNSUPPORTED_SUFFIXES or stem not in converted
    )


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
