import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from ocsod.core.images.folders import list_images
from ocsod.core.images.masks import read_mask
from ocsod.dataset.export.reasonseg import polygons
from tests.support.lisa import painted


@settings(max_examples=200)
@given(st.integers(0, 2**32), st.integers(1, 30), st.integers(1, 30), st.floats(0, 1), st.integers(1, 3))
def test_any_mask_is_painted_back_pixel_for_pixel(seed, width, height, density, zoom):
    cells = np.random.default_rng(seed).random((height, width)) < density
    bitmap = cells.repeat(zoom, axis=0).repeat(zoom, axis=1)
    assert np.array_equal(painted(polygons(bitmap), bitmap.shape), bitmap)


def test_an_island_in_a_hole_is_a_piece_of_its_own():
    rings = np.zeros((90, 120), np.uint8)
    for radius in 40, 25, 10:
        cv2.circle(rings, (60, 45), radius, 1, 5)
    pieces = polygons(rings > 0)
    assert len(pieces) == 3
    assert np.array_equal(painted(pieces, rings.shape), rings)


def test_a_rectangle_has_four_corners():
    bitmap = np.zeros((50, 60), bool)
    bitmap[10:20, 5:45] = True
    assert sorted(*polygons(bitmap)) == [[5, 10], [5, 19], [44, 10], [44, 19]]


def test_real_masks_with_holes_survive(real_data):
    with_holes = 0
    for path in list_images(real_data / "DUTS" / "DUTS-TE" / "DUTS-TE-Mask")[::5]:
        bitmap = read_mask(path)
        with_holes += cv2.connectedComponents(np.pad(~bitmap, 1, constant_values=1).view(np.uint8))[0] > 2
        assert np.array_equal(painted(polygons(bitmap), bitmap.shape), bitmap), path
    assert with_holes > 20
