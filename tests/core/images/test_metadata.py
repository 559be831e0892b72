import io
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from ocsod.core.images.encoding import png_bytes
from ocsod.core.images.files import PackedFile, read_photo
from ocsod.core.images.metadata import without_metadata
from ocsod.core.images.png import decode_unfiltered
from ocsod.schemas.errors import ItemError
from tests.support.private import PROFILE, SECRET, private_photo

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 48, 3), np.uint8))
MORE_FRAMES = {"save_all": True}


def upright(content):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    return image.mode, image.size, image.tobytes(), image.convert("RGBA").tobytes()


def cleaned(content):
    return without_metadata(PackedFile("photo.any", content)).content


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize(
    ("form", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True, "restart_marker_blocks": 1}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "L", {}),
        ("MPO", "RGB", MORE_FRAMES),
        ("PNG", "RGBA", {}),
        ("PNG", "P", {"transparency": 0}),
        ("PNG", "RGB", MORE_FRAMES),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {"lossless": True}),
        ("WEBP", "RGB", MORE_FRAMES),
        ("TIFF", "RGB", {}),
        ("TIFF", "CMYK", {"big_tiff": True}),
        ("TIFF", "P", MORE_FRAMES),
        ("TIFF", "F", {}),
        ("BMP", "RGB", {}),
        ("GIF", "P", {"transparency": 0}),
        ("AVIF", "RGB", {}),
    ],
)
def test_only_the_pixels_the_orientation_and_the_profile_are_left(form, mode, options, orientation):
    frames = [ImageOps.invert(NOISE)] if options == MORE_FRAMES else []
    before = private_photo(NOISE.convert(mode), form, orientation, append_images=frames, **options)
    after = cleaned(before)
    assert SECRET in before
    assert SECRET not in after
    assert upright(after) == upright(before)
    assert np.array_equal(read_photo(PackedFile("", after)), read_photo(PackedFile("", before)))
    image = Image.open(io.BytesIO(after))
    assert image.info.get("icc_profile") == (None if form in ("BMP", "GIF") else PROFILE)
    assert ExifTags.IFD.GPSInfo not in image.getexif()
    assert getattr(image, "n_frames", 1) == 1
    assert cleaned(after) == after


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
def test_a_file_with_no_metadata_keeps_its_bytes(suffix):
    content = cv2.imencode(suffix, np.asarray(NOISE))[1].tobytes()
    assert cleaned(content) == content


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bits_a_channel_stay(suffix):
    deep = np.random.default_rng(0).integers(0, 65536, (300, 48, 3), np.uint16)
    after = cleaned(cv2.imencode(suffix, deep)[1].tobytes() + SECRET)
    assert np.array_equal(cv2.imdecode(np.frombuffer(after, np.uint8), cv2.IMREAD_UNCHANGED), deep)
    assert SECRET not in after


@pytest.mark.parametrize("compression", ["jpeg", "tiff_lzw"])
def test_a_compressed_tiff_keeps_its_strips(compression):
    NOISE.save(file := io.BytesIO(), "TIFF", compression=compression, artist="private", strip_size=2000)
    after = cleaned(file.getvalue())
    assert (upright(after), SECRET in after) == (upright(file.getvalue()), False)


def test_a_tiled_big_endian_tiff_keeps_its_tiles():
    grey = np.asarray(NOISE.convert("L"))[:16, :32]
    tags = {256: 32, 257: 16, 258: 8, 259: 1, 262: 1, 322: 16, 323: 16}
    entries = [struct.pack(">HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items()]
    entries += [struct.pack(">HHIHH", 324, 3, 2, 8, 264), struct.pack(">HHIHH", 325, 3, 2, 256, 256)]
    tiles = grey[:, :16].tobytes() + grey[:, 16:].tobytes()
    before = b"MM\0*" + struct.pack(">I", 520) + tiles + b"\0\x09" + b"".join(entries) + bytes(4) + SECRET
    after = cleaned(before)
    assert np.array_equal(Image.open(io.BytesIO(after)), grey)
    assert SECRET not in after


def test_a_tiff_that_misstates_its_size_becomes_a_png():
    NOISE.save(file := io.BytesIO(), "TIFF", artist="private")
    size = struct.pack("<HHI", 279, 4, 1)
    before = file.getvalue().replace(size + struct.pack("<I", 32 * 48 * 3), size + bytes(4))
    name, after = without_metadata(PackedFile("photo.tif", before))
    assert (name, upright(after), SECRET in after) == ("photo.png", upright(before), False)


def test_an_orientation_that_only_xmp_states_is_kept():
    NOISE.save(file := io.BytesIO(), "JPEG", xmp=b'<x tiff:Orientation="8">private</x>')
    assert upright(cleaned(file.getvalue())) == upright(file.getvalue())
    assert upright(file.getvalue())[1] == (32, 48)


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "TIFF"]), st.floats(0, 0.999), st.integers(0, 255))
def test_a_damaged_file_that_can_still_be_read_keeps_its_pixels(form, place, byte):
    content = bytearray(private_photo(NOISE.resize((12, 8)), form, 6, icc_profile=None))
    content[int(place * len(content))] = byte
    try:
        pixels = read_photo(file := PackedFile("photo.any", bytes(content)))
    except ItemError:
        return
    assert np.array_equal(read_photo(without_metadata(file)), pixels)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 99))
def test_the_fast_decoder_reads_a_releases_masks_and_no_filtered_png(height, width, seed):
    bitmap = np.random.default_rng(seed).random((height, width)) < 0.5
    assert np.array_equal(decode_unfiltered(png_bytes(bitmap)), bitmap * 255)
    filtered = cv2.imencode(".png", bitmap * np.uint8(9), (cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP))
    levels = decode_unfiltered(filtered[1].tobytes())
    assert levels is None or np.array_equal(levels, bitmap * 9)
