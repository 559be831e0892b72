"""What the model is shown, and in what order."""

from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ocsod.dataset.reading import Release, RowGroup
from ocsod.schemas.config.training import Recipe
from ocsod.training.saliency import batches
from ocsod.training.saliency.batches import Batch, LabelSplit, augmented
from ocsod.training.saliency.learner import Schedule
from tests.support.datasets import save
from tests.support.releases import label_of, write_release
from tests.support.saliency import write_labels


def corner_batch(photos=6):
    """Each is white where its target and its box are, and black elsewhere."""
    planes = torch.zeros(photos, 5, 32, 32)
    planes[:, :, 10:20, 8:15] = 1
    return Batch(range(photos), planes, torch.ones(photos), [planes[:, :2].clone()])


@given(st.integers(0, 1000), st.floats(1, 2))
def test_photo_target_and_boxes_move_together(seed, zoom):
    torch.manual_seed(seed)
    moved = augmented(corner_batch(), zoom)
    assert torch.equal(moved.target, moved.boxes)
    assert moved.target.amax(dim=(1, 2, 3)).min() > 0.5
    assert torch.equal(moved.photo[:, :1] > 0.55, moved.target > 0.55)
    assert all(torch.equal(features, moved.photo[:, :2]) for features in moved.features)


def test_some_photos_are_mirrored_and_zoom_goes_both_ways():
    torch.manual_seed(0)
    batch = corner_batch(100)
    mirrored = augmented(batch, 1)
    assert 35 < (mirrored.planes == batch.planes.flip(-1)).flatten(1).all(dim=1).sum() < 65
    assert len(mirrored.features) == 1
    growth = augmented(batch, 1.5).target.sum(dim=(1, 2, 3)) / 70
    assert 0.4 < growth.min() < 0.55
    assert 1.9 < growth.max() < 2.3


@pytest.mark.parametrize("target", ["mask", "boxes"])
def test_a_rotated_photo_lines_up_with_its_target(tmp_path, target):
    upright = np.zeros((64, 32), bool)
    upright[8:32, :16] = np.tri(24, 16, dtype=bool)
    save(np.rot90(upright), tmp_path / "a.png", orientation=6)
    write_release(tmp_path / "release", labels=[label_of(tmp_path / "a.png", upright)])
    labels = LabelSplit(Release(tmp_path), "train")
    batch = Batch.decode([labels[labels.indexes[0]]], Recipe(side=32, target=target))
    assert torch.equal(batch.target, batch.photo[:, :1] if target == "mask" else batch.boxes)
    assert (batch.boxes[0, 0] > 127).nonzero()[[0, -1]].tolist() == [[4, 0], [15, 15]]


def test_each_epoch_shows_every_photo_once_and_reads_each_group_once(tmp_path, monkeypatch):
    monkeypatch.setattr("ocsod.dataset.writing.GROUP_ROWS", 3)
    monkeypatch.setattr(batches, "WINDOW", 2)
    release, reads = Release(write_labels(tmp_path, train=17, validation=2, test=2)), []
    labels, read = LabelSplit(release, "train"), RowGroup.read
    monkeypatch.setattr(RowGroup, "read", lambda group, columns: reads.append(group) or read(group, columns))
    order = labels.shuffled(seed=1)
    first = [labels[place]["image_id"] for place in islice(order, 17)]
    second = [place.image_id for place in islice(order, 17)]
    assert len(reads) == 6
    assert (
        sorted(first) == sorted(second) == [row["image_id"] for row in release.rows("pseudo_labels", "train")]
    )
    assert second != first != [place.image_id for place in islice(labels.shuffled(seed=2), 17)]


@pytest.mark.parametrize(
    ("settings", "photos", "steps"),
    [
        ({}, 20, 300),
        ({}, 2_000, 2_000),
        ({}, 10_000, 4_000),
        ({}, 100_000, 12_500),
        ({"epochs": 2}, 100_000, 25_000),
        ({"preset": "paper"}, 10_553, 26_383),
        ({"preset": "paper", "steps": 5}, 10_553, 5),
    ],
)
def test_the_length_of_a_run(settings, photos, steps):
    assert Schedule(Recipe(**settings), photos).steps == steps


def test_the_learning_rates():
    paper = Schedule(Recipe(preset="paper"), 160)
    assert [paper.learning_rate(step) for step in (0, 199, 200, 399)] == [2.5e-4, 2.5e-4, *[2.5e-4 * 0.9] * 2]
    ours = Schedule(Recipe(steps=200, learning_rate=1), 160)
    assert [ours.learning_rate(step) for step in (0, 9, 105, 199)] == pytest.approx([0.1, 1, 0.5, 1 / 190])


def test_only_the_default_corrects_its_labels_and_not_at_first():
    ours = Schedule(Recipe(steps=100), 160)
    assert [ours.correction(step) for step in (0, 25, 50, 75, 99)] == [0, 0, 0.3, 0.6, 0.6]
    assert Schedule(Recipe(preset="paper", steps=100), 160).correction(99) == 0


@given(st.integers(1, 500))
def test_each_validation_falls_on_a_point_and_the_last_step_is_one(steps):
    schedule = Schedule(Recipe(steps=steps), 10)
    due = [step for step in range(1, steps + 1) if schedule.is_due(step, 10)]
    assert (len(due), due[-1]) == (min(steps, 10), steps)
    assert all(schedule.is_due(step, 200) for step in due)
