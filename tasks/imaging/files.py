"""Photo and mask files. Whatever is wrong with one raises `ItemError`, and so costs that item alone."""

import hashlib
import io
import os
import struct
import warnings
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageChops, ImageOps, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from schemas.errors import ItemError, OcsodError
from schemas.geometry import Bitmap, Pixels
from schemas.records import Photo
from tasks.imaging.orientation import UPRIGHT, fits_better_turned, swaps_sides, turned

PHOTO_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})
MAX_PIXELS = 80_000_000
MAX_BYTES = 256 << 20

_FORMATS = "JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF"
_DAMAGE = OSError, ValueError, SyntaxError, EOFError, struct.error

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
    """Upright, RGB, and as small as the format decodes cheaply."""


def list_images(folder: Path) -> list[Path]:
    """The image files directly in `folder`, by name."""
    return [folder / name for name in image_names(folder)]


def image_names(folder: Path, suffixes: Container[str] = PHOTO_SUFFIXES) -> list[str]:
    """Sorted. Hidden files, such as macOS's `._*`, are left out."""
    try:
        with os.scandir(folder) as entries:
            names = [entry.name for entry in entries if not (entry.name.startswith(".") or entry.is_dir())]
    except OSError as error:
        raise OcsodError(f"Cannot list {folder}: {error.strerror}. Name a folder of images.") from None
    return sorted(name for name in names if Path(name).suffix.lower() in suffixes)


def subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*/") if not path.name.startswith((".", "__MACOSX")))


def read_photo(file: ImageFile | Photo) -> Pixels:
    """The upright RGB photo. What is transparent in the file is white."""
    with _opened(photo_file(file) if isinstance(file, Photo) else file, "photo") as image:
        return np.asarray(_upright_rgb(image))


def photo_file(photo: Photo) -> PackedFile:
    """The bytes that the photo's id stands for. Whatever is made from others would be kept under that id."""
    with _faults_of(photo.path, "photo"):
        content = Path(photo.path).read_bytes()
    if not hashlib.sha256(content).hexdigest().startswith(photo.id):
        raise ItemError("changed_photo", f"{photo.path} has changed since it was read. Run the build again.")
    return PackedFile(photo.path, content)


def is_bare_jpeg(file: PackedFile) -> bool:
    """Whether it is a small RGB JPEG with no metadata, which could turn it or tell where it was taken."""
    with _opened(file, "photo") as image:
        if not isinstance(image, JpegImageFile) or len(file.content) > image.width * image.height:
            return False
        return image.mode == "RGB" and all(segment == "APP0" for segment, _ in image.applist)


def probe_photo(path: Path | str) -> Photo:
    """The photo's id and upright size. The whole file is checked, so a truncated one is caught here."""
    return preview_photo(path).photo


def preview_photo(path: Path | str) -> Preview:
    """All that `probe_photo` learns on its way."""
    with _opened(path, "photo") as image, Path(path).open("rb") as file:
        orientation = _orientation(image)
        width, height = _upright_size(image)
        image.draft(None, (96, 96))
        photo = Photo(hashlib.file_digest(file, "sha256").hexdigest()[:16], str(path), width, height)
        return Preview(photo, orientation, _upright_rgb(image))


def read_size(path: ImageFile, what: str) -> tuple[int, int]:
    """The upright width and height, from the file's header."""
    with _opened(path, what) as image:
        # Pillow would decode a PNG, to look for an orientation behind its pixels.
        return image.size if image.format == "PNG" and "exif" not in image.info else _upright_size(image)


def read_orientation(path: ImageFile) -> int:
    """The photo's EXIF orientation, from 1 to 8."""
    with _opened(path, "photo") as image:
        return _orientation(image)


