import numpy as np
import pytest
from PIL import Image

from schemas.errors import OcsodError
from schemas.release import PSEUDO_LABELS
from tasks.imaging.files import read_photo
from tasks.imaging.masks import read_mask
from tasks.release.reading import Release
from tests.support.datasets import BOX, bitmap, save
from tests.support.releases import label_of, pair_of, write_release


@pytest.fixture
def photo(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (*bitmap(BOX).shape, 3), np.uint8)
    return save(Image.fromarray(noise), tmp_path / "photo.png")


def test_rows_give_back_the_photo_and_each_mask(photo, tmp_path):
    masks = {"mug": bitmap(BOX), "dog": bitmap((1, 2, 9, 9))}
    pairs = [pair_of(photo, mask, name=name) for name, mask in masks.items()]
    write_release(tmp_path / "workspace/release", pairs)
    release = Release.open(tmp_path / "workspace")
    rows = list(release.rows(split="test"))
    assert release.count("intent") == len(rows) == 2
    for row in rows:
        assert np.array_equal(read_photo(row["image"]), read_photo(photo))
        assert np.array_equal(read_mask(row["mask"]), masks[row["object_name"]])
    assert list(release.rows(columns=["id"])) == [{"id": pair.id} for pair in pairs]


def test_missing_rows_are_explained(photo, tmp_path):
    release = Release.open(write_release(tmp_path / "release", labels=[label_of(photo, bitmap(BOX))]))
    release.require(PSEUDO_LABELS, "train")
    with pytest.raises(OcsodError, match="no pseudo-labels in its test split, only in train"):
        release.require(PSEUDO_LABELS, "test")
    with pytest.raises(OcsodError, match="has no pairs"):
        release.require()
    with pytest.raises(OcsodError, match="holds no release"):
        Release.open(tmp_path / "elsewhere")


def test_a_card_cannot_name_a_file_outside_its_release(photo, tmp_path):
    card = write_release(tmp_path / "release", [pair_of(photo, bitmap(BOX))]) / "README.md"
    card.write_text(card.read_text().replace("data/intent", "../intent"))
    with pytest.raises(OcsodError, match="not a card that ocsod wrote"):
        Release.open(card.parent)
