from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from transformers import Sam2Model, logging

from ocsod.schemas.config import PseudoLabelConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Box
from ocsod.segment.boxes import boxes_from_mask, filled
from ocsod.segment.methods import label_pixels, load_labeller
from ocsod.segment.sam2 import MaskProposal, blend
from tests.support.silhouettes import iou, silhouette

SHAPE = 300, 500
BOX = Box(100, 60, 400, 240)
DISC = cv2.ellipse(np.zeros(SHAPE, np.uint8), (250, 150), (150, 90), 0, 0, 360, 1, cv2.FILLED).astype(bool)


def proposal(mask, score=0.9):
    return MaskProposal(
        cv2.resize(mask * np.float32(16) - 8, (256, 256), interpolation=cv2.INTER_AREA), score
    )


def test_the_proposal_that_fills_the_box_beats_a_part_and_a_whole_that_score_higher():
    part, whole = DISC & filled([Box(200, 0, 300, 150)], SHAPE), DISC | filled([Box(0, 0, 500, 110)], SHAPE)
    found = blend([proposal(part, 0.95), proposal(DISC, 0.8), proposal(whole, 0.9)], BOX, SHAPE)
    assert iou(found.bitmap, DISC[BOX.region]) > 0.97
    assert found.flags == ()


@pytest.mark.parametrize("reach", [BOX, Box(0, 0, 500, 300)])
def test_an_objects_inverse_is_turned_back_and_flagged(reach):
    found = blend([proposal(filled([reach], SHAPE) & ~DISC)] * 3, BOX, SHAPE)
    assert iou(found.bitmap, DISC[BOX.region]) > 0.95
    assert found.flags == ("inverted",)


def test_a_picture_frame_is_no_inverse():
    frame = filled([BOX], SHAPE) & ~filled([Box(120, 80, 380, 220)], SHAPE)
    found = blend([proposal(frame)] * 3, BOX, SHAPE)
    assert iou(found.bitmap, frame[BOX.region]) > 0.9
    assert found.flags == ()


def test_wavering_logits_lower_the_confidence():
    firm = proposal(DISC)
    wavering = firm._replace(logits=firm.logits / 10)
    assert blend([wavering], BOX, SHAPE).confidence < blend([firm], BOX, SHAPE).confidence - 0.1


@pytest.fixture(scope="module")
def sam2():
    return load_labeller("sam2", PseudoLabelConfig())


def test_the_real_model_encodes_a_photo_once_for_all_its_groups(sam2, monkeypatch):
    encodings, encode = [], Sam2Model.get_image_embeddings
    monkeypatch.setattr(
        Sam2Model, "get_image_embeddings", lambda *given: encodings.append(1) or encode(*given)
    )
    (left, one), (right, other) = silhouette(5), silhouette(6)
    pixels, truth = np.hstack([left, right]), np.hstack([one, other])
    first, second = boxes_from_mask(truth)
    alone, tiny, both = label_pixels(pixels, [[second], [Box(0, 0, 2, 2)], [first, second]], "sam2", sam2)
    assert iou(alone.mask.bitmap(), np.hstack([one & False, other])) > 0.9
    assert tiny.flags == ("tiny_box",)
    assert iou(both.mask.bitmap(), truth) > 0.9
    assert len(encodings) == 1


@pytest.mark.slow
def test_photos_that_share_the_model_get_the_labels_that_they_get_alone(sam2):
    def label(seed):
        pixels, truth = silhouette(seed)
        return label_pixels(pixels, [boxes_from_mask(truth)], "sam2", sam2)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(label, range(3))) == list(map(label, range(3)))


def test_a_folder_without_a_model_is_named_and_logging_is_left_alone(tmp_path):
    logging.set_verbosity_warning()
    with pytest.raises(OcsodError, match=f"Cannot load {tmp_path}.*SAM 2"):
        load_labeller("sam2", PseudoLabelConfig(sam2_model=str(tmp_path)))
    assert logging.get_verbosity() == logging.WARNING
