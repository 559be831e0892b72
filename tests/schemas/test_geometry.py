import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from ocsod.schemas.geometry import Box, Mask, boxes_iou

_CORNERS = st.tuples(*[st.integers(0, 20)] * 2, *[st.integers(1, 20)] * 2)
BOXES = _CORNERS.map(lambda each: Box(0, 0, *each[2:]).moved(*each[:2]))


@given(arrays(np.bool_, array_shapes(min_dims=2, max_dims=2, max_side=40)))
@example(np.zeros((3, 5), bool))
@example(np.ones((700, 900), bool))
@example(np.eye(2, dtype=bool)[::-1])
def test_a_mask_decodes_to_what_pycocotools_encoded(bitmap):
    decoded = Mask.from_bitmap(bitmap).bitmap()
    assert decoded.flags.c_contiguous
    assert np.array_equal(decoded, bitmap)


@given(st.lists(st.tuples(*[st.integers(-5, 25)] * 4), max_size=4), st.integers(1, 20), st.integers(1, 20))
def test_filled_boxes_cover_exactly_their_pixels(boxes, width, height):
    expected = np.zeros((height, width), np.bool_)
    for x0, y0, x1, y1 in np.clip(boxes, 0, None):
        expected[y0:y1, x0:x1] = True
    assert Mask.from_boxes(boxes, width, height) == Mask.from_bitmap(expected)


@given(arrays(np.bool_, array_shapes(min_dims=2, max_dims=2, max_side=20)), BOXES)
def test_a_window_of_a_mask_is_empty_beyond_the_photo(bitmap, window):
    found = Mask.from_bitmap(bitmap).bitmap(window.moved(-10, -10))
    assert np.array_equal(found, np.pad(bitmap, (10, 40))[window.region])


@given(st.lists(BOXES, max_size=5), st.lists(BOXES, max_size=5))
def test_the_iou_of_boxes_is_that_of_their_pixels(one, other):
    assert boxes_iou(one, other) == Mask.from_boxes(one, 40, 40).iou(Mask.from_boxes(other, 40, 40))
