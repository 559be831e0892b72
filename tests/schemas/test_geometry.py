import numpy as np
from hypothesis import example, given
from hypothesis.extra.numpy import array_shapes, arrays

from ocsod.schemas.geometry import Mask


@given(arrays(np.bool_, array_shapes(min_dims=2, max_dims=2, max_side=40)))
@example(np.zeros((3, 5), bool))
@example(np.ones((700, 900), bool))
@example(np.eye(2, dtype=bool)[::-1])
def test_a_mask_decodes_to_what_pycocotools_encoded(bitmap):
    decoded = Mask.from_bitmap(bitmap).bitmap()
    assert decoded.flags.c_contiguous
    assert np.array_equal(decoded, bitmap)
