import cv2
import numpy as np
import pytest
from PIL import Image

from ocsod.core.images.masks import read_map
from ocsod.evaluate.masks.truth import read_truth
from ocsod.metrics.masks.scores import METRICS, GroupedTotals, MaskTotal, score_mask
from ocsod.schemas.errors import ItemError


def columns(start, stop):
    bitmap = np.zeros((20, 20), bool)
    bitmap[:, start:stop] = True
    return bitmap


def total_of(*pairs):
    total = MaskTotal()
    for number, pair in enumerate(pairs):
        total.add(str(number), score_mask(*pair))
    return total


OBJECT, EMPTY = columns(4, 12), columns(0, 0)


def test_giou_averages_images_and_ciou_pixels():
    values = total_of((columns(0, 10), columns(0, 20)), (columns(0, 1), columns(0, 1))).values()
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
    assert score_mask(prediction, truth).iou == iou


def test_a_failure_scores_as_a_blank_mask():
    assert score_mask(None, OBJECT).figures() == score_mask(EMPTY, OBJECT).figures()


def test_an_empty_quadrant_weighs_nothing():
    edge = columns(19, 20)
    assert score_mask(edge, edge).s_measure == pytest.approx(1)


def test_an_image_of_one_pixel():
    pixel = np.ones((1, 1), bool)
    assert score_mask(pixel, pixel).figures()["max_e"] == 1


def test_a_prediction_is_resized_bilinearly_and_counted():
    small = np.random.default_rng(0).integers(0, 256, (7, 9), np.uint8)
    total = total_of((small, OBJECT), (OBJECT, OBJECT))
    assert total.values() == total_of((cv2.resize(small, (20, 20)), OBJECT), (OBJECT, OBJECT)).values()
    assert (total.count, total.resized) == (2, 1)


def test_arrays_may_lie_in_any_order():
    greys = np.random.default_rng(0).integers(0, 256, (20, 20), np.uint8)
    turned = score_mask(np.asfortranarray(greys), np.asfortranarray(OBJECT))
    assert turned.figures() == pytest.approx(score_mask(greys, OBJECT).figures())


def test_a_score_is_the_same_to_the_last_digit_wherever_its_arrays_lie():
    truth = cv2.circle(np.zeros((101, 157), np.uint8), (60, 50), 20, 1, -1).view(bool)
    truth |= np.random.default_rng(0).random(truth.shape) < 0.001
    prediction = np.random.default_rng(0).integers(0, 256, truth.shape, np.uint8)
    clutter, scores = [], set()
    for size in range(1000, 200_000, 9_999):
        clutter.append(np.empty(size, np.uint8))
        scores.add(tuple(score_mask(prediction, truth).figures().values()))
    assert len(scores) == 1


def test_groups_split_the_total():
    totals, dot = GroupedTotals(), columns(0, 1) & columns(0, 1).T
    for photo, mode, truth in [("a", "preference", OBJECT), ("a", "intent", dot), ("b", "intent", OBJECT)]:
        score = score_mask(OBJECT, truth)
        totals.add(photo, score, {"mode": mode, "size": score.size})
    assert [(*group, total.count, total.values()["giou"]) for group, total in totals.groups().items()] == [
        ("all", "all", 3, pytest.approx(2 / 3)),
        ("mode", "intent", 2, 0.5),
        ("mode", "preference", 1, 1),
        ("size", "small", 1, 0),
        ("size", "large", 2, 1),
    ]


def two_colours():
    pixels = OBJECT[..., None] * np.array([255, 0, 0], np.uint8)
    pixels[:10] = pixels[:10, :, [1, 0, 2]]
    return Image.fromarray(pixels)


def with_palette():
    image = Image.fromarray(OBJECT.astype(np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


SAVED = {
    "0 and 1": lambda: Image.fromarray(OBJECT.astype(np.uint8)),
    "numbered": lambda: Image.fromarray(OBJECT * np.arange(20, dtype=np.uint8)),
    "one bit": lambda: Image.fromarray(OBJECT),
    "grey edges": lambda: Image.fromarray(np.where(OBJECT, 129, 128).astype(np.uint8)),
    "RGB": lambda: Image.fromarray(OBJECT).convert("RGB"),
    "opaque RGBA": lambda: Image.fromarray(OBJECT).convert("RGBA"),
    "16 bits": lambda: Image.fromarray(OBJECT * np.uint16(65535)),
    "0 and 1 in 16 bits": lambda: Image.fromarray(OBJECT.astype(np.uint16)),
    "cut out": lambda: Image.fromarray(np.dstack([np.full((20, 20, 3), 200), OBJECT * 255]).astype(np.uint8)),
    "two colours": two_colours,
    "palette": with_palette,
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_truth_however_it_is_saved(tmp_path, saved):
    saved().save(tmp_path / "mask.png")
    assert np.array_equal(read_truth(tmp_path / "mask.png"), OBJECT)


@pytest.mark.parametrize("name", ["map.png", "map.jpg", "map.bmp", "deep.png", "rgb.png", "rgb.jpg"])
def test_a_map_is_read_as_opencv_reads_it(tmp_path, name):
    deep = np.random.default_rng(0).integers(0, 65536, (20, 30), np.uint16)
    greys = (deep % 256).astype(np.uint8)
    cv2.imwrite(
        file := str(tmp_path / name), {"map": greys, "dee": deep, "rgb": cv2.merge([greys] * 3)}[name[:3]]
    )
    assert np.array_equal(read_map(file), cv2.imread(file, cv2.IMREAD_GRAYSCALE))


def test_a_heat_map_and_logits_are_refused(tmp_path):
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    cv2.imwrite(str(tmp_path / "heat.png"), cv2.applyColorMap(ramp, cv2.COLORMAP_JET))
    Image.fromarray(ramp - np.float32(128)).save(tmp_path / "logits.tif")
    for name, cause in [("heat.png", "is in colour"), ("logits.tif", "holds NaN or values outside")]:
        with pytest.raises(ItemError, match=f"{name} {cause}"):
            read_map(tmp_path / name)
