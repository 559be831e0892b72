"""A user's own splits and groups are kept, also in a workspace that remembers others."""

import shutil

import pytest
from PIL import Image

from ocsod.schemas.errors import OcsodError
from tests.support.datasets import BOX, bitmap, instances, photo, save, write_coco, write_json, write_masks
from tests.support.preparing import reason_counts

EVEN = {"validation": 1 / 3, "test": 1 / 3}
ALL_VALIDATION = {"validation": 1, "test": 0}


def by_stem(prepared):
    return {scene.photo.path.rpartition("/")[2].rpartition(".")[0]: scene.split for scene in prepared.scenes}


def write_part(root, kind, seed, photos, labels, in_name=""):
    """Write the photo `SEED.jpg` with its labels. `in_name` is the folder that a COCO file gives it."""
    save(photo(seed), root / photos / f"{seed}.jpg")
    if kind == "masks":
        save(bitmap(BOX), root / labels / f"{seed}.png")
    elif labels.endswith(".json"):
        content = instances({0: [("mug", BOX)]})
        content["images"][0]["file_name"] = f"{in_name}{seed}.jpg"
        write_json(root / labels, content)
    else:
        (root / labels).mkdir(parents=True, exist_ok=True)
        (root / labels / f"{seed}.txt").write_text("0 0.5 0.5 0.5 0.5")


def write_named(root, names):
    for seed, name in enumerate(names):
        save(photo(seed), root / "images" / f"{name}.jpg")
        save(bitmap(BOX), root / "masks" / f"{name}.png")
    return root


def write_split(root, count=6):
    """The stems 0000 to 0005 are for training, and the next six are for testing."""
    write_masks(root / "train", count)
    return write_masks(root / "test", count, count).parent


@pytest.mark.parametrize(
    ("kind", "photos", "labels", "words"),
    [
        ("coco", "{}", "{}/_annotations.coco.json", "train valid test"),
        ("coco", "images/{}", "annotations/instances_{}.json", "Train Validation Test"),
        ("coco", "images", "shelves_{}.json", "train val test"),
        ("coco", "{}2017", "annotations/instances_{}2017.json", "train val test"),
        ("masks", "{}/images", "{}/masks", "training validation testing"),
        ("masks", "images/{}", "masks/{}", "train val test"),
        ("masks", "{}Dataset/Imgs", "{}Dataset/GT", "Train Val Test"),
        ("boxes", "{}/images", "{}/labels", "train valid test"),
        ("boxes", "images/{}", "labels/{}", "train val test"),
    ],
)
def test_the_splits_of_usual_layouts_are_kept(prepare, tmp_path, kind, photos, labels, words):
    root = tmp_path / "test"  # The names inside the dataset count for more than its own.
    for seed, word in enumerate(words.split()):
        write_part(root, kind, seed, photos.format(word), labels.format(word))
    settings = {"splits": ALL_VALIDATION, "dry_run": True}
    assert by_stem(prepare((kind, root), **settings)) == {"0": "train", "1": "validation", "2": "test"}
    assert set(by_stem(prepare((kind, root, {"keep_splits": False}), **settings)).values()) == {"validation"}
    assert set(by_stem(prepare((kind, root, {"split": "train"}), **settings)).values()) == {"train"}


def test_each_split_may_be_a_source_of_its_own(prepare, tmp_path, capsys):
    root = write_split(tmp_path / "own", 1)
    test = "masks", root / "test/masks", {"photos": root / "test/images"}
    assert by_stem(prepare(("masks", root / "train"), test, splits=ALL_VALIDATION)) == {
        "0000": "train",
        "0001": "test",
    }
    assert "keeps its own splits (1 in test)" in capsys.readouterr().err


def test_a_file_of_labels_outranks_the_folder_of_its_photos(prepare, tmp_path):
    write_part(tmp_path / "own", "coco", 0, "train", "test.json", "train/")
    write_part(tmp_path / "own", "coco", 1, "test", "all.json", "test/")
    assert by_stem(prepare(("coco", tmp_path / "own"), splits=ALL_VALIDATION)) == {"0": "test", "1": "test"}


@pytest.mark.parametrize(
    "folders", [["train"], ["crash_test", "train_station", "festival"], ["train_test_split"]]
)
def test_a_name_that_only_looks_like_a_split_pins_nothing(prepare, tmp_path, folders):
    for seed, folder in enumerate(folders):
        write_masks(tmp_path / "test/own" / folder, 1, seed)
    assert set(by_stem(prepare(("masks", tmp_path / "test/own"), splits=ALL_VALIDATION)).values()) == {
        "validation"
    }


def test_cocos_own_train_and_val_are_sampled_like_any_public_dataset(prepare, tmp_path):
    write_coco(tmp_path / "coco", {1: [("mug", BOX)]})
    write_coco(tmp_path / "coco", {2: [("mug", BOX)]}, "val")
    assert set(
        by_stem(prepare(("coco", tmp_path / "coco"), splits={"validation": 0, "test": 1})).values()
    ) == {"test"}


