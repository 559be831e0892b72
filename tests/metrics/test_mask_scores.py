import pickle

import cv2
import numpy as np
import pytest
from PIL import Image

from ocsod import MaskScores, OcsodError, score_mask
from ocsod.evaluate.masks.evaluation import METRICS
from ocsod.metrics.mask_scores import measure_mask


def columns(start, stop):
    bitmap = np.zeros((20, 20), bool)
    bitmap[:, start:stop] = True
    return bitmap


def total_of(*pairs):
    total = MaskScores()
    for pair in pairs:
        total.update(*pair)
    return total


OBJECT, EMPTY = columns(4, 12), columns(0, 0)


def test_giou_averages_images_and_ciou_pixels():
    values = total_of((columns(0, 10), columns(0, 20)), (columns(0, 1), columns(0, 1))).compute()
    assert list(values) == [metric.key for metric in METRICS]
    assert values["giou"] == pytest.approx((1 / 2 + 1) / 2)
    assert values["ciou"] == pytest.approx(11 / 21)


@pytest.mark.parametrize(
    ("prediction", "truth", "iou"),
    [
        (EMPTY, EMPTY, 1),
        (OBJECT, EMPTY, 0),
        (None, OBJECT, 0),
        (OBJECT * np.uint8(128), OBJECT, 1),
        (OBJECT * np.uint8(127), OBJECT, 0),
        (OBJECT * np.uint8(1), OBJECT, 1),
    ],
)
def test_iou_cuts_a_map_at_a_half_without_stretching_it(prediction, truth, iou):
    assert measure_mask(prediction, truth).iou == iou


def test_a_faint_map_marks_nothing_after_it_is_resized():
    faint = OBJECT.repeat(2, axis=0).repeat(2, axis=1).astype(np.uint8)
    faint[0, 0] = 2
    assert measure_mask(faint, OBJECT).iou == 0


def test_a_failure_scores_as_a_blank_mask():
    assert measure_mask(None, OBJECT).figures() == score_mask(EMPTY, OBJECT)


def test_an_empty_quadrant_weighs_nothing():
    edge = columns(19, 20)
    assert score_mask(edge, edge)["s_measure"] == pytest.approx(1)


def test_an_image_of_one_pixel():
    pixel = np.ones((1, 1), bool)
    assert score_mask(pixel, pixel)["max_e"] == 1


def test_a_prediction_is_resized_bilinearly_and_counted():
    small = np.random.default_rng(0).integers(0, 256, (7, 9), np.uint8)
    total = total_of((small, OBJECT), (OBJECT, OBJECT))
    assert total.compute() == total_of((cv2.resize(small, (20, 20)), OBJECT), (OBJECT, OBJECT)).compute()
    assert (total.count, total.resized) == (2, 1)


def test_arrays_may_lie_in_any_order():
    greys = np.random.default_rng(0).integers(0, 256, (20, 20), np.uint8)
    turned = score_mask(np.asfortranarray(greys), np.asfortranarray(OBJECT))
    assert turned == pytest.approx(score_mask(greys, OBJECT))


def test_a_score_is_the_same_to_the_last_digit_wherever_its_arrays_lie():
    truth = cv2.circle(np.zeros((101, 157), np.uint8), (60, 50), 20, 1, -1).view(bool)
    truth |= np.random.default_rng(0).random(truth.shape) < 0.001
    prediction = np.random.default_rng(0).integers(0, 256, truth.shape, np.uint8)
    clutter, scores = [], set()
    for size in range(1000, 200_000, 9_999):
        clutter.append(np.empty(size, np.uint8))
        scores.add(tuple(score_mask(prediction, truth).values()))
    assert len(scores) == 1


GREYS = np.random.default_rng(0).integers(0, 256, (3, 20, 20), np.uint8)
TRUTHS = np.array([OBJECT, columns(0, 5), columns(9, 20)])


