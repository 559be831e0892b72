"""Folders that get one `STEM.png` for each photo."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from schemas.errors import ItemError, OcsodError
from tasks.imaging.files import list_images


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
