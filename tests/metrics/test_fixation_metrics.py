"""The fast arithmetic against the plain definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy.ndimage import gaussian_filter, zoom

from ocsod.metrics import baselines, densities
from ocsod.metrics.densities import blurred, resized
from ocsod.metrics.fixation_metrics import FixationTruth, information_gain, score_map
from ocsod.metrics.fixations import Fixations, FixationSet, Size

SHAPES = array_shapes(min_dims=2, max_dims=2, min_side=2, max_side=24)
MAPS = arrays(np.uint8, SHAPES) | arrays(float, SHAPES, elements=st.integers(-99, 999).map(lambda n: n / 7))
SIGMAS = st.floats(0.5, 40)
SEEDS = st.integers(0, 999)


def gaze_on(size, random, count=7):
    x, y = (random.random((count, 2)) * size).T
    return Fixations("photo", x, y, np.zeros(count, int), size)


def plain_auc(positives, negatives):
    return np.mean([(negatives < each).mean() + (negatives == each).mean() / 2 for each in positives])


@given(MAPS, SIGMAS, SEEDS)
def test_a_plain_map_scores_as_the_definitions_say(saliency, sigma, seed):
    random, (height, width) = np.random.default_rng(seed), saliency.shape
    gaze, other = gaze_on(Size(width, height), random), gaze_on(Size(31, 17), random)
    found = score_map(saliency, FixationTruth.of(FixationSet([other, gaze]), 1, sigma, None))

    values, counts = saliency.astype(float), np.zeros(saliency.shape)
    np.add.at(counts, (gaze.y.astype(int), gaze.x.astype(int)), 1)
    q = gaussian_filter(counts, sigma) / counts.sum()
    p = values - min(values.min(), 0)
    p = p / p.sum() if p.any() else np.full(p.shape, 1 / p.size)
    fixated = values[gaze.y.astype(int), gaze.x.astype(int)]
    shuffled = values[(other.y * height / 17).astype(int), (other.x * width / 31).astype(int)]
    varied = np.ptp(values) > 0
    expected = {
        "auc": plain_auc(fixated, values),
        "sauc": plain_auc(fixated, shuffled),
        "nss": (fixated.mean() - values.mean()) / values.std() if varied else 0,
        "kldiv": np.sum(q * np.log(2.2204e-16 + q / (p + 2.2204e-16))),
        "sim": np.minimum(p, q).sum(),
    }
    # A blur wider than the photo leaves next to nothing to correlate with.
    if q.std() > q.mean() / 100:
        expected["cc"] = np.corrcoef(values.ravel(), q.ravel())[0, 1] if varied else 0
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=2e-5)
    assert found.keys() == {"auc", "sauc", "nss", "cc", "kldiv", "sim"}


@given(MAPS, SEEDS)
def test_sauc_counts_every_fixation_of_the_other_photos_where_many_share_a_pixel(saliency, seed):
    random, size = np.random.default_rng(seed), Size(*saliency.shape[::-1])
    before, gaze, after = photos = [gaze_on(size, random, count=60) for _ in range(3)]
    negatives = saliency.take(np.append(before.pixels, after.pixels))
    found = score_map(saliency, FixationTruth.of(FixationSet(photos), 1, 2, None))
    assert found["sauc"] == pytest.approx(plain_auc(saliency.take(gaze.pixels), negatives))


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-200), (0, 1e200), (-5, 1)])
def test_neither_offset_nor_scale_costs_precision(offset, scale):
    random = np.random.default_rng(0)
    saliency, truth = (
        random.random((30, 40)),
        FixationTruth.of(FixationSet([gaze_on(Size(40, 30), random)]), 0, 2, None),
    )
    plain, moved = score_map(saliency, truth), score_map(saliency * scale + offset, truth)
    assert [moved[key] for key in ("auc", "nss", "cc")] == pytest.approx(
        [plain[key] for key in ("auc", "nss", "cc")], abs=1e-5
    )


@given(st.integers(1, 250), st.integers(1, 250), SIGMAS, SIGMAS, st.booleans())
def test_the_blur_is_scipys(height, width, sigma_x, sigma_y, mirrored):
    image = np.random.default_rng(0).random((height, width))
    expected = gaussian_filter(image, (sigma_y, sigma_x), mode="reflect" if mirrored else "constant")
    np.testing.assert_allclose(blurred(image, sigma_x, sigma_y, mirrored=mirrored), expected, rtol=1e-5)


@given(MAPS, st.integers(1, 40), st.integers(1, 40))
def test_resizing_is_scipys(image, width, height):
    factors = height / image.shape[0], width / image.shape[1]
    expected = zoom(image.astype(float), factors, order=1, mode="nearest")
    np.testing.assert_allclose(resized(image, Size(width, height)), expected, atol=1e-9)


@pytest.mark.parametrize(("fixations", "tolerance"), [(10, 0.01), (150, 0.001)])
def test_the_sim_map_is_as_good_as_one_optimised_on_samples(fixations, tolerance):
    random, sigma, shape = np.random.default_rng(0), 2.5, (45, 60)
    density = gaussian_filter(random.random(shape), 3)
    density = np.exp(1.5 * (density - density.mean()) / density.std())
    density /= density.sum()
    counts = random.multinomial(fixations, density.ravel(), (2, 600)).reshape(2, -1, *shape)
    empirical = gaussian_filter(counts / fixations, (0, 0, sigma, sigma), mode="constant")
    seen, unseen = empirical / empirical.sum(axis=(2, 3), keepdims=True)
    quantiles = np.sort(seen, axis=0)
    optimised = quantiles[quantiles.sum(axis=(1, 2)).searchsorted(1)]

    def mean_sim(saliency):
        return np.minimum(saliency / saliency.sum(), unseen).sum() / len(unseen)

    expected = densities.expected_map(density, sigma)
    ours = mean_sim(densities.sim_map(density, expected, sigma, fixations))
    assert ours > mean_sim(expected)
    assert ours == pytest.approx(mean_sim(optimised), abs=tolerance)


def test_a_fixation_that_a_density_rules_out_costs_a_finite_number_of_bits():
    assert information_gain(np.array([0.5, 0]), np.array([0.25, 0.25])) == pytest.approx((1 - 50) / 2)


@pytest.mark.parametrize("model", [baselines.image_signature, baselines.boolean_map_saliency])
def test_a_bottom_up_model_finds_the_odd_one_out_and_takes_any_photo(model):
    photo = np.random.default_rng(0).integers(120, 124, (121, 161, 3), np.uint8)
    photo[30:45, 110:125] = 220, 30, 30
    row, column = np.unravel_index(model(photo).argmax(), photo.shape[:2])
    assert 30 <= row < 45
    assert 110 <= column < 125
    for shape in (1, 1), (2, 900), (40, 40):
        saliency = model(np.full((*shape, 3), 7, np.uint8))
        assert saliency.shape == shape
        assert np.isfinite(saliency).all()
