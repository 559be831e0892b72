"""Remove the metadata from a photo's file without changing a pixel.

A camera's file can tell where and when a photo was taken and who owns it, and can hide a thumbnail of the
uncropped scene or a video. So each format has a list of the parts that decoding and colour need, and only
those are copied. The EXIF block is replaced by one that holds the orientation alone.
"""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from pathlib import PurePath

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffTags
from PIL import TiffImagePlugin as tiff  # noqa: N813

from ocsod.core.images import png
from ocsod.core.images.files import PackedFile, opened_image, orientation_of, read_photo, upright_rgb
from ocsod.core.images.orientation import UPRIGHT
from ocsod.schemas.errors import ItemError

_EXIF_PREFIX = b"Exif\0\0"

_JPEG_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")
"""It starts a segment or ends the image. The other bytes that can follow 0xFF belong to a scan's data."""
_APP0, _APP1, _APP2, _APP14, _SCAN, _END = 0xE0, 0xE1, 0xE2, 0xEE, 0xDA, 0xD9

_PNG_CHUNKS = {
    *(b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND", b"pHYs"),
    *(b"iCCP", b"sRGB", b"gAMA", b"cHRM", b"cICP", b"mDCV", b"cLLI", b"sBIT"),
}
_PNG_MODES = "1", "L", "LA", "P", "RGB", "RGBA", "I;16"
_WEBP_CHUNKS = {b"VP8X", b"ICCP", b"ALPH", b"VP8 ", b"VP8L", b"ANIM", b"ANMF"}
"""The last two are there because a still image may be stored as an animation of one frame."""
_WEBP_HAS_EXIF, _WEBP_HAS_XMP = 0x08, 0x04

_TIFF_TAGS = {
    ExifTags.Base[name].value
    for name in """
    ImageWidth ImageLength BitsPerSample Compression PhotometricInterpretation FillOrder Orientation
    SamplesPerPixel RowsPerStrip StripByteCounts TileWidth TileLength TileByteCounts PlanarConfiguration
    XResolution YResolution ResolutionUnit T4Options T6Options Predictor ColorMap ExtraSamples SampleFormat
    InkSet JPEGTables YCbCrCoefficients YCbCrSubSampling YCbCrPositioning ReferenceBlackWhite WhitePoint
    PrimaryChromaticities TransferFunction InterColorProfile
    """.split()  # noqa: SIM905
}


def without_metadata(file: PackedFile) -> PackedFile:
    """Return the same photo, with its orientation and its colour profile and nothing else.

    A JPEG, PNG, WebP or TIFF keeps its compressed data. Any other file becomes a PNG of its pixels, and its
    name then ends in `.png`. A file with several frames keeps the first, which is the one that ocsod reads.
    """
    with opened_image(file, "photo") as image:
        orientation = orientation_of(image)
        exif = b"" if orientation == UPRIGHT else _exif_block(orientation)
        if image.format in ("JPEG", "MPO"):
            return file._replace(content=b"".join(_jpeg_parts(file.content, exif)))
        if image.format == "PNG":
            return file._replace(content=b"".join(_png_parts(file.content, exif)))
        if image.format == "WEBP" and not getattr(image, "is_animated", False):
            return file._replace(content=_webp(file.content, exif))
        if isinstance(image, tiff.TiffImageFile):
            # Some old writers state no size or a wrong size for their data. Their files become PNGs.
            with suppress(ItemError, LookupError, ValueError):
                clean = file._replace(content=_tiff(file.content, image.tag_v2, orientation))
                if np.array_equal(read_photo(clean), read_photo(file)):
                    return clean
        return PackedFile(str(PurePath(file.name).with_suffix(".png")), _as_png(image))


def with_colour_profile(jpeg: bytes, source: PackedFile) -> bytes:
    """Give a JPEG of the source's RGB pixels the source's colour profile, if that describes RGB."""
    with opened_image(source, "photo") as image:
        profile = image.info.get("icc_profile") or b""
    if profile[16:20] != b"RGB ":
        return jpeg
    size = 65_000  # A segment holds less than 64 KiB.
    pieces = [profile[start : start + size] for start in range(0, len(profile), size)][:255]
    segments = (
        _jpeg_segment(_APP2, b"ICC_PROFILE\0" + bytes([number, len(pieces)]) + piece)
        for number, piece in enumerate(pieces, 1)
    )
    end_of_jfif = 4 + int.from_bytes(jpeg[4:6])
    return jpeg[:end_of_jfif] + b"".join(segments) + jpeg[end_of_jfif:]


def _exif_block(orientation: int) -> bytes:
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes().removeprefix(_EXIF_PREFIX)


def _jpeg_parts(content: bytes, exif: bytes) -> Iterator[bytes]:
    yield content[:2]
    position, in_scan = 2, False
    while found := _JPEG_MARKER.search(content, position):
        if in_scan:
            yield content[position : found.start()]
        if (marker := found[1][0]) == _END:
            break
        position = found.end() + max(2, int.from_bytes(content[found.end() : found.end() + 2]))
        data, in_scan = content[found.end() + 2 : position], marker == _SCAN
        if marker == _APP0 and data.startswith(b"JFIF\0"):
            yield _jpeg_segment(marker, data[:12] + b"\0\0")  # The zeros are the size of its thumbnail.
            continue
        if exif:
            yield _jpeg_segment(_APP1, _EXIF_PREFIX + exif)
            exif = b""
        if marker == _APP14 and data.startswith(b"Adobe"):
            yield _jpeg_segment(marker, data[:12])  # It says which colour space the scans are in.
        elif marker < _APP0 or (marker == _APP2 and data.startswith(b"ICC_PROFILE\0")):
            yield _jpeg_segment(marker, data)
    else:
        if in_scan:
            yield content[position:]
    yield bytes([0xFF, _END])


def _jpeg_segment(marker: int, data: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def _png_parts(content: bytes, exif: bytes) -> Iterator[bytes]:
    yield png.SIGNATURE
    for kind, data in png.chunks(content):
        if kind in _PNG_CHUNKS:
            yield png.chunk(kind, data)
        if kind == b"IHDR" and exif:
            yield png.chunk(b"eXIf", exif)


def _webp(content: bytes, exif: bytes) -> bytes:
    chunks, position = [], 12
    end = min(len(content), 8 + int.from_bytes(content[4:8], "little"))
    while position + 8 <= end:
        kind, length = struct.unpack_from("<4sI", content, position)
        data = content[position + 8 : position + 8 + length]
        position += 8 + length + length % 2
        if kind == b"VP8X":
            flags = data[0] & ~(_WEBP_HAS_EXIF | _WEBP_HAS_XMP) | (_WEBP_HAS_EXIF if exif else 0)
            data = bytes([flags]) + data[1:]
        if kind in _WEBP_CHUNKS:
            chunks.append(_riff_chunk(kind, data))
    if exif:
        chunks.append(_riff_chunk(b"EXIF", exif))
    return _riff_chunk(b"RIFF", b"WEBP" + b"".join(chunks))


def _riff_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack("<4sI", kind, len(data)) + data + b"\0" * (len(data) % 2)


def _tiff(content: bytes, tags: tiff.ImageFileDirectory_v2, orientation: int) -> bytes:
    """Write a header, one directory of tags, and then the first page's strips or tiles."""
    header = b"II*\0\x08\0\0\0" if tags.prefix == tiff.II else b"MM\0*\0\0\0\x08"
    kept = tiff.ImageFileDirectory_v2(header)
    for tag in _TIFF_TAGS & tags.keys():
        # A BigTIFF's 64-bit numbers do not exist in an ordinary TIFF.
        kept.tagtype[tag] = TiffTags.LONG if tags.tagtype[tag] > 15 else tags.tagtype[tag]
        kept[tag] = tags[tag]
    kept[ExifTags.Base.Orientation] = orientation

    tiled = tiff.TILEOFFSETS in tags
    where, sizes = (
        (tiff.TILEOFFSETS, tiff.TILEBYTECOUNTS) if tiled else (tiff.STRIPOFFSETS, tiff.STRIPBYTECOUNTS)
    )
    spans = zip(tags[where], tags[sizes], strict=True)
    blocks = [content[start : start + size] for start, size in spans]
    offsets = list(accumulate(map(len, blocks[:-1]), initial=0))
    kept.tagtype[where] = TiffTags.LONG
    kept[where] = tuple(offsets)
    if tiled:  # Pillow moves the offsets of strips past the directory, but not those of tiles.
        start = len(header) + len(kept.tobytes(len(header)))
        kept[where] = tuple(start + offset for offset in offsets)
    return header + kept.tobytes(len(header)) + b"".join(blocks)


def _as_png(image: Image.Image) -> bytes:
    upright = ImageOps.exif_transpose(image) if image.mode in _PNG_MODES else upright_rgb(image)
    upright.info = {key: image.info[key] for key in ("icc_profile", "transparency") if key in image.info}
    upright.save(file := io.BytesIO(), "PNG")
    return file.getvalue()
