import json
import pickle
import resource
import shutil

import numpy as np
import pytest
from PIL import Image

from ocsod.core.images.files import read_photo
from ocsod.core.images.masks import read_mask
from ocsod.dataset.reading import Release
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.release import PSEUDO_LABELS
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
    release = Release(tmp_path / "workspace")
    rows = list(release.rows(split="test"))
    assert release.count("intent") == len(rows) == 2
    for row in rows:
        assert np.array_equal(read_photo(row["image"]), read_photo(photo))
        assert np.array_equal(read_mask(row["mask"]), masks[row["object_name"]])
    assert list(release.rows(columns=["id"])) == [{"id": pair.id} for pair in pairs]


def test_a_reader_keeps_its_rows_when_a_build_removes_their_shards(photo, tmp_path):
    pairs = [pair_of(photo, bitmap(BOX), mode) for mode in ("free_viewing", "intent")]
    release = Release(write_release(tmp_path / "release", pairs))
    assert release.count() == 2
    shutil.rmtree(release.folder / "data")
    assert [row["id"] for row in release.rows("intent")] == [pairs[1].id]
    assert all(np.array_equal(read_mask(row["mask"]), bitmap(BOX)) for row in release.rows())


def test_a_group_can_be_sent_to_another_process(photo, tmp_path):
    (group,) = Release(write_release(tmp_path / "release", [pair_of(photo, bitmap(BOX))])).groups()
    assert pickle.loads(pickle.dumps(group)).read() == group.read()


def test_a_release_may_have_more_shards_than_a_process_usually_has_files(photo, tmp_path):
    folder = write_release(tmp_path / "release", [pair_of(photo, bitmap(BOX))])
    (shard,) = Release(folder).shards()
    names = [f"data/{number}.parquet" for number in range(1100)]
    for name in names:
        (folder / name).hardlink_to(shard)
    listed = {"config_name": "intent", "data_files": [{"split": "test", "path": names}]}
    (folder / "README.md").write_text(json.dumps({"ocsod_format": 1, "configs": [listed]}))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
    try:
        assert Release(folder).count("intent") == 1100
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_missing_rows_are_explained(photo, tmp_path):
    release = Release(write_release(tmp_path / "release", labels=[label_of(photo, bitmap(BOX))]))
    release.require(PSEUDO_LABELS, "train")
    with pytest.raises(OcsodError, match="no pseudo-labels in its test split, only in train"):
        release.require(PSEUDO_LABELS, "test")
    with pytest.raises(OcsodError, match="has no pairs"):
        release.require()
    with pytest.raises(OcsodError, match="holds no release"):
        Release(tmp_path / "elsewhere")


def test_a_card_cannot_name_a_file_outside_its_release(photo, tmp_path):
    card = write_release(tmp_path / "release", [pair_of(photo, bitmap(BOX))]) / "README.md"
    card.write_text(card.read_text().replace("data/intent", "../intent"))
    with pytest.raises(OcsodError, match="not a card that ocsod wrote"):
        Release(card.parent)
