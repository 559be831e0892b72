"""Reading image files and photos. A bad file raises `ItemError`, so that it costs only its own item."""

import hashlib
import io
import os
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from ocsod.core.images.drawing import shrunk_size, shrunk_to
from ocsod.core.images.folders import RAW_SUFFIXES, UNSUPPORTED_SUFFIXES, image_formats
from ocsod.core.images.orientation import UPRIGHT, swaps_sides
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Pixels
from ocsod.schemas.records import Photo

MAX_PIXELS = 80_000_000
MAX_BYTES = 256 << 20
_STRIP_PIXELS = 1 << 19

_DAMAGE = OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error

# Pillow warns of sizes that MAX_PIXELS refuses anyway.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class PackedFile(NamedTuple):
    """An image file that a release holds."""

    name: str
    content: bytes

    def __str__(self) -> str:
        return self.name


ImageFile = Path | str | PackedFile


class Preview(NamedTuple):
    photo: Photo
    orientation: int
    image: Image.Image
    """It is upright, in RGB, and as small as its format can decode cheaply."""


def read_photo(file: ImageFile | Photo, side: int | None = None) -> Pixels:
    """Read the photo upright and in RGB. Transparent pixels become white.

    With `side`, its longer side is shrunk to at most that. A large JPEG then decodes several times as fast.
    """
    with opened_image(photo_file(file) if isinstance(file, Photo) else file, "photo") as image:
        if side is None:
            return _as_array(upright_rgb(image))
        size = shrunk_size(*_upright_size(image), side)
        image.draft(None, shrunk_size(*image.size, side))
        return shrunk_to(_as_array(upright_rgb(image)), size)


def _as_array(image: Image.Image) -> Pixels:
    """Copy a strip at a time, since `np.asarray` would make two copies of the whole photo."""
    width, height = image.size
    if (rows := _STRIP_PIXELS // width + 1) >= height:
        return np.asarray(image)
    pixels = np.empty((height, width, 3), np.uint8)
    for top in range(0, height, rows):
        pixels[top : top + rows] = np.asarray(image.crop((0, top, width, min(top + rows, height))))
    return pixels


def photo_file(photo: Photo) -> PackedFile:
    """Read the photo's bytes, and check them against its id, under which results are stored."""
    photo_file_size(photo)
    with _faults_of(photo.path, "photo"):
        content = Path(photo.path).read_bytes()
    if not hashlib.sha256(content).hexdigest().startswith(photo.id):
        raise ItemError("changed_photo", f"{photo.path} has changed since it was read. Run the build again.")
    return PackedFile(photo.path, content)


def photo_file_size(photo: Photo) -> int:
    """Return the size in bytes of a photo that a build has read, if it is still where it was then."""
    try:
        return os.stat(photo.path).st_size  # noqa: PTH116 (a Path costs more)
    except OSError as error:
        raise ItemError(
            "missing_photo",
            f"{photo.path} was there in the last build, but cannot be read now: {error.strerror}. If its "
            "source has moved, give the new path and run `ocsod build` without --pseudo-labels-only. Stored "
            "replies and decisions still apply.",
        ) from error


def is_bare_jpeg(file: PackedFile) -> bool:
    """Whether it is a small RGB JPEG with no metadata, which could turn it or tell where it was taken."""
    with opened_image(file, "photo") as image:
        if not isinstance(image, JpegImageFile) or len(file.content) > image.width * image.height:
            return False
        return image.mode == "RGB" and all(segment == "APP0" for segment, _ in image.applist)


def probe_photo(path: Path | str) -> Photo:
    """Find the photo's id and upright size. The whole file is decoded, so a truncated one is caught here."""
    return preview_photo(path).photo


def preview_photo(path: Path | str) -> Preview:
    """Do what `probe_photo` does, and also return the orientation and a small copy of the picture."""
    with opened_image(path, "photo") as image, Path(path).open("rb") as file:
        orientation = orientation_of(image)
        width, height = _upright_size(image)
        image.draft(None, (96, 96))
        photo = Photo(hashlib.file_digest(file, "sha256").hexdigest()[:16], str(path), width, height)
        return Preview(photo, orientation, upright_rgb(image))


def read_size(path: ImageFile, what: str) -> tuple[int, int]:
    """Read the upright width and height from the file's header."""
    with opened_image(path, what) as image:
        # Pillow would decode a PNG, to look for an orientation behind its pixels.
        return image.size if image.format == "PNG" and "exif" not in image.info else _upright_size(image)


def read_orientation(path: ImageFile) -> int:
    """Read the photo's EXIF orientation, from 1 to 8."""
    with opened_image(path, "photo") as image:
        return orientation_of(image)


@contextmanager
def opened_image(path: ImageFile, what: str) -> Iterator[Image.Image]:
    file = io.BytesIO(path.content) if isinstance(path, PackedFile) else path
    with _faults_of(path, what), Image.open(file, formats=image_formats()) as image:
        if image.format == "TIFF" and Path(str(path)).suffix.lower() in RAW_SUFFIXES:
            raise UnidentifiedImageError
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image


@contextmanager
def _faults_of(path: ImageFile, what: str) -> Iterator[None]:
    try:
        if not isinstance(path, PackedFile) and Path(path).stat().st_size > MAX_BYTES:
            raise ItemError(f"oversized_{what}", f"{path} is over the limit of {MAX_BYTES >> 20} MiB.")
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise ItemError(f"missing_{what}", f"{path} does not exist.") from None
    except Image.DecompressionBombError:
        limit = f"{path} is over the limit of {MAX_PIXELS // 10**6} megapixels."
        raise ItemError(f"oversized_{what}", limit) from None
    except UnidentifiedImageError:
        if (suffix := Path(str(path)).suffix).lower() in UNSUPPORTED_SUFFIXES:
            cause = (
                f"{path} cannot be opened by ocsod or `datasets`. Convert the {suffix} files to JPEG or PNG."
            )
            raise ItemError(f"unsupported_{what}", cause) from None
        cause = f"{path} is empty, or is not an image that Pillow can open."
        raise ItemError(f"unreadable_{what}", cause) from None
    except _DAMAGE as error:
        raise ItemError(f"unreadable_{what}", f"{path} cannot be read: {error}") from error


def orientation_of(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation, UPRIGHT)
    return int(orientation) if orientation in range(1, 9) else UPRIGHT


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow reports a TIFF's size as already turned.
    return image.size[::-1] if swaps_sides(orientation_of(image)) and image.format != "TIFF" else image.size


def upright_rgb(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if is_deep(image):
        # Pillow's own conversion clips at 255, which leaves a deep photo white.
        levels = np.asarray(image)
        white = next((top for top in (1, 255) if levels.max() <= top), 65535)
        image = Image.fromarray((levels * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def is_deep(image: Image.Image) -> bool:
    return image.mode in ("I", "F") or image.mode.startswith("I;16")