@pytest.mark.parametrize(
    ("folder", "line", "encoding"),
    [
        ("ImageSets/Segmentation", "{}\n", "utf-8"),
        (".", "data\\images\\{}.JPG\r\n\r\n", "utf-16"),
        ("splits", "images/{0}.jpg masks/{0}.png", "utf-8-sig"),
        (".", '"images/{}.jpg",', "utf-8"),
        (".", "{} 12 1", "utf-8"),
    ],
)
def test_lists_of_names_give_the_splits(prepare, tmp_path, folder, line, encoding):
    root = write_named(tmp_path / "own", ["a", "b", "c", "unlisted"])
    (root / folder).mkdir(parents=True, exist_ok=True)
    for name, stem in ("train", "a"), ("trainval", "a"), ("val", "b"), ("test", "c"):
        (root / folder / f"{name}.txt").write_text(line.format(stem), encoding)
    found = by_stem(prepare(("masks", root), splits={"validation": 0, "test": 1}))
    assert found == {"a": "train", "b": "validation", "c": "test", "unlisted": "test"}


def test_the_lists_of_ultralytics_autosplit_give_the_splits(prepare, tmp_path):
    root = write_named(tmp_path / "own", ["a", "b"])
    for name, stem in ("train", "a"), ("test", "b"):
        (root / f"autosplit_{name}.txt").write_text(f"./images/{stem}.jpg")
    assert by_stem(prepare(("masks", root), splits=ALL_VALIDATION)) == {"a": "train", "b": "test"}


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("{}_jpg.rf.0f3a{}", ""),
        ("clip{}_frame{}", r"^clip\d+"),
        ("clip{}_frame{}", r"(\d+)_frame\d+"),
        ("v{}/{}", r"([^/]+)/[^/]+$"),
    ],
)
def test_photos_of_one_name_or_pattern_share_a_split(prepare, tmp_path, name, pattern):
    root = write_named(tmp_path / "own", [name.format(number % 6, number) for number in range(18)])
    scenes = prepare(("masks", root, {"group_pattern": pattern}), splits=EVEN).scenes
    groups = {
        (scene.origins[0].image_id.replace("clip", "v").lstrip("v")[0], scene.split) for scene in scenes
    }
    assert (len(scenes), len(groups), len({split for _, split in groups}) > 1) == (18, 6, True)


def test_a_roboflow_copy_of_a_test_photo_stays_out_of_training(prepare, tmp_path):
    write_named(tmp_path / "own/train", ["a_jpg.rf.11", "b_jpg.rf.22"])
    save(photo(7), tmp_path / "own/test/images/a_jpg.rf.33.jpg")
    save(bitmap(BOX), tmp_path / "own/test/masks/a_jpg.rf.33.png")
    for _ in range(2):
        prepared = prepare(("masks", tmp_path / "own"))
        assert by_stem(prepared) == {"a_jpg.rf.33": "test", "b_jpg.rf.22": "train"}
        assert reason_counts(prepared) == {"bridges_splits": 1}


@pytest.mark.parametrize(
    ("pattern", "cause"), [("video(", "not a regular expression"), ("video", "matches no photo")]
)
def test_a_pattern_that_cannot_work_is_refused(prepare, tmp_path, pattern, cause):
    with pytest.raises(OcsodError, match=cause):
        prepare(("masks", write_masks(tmp_path / "own", 1), {"group_pattern": pattern}))


@pytest.mark.parametrize("exported_again", [False, True])
def test_other_remembered_splits_stop_the_build_until_the_user_chooses(prepare, tmp_path, exported_again):
    root, other = (
        write_split(tmp_path / "own"),
        ("masks", write_masks(tmp_path / "other", 9, 20), {"name": "other"}),
    )
    old = by_stem(prepare(("masks", root, {"keep_splits": False}), other, splits=EVEN))
    stated = {f"{number:04}": "train" if number < 6 else "test" for number in range(12)}
    wrong = sum(old[stem] != split for stem, split in stated.items())
    for path in root.glob("*/images/*") if exported_again else ():
        save(Image.open(path).copy(), path, quality=95)
    sources = ("masks", root), other

    with pytest.raises(
        OcsodError, match=rf"(?s)do not fit {wrong} photos.*the source says test.*--move-splits"
    ):
        prepare(*sources)
    assert by_stem(prepare(*sources, splits={"conflicts": "keep"})) == old
    assert by_stem(prepare(*sources, splits={"conflicts": "move"}, dry_run=True)) == old | stated
    with pytest.raises(OcsodError):
        prepare(*sources)
    moved = prepare(*sources, splits={"conflicts": "move"})
    assert (by_stem(moved), moved.outcomes) == (old | stated, [])
    assert prepare(*sources) == moved


def test_a_group_that_an_earlier_build_parted_moves_towards_training(prepare, tmp_path):
    root = write_named(tmp_path / "own", ["a_1", "b_1"])
    prepare(("masks", root), splits={"validation": 0, "test": 1})
    write_named(root, ["a_1", "b_1", "a_2"])
    prepare(("masks", root), splits={"validation": 0, "test": 0})
    source = "masks", root, {"group_pattern": "^[ab]"}
    with pytest.raises(OcsodError, match="masks: 2 remembered in another split than"):
        prepare(source)
    assert by_stem(prepare(source, splits={"conflicts": "move"})) == {
        "a_1": "train",
        "a_2": "train",
        "b_1": "test",
    }


def test_one_new_test_photo_that_training_has_seen_is_only_dropped(prepare, tmp_path):
    seen = write_masks(tmp_path / "seen", 1, 6)
    prepare(("masks", seen), splits={"validation": 0, "test": 0})
    save(
        Image.open(seen / "images/0006.jpg"),
        write_split(tmp_path / "own") / "test/images/0006.jpg",
        quality=95,
    )
    shutil.rmtree(seen)
    prepared = prepare(("masks", tmp_path / "own"))
    assert (len(prepared.scenes), reason_counts(prepared)) == (11, {"bridges_splits": 1})
