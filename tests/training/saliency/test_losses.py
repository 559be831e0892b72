"""Each loss, against values worked out by hand."""

from math import exp, log, sqrt

import pytest
import torch

from ocsod.schemas.config.training import Recipe
from ocsod.training.saliency import losses
from ocsod.training.saliency.batches import Batch


def grid(*rows):
    return torch.tensor(rows, dtype=torch.float64)[None, None]


SALIENCY = grid([0.8, 0.4], [0.5, 0.1])
LOGITS = SALIENCY.logit()
LABEL = grid([1, 0], [1, 0])
BOXES = grid([1, 1], [1, 0])
PHOTO = torch.cat([grid([0.1, 0.3], [0.2, 0.9]) + tint for tint in (-0.1, 0, 0.1)], dim=1)


def psi(edge):
    return sqrt(edge**2 + 1e-6)


CROSS_ENTROPY = -(log(0.8) + log(0.6) + log(0.5) + log(0.9)) / 4
REVERSE = 4 * (0.2 + 0.4 + 0.5 + 0.1) / 4
IOU = (0.8 + 0.5) / (2 + 0.4 + 0.1)
BACKGROUND = -log(0.9)
# Within the boxes the intensities are [[0.1, 0.3], [0.2, 0]].
SMOOTHNESS = (psi(0.4 * exp(-2)) + psi(0.4 * exp(-2))) / 2 + (psi(0.3 * exp(-1)) + psi(0.3 * exp(-3))) / 2


def test_cross_entropy():
    assert losses.cross_entropy(LOGITS, LABEL).item() == pytest.approx(CROSS_ENTROPY)


def test_the_reverse_term_takes_the_log_of_0_as_minus_4():
    assert losses.reverse_cross_entropy(SALIENCY, LABEL).item() == pytest.approx(REVERSE)
    soft = -(0.8 * log(0.25) + 0.2 * log(0.75))
    assert losses.reverse_cross_entropy(grid([0.8]), grid([0.25])).item() == pytest.approx(soft)


def test_soft_iou():
    assert losses.soft_iou(SALIENCY, LABEL).item() == pytest.approx(IOU, abs=1e-4)
    assert losses.soft_iou(0 * LABEL, 0 * LABEL).item() == 1


def test_smoothness_sees_the_photo_only_within_the_boxes():
    assert losses.smoothness(SALIENCY, PHOTO, BOXES).item() == pytest.approx(SMOOTHNESS)
    unforgiven = psi(0.4) + psi(0.3)
    assert losses.smoothness(SALIENCY, PHOTO, 0 * BOXES).item() == pytest.approx(unforgiven)


def test_background_is_the_mean_over_the_pixels_outside_the_boxes():
    assert losses.background(LOGITS, BOXES).item() == pytest.approx(BACKGROUND)
    assert losses.background(LOGITS, LABEL).item() == pytest.approx(-(log(0.6) + log(0.9)) / 2)
    assert losses.background(LOGITS, torch.ones_like(BOXES)).item() == 0


def test_a_target_is_corrected_by_the_sharpened_map_within_the_boxes():
    own = grid([0.64 / 0.68, 0.16 / 0.52], [0.5, 0])
    found = losses.corrected(LABEL, LOGITS.clone().requires_grad_(), BOXES, 0.25)
    assert torch.allclose(found, 0.75 * LABEL + 0.25 * own)
    assert not found.requires_grad


@pytest.mark.parametrize(
    ("preset", "terms"),
    [
        ("gcut", {"reverse": REVERSE}),
        ("fgcut", {"reverse": REVERSE, "smoothness": SMOOTHNESS}),
        ("PAPER", {"reverse": REVERSE, "smoothness": SMOOTHNESS, "background": BACKGROUND}),
        ("frozen", {"iou": 1 - IOU}),
    ],
)
def test_each_preset_has_its_terms(preset, terms):
    batch = Batch(["a"], torch.cat([PHOTO, LABEL, BOXES], dim=1), torch.tensor([0.7]))
    found = losses.weighted_losses(LOGITS, batch, Recipe(preset=preset))
    expected = {"cross_entropy": CROSS_ENTROPY, **terms}
    assert {name: term.item() for name, term in found.items()} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("power", "share"), [(0, 0.5), (2, 0.8)])
def test_a_photo_counts_by_its_confidence(power, share):
    planes = torch.cat([PHOTO, LABEL, BOXES], dim=1).expand(2, -1, -1, -1)
    batch = Batch(["a", "b"], planes, torch.tensor([1, 0.5]))
    found = losses.weighted_losses(torch.cat([LOGITS, 0 * LOGITS]), batch, Recipe(confidence_power=power))
    assert found["cross_entropy"].item() == pytest.approx(share * CROSS_ENTROPY + (1 - share) * log(2))


def test_a_sure_and_wrong_model_has_finite_gradients():
    logits = (200 * (1 - 2 * LABEL)).float().requires_grad_()
    batch = Batch(["a"], torch.cat([PHOTO, LABEL, BOXES], dim=1).float(), torch.tensor([0.0]))
    sum(losses.weighted_losses(logits, batch, Recipe(preset="paper", iou_loss=1)).values()).backward()
    assert (logits.grad.sign() == 1 - 2 * LABEL).all()