@pytest.mark.parametrize(
    "convert",
    [
        lambda greys: greys / 255,
        lambda greys: greys / np.float16(255),
        lambda greys: greys.astype(int).tolist(),
        lambda greys: greys[..., None],
        lambda greys: greys[None, None],
        lambda greys: np.dstack([greys] * 3),
        Image.fromarray,
        lambda greys: Image.fromarray(greys).convert("RGBA"),
        lambda greys: Image.fromarray(greys).convert("P"),
    ],
)
def test_any_form_of_an_image_gives_the_same_scores(convert):
    expected = score_mask(GREYS[0], OBJECT)
    assert score_mask(convert(GREYS[0]), convert(OBJECT * np.uint8(255))) == expected
    assert score_mask(GREYS[0], OBJECT.astype(int)) == expected


def test_tensors_are_taken_with_gradients_and_in_half_precision():
    torch = pytest.importorskip("torch")
    maps = (torch.from_numpy(GREYS)[:, None] / 255).requires_grad_()
    assert score_mask(maps, torch.from_numpy(TRUTHS)) == score_mask(GREYS, TRUTHS)
    assert score_mask(maps.bfloat16(), TRUTHS) == pytest.approx(score_mask(GREYS, TRUTHS), abs=0.01)


def test_a_batch_a_list_and_merged_parts_score_as_single_updates():
    expected = pytest.approx(total_of(*zip(GREYS, TRUTHS, strict=True)).compute())
    assert score_mask(GREYS, TRUTHS) == expected
    assert score_mask(list(map(Image.fromarray, GREYS)), tuple(TRUTHS)) == expected
    parts = total_of((GREYS[:2], TRUTHS[:2])), MaskScores(), total_of((GREYS[2], TRUTHS[2]))
    merged = MaskScores().merge(*pickle.loads(pickle.dumps(parts)))
    assert (merged.count, merged.compute()) == (3, expected)


@pytest.mark.parametrize(("probability", "iou"), [(0.004, 0), (0.5, 0), (0.501, 1), (1.02, 1)])
def test_a_probability_over_a_half_is_the_object(probability, iou):
    assert score_mask(OBJECT * probability, OBJECT)["giou"] == iou


@pytest.mark.parametrize(
    ("prediction", "truth", "message"),
    [
        (OBJECT * 8.0 - 4, OBJECT, "float64 from -4 to 4.*sigmoid"),
        (OBJECT * 255.0, OBJECT, "floats from 0 to 1"),
        (OBJECT * np.nan, OBJECT, "nan"),
        (OBJECT * 1000, OBJECT, "integers from 0 to 255"),
        (OBJECT, OBJECT * 15, "truth > 0"),
        (OBJECT, OBJECT * 15 + columns(12, 13) * 255, "0, 15, 255"),
        (GREYS, OBJECT, "3 predictions, but 1 truths"),
        (np.moveaxis(GREYS, 0, -1), OBJECT, "3 different channels"),
        (GREYS[None, :2], OBJECT, "2 different channels"),
        (OBJECT[0], OBJECT, r"shape \(20,\)"),
        (OBJECT[:0], OBJECT[:0], r"shape \(0, 20\)"),
        ("map.png", OBJECT, "is a str"),
        (None, OBJECT, "is a NoneType"),
        ([], [], "No prediction"),
    ],
)
def test_other_input_is_refused_with_the_cause(prediction, truth, message):
    with pytest.raises(OcsodError, match=message):
        score_mask(prediction, truth)


def test_a_refused_batch_adds_nothing():
    scores = MaskScores()
    with pytest.raises(ValueError, match="sigmoid"):
        scores.update([OBJECT, OBJECT * 9.0], [OBJECT, OBJECT])
    assert scores.count == 0


def test_a_1_bit_image_scores_as_its_booleans_do():
    truth = np.zeros((48, 64), bool)
    truth[12:36, 16:48] = True
    prediction, one_bit = np.roll(truth, 8, axis=1) * 0.9, Image.fromarray(truth)
    assert one_bit.mode == "1"
    for given in one_bit, np.array(one_bit), [one_bit]:
        assert score_mask(prediction, given) == score_mask(prediction, truth)
