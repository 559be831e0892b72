"""Against the real PySODMetrics."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ocsod.core.images.folders import list_images
from ocsod.metrics.mask_scores import score_mask
from tests.support.sodmetrics import read_grey, reference_scores, soft_map

pytest.importorskip("py_sod_metrics", reason="needs PySODMetrics (see CONTRIBUTING.md)")

TRUTHS = {
    "empty": np.s_[:0],
    "full": np.s_[:],
    "one pixel": np.s_[4, 5],
    "first corner": np.s_[0, 0],
    "last corner": np.s_[-1, -1],
    "top edge": np.s_[0],
    "left edge": np.s_[:, 0],
    "bottom edge": np.s_[-1],
    "right edge": np.s_[:, -1],
    "half": np.s_[:6],
    "grid": np.s_[::4, ::4],
}
NOISE = np.random.default_rng(0).integers(0, 256, (12, 14), np.uint8)


def assert_agrees(prediction, truth, truth_greys=None):
    ours = score_mask(prediction, truth)
    theirs = reference_scores([(prediction, truth * np.uint8(255) if truth_greys is None else truth_greys)])
    assert np.isfinite(list(ours.values())).all()
    # Its S is NaN where the centroid lies in the last row or column.
    if np.isnan(theirs["s_measure"]):
        assert (np.argwhere(truth).mean(axis=0).round() + 1 == truth.shape).any()
        del theirs["s_measure"]
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-6)


@pytest.mark.parametrize("part", TRUTHS.values(), ids=TRUTHS)
def test_odd_truths(part):
    truth = np.zeros(NOISE.shape, bool)
    truth[part] = True
    flats = [np.full_like(NOISE, level) for level in (0, 1, 77, 128, 255)]
    for prediction in (*flats, NOISE, NOISE // 9 + 30, truth * np.uint8(255), ~truth * np.uint8(255)):
        assert_agrees(prediction, truth)


@settings(max_examples=150)
@given(
    shape=st.tuples(st.integers(1, 30), st.integers(2, 30)),
    density=st.sampled_from([0, 0.01, 0.05, 0.3, 0.9, 1]),
    levels=st.lists(st.integers(0, 255), min_size=1, max_size=12),
    flat_rows=st.integers(0, 20),
    seed=st.integers(0, 2**32),
)
def test_any_small_map(shape, density, levels, flat_rows, seed):
    random = np.random.default_rng(seed)
    prediction, truth = random.choice(levels, shape).astype(np.uint8), random.random(shape) < density
    prediction[:flat_rows] = levels[0]
    assert_agrees(prediction, truth)


def test_flat_grey_quadrants_round_as_the_reference_does():
    truth = np.zeros((23, 31), bool)
    truth[2, 3:7] = True
    for level in range(1, 255, 7):
        prediction = np.where(truth, 255, level).astype(np.uint8)
        prediction[0, 1] = 0
        assert_agrees(prediction, truth)


def test_a_level_that_lies_on_the_adaptive_threshold():
    random = np.random.default_rng(0)
    for level in range(85, 171):
        greys = [0] * 7 + [level] * 3 + [255, 3 * level - 255]
        prediction = random.permutation(greys * 5).astype(np.uint8).reshape(5, 12)
        assert 2 * prediction.mean() == level
        assert_agrees(prediction, random.random(prediction.shape) < 0.4)


def test_errors_far_from_a_small_object():
    truth = np.zeros((40, 5000), bool)
    truth[10:20, [*range(300, 320), *range(4700, 4710)]] = True
    assert_agrees(soft_map(truth * np.uint8(255), 0), truth)


@pytest.mark.parametrize("folder", ["DUTS/DUTS-TE/DUTS-TE-Mask", "ECSSD/ground_truth_mask"])
def test_real_masks(real_data, folder):
    files = list_images(real_data / folder)
    for seed, file in enumerate(files[:: len(files) // 10]):
        greys = read_grey(file)
        assert_agrees(soft_map(greys, seed), greys, greys)
