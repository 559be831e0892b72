"""Masks to the brush and back, with the SDK's codec as the reference."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from label_studio_sdk.converter.brush import decode_rle, encode_rle, mask2rle
from msgspec.structs import replace
from PIL import Image

from ocsod.core.images.drawing import shrunk
from ocsod.core.images.files import probe_photo
from ocsod.curation import brush, screen
from ocsod.schemas.geometry import Mask
from tests.support import datasets
from tests.support.labelstudio import made_pair


def on_screen(mask):
    width, height = brush.frame(mask)
    return decode_rle(brush.layer(mask)).reshape(height, width, 4)[..., 3] == 255


def submitted(mask, *layers):
    return brush.corrected(mask, tuple(bytes(mask2rle(layer.astype(np.uint8) * 255)) for layer in layers))


@given(st.data(), array_shapes(min_dims=2, max_dims=2, max_side=20))
def test_a_painted_layer_comes_back_exactly(data, shape):
    before, after = data.draw(arrays(bool, shape)), data.draw(arrays(bool, shape))
    mask = Mask.from_bitmap(before)
    assert np.array_equal(on_screen(mask), before)
    assert submitted(mask, after) == (
        Mask.from_bitmap(after) if after.any() and (after != before).any() else None
    )


@given(arrays(np.uint8, (5, 7, 4)))
def test_only_opacity_counts(rgba):
    rgba[0, 0, 3] = 255
    mask = Mask.from_bitmap(np.zeros((5, 7), bool))
    assert brush.corrected(mask, (bytes(encode_rle(rgba.ravel())),)) == Mask.from_bitmap(rgba[..., 3] > 127)


@given(st.integers(1, 3000), st.integers(1, 3000))
def test_the_layer_has_the_size_of_the_picture(width, height):
    picture = shrunk(np.zeros((height, width), np.uint8), brush.SIDE)
    assert brush.frame(Mask(height, width, "")) == picture.shape[::-1]


def test_a_large_photos_mask_changes_only_under_the_strokes():
    rows, columns = np.ogrid[:2001, :3003]
    disc = (rows - 700) ** 2 + (columns - 900) ** 2 < 500**2
    hair = (rows == 1500) & (columns < 1000)
    speck = (abs(rows - 1800) < 33) & (abs(columns - 2500) < 33)
    mask = Mask.from_bitmap(disc | hair | speck)
    shown = on_screen(mask)
    assert submitted(mask, shown) is None

    shown[700:, 1000:] = False
    stroke = np.zeros_like(shown)
    stroke[280:320, 560:700] = True
    after = submitted(mask, shown, stroke).bitmap()
    assert after.shape == disc.shape
    assert not after[1600:].any()
    assert after[660:745, 1320:1635].all()
    after[650:758, 1305:1650] = disc[650:758, 1305:1650]
    assert np.array_equal(after, disc | hair)


@given(st.integers(0, 80))
def test_a_layer_that_is_cut_off_is_refused(length):
    mask = Mask.from_bitmap(datasets.bitmap(datasets.BOX))
    with pytest.raises(ValueError, match="brush layer"):
        brush.corrected(mask, (brush.layer(mask)[:length],))


def test_a_rotated_photo_is_shown_upright_in_the_frame_of_its_mask(tmp_path):
    pair = made_pair(tmp_path, 0)
    upright = datasets.photo(0, [datasets.BOX])
    path = datasets.save(upright.transpose(Image.Transpose.ROTATE_90), tmp_path / "turned.jpg", orientation=6)
    picture = Image.open(io.BytesIO(screen.picture(replace(pair, photo=probe_photo(path)))))
    assert (picture.size, dict(picture.getexif())) == (brush.frame(pair.target.mask), {})
    assert np.median(abs(np.asarray(picture, int) - np.asarray(upright))) < 8
