import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from ocsod.schemas.geometry import Box
from ocsod.segment.boxes import boxes_from_mask, filled, span
from tests.support.datasets import bitmap


def test_separate_objects_get_a_box_each_and_overlapping_ones_share():
    mask = bitmap((0, 0, 10, 10), (30, 20, 50, 40), (45, 35, 70, 60))
    assert boxes_from_mask(mask) == (Box(0, 0, 10, 10), Box(30, 20, 70, 60))


def test_a_piece_within_anothers_box_gets_none():
    assert boxes_from_mask(bitmap((10, 10, 60, 15), (10, 10, 15, 60), (40, 40, 50, 50))) == (
        Box(10, 10, 60, 60),
    )


def test_a_speck_gets_no_box_unless_it_is_all_there_is():
    assert boxes_from_mask(bitmap((10, 10, 80, 70), (2, 2, 4, 4))) == (Box(10, 10, 80, 70),)
    assert boxes_from_mask(bitmap((2, 2, 3, 3))) == (Box(2, 2, 3, 3),)
    assert boxes_from_mask(bitmap()) == ()


@given(arrays(np.bool_, array_shapes(min_dims=2, max_dims=2, max_side=12)))
def test_boxes_are_tight_and_cover_the_mask(mask):
    for view in mask, mask.T, mask[::-1]:
        boxes = boxes_from_mask(view)
        assert not (view & ~filled(boxes, view.shape)).any()
        assert all(span(view[box.region]) == 1 for box in boxes)
