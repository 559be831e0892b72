"""`ocsod.score_fixations`."""

import numpy as np
import pytest
from PIL import Image

from ocsod import OcsodError, score_fixations
from ocsod.evaluate.fixations.evaluation import FixationOptions, evaluate
from tests.support.gaze import SIZE, smooth_maps, viewed, write_csv, write_maps

ROWS, STEMS = viewed(), ["p0", "p1", "p2", "p3"]
POINTS = [[(x, y) for name, _, x, y in ROWS if name == stem] for stem in STEMS]
GREYS = np.random.default_rng(0).integers(0, 256, SIZE[::-1], np.uint8)


@pytest.mark.parametrize("map_size", [SIZE, (40, 30)])
@pytest.mark.parametrize("convert", [np.asarray, lambda each: np.log(each / each.sum())])
def test_a_batch_scores_as_the_command_does(tmp_path, convert, map_size):
    maps = {stem: convert(each) for stem, each in smooth_maps(STEMS, map_size).items()}
    folders, table = {"m": write_maps(tmp_path / "m", maps)}, write_csv(tmp_path / "f.csv", ROWS)
    (row,) = evaluate(folders, table, FixationOptions(3)).rows
    expected = pytest.approx({key: score.value for key, score in row.scores.items()})
    assert score_fixations(list(maps.values()), POINTS, sigma=3, size=SIZE) == expected
    batch = np.array([*maps.values()])[:, None]
    assert score_fixations(batch, np.array(POINTS), sigma=3, size=np.array(SIZE)) == expected


def test_any_form_of_one_photo_gives_the_same_scores():
    points = [(3, 50), (70, 8), (41, 30)]
    fixated = np.zeros(GREYS.shape, bool)
    fixated[[50, 8, 30], [3, 70, 41]] = True
    expected = score_fixations(GREYS, points)
    assert list(expected) == ["auc", "nss", "cc", "kldiv", "sim"]
    assert expected["nss"] == pytest.approx((GREYS[fixated].mean() - GREYS.mean()) / GREYS.std(), abs=1e-5)
    for saliency, fixations in [
        (GREYS / 255, np.array(points)),
        (GREYS, [*points, (-1, 5)]),
        (Image.fromarray(GREYS), Image.fromarray(fixated * np.uint8(255))),
        (GREYS[None], fixated[None, None]),
    ]:
        assert score_fixations(saliency, fixations) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"fixations": [(0.2, 0.4)]}, "fractions"),
        ({"fixations": [(200, 40), (300, 9)]}, "100% of the fixations lie outside.*size="),
        ({"fixations": []}, "no fixation"),
        ({"fixations": (3, 4)}, r"\[\[x, y\]\]"),
        ({"fixations": [[1, 2, 3], [4, 5, 6]]}, "not a binary image"),
        ({"fixations": POINTS}, "1 saliency maps, but 4"),
        ({"saliency_map": GREYS * np.nan}, "NaN"),
        ({"saliency_map": GREYS - 300.0}, "all negative.*kind="),
        ({"sigma": 0}, "sigma is"),
        ({"size": 800}, "size is"),
        ({"kind": "logits"}, "kind is"),
    ],
)
def test_other_input_is_refused_with_the_cause(arguments, message):
    with pytest.raises(OcsodError, match=message):
        score_fixations(**{"saliency_map": GREYS, "fixations": POINTS[0]} | arguments)
