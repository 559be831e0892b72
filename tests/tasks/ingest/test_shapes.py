import json

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask
from ocsod.tasks.ingest.shapes import bbox_mask, segmentation_mask
from ocsod.tasks.ingest.sources import list_source


def raw(value):
    return msgspec.Raw(json.dumps(value))


@given(arrays(bool, (9, 7)).filter(np.any), st.integers(1, 40))
def test_compressed_rle_comes_back_as_it_was(bitmap, zoom):
    mask = Mask.from_bitmap(bitmap.repeat(zoom, 0).repeat(zoom, 1))
    shape = {"size": [mask.height, mask.width], "counts": mask.counts}
    assert segmentation_mask(raw(shape), mask.width, mask.height) == mask


@given(st.text(st.characters(min_codepoint=40, max_codepoint=120), max_size=20))
def test_any_counts_give_a_whole_mask_or_a_reason(counts):
    try:
        mask = segmentation_mask(raw({"size": [4, 3], "counts": counts}), 3, 4)
    except ItemError:
        return
    assert Mask.from_bitmap(mask.bitmap()).area == mask.area > 0


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        ([[1, 1, 5, 5]], "degenerate_polygon"),
        ([[]], "degenerate_polygon"),
        ([[1, 1, 1, 1, 1, 1]], "empty_mask"),
        ([[50, 50, 60, 50, 60, 60]], "empty_mask"),
        ([[0, 0, 1e12, 0, 5, 5]], "bad_shape"),
        ([[0, 0, None, 0, 5, 5]], "bad_shape"),
        ([[0, 0, 40_000, 40_000] * 10_000], "bad_shape"),
        ("polygon", "bad_shape"),
        ([], "no_mask"),
        (None, "no_mask"),
        ({"size": [10, 20], "counts": [100, 5]}, "bad_shape"),
        ({"size": [10, 20], "counts": []}, "bad_shape"),
        ({"size": [10, 20], "counts": [200]}, "empty_mask"),
        ({"size": [20, 10], "counts": [100, 100]}, "size_mismatch"),
    ],
)
def test_a_bad_shape_has_its_reason(shape, reason):
    with pytest.raises(ItemError) as caught:
        segmentation_mask(raw(shape), 20, 10)
    assert caught.value.reason == reason


@pytest.mark.parametrize("shape", [[2, 2, 8, 2, 8, 6, 2, 6], [[9, 9, 4, 4], [2, 2, 8, 2, 8, 6, 2, 6]]])
def test_a_bare_polygon_or_a_stray_ring_changes_nothing(shape):
    mask = segmentation_mask(raw(shape), 20, 10)
    assert (mask.box, mask.area) == ((2, 2, 8, 6), 24)


def test_a_box_is_cut_to_the_photo():
    assert bbox_mask(raw([-3, 2.5, 10, 50]), 20, 10).box == (0, 2, 7, 10)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("lvis", "LVIS/lvis_v1_val.json"),
        ("lvis", "LVIS/lvis_v0.5_val.json"),
        ("coco", "COCO/annotations/instances_train2017.json"),
    ],
)
def test_masks_match_the_reference_pixel_for_pixel(real_data, kind, name):
    reference = pytest.importorskip("lvis").LVIS(str(real_data / name))
    listing = list_source(SourceConfig(kind=kind, path=real_data / name))
    regions = [region for photo in listing.photos for region in photo.labels.regions()]
    assert len(regions) == len(reference.anns)
    for region in regions:
        assert region.rasterize() == Mask.from_rle(reference.ann_to_rle(reference.anns[int(region.id)]))