def read_mask(path: ImageFile) -> Bitmap:
    """The foreground of a mask file: what is bright, coloured, numbered above 0, or alone opaque."""
    with _opened(path, "mask") as image:
        lossy = image.format == "JPEG"
        ImageOps.exif_transpose(image, in_place=True)
        if (alpha := _varied_alpha(image)) is not None:
            return np.asarray(alpha > alpha.max() // 2)
        if image.mode == "L" or _is_deep(image):
            return _foreground(np.asarray(image), lossy)
        red, green, blue = map(np.asarray, image.convert("RGB").split())
    brightest = np.maximum(np.maximum(red, green), blue)
    # Class colours on black go as dark as 64.
    if not lossy and brightest.min() == 0 and brightest.max() > 63 and _coloured(red, green, blue):
        return np.asarray(brightest > 63)
    return _foreground(brightest, lossy)


def read_map(path: ImageFile, what: str = "map") -> Pixels:
    """A saliency map in 256 greys. Of a cut-out, that is its transparency."""
    with _opened(path, what) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if (alpha := _varied_alpha(image)) is not None:
            return alpha
        if image.mode == "L":
            return np.asarray(image)
        if _is_deep(image):
            levels = np.asarray(image)
            if not 0 <= levels.min() <= (peak := levels.max()) <= 65535:
                raise ItemError(f"unreadable_{what}", f"{path} holds NaN or values outside 0 to 65535.")
            # OpenCV, which other tools read maps with, keeps the upper byte of 16 bits.
            return np.asarray(levels * (255 if peak <= 1 else 1 if peak <= 255 else 1 / 256), np.uint8)
        colours = image.convert("RGB")
    red, green, blue = colours.split()
    if all(np.asarray(ImageChops.difference(green, other)).max() < 64 for other in (red, blue)):
        return np.asarray(colours.convert("L"))
    if (0, 0, 0) not in [colour for _, colour in colours.getcolors() or ()]:
        raise ItemError(f"coloured_{what}", f"{path} is in colour, like a photo or a heat map. Give greys.")
    return read_mask(path).view(np.uint8) * np.uint8(255)


def read_levels(path: ImageFile) -> NDArray[Any]:
    """As `read_map`, but a map of more than 8 bits keeps them."""
    with _opened(path, "map") as image:
        if _is_deep(image):
            return np.asarray(ImageOps.exif_transpose(image))
    return read_map(path)


def read_mask_for(path: Path | str, photo: Photo) -> Bitmap:
    """A mask file in its photo's upright frame."""
    bitmap = read_mask(path)
    height, width = bitmap.shape
    turn = turn_of_labels(photo, read_orientation(photo.path), (width, height), lambda: bitmap, str(path))
    return turned(bitmap, turn)


def turn_of_labels(
    photo: Photo, orientation: int, size: tuple[int, int], drawn: Callable[[], Bitmap] | None, labels: str
) -> int:
    """The orientation to give `turned` for labels that were drawn on a canvas of `size`, width first.

    The size mostly tells. Where both frames have it, what was `drawn` is compared with the photo.
    Boxes follow no edges, so they come with nothing drawn, and are then taken to be upright.
    """
    upright = photo.width, photo.height
    stored = upright[::-1] if swaps_sides(orientation) else upright
    if size not in (upright, stored):
        raise ItemError(
            "size_mismatch",
            f"{labels} is for {size[0]}x{size[1]} pixels, but {photo.path} has {photo.width}x{photo.height}.",
        )
    if orientation == UPRIGHT or size != stored:
        return UPRIGHT
    if size != upright or (drawn and fits_better_turned(drawn(), read_photo(photo.path), orientation)):
        return orientation
    return UPRIGHT


@contextmanager
def _opened(path: ImageFile, what: str) -> Iterator[Image.Image]:
    file = io.BytesIO(path.content) if isinstance(path, PackedFile) else path
    with _faults_of(path, what), Image.open(file, formats=_FORMATS) as image:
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
        raise ItemError(f"unreadable_{what}", f"{path} is empty, or is not an image.") from None
    except _DAMAGE as error:
        raise ItemError(f"unreadable_{what}", f"{path} cannot be read: {error}") from error


def _orientation(image: Image.Image) -> int:
    orientation = image.getexif().get(ExifTags.Base.Orientation, UPRIGHT)
    return int(orientation) if orientation in range(1, 9) else UPRIGHT


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow reports a TIFF's size as already turned.
    return image.size[::-1] if swaps_sides(_orientation(image)) and image.format != "TIFF" else image.size


def _upright_rgb(image: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(image, in_place=True)
    if _is_deep(image):
        # Pillow's own conversion clips at 255, which leaves a deep photo white.
        levels = np.asarray(image)
        white = next((top for top in (1, 255) if levels.max() <= top), 65535)
        image = Image.fromarray((levels * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _is_deep(image: Image.Image) -> bool:
    return image.mode in ("I", "F") or image.mode.startswith("I;16")


def _varied_alpha(image: Image.Image) -> Pixels | None:
    if not image.has_transparency_data:
        return None
    alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    return alpha if alpha.min() < alpha.max() else None


def _coloured(red: Pixels, green: Pixels, blue: Pixels) -> bool:
    return not (np.array_equal(red, green) and np.array_equal(green, blue))


def _foreground(levels: Pixels, lossy: bool) -> Bitmap:
    """The upper half of the range; or all but 0, if the levels are so low that they number objects."""
    peak = levels.max()
    if lossy or levels.dtype.kind == "f":
        return np.asarray(levels > peak / 2)
    half = 127 if peak <= 255 else 32767
    return levels > (half if peak > half else 0)
