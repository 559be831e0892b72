"""Brush strokes on masks, with the SDK's encoder as the reference."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from label_studio_sdk.converter.brush import encode_rle, mask2rle
from msgspec.structs import replace
from PIL import Image

from ocsod.core.images.files import probe_photo, read_photo
from ocsod.curation import brush, screen
from ocsod.schemas.geometry import Mask
from ocsod.schemas.review import Repair
from tests.support import datasets
from tests.support.answers import screen_of
from tests.support.labelstudio import made_pair


def layer(bitmap):
    return bytes(mask2rle(bitmap.astype(np.uint8) * 255))


def mask_of(*boxes):
    return Mask.from_bitmap(datasets.bitmap(*boxes))


@given(st.data(), array_shapes(min_dims=2, max_dims=2, max_side=20))
def test_strokes_apply_exactly_and_in_order(data, shape):
    before, first, removed, last = (data.draw(arrays(bool, shape)) for _ in range(4))
    strokes = [(layer(first), True), (layer(removed), False), (layer(last), True)]
    after = Mask.from_bitmap((before | first) & ~removed | last)
    assert brush.repaired(Repair(Mask.from_bitmap(before)), strokes) == Repair(after)


@given(arrays(np.uint8, (5, 7, 4)))
def test_only_opacity_counts(rgba):
    empty = Repair(Mask.from_bitmap(np.zeros((5, 7), bool)))
    painted = brush.repaired(empty, [(bytes(encode_rle(rgba.ravel())), True)])
    assert painted.mask == Mask.from_bitmap(rgba[..., 3] > 127)


def test_a_large_photos_mask_changes_only_under_the_strokes():
    rows, columns = np.ogrid[:2001, :3003]
    disc = (rows - 700) ** 2 + (columns - 900) ** 2 < 500**2
    hair = (rows == 1500) & (columns < 1000)
    speck = (abs(rows - 1800) < 33) & (abs(columns - 2500) < 33)
    boxes = ((1000, 700, 1280, 853), False), ((560, 280, 700, 320), True)
    strokes = [(layer(datasets.bitmap(box, size=(1280, 853))), adds) for box, adds in boxes]
    after = brush.repaired(Repair(Mask.from_bitmap(disc | hair | speck)), strokes).mask.bitmap()
    assert not after[1600:].any()
    assert after[660:745, 1320:1635].all()
    after[650:758, 1305:1650] = disc[650:758, 1305:1650]
    assert np.array_equal(after, disc | hair)


def test_a_repair_keeps_the_instances_apart():
    left, middle, right = (0, 0, 20, 20), (20, 0, 40, 20), (60, 0, 80, 20)
    before = Repair(mask_of(left, middle, right), tuple(map(mask_of, (left, middle, right))))
    below_both, missed = (0, 20, 40, 30), (100, 50, 110, 60)
    strokes = [(layer(datasets.bitmap(below_both, missed)), True), (layer(datasets.bitmap(right)), False)]
    after = brush.repaired(before, strokes)
    assert [each.box for each in after.instances] == [(0, 0, 20, 30), (20, 0, 40, 30), missed]
    assert Mask.union(after.instances) == after.mask
    assert brush.repaired(before, [(layer(datasets.bitmap(left, middle)), False)]) == Repair(mask_of(right))


@given(st.integers(0, 80))
def test_a_layer_that_is_cut_off_is_refused(length):
    with pytest.raises(ValueError, match="brush layer"):
        brush.repaired(Repair(mask_of(datasets.BOX)), [(layer(datasets.bitmap(datasets.BOX))[:length], True)])


def test_a_rotated_photo_is_shown_upright_in_the_frame_of_its_mask(tmp_path):
    pair = made_pair(tmp_path, 0)
    upright = datasets.photo(0, [datasets.BOX])
    path = datasets.save(upright.transpose(Image.Transpose.ROTATE_90), tmp_path / "turned.jpg", orientation=6)
    (jpeg,) = screen.pictures(screen_of(replace(pair, photo=probe_photo(path))), read_photo(path)).values()
    picture = Image.open(io.BytesIO(jpeg))
    assert (picture.size, dict(picture.getexif())) == (upright.size, {})
    assert np.median(abs(np.asarray(picture, int) - np.asarray(upright))) < 8
