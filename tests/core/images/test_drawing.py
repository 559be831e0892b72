"""A mark shows where its object is, and never hides it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import binary_dilation

from ocsod.core.images.drawing import (
    RED,
    close_up,
    fitted,
    is_small,
    numbered,
    outlined,
    outlined_with_close_up,
    shrunk,
    side_for_close_up,
)
from ocsod.schemas.geometry import Box, Mask

WIDTH, HEIGHT = 320, 240
GREEN = 10, 200, 10


@st.composite
def masks(draw):
    x, y = draw(st.integers(0, WIDTH - 1)), draw(st.integers(0, HEIGHT - 1))
    width, height = draw(st.integers(1, 120)), draw(st.integers(1, 120))
    return mask_of(x, y, min(x + width, WIDTH), min(y + height, HEIGHT))


def mask_of(*box):
    return Mask.from_boxes([Box(*box)], WIDTH, HEIGHT)


def photo_of(mask, background=(90, 90, 90)):
    return np.where(mask.bitmap()[..., None], GREEN, background).astype(np.uint8)


def count(pixels, colour):
    return (pixels == colour).all(axis=2).sum()


@given(masks())
def test_no_line_or_tag_covers_its_object(mask):
    photo = photo_of(mask)
    for picture in (
        outlined(photo, mask),
        outlined_with_close_up(photo, mask, None),
        numbered(photo, [[mask]]),
    ):
        assert count(picture, GREEN) == mask.area


def test_the_marks_of_a_large_object_keep_off_a_small_one():
    table, coin = mask_of(20, 100, 300, 220), mask_of(14, 94, 24, 104)
    assert count(numbered(photo_of(coin), [[table], [coin]]), GREEN) == coin.area


@pytest.mark.parametrize("background", [RED, (255, 255, 255), (0, 0, 0)])
def test_a_line_shows_on_any_background(background):
    mask = mask_of(100, 100, 160, 160)
    photo = photo_of(mask, background)
    for picture in outlined(photo, mask), numbered(photo, [[mask]]):
        assert (picture != photo).any(axis=2)[130, 160:170].any()


def test_the_line_closes_around_an_object_that_fills_the_photo():
    mask = mask_of(0, 0, WIDTH, HEIGHT)
    assert count(outlined_with_close_up(photo_of(mask), mask, None), RED) > 4 * (WIDTH + HEIGHT)


@pytest.mark.parametrize("box", [(0, 0, 10, 8), (150, 100, 160, 108), (310, 232, 320, 240)])
def test_a_close_up_enlarges_a_small_object_wherever_it_lies(box):
    mask = mask_of(*box)
    assert is_small(mask)
    assert count(close_up(photo_of(mask), mask, 240), GREEN) > 10 * mask.area
    assert count(outlined_with_close_up(photo_of(mask), mask, photo_of(mask)), GREEN) > 10 * mask.area


@given(masks(), masks(), st.integers(8, WIDTH))
def test_a_shrunk_mask_is_within_a_pixel_of_the_whole_bitmap_shrunk(one, other, side):
    mask = Mask.union([one, other])
    coverage = shrunk(mask.bitmap() * np.uint8(255), side)
    found = fitted(mask, coverage).bitmap()
    assert found.any() or coverage.max() <= 1
    assert not (found & ~binary_dilation(coverage > 0, np.ones((3, 3)))).any()
    assert found[coverage == 255].all()


@given(masks())
def test_the_photo_that_a_close_up_asks_for_is_never_enlarged(mask):
    needed = side_for_close_up(mask)
    assert 2 * max(mask.box.width, mask.box.height) * needed / WIDTH >= 384
