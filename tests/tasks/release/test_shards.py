import shutil

import numpy as np
import pytest
from datasets import Features
from datasets import Image as ImageFeature
from hypothesis import given
from hypothesis import strategies as st
from msgspec.json import encode
from PIL import Image

from ocsod.dataset.writing import schema_of
from ocsod.schemas.errors import ItemError
from ocsod.schemas.release import PAIR_COLUMNS
from ocsod.tasks.release import shards
from ocsod.tasks.release.shards import ShardRow, plan_shards, write_shard
from tests.support.datasets import BOX, bitmap, save
from tests.support.releases import pair_of


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    noise = np.random.default_rng(0).integers(0, 256, (30, 200, 200, 3), np.uint8)
    return [save(Image.fromarray(each), folder / f"{n}.png") for n, each in enumerate(noise)]


def lines_of(photos):
    pairs = [pair_of(photo, bitmap(BOX), text=f"I want thing {n}") for photo in photos for n in range(9)]
    return sorted(
        (ShardRow(pair.photo, encode(pair), "verified") for pair in pairs), key=lambda x: x.photo.id
    )


@pytest.fixture(scope="module")
def lines(photos):
    return lines_of(photos)


def planned(lines, most_bytes=shards.SHARD_BYTES):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "SHARD_BYTES", most_bytes)
        photos = list(dict.fromkeys(line.photo for line in lines))
        return {shard.name: shard for shard in plan_shards("intent", "train", photos, lines)}


def test_the_schema_is_the_one_that_datasets_would_write():
    schema = schema_of(PAIR_COLUMNS)
    features = Features.from_arrow_schema(schema)
    assert features["image"] == features["mask"] == ImageFeature()
    assert features.arrow_schema == schema
    assert features.arrow_schema.metadata[b"huggingface"] == schema.metadata[b"huggingface"]


def test_a_shard_stores_each_photo_about_once(photos, lines, tmp_path):
    ((name, shard),) = planned(lines).items()
    write_shard(tmp_path, shard)
    size = sum(path.stat().st_size for path in photos)
    assert size < (tmp_path / name).stat().st_size < 1.03 * size


@given(place=st.integers(0, 29), most_bytes=st.integers(1, 2_000_000))
def test_a_decision_leaves_the_other_shards_alone(lines, place, most_bytes):
    before = planned(lines, most_bytes)
    assert [line for shard in before.values() for line in shard.rows] == lines

    curated = [line._replace(status="curated") if n == 9 * place else line for n, line in enumerate(lines)]
    assert len(planned(curated, most_bytes).keys() - before.keys()) == 1
    without_a_photo = lines[: 9 * place] + lines[9 * place + 9 :]
    assert len(planned(without_a_photo, most_bytes).keys() - before.keys()) <= 1


def test_a_shard_is_named_alike_wherever_its_photos_lie(photos, lines, tmp_path):
    moved = shutil.copytree(photos[0].parent, tmp_path / 'a "new" földer')
    assert planned(lines_of(moved / photo.name for photo in photos)).keys() == planned(lines).keys()


def test_a_photo_that_changed_during_the_build_is_not_released(photos, tmp_path):
    (shard,) = planned(lines_of([shutil.copy(photos[3], tmp_path / "3.png")])).values()
    shutil.copy(photos[4], tmp_path / "3.png")
    with pytest.raises(ItemError, match=r"3\.png has changed"):
        write_shard(tmp_path, shard)
    assert not list((tmp_path / "data").iterdir())


def test_a_photo_that_has_moved_is_named_with_what_to_do(photos, tmp_path):
    lines = lines_of([shutil.copy(photos[3], tmp_path / "3.png")])
    (tmp_path / "3.png").unlink()
    with pytest.raises(ItemError, match=r"3\.png was there in the last build.*give the new path"):
        planned(lines)
