import os
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from ocsod.core.files import read_records, write_records
from ocsod.core.progress import silent
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import LabelledPhoto, Origin
from ocsod.tasks.pseudolabels.stage import label_workspace
from tests.support.datasets import (
    BOX,
    bitmap,
    photo,
    save,
    write_boxes,
    write_duts,
    write_json,
    write_lvis,
    write_masks,
)
from tests.support.preparing import reason_counts, reasons, splits


def test_a_mask_gives_one_nameless_target_and_its_boxes(prepare, tmp_path):
    (scene,) = prepare(("masks", write_masks(tmp_path / "own", 1), {"license": "CC0"})).scenes
    (target,) = scene.targets
    assert (target.kind, target.name, target.mask_origin) == ("saliency", "", "source")
    assert np.array_equal(target.mask.bitmap(), bitmap(BOX))
    assert (scene.salient_boxes, scene.salient_mask, target.origin.license) == ((BOX,), target.mask, "CC0")


@pytest.mark.parametrize(
    ("photo_path", "mask_path"),
    [
        ("Imgs/a.JPG", "GT/a.PNG"),
        ("images/A.jpeg", "ground_truth_mask/a.bmp"),
        ("pictures/a.jpg", "masks/a_mask.png"),
        ("train/images/a.jpg", "train/masks/a.png"),
        ("images/train/a.jpg", "masks/train/a.png"),
        ("a.jpg", "a.png"),
    ],
)
def test_common_layouts_are_found(prepare, tmp_path, photo_path, mask_path):
    save(photo(1), tmp_path / "own" / photo_path)
    save(bitmap(BOX), tmp_path / "own" / mask_path)
    prepared = prepare(("masks", tmp_path / "own"))
    assert ([scene.salient_boxes for scene in prepared.scenes], prepared.outcomes) == ([(BOX,)], [])


def test_the_folder_or_its_setting_decides_what_the_object_is(prepare, tmp_path):
    save(photo(1), tmp_path / "own/images/a.jpg")
    ids = np.select([bitmap(BOX), bitmap((2, 2, 120, 90))], [15, 255]).astype(np.uint8)
    save(Image.fromarray(ids), tmp_path / "own/masks/a.png")

    def found(**keys):
        (scene,) = prepare(("masks", tmp_path / "own", keys)).scenes
        return scene.salient_mask.bitmap()

    assert np.array_equal(found(), bitmap(BOX))
    assert np.array_equal(found(foreground=[15, 255]), ids > 0)
    save(~bitmap(BOX), tmp_path / "own/masks/a.png")
    with pytest.raises(OcsodError, match=r"values 0, 255.*`foreground`"):
        found()
    assert np.array_equal(found(foreground="dark"), bitmap(BOX))


def test_two_folders_of_masks_need_a_choice(prepare, tmp_path):
    root = write_masks(tmp_path / "own")
    shutil.copytree(root / "masks", root / "edge_masks")
    with pytest.raises(OcsodError, match="edge_masks"):
        prepare(("masks", root))
    assert len(prepare(("masks", root / "masks", {"photos": root / "images"})).scenes) == 4


def test_each_bad_file_costs_itself_alone(prepare, tmp_path):
    root = write_masks(tmp_path / "own", 8)
    (root / "images/0000.jpg").unlink()
    (root / "masks/0001.png").unlink()
    (root / "images/0002.jpg").write_bytes((root / "images/0002.jpg").read_bytes()[:1500])
    save(bitmap(BOX, size=(100, 100)), root / "masks/0003.png")
    save(bitmap(), root / "masks/0004.png")
    (root / "masks/0005.png").write_text("not a mask")
    save(photo(99), root / "images/0006.png")
    prepared = prepare(("masks", root))
    assert list(splits(prepared)) == ["0007"]
    assert reasons(prepared, "photo") == {
        "0000.png": "orphan_mask",
        "0001": "missing_mask",
        "0002": "unreadable_photo",
        "0003": "size_mismatch",
        "0004": "empty_mask",
        "0005": "unreadable_mask",
        "0006.jpg": "ambiguous_name",
        "0006.png": "ambiguous_name",
    }


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_text_costs_its_photo_alone(prepare, tmp_path):
    root = write_masks(tmp_path / "own", 2)
    for path in root.glob("*/0000.*"):
        path.rename(path.with_stem(os.fsdecode(b"caf\xe9")))
    prepared = prepare(("masks", root))
    assert (list(splits(prepared)), reasons(prepared, "photo")) == (["0001"], {"caf\\udce9": "bad_name"})


def test_a_second_run_opens_no_image_until_one_changes(prepare, tmp_path, monkeypatch):
    root = write_masks(tmp_path / "own")
    (root / "images/0000.jpg").write_text("damaged")
    sources = ("masks", root), ("lvis", write_lvis(tmp_path / "lvis", {1: [("mug", BOX)]}))
    first = prepare(*sources)
    opened, real_open = [], Image.open
    monkeypatch.setattr(Image, "open", lambda path, **more: opened.append(path) or real_open(path, **more))
    assert prepare(*sources) == first
    assert opened == []
    save(bitmap((0, 0, 9, 9)), root / "masks/0001.png")
    assert ((0, 0, 9, 9),) in [scene.salient_boxes for scene in prepare(*sources).scenes]


def test_a_byte_duplicate_is_one_scene_with_one_mask(prepare, tmp_path):
    root = write_masks(tmp_path / "own", 1)
    shutil.copy(root / "images/0000.jpg", root / "images/copy.jpg")
    save(bitmap((0, 0, 20, 20)), root / "masks/copy.png")
    prepared = prepare(("masks", root))
    (scene,) = prepared.scenes
    assert (len(scene.origins), [target.mask for target in scene.targets]) == (2, [scene.salient_mask])
    assert reason_counts(prepared) == {"duplicate": 1}


