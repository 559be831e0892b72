import json
import pickle
import resource
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from ocsod.core.images.files import read_photo
from ocsod.core.images.masks import read_mask
from ocsod.dataset.reading import Release
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.release import PSEUDO_LABELS
from tests.support.datasets import BOX, bitmap, save
from tests.support.releases import label_of, pair_of, write_release
from tests.support.still_lifes import still_life_pairs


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


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Several modes, row groups, formats and orientations."""
    folder = tmp_path_factory.mktemp("mixed")
    kinds = [("p{}.jpg", 1), ("p{}.jpg", 6), ("p{}.png", 3), ("p{}.webp", 1)]
    pairs = [pair for seed in range(8) for pair in still_life_pairs(folder, seed, "train", *kinds[seed % 4])]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ocsod.dataset.writing.GROUP_ROWS", 4)
        return write_release(
            folder / "release", pairs, [label_of(folder / "p0.jpg", pairs[0].target.mask.bitmap())]
        )


def plain(row):
    pictures = {name: (row[name].mode, row[name].size, row[name].tobytes()) for name in ("image", "mask")}
    return list((row | pictures).items())


def test_rows_are_those_of_load_dataset(mixed, tmp_path):
    from datasets import load_dataset

    release = Release(str(mixed))
    ours = {"default": release.pairs("train"), "intent": release.pairs(mode="intent")}
    for config, rows in (ours | {PSEUDO_LABELS: release.pseudo_labels()}).items():
        expected = load_dataset(str(mixed), config, split="train", cache_dir=tmp_path)
        assert list(map(plain, rows)) == list(map(plain, expected))
        assert (len(rows), plain(rows[np.int64(-1)])) == (len(expected), plain(expected[-1]))
        with pytest.raises(IndexError):
            rows[len(rows)]


def test_a_shuffled_loader_with_workers_gives_each_row_once(mixed):
    from torch.utils.data import DataLoader

    pairs = Release(mixed).pairs("train")
    expected = {row["id"]: plain(row) for row in pickle.loads(pickle.dumps(pairs))}
    batches = DataLoader(pairs, 5, shuffle=True, num_workers=2, collate_fn=list)
    rows = [row for batch in batches for row in batch]
    assert [row["id"] for row in rows] != list(expected)
    assert (len(rows), {row["id"]: plain(row) for row in rows}) == (24, expected)


def test_shards_that_another_program_compressed_give_the_same_rows(mixed, tmp_path):
    copy = shutil.copytree(mixed, tmp_path / "release")
    for shard in Release(copy).shards():
        pq.write_table(pq.read_table(shard), shard, compression="zstd")
    assert list(map(plain, Release(copy).pairs())) == list(map(plain, Release(mixed).pairs()))


def test_a_damaged_photo_or_a_wrong_name_is_an_error(mixed, tmp_path):
    release = Release(shutil.copytree(mixed, tmp_path / "release"))
    with release.shards()[0].open("r+b") as file:
        file.seek(2000)
        file.write(b"damage")
    with pytest.raises(OcsodError, match="damaged"):
        list(release.pairs())
    with pytest.raises(OcsodError, match="no pairs in its val split, only in train"):
        release.pairs("val")
    with pytest.raises(OcsodError, match="modes are free_viewing"):
        release.pairs(mode="intents")
