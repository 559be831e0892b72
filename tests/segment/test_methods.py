"""What holds for each method, through the checks that all masks pass."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocsod.core.images.files import read_photo
from ocsod.core.images.folders import list_images
from ocsod.core.images.masks import read_mask
from ocsod.schemas.config import PseudoLabelConfig
from ocsod.schemas.geometry import Box
from ocsod.segment.boxes import boxes_from_mask, clipped, filled
from ocsod.segment.cutouts import Cutout
from ocsod.segment.methods import label_pixels, load_labeller
from ocsod.tasks.pseudolabels.scoring import quality
from tests.support.silhouettes import iou, silhouette

each_method = pytest.mark.parametrize("method", ["grabcut", "opencv"])


def label(method, pixels, *groups):
    groups = [[Box(*box) for box in boxes] for boxes in groups]
    return label_pixels(pixels, groups, method, load_labeller(method, PseudoLabelConfig()))


@each_method
def test_it_finds_an_object_with_thin_legs(method):
    pixels, truth = silhouette(1)
    (found,) = label(method, pixels, boxes_from_mask(truth))
    assert iou(found.mask.bitmap(), truth) > 0.97
    assert (found.method, found.boxes, found.flags) == (method, boxes_from_mask(truth), ())
    assert found.confidence > 0.7


def test_opencv_is_the_papers_recipe():
    pixels = cv2.GaussianBlur(silhouette(2)[0], (0, 0), 4)
    labels = np.zeros(pixels.shape[:2], np.uint8)
    cv2.setRNGSeed(0)
    cv2.grabCut(pixels, labels, (40, 20, 120, 110), None, None, 5, cv2.GC_INIT_WITH_RECT)
    (found,) = label("opencv", pixels, [(40, 20, 160, 130)])
    assert np.array_equal(found.mask.bitmap(), labels == cv2.GC_PR_FGD)


@pytest.mark.parametrize("gap", [3, 20])
def test_grabcut_takes_a_loose_box_without_reaching_for_its_sides(gap):
    pixels, truth = silhouette(3)
    ((x0, y0, x1, y1),) = boxes_from_mask(truth)
    (found,) = label("grabcut", pixels, [(x0 - gap, y0 - gap, x1 + gap, y1 + gap)])
    assert iou(found.mask.bitmap(), truth) > 0.95


def test_grabcut_cuts_a_box_within_another_as_it_would_alone():
    pixels, truth = silhouette(3)
    (inner,), outer = boxes_from_mask(truth), Box(1, 1, 199, 149)
    (alone,), (nested, _) = load_labeller("grabcut", PseudoLabelConfig())(pixels, [[inner], [inner, outer]])
    assert (nested.bitmap.tolist(), nested.confidence) == (alone.bitmap.tolist(), alone.confidence)


def test_grabcut_keeps_the_outline_of_a_box_too_large_to_cut_whole():
    pixels, truth = silhouette(4, size=(2600, 1800))
    (found,) = label("grabcut", pixels, boxes_from_mask(truth))
    assert iou(found.mask.bitmap(), truth) > 0.98


@each_method
def test_each_group_gets_the_union_of_its_own_objects(method):
    (left, one), (right, other) = silhouette(5), silhouette(6)
    pixels, truth = np.hstack([left, right]), np.hstack([one, other])
    first, second = boxes_from_mask(truth)
    alone, nothing, both = label(method, pixels, [second], [], [first, second])
    assert iou(alone.mask.bitmap(), np.hstack([one & False, other])) > 0.95
    assert (nothing.mask.area, nothing.confidence, nothing.flags) == (0, 0, ("no_box",))
    assert iou(both.mask.bitmap(), truth) > 0.95


@each_method
def test_a_box_that_fills_the_photo_still_finds_the_object(method):
    pixels, truth = silhouette(1)
    (found,) = label(method, pixels, [(0, 0, 200, 150)])
    assert "box_fills_photo" in found.flags
    assert iou(found.mask.bitmap(), truth) > 0.9


@each_method
def test_a_box_that_leaves_the_photo_gets_what_shows_of_its_object(method):
    pixels, truth = silhouette(1)
    ((x0, y0, x1, y1),) = boxes_from_mask(truth)
    (found,) = label(method, pixels[:110, 80:], [(x0 - 80, y0, x1 - 80, y1)])
    assert found.flags == ("box_leaves_photo",)
    assert iou(found.mask.bitmap(), truth[:110, 80:]) > 0.9


@each_method
def test_with_nothing_to_go_on_the_box_is_the_mask(method):
    pixels, _ = silhouette(1)
    for photo, box, flag in (pixels, (9, 9, 11, 60), "tiny_box"), (pixels * 0, (9, 9, 60, 60), "flat_colour"):
        (found,) = label(method, photo, [box])
        assert (found.mask.box, found.mask.area, found.flags) == (box, Box(*box).width * 51, (flag,))
        assert found.confidence < 0.5


def test_a_box_outside_the_photo_is_empty_but_says_so():
    (found,) = label("grabcut", silhouette(1)[0], [(300, 0, 400, 50)])
    assert (found.mask.area, found.confidence, found.flags) == (0, 0, ("box_outside_photo",))


@pytest.mark.parametrize(("side", "area", "flag"), [(0, 1600, "nothing_found"), (20, 400, "short_of_box")])
def test_a_methods_poor_mask_is_flagged(side, area, flag):
    def labeller(pixels, groups):
        yield [Cutout(filled([Box(0, 0, side, side)], (40, 40)), 0.9)]

    (found,) = label_pixels(silhouette(1)[0], [[Box(10, 10, 50, 50)]], "poor", labeller)
    assert (found.mask.area, found.flags) == (area, (flag,))


corner, extent = st.integers(-6, 30), st.integers(1, 50)
any_box = st.builds(
    lambda x, y, width, height: Box(x, y, x + width, y + height), corner, corner, extent, extent
)


@each_method
@given(
    st.integers(0, 999), extent, extent, st.sampled_from([2, 256]), st.lists(any_box, min_size=1, max_size=3)
)
def test_any_boxes_give_a_mask_within_them_that_misses_none(method, seed, width, height, levels, boxes):
    noise = np.random.default_rng(seed).integers(0, levels, (height, width, 3))
    (found,) = label(method, (noise * (255 // (levels - 1))).astype(np.uint8), boxes)
    inside = [*filter(None, (clipped(box, width, height) for box in boxes))]
    bitmap = found.mask.bitmap()
    assert not (bitmap & ~filled(inside, bitmap.shape)).any()
    assert all((bitmap & filled([box], bitmap.shape)).any() for box in inside)
    assert 0 <= found.confidence <= 1


@each_method
@pytest.mark.parametrize("size", [(9000, 5), (4, 9000)])
def test_a_strip_of_a_photo_gets_a_mask(method, size):
    pixels = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    (found,) = label(method, pixels, [(0, 0, *size[::-1])])
    assert found.mask.area


@pytest.mark.parametrize(
    ("methods", "step"),
    [(["grabcut"], 5), pytest.param(["grabcut", "opencv"], 3, marks=pytest.mark.slow)],
)
def test_on_duts_grabcut_beats_the_reference_and_confidence_ranks_iou(real_data, methods, step):
    means = {"opencv": 0.69}
    for method in methods:
        confidences, ious = [], []
        for path in list_images(real_data / "DUTS/DUTS-TE/DUTS-TE-Image")[::step]:
            truth = read_mask(real_data / f"DUTS/DUTS-TE/DUTS-TE-Mask/{path.stem}.png")
            (found,) = label(method, read_photo(path), boxes_from_mask(truth))
            confidences.append(found.confidence)
            ious.append(iou(found.mask.bitmap(), truth))
        means[method], _, correlation, _ = quality(confidences, ious)
        assert correlation > 0.5
    assert means["grabcut"] > means["opencv"] + 0.03