def test_duts_is_read_from_its_root_or_one_half(prepare, tmp_path):
    root = write_duts(tmp_path / "DUTS")
    save(photo(1), root / "DUTS-TR/DUTS-TR-Mask/1000.jpg")
    whole = prepare(("duts", root))
    assert (len(whole.scenes), reasons(whole, "photo")) == (6, {"1000.jpg": "orphan_mask"})
    assert splits(prepare(("duts", root / "DUTS-TE"))) == {"5000": "test", "5001": "test"}


def test_boxes_get_their_mask_from_the_labeller(prepare, tmp_path):
    root = write_boxes(tmp_path / "own", 1)
    save(photo(1), root / "images/unboxed.jpg")
    with (root / "boxes.csv").open("a") as file:
        file.write("\ngone.jpg,1,1,20,20")
    for path in root, root / "boxes.csv":
        prepared = prepare(("boxes", path))
        (scene,) = prepared.scenes
        (target,) = scene.targets
        assert (scene.salient_boxes, scene.salient_mask) == (((28, 18, 92, 72),), None)
        assert (target.mask_origin, target.mask_confidence >= 0.6) == ("grabcut", True)
        assert (target.mask.bitmap() != bitmap(BOX)).sum() < 250
        assert reasons(prepared, "photo") == {"unboxed": "no_annotations", "gone.jpg": "missing_photo"}


@pytest.mark.parametrize(
    ("photos", "labels"), [("images", "labels"), ("images/val", "labels/val"), (".", ".")]
)
def test_yolo_layouts_are_found(prepare, tmp_path, photos, labels):
    save(photo(1), tmp_path / "own" / photos / "a.jpg")
    (tmp_path / "own" / labels).mkdir(parents=True, exist_ok=True)
    (tmp_path / "own" / labels / "a.txt").write_text("0 0.5 0.5 0.5 0.5")
    (scene,) = prepare(("boxes", tmp_path / "own"), dry_run=True).scenes
    assert scene.salient_boxes == ((32, 24, 96, 72),)


def test_boxes_on_the_stored_pixels_are_turned(prepare, tmp_path):
    save(photo(1), tmp_path / "own/a.jpg", orientation=6)
    image = {"id": 1, "file_name": "a.jpg", "width": 128, "height": 96}
    annotation = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 40, 20]}
    write_json(tmp_path / "own/boxes.json", {"images": [image], "annotations": [annotation]})
    (scene,) = prepare(("boxes", tmp_path / "own"), dry_run=True).scenes
    assert scene.salient_boxes == ((76, 0, 96, 40),)


def test_pseudo_labels_only_reads_the_salient_sources_and_makes_no_targets(prepare, tmp_path):
    sources = ("boxes", write_boxes(tmp_path / "own", 2)), ("lvis", tmp_path / "absent")
    prepared = prepare(*sources, pseudo_labels_only=True)
    assert [(scene.targets, len(scene.salient_boxes)) for scene in prepared.scenes] == [((), 1), ((), 1)]
    assert not (tmp_path / "workspace/cache/pseudo-labels.sqlite").exists()
    with pytest.raises(OcsodError, match="no source has any"):
        prepare(sources[1], pseudo_labels_only=True)


def test_the_real_sets_are_read_from_their_roots(prepare, real_data):
    folders = {"duts": "DUTS", "masks": "ECSSD", "lvis": "LVIS", "coco": "COCO"}
    prepared = prepare(*((kind, real_data / name) for kind, name in folders.items()), limit=10)
    assert len(prepared.scenes) == 40
    assert not [outcome for outcome in prepared.outcomes if outcome.state == "failed"]
    assert [credit.title for credit in prepared.credits] == ["DUTS", "masks", "LVIS", "COCO"]
    (old,) = prepare(("lvis", real_data / "LVIS/lvis_v0.5_val.json"), limit=1).scenes
    assert old.origins[0].license.startswith("CC BY")


def test_a_mask_that_fits_both_frames_needs_the_setting(prepare, tmp_path):
    root, corner = write_masks(tmp_path / "own", 1), (8, 8, 48, 32)
    save(Image.new("RGB", (128, 96), "grey"), root / "images/plain.jpg", orientation=3)
    save(bitmap(corner), root / "masks/plain.png")
    assert list(reasons(prepare(("masks", root)), "photo").values()) == ["ambiguous_rotation"]
    for frame, box in ("upright", corner), ("stored", (80, 64, 120, 88)):
        scenes = prepare(("masks", root, {"label_frame": frame})).scenes
        assert box in [scene.salient_mask.box for scene in scenes]


def test_a_pseudo_label_is_credited_to_the_source_of_its_boxes(prepare, tmp_path):
    lvis, own = write_lvis(tmp_path / "lvis", {1: [("mug", BOX)]}), write_boxes(tmp_path / "own", 1)
    shutil.copy(next((tmp_path / "lvis").rglob("*.jpg")), own / "images/7000.jpg")
    sources = ("lvis", lvis), ("boxes", own, {"license": "CC0"})
    (scene,) = prepare(*sources, dry_run=True).scenes
    assert [origin.source for origin in scene.origins] == ["lvis", "boxes"]

    workspace = Workspace(tmp_path / "workspace")
    write_records(workspace.scenes, [scene])
    label_workspace(BuildConfig(workspace=workspace.root, pseudo_labels={"method": "opencv"}), silent)
    (row,) = read_records(workspace.pseudo_labels, LabelledPhoto)
    assert row.origin == Origin("boxes", "7000", "CC0")
