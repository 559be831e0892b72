import shutil
import sqlite3
import tempfile
from collections import Counter
from contextlib import closing
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ocsod.core.images.folders import list_images
from ocsod.schemas.config.sources import SplitConfig
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ingest.listing import ANY_SPLIT
from ocsod.tasks.splits.assignment import SplitRequest, assign_splits
from tests.support.datasets import (
    BOX,
    bitmap,
    save,
    write_duts,
    write_egoobjects,
    write_lvis,
    write_masks,
    write_paco,
)
from tests.support.preparing import reasons, splits

EVEN = {"validation": 1 / 3, "test": 1 / 3}
NOT_TEST = ANY_SPLIT - {"test"}


def shrunk_copy(path, folder):
    save(Image.open(path).resize((96, 72)), folder / "images" / f"copy_{path.name}", quality=60)
    save(bitmap((10, 10, 50, 50), size=(96, 72)), folder / "masks" / f"copy_{path.stem}.png")


@pytest.mark.parametrize(
    ("allowed", "expected"), [(ANY_SPLIT, (0.88, 0.05, 0.07)), (NOT_TEST, (0.946, 0.054, 0))]
)
def test_the_shares_are_as_configured(tmp_path, allowed, expected):
    requests = [SplitRequest(str(number), b"", frozenset(), allowed) for number in range(10_000)]
    counts = Counter(assign_splits(requests, tmp_path / "splits", SplitConfig(), 0, keep=False))
    shares = [counts[split] / len(requests) for split in ("train", "validation", "test")]
    assert shares == pytest.approx(expected, abs=0.008)


@st.composite
def requests(draw):
    photo = draw(st.integers(0, 11))
    looks = np.random.default_rng(photo % 9).bytes(32)
    groups = frozenset(filter(str.isalpha, ("a", "b", "", "ab", "", "c")[photo % 6]))
    allowed = draw(st.sampled_from([ANY_SPLIT, ANY_SPLIT, NOT_TEST, {"test"}, {"train"}]))
    return SplitRequest(str(photo), looks, groups, frozenset(allowed))


@given(st.lists(st.lists(requests(), max_size=8), min_size=1, max_size=4))
def test_over_any_builds_no_relatives_are_parted_and_nothing_moves_unasked(builds):
    placed = []
    with tempfile.TemporaryDirectory() as folder:

        def assign(build, conflicts="stop"):
            config = SplitConfig(**EVEN, conflicts=conflicts)
            splits = assign_splits(build, Path(folder, "splits"), config, 0)
            return [(each, split) for each, split in zip(build, splits, strict=True) if split in ANY_SPLIT]

        for build in builds:
            try:
                first = assign(build)
            except OcsodError:
                first, placed = assign(build, "move"), []
            assert assign(build) == first
            placed += first
            assert all(split in request.allowed for request, split in placed)
            for (one, here), (other, there) in combinations(placed, 2):
                assert here == there or not (
                    one.fingerprint == other.fingerprint or one.groups & other.groups
                )


def test_splits_are_remembered_but_not_by_a_dry_run(prepare, tmp_path):
    source = "masks", write_masks(tmp_path / "own", 12)
    prepare(source, dry_run=True, splits={"validation": 0, "test": 1})
    first = splits(prepare(source, splits=EVEN))
    write_masks(tmp_path / "own", 3, first=12)
    later = splits(prepare(source, seed=5, splits={"validation": 1, "test": 0}))
    assert set(first.values()) == ANY_SPLIT
    assert later == first | dict.fromkeys(["0012", "0013", "0014"], "validation")


def test_a_store_of_version_1_keeps_its_splits_and_gains_thumbnails(prepare, tmp_path):
    source = "masks", write_masks(tmp_path / "own", 6)
    first = splits(prepare(source, splits=EVEN))
    with closing(sqlite3.connect(tmp_path / "workspace/splits.sqlite")) as database:
        lengths = database.execute("SELECT length(fingerprint) FROM photos").fetchall()
        database.executescript(
            "UPDATE photos SET fingerprint = substr(fingerprint, 1, 32); PRAGMA user_version = 1"
        )
        assert splits(prepare(source, seed=1)) == first
        assert database.execute("SELECT length(fingerprint) FROM photos").fetchall() == lengths != [(32,)] * 6
        assert database.execute("PRAGMA user_version").fetchone() == (2,)


def test_a_copy_joins_a_photo_that_is_no_longer_in_the_build(prepare, tmp_path):
    originals = splits(prepare(("masks", write_masks(tmp_path / "own", 12)), splits=EVEN))
    for path in list_images(tmp_path / "own/images"):
        shrunk_copy(path, tmp_path / "copies")
    copies = splits(prepare(("masks", tmp_path / "copies")))
    assert copies == {f"copy_{id}": split for id, split in originals.items()}


def test_duts_keeps_its_halves_apart(prepare, tmp_path):
    root = write_duts(tmp_path / "DUTS", train=12)
    shutil.copy(root / "DUTS-TE/DUTS-TE-Image/5000.jpg", root / "DUTS-TR/DUTS-TR-Image/1000.jpg")
    save(
        Image.open(root / "DUTS-TE/DUTS-TE-Image/5001.jpg"),
        root / "DUTS-TR/DUTS-TR-Image/1001.jpg",
        quality=40,
    )
    prepared = prepare(("duts", root), splits={"test": 0.9})
    assert {id for id, split in splits(prepared).items() if split == "test"} == {"5000", "5001"}
    assert reasons(prepared, "photo") == {"1000": "bridges_splits", "1001": "bridges_splits"}


def test_a_pin_binds_a_photo_that_another_source_draws(prepare, tmp_path):
    objects = {id: [("mug", BOX)] for id in range(1, 5)}
    lvis = "lvis", write_lvis(tmp_path / "a", objects)
    paco = "paco", write_paco(tmp_path / "b", {1: objects[1]}), {"split": "test", "quota": 0}
    assert splits(prepare(lvis, paco, splits={"validation": 0, "test": 0}))["1"] == "test"


def test_a_later_pin_moves_a_photo_only_if_asked(prepare, tmp_path):
    root = write_masks(tmp_path / "own", 1)
    prepare(("masks", root, {"split": "train"}))
    pinned = "masks", root, {"split": "test"}
    with pytest.raises(OcsodError, match="1 remembered in train, but the source says test"):
        prepare(pinned)
    assert splits(prepare(pinned, splits={"conflicts": "move"})) == {"0000": "test"}


def test_related_frames_stay_together_and_a_bridge_is_dropped(prepare, tmp_path):
    frames = {id: [("mug", BOX, {"instance_id": id % 6})] for id in range(18)}
    source = "egoobjects", write_egoobjects(tmp_path / "ego", frames), {"labeller": "opencv"}
    settings = {"splits": EVEN, "filter": {"drop": ["mug"]}}
    first = splits(prepare(source, **settings))
    assert all(split == first[str(int(id) % 6)] for id, split in first.items())
    write_egoobjects(tmp_path / "ego", frames | {50: [frames[id][0] for id in range(6)]})
    later = prepare(source, **settings)
    assert (splits(later), reasons(later, "photo")) == (first, {"50": "bridges_splits"})
