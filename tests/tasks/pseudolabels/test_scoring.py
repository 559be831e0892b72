import numpy as np
import pytest
from PIL import Image

from ocsod.core.images.files import probe_photo
from ocsod.schemas.geometry import Box, Mask
from ocsod.schemas.records import PseudoLabel
from ocsod.segment.boxes import filled
from ocsod.tasks.pseudolabels.scoring import ScoredLabel, quality, write_contact_sheet
from tests.support.datasets import save


def test_the_correlation_is_of_ranks_and_needs_values_that_vary():
    assert quality([0.1, 0.2, 0.3], [0.5, 0.51, 0.99]).confidence_correlation == pytest.approx(1)
    assert quality([0.3, 0.3], [0.5, 0.9]).confidence_correlation is None


def test_the_confident_half_is_chosen_by_confidence_alone():
    scores = quality([0.9, 0.1, 0.8, 0.2], [0.2, 1.0, 0.4, 0.8])
    assert (scores.mean_iou, scores.confident_half_iou) == pytest.approx((0.6, 0.3))


def test_the_sheet_has_the_best_on_the_left_and_the_worst_on_the_right(tmp_path):
    def scored(colour, size, reach):
        photo = probe_photo(save(Image.new("RGB", size, colour), tmp_path / f"{colour}.png"))
        label, truth = (Mask.from_bitmap(filled([Box(0, 0, 9, end)], size[::-1])) for end in (reach, 9))
        return ScoredLabel(photo, PseudoLabel((label.box,), label, "grabcut", 0.5), truth)

    sheet = tmp_path / "sheet.jpg"
    write_contact_sheet(sheet, [scored("blue", (100, 700), 1), scored("lime", (500, 300), 9)])
    left, right = np.array_split(np.asarray(Image.open(sheet)), 2, axis=1)
    for half, colours in (left, [True, False]), (right, [False, True]):
        counts = [(np.abs(half - colour).max(axis=2) < 30).sum() for colour in ([0, 255, 0], [0, 0, 255])]
        assert [count > 1000 for count in counts] == colours
    write_contact_sheet(sheet, [])
    assert not sheet.exists()
