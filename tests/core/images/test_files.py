import hashlib
import os

import numpy as np
import pytest
from PIL import Image, ImageOps

from ocsod.core.images.drawing import shrunk
from ocsod.core.images.files import MAX_BYTES, probe_photo, read_photo
from ocsod.core.images.folders import list_images
from ocsod.core.images.masks import MaskReader
from ocsod.core.images.orientation import turned, turned_box
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Box, Mask
from tests.support.datasets import bitmap, photo, save

CORNER = 8, 8, 48, 32
TRUTH = bitmap(CORNER)


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        ("grey.jpg", Image.new("L", (8, 8), 90), (90, 90, 90)),
        ("cmyk.jpg", Image.new("RGB", (8, 8), (200, 30, 60)).convert("CMYK"), (200, 30, 60)),
        ("deep.png", Image.fromarray(np.full((8, 8), 100 * 257, np.uint16)), (100, 100, 100)),
        ("clear.png", Image.new("RGBA", (8, 8), (0, 0, 0, 0)), (255, 255, 255)),
    ],
)
def test_every_kind_of_photo_keeps_its_colour(tmp_path, name, image, colour):
    pixels = read_photo(save(image, tmp_path / name))
    assert pixels.shape == (8, 8, 3)
    assert np.abs(pixels - np.array(colour)).max() <= 2


@pytest.mark.parametrize("read", [read_photo, probe_photo])
def test_a_bad_photo_has_its_reason(tmp_path, read):
    whole = save(photo(1, size=(800, 600)), tmp_path / "whole.jpg").read_bytes()
    (tmp_path / "cut.jpg").write_bytes(whole[: len(whole) * 9 // 10])
    (tmp_path / "empty.jpg").touch()
    save(Image.new("1", (9000, 9000)), tmp_path / "huge.png")
    os.truncate(save(photo(1), tmp_path / "long.jpg"), MAX_BYTES + 1)
    expected = {
        "long.jpg": "oversized_photo",
        "cut.jpg": "unreadable_photo",
        "empty.jpg": "unreadable_photo",
        "huge.png": "oversized_photo",
        "gone.jpg": "missing_photo",
    }
    for name, reason in expected.items():
        with pytest.raises(ItemError, match=name) as caught:
            read(tmp_path / name)
        assert caught.value.reason == reason


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_a_probe_gives_the_upright_size_and_the_hash(tmp_path, suffix):
    path = save(photo(1), tmp_path / f"photo.{suffix}", orientation=6)
    probed = probe_photo(path)
    assert (probed.height, probed.width) == read_photo(path).shape[:2] == (128, 96)
    assert hashlib.sha256(path.read_bytes()).hexdigest().startswith(probed.id)


@pytest.mark.parametrize("size", [(128, 96), (96, 96)])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_mask_lands_on_its_object_whichever_frame_it_was_drawn_in(tmp_path, orientation, size):
    probed = probe_photo(save(photo(1, [CORNER], size), tmp_path / "photo.jpg", orientation))
    stored = bitmap(CORNER, size=size)
    tagged = save(stored, tmp_path / "tagged.png", orientation)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(tagged))) > 0
    for path in save(stored, tmp_path / "stored.png"), save(upright, tmp_path / "upright.png"), tagged:
        assert np.array_equal(MaskReader("bright").read_for(path, probed), upright), path.name
    box = turned_box(Box(*CORNER), orientation, probed.width, probed.height)
    assert box == Mask.from_bitmap(turned(stored, orientation)).box


def test_a_mask_of_another_size_is_refused(tmp_path):
    probed = probe_photo(save(photo(1), tmp_path / "photo.jpg"))
    with pytest.raises(ItemError, match=r"96x128 .* 128x96"):
        MaskReader("bright").read_for(save(TRUTH.T, tmp_path / "mask.png"), probed)


def test_listing_skips_what_is_no_image(tmp_path):
    for name in "b.JPG", "a.png", "._a.png", ".hidden.jpg", "Thumbs.db":
        (tmp_path / name).touch()
    (tmp_path / "folder.jpg").mkdir()
    assert [path.name for path in list_images(tmp_path)] == ["a.png", "b.JPG"]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
@pytest.mark.parametrize("side", [13, 30, 100, 500])
def test_a_photo_that_is_read_small_is_the_whole_photo_shrunk(tmp_path, suffix, side):
    path = save(photo(1), tmp_path / f"photo.{suffix}", orientation=6)
    small, expected = read_photo(path, side), shrunk(read_photo(path), side)
    assert small.shape == expected.shape
    assert np.abs(small.astype(int) - expected).mean() < 8
