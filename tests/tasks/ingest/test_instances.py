import json
import shutil

import pytest
from PIL import Image

from ocsod.core import environment
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Mask
from ocsod.tasks.intake import check_sources
from tests.support.datasets import (
    BOX,
    bitmap,
    instances,
    photo,
    save,
    write_coco,
    write_duts,
    write_egoobjects,
    write_json,
    write_lvis,
    write_paco,
)
from tests.support.preparing import reason_counts, reasons, splits, targets

HANDLE = 80, 30, 90, 50
OTHER = 100, 5, 125, 40
MUGS = {id: [("mug", BOX)] for id in range(1, 21)}


def own_coco(folder, seed, file_name="a.jpg", **image):
    content = instances({0: [("Mug", BOX)]})
    content["images"][0].update(file_name=file_name, **image)
    save(photo(seed), folder / "a.jpg")
    return write_json(folder / "_annotations.coco.json", content)


def test_a_target_has_plain_words_its_licence_and_its_ids(prepare, tmp_path):
    def add_synonyms(content):
        content["categories"][0]["synonyms"] = ["car_(automobile)", "auto_(automobile)"]

    path = write_lvis(tmp_path / "lvis", {7: [("car_(automobile)", BOX)]}, edit=add_synonyms)
    car = targets(prepare(("lvis", path)))["car"]
    assert (car.synonyms, car.annotation_ids, car.mask.box) == (("auto", "automobile"), ("1",), BOX)
    assert (car.origin.image_id, car.origin.license) == ("7", "CC BY 2.0")


def test_own_parts_and_model_made_masks_are_marked_as_such(prepare, tmp_path):
    path = write_coco(tmp_path / "own", {1: [("kayak", BOX), ("kayak:seat", HANDLE), ("size:xl", OTHER)]})
    found = targets(prepare(("coco", path, {"mask_origin": "sam2"})))
    assert {name: t.kind for name, t in found.items()} == {
        "kayak": "object",
        "kayak seat": "part",
        "size:xl": "object",
    }
    assert (found["kayak"].mask_origin, found["kayak"].mask.box) == ("sam2", BOX)


def test_a_root_gives_train_and_val_of_the_newest_version(prepare, tmp_path):
    root = tmp_path / "lvis"
    write_lvis(root, {3: MUGS[3]}).rename(root / "lvis_v0.5_train.json")
    write_lvis(root, {1: MUGS[1]})
    write_lvis(root, {2: MUGS[2]}, "val")
    write_json(root / "lvis_v1_image_info_test_dev.json", {"images": []})
    assert sorted(splits(prepare(("lvis", root)))) == ["1", "2"]


def test_a_photo_in_three_sources_is_one_scene_whatever_the_quotas(prepare, tmp_path):
    handle = Mask.from_bitmap(bitmap(HANDLE))
    runs = {"segmentation": {"size": [96, 128], "counts": handle.counts}}
    lvis = write_lvis(tmp_path / "a", {1: [("mug", BOX), ("sofa", OTHER)]})
    paco = write_paco(tmp_path / "b", {1: [("mug", BOX), ("mug:handle", HANDLE, runs)]})
    coco = write_coco(tmp_path / "c", {1: [("couch", (100, 5, 125, 25)), ("cup", BOX)]})
    shutil.rmtree(tmp_path / "b/train2017")
    recompressed = tmp_path / "c/train2017/000000000001.jpg"
    save(Image.open(recompressed).copy(), recompressed, quality=50)

    prepared = prepare(("lvis", lvis), ("paco", paco), ("coco", coco))
    (scene,) = prepared.scenes
    assert [origin.source for origin in scene.origins] == ["lvis", "paco", "coco"]
    found = targets(prepared)
    assert {name: {name, *target.synonyms} for name, target in found.items()} == {
        "mug": {"mug", "cup"},
        "mug handle": {"mug handle", "handle", "mug"},
        "sofa": {"sofa", "couch"},
    }
    assert (found["mug handle"].kind, found["mug handle"].mask) == ("part", handle)
    assert prepare(("lvis", lvis, {"quota": 0}), ("paco", paco), ("coco", coco, {"quota": 0})) == prepared


def test_raising_a_quota_only_adds_and_spends_nothing_on_empty_photos(prepare, tmp_path):
    path = write_lvis(tmp_path / "lvis", MUGS | {id: [] for id in range(30, 50)})
    few, more = prepare(("lvis", path, {"quota": 4})), prepare(("lvis", path, {"quota": 15}), limit=9)
    assert (few.scenes, len(more.scenes)) == (more.scenes[:4], 9)
    assert reason_counts(few) == {"over_quota": 16, "no_annotations": 20}
    assert splits(prepare(("lvis", path), limit=4, seed=1)).keys() != splits(few).keys()


def test_ids_do_not_depend_on_paths_or_names(prepare, tmp_path):
    here = prepare(("lvis", write_lvis(tmp_path / "here", {1: MUGS[1]})))
    there = prepare(("lvis", write_lvis(tmp_path / "there", {1: MUGS[1]}), {"name": "other"}))
    assert targets(here)["mug"].id == targets(there)["mug"].id


def test_own_files_that_share_ids_stay_apart_and_are_not_credited_to_coco(prepare, tmp_path):
    own_coco(tmp_path / "own/train", 1)
    own_coco(tmp_path / "own/valid", 2, r"C:\Users\me\a.JPG")
    prepared = prepare(("coco", tmp_path / "own"))
    assert (len(prepared.scenes), len(splits(prepared)), prepared.outcomes) == (2, 2, [])
    assert (prepared.credits[0].license, prepared.credits[0].citation) == ("not stated", "")


def test_own_photos_with_cocos_names_are_neither_cocos_nor_one_photo(prepare, tmp_path):
    for seed, folder in enumerate(["train2017", "val2017"]):
        content = instances({1: MUGS[1]})
        content["images"][0]["file_name"] = save(photo(seed), tmp_path / "own" / folder / f"{1:012}.jpg").name
        write_json(tmp_path / f"own/annotations/instances_{folder}.json", content)
    prepared = prepare(("coco", tmp_path / "own"))
    assert sorted(splits(prepared).values()) == ["train", "validation"]
    assert prepared.credits[0].license == "not stated"


@pytest.mark.parametrize("folder", ["{}", "{}_images", "images/{}", "{}/images"])
def test_a_photo_is_never_taken_from_another_split(prepare, tmp_path, folder):
    path = tmp_path / "own/annotations/val.json"
    write_json(path, json.loads(own_coco(tmp_path / "draft", 1).read_text()))
    save(photo(1), tmp_path / "own" / folder.format("train") / "a.jpg")
    with pytest.raises(OcsodError, match="1 missing_photo"):
        prepare(("coco", path))
    right = save(photo(2), tmp_path / "own" / folder.format("valid") / "a.jpg")
    assert prepare(("coco", path)).scenes[0].photo.path == str(right)


def test_each_bad_record_costs_itself_alone(prepare, tmp_path):
    def damage(content):
        content["images"][1]["width"] = None
        content["images"][2]["height"] = 50
        content["images"].append(content["images"][3] | {"width": 9})
        content["annotations"] += [{"id": 90, "image_id": 99}, {"id": 90, "image_id": 99}]

    bad = [
        ("cat", OTHER, {"segmentation": [[1, 1, 5, 5]], "id": "line"}),
        ("dog", OTHER, {"category_id": 77, "id": "nameless"}),
        ("hat", OTHER, {"segmentation": [[1, 1, float("nan"), 5, 9, 9]], "id": "nan"}),
        ("mug:handle", HANDLE, {"obj_ann_id": 404, "id": "ownerless"}),
    ]
    objects = {id: MUGS[id] for id in range(1, 6)} | {1: [("mug", BOX, {"image_id": "1"}), *bad]}
    path = write_paco(tmp_path / "paco", objects, edit=damage)
    (tmp_path / "paco/train2017/000000000005.jpg").unlink()
    prepared = prepare(("paco", path))
    assert (list(splits(prepared)), list(targets(prepared))) == (["1"], ["mug"])
    expected = {"2": "bad_record", "3": "size_mismatch", "4": "ambiguous_id", "5": "missing_photo"}
    assert reasons(prepared, "photo") == expected
    assert reasons(prepared, "target") == {
        "line": "degenerate_polygon",
        "nameless": "dangling_id",
        "nan": "bad_shape",
        "ownerless": "dangling_id",
        "90": "dangling_id",
    }


@pytest.mark.parametrize(("orientation", "upright"), [(6, (56, 100, 91, 125)), (3, (3, 56, 28, 91))])
def test_polygons_on_the_stored_pixels_are_turned(prepare, tmp_path, orientation, upright):
    path = write_coco(tmp_path / "coco", {1: [("mug", OTHER)]})
    save(photo(1, [OTHER]), tmp_path / "coco/train2017/000000000001.jpg", orientation)
    assert targets(prepare(("coco", path)))["mug"].mask.box == upright


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"images": [{"id": 1}', "not valid JSON"),
        ("", "is empty"),
        ("[]", "not a COCO-style"),
        ('{"images": []}', "lacks the list"),
        ('{"images": [], "annotations": [{"caption": "a cat"}]}', "no `categories`"),
        ('{"info": ' + "[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_is_refused_with_its_path_and_cause(prepare, tmp_path, text, cause):
    (tmp_path / "broken.json").write_text(text)
    with pytest.raises(OcsodError, match=rf"broken\.json .*{cause}"):
        prepare(("coco", tmp_path / "broken.json"))


def test_egoobjects_gets_one_mask_a_box(prepare, tmp_path):
    objects = [("mug", BOX), ("mug", OTHER), ("pin", (1, 1, 3, 3)), ("cup", HANDLE, {"category_id": None})]
    source = "egoobjects", write_egoobjects(tmp_path / "ego", {1: objects}).parent, {"labeller": "opencv"}
    dry = targets(prepare(source, dry_run=True))["mug"]
    assert not (tmp_path / "workspace/cache/pseudo-labels.sqlite").exists()
    assert (dry.mask, dry.mask_confidence) == (Mask.from_bitmap(bitmap(BOX, OTHER)), None)

    prepared = prepare(source, filter={"min_mask_confidence": 0})
    mug = targets(prepared)["mug"]
    assert (mug.id, mug.mask_origin, len(mug.instances)) == (dry.id, "opencv", 2)
    assert mug.mask_confidence > 0
    assert mug.mask.iou(dry.mask) > 0.7
    assert prepared.scenes[0].salient_boxes == ()
    assert reasons(prepared, "target") == {"pin": "too_small", "4": "no_category"}


def test_a_flagged_mask_never_becomes_a_target(prepare, tmp_path):
    path = write_egoobjects(tmp_path / "ego", {1: MUGS[1]})
    save(Image.new("RGB", (128, 96)), tmp_path / "ego/images/frame_1.jpg")
    prepared = prepare(("egoobjects", path, {"labeller": "opencv"}), filter={"min_mask_confidence": 0})
    assert (targets(prepared), reasons(prepared, "target")) == ({}, {"mug": "doubtful_mask"})


def test_a_missing_extra_is_named_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "find_spec", lambda module: None)
    config = BuildConfig(sources=[{"kind": "egoobjects", "path": write_egoobjects(tmp_path, {1: MUGS[1]})}])
    check_sources(config, dry_run=True)
    with pytest.raises(OcsodError, match=r"\[sam2\]"):
        check_sources(config)


@pytest.mark.parametrize("kind", ["duts", "lvis", "paco", "egoobjects", "coco", "masks", "boxes"])
def test_a_wrong_path_is_refused_at_once(tmp_path, kind):
    for path in tmp_path, tmp_path / "absent":
        with pytest.raises(OcsodError, match=str(path)):
            check_sources(BuildConfig(sources=[{"kind": kind, "path": path}]))


def test_sources_that_cannot_work_together_are_refused(tmp_path):
    duts = {"kind": "duts", "path": write_duts(tmp_path, 1, 1)}
    for sources, cause in (
        ([], "No source"),
        ([duts, duts], "both called"),
        ([duts | {"split": "test"}], "pinned"),
    ):
        with pytest.raises(OcsodError, match=cause):
            check_sources(BuildConfig(sources=sources))


def test_pacos_photos_take_their_licences_from_cocos_table(prepare, tmp_path):
    def as_published(content):
        del content["licenses"]
        content["images"][0]["license"] = 3

    paco = write_paco(tmp_path / "paco", {1: MUGS[1]}, edit=as_published)
    assert targets(prepare(("paco", paco)))["mug"].origin.license == "CC BY-NC-ND 2.0"
    # The same number means nothing in a file of the user's own.
    assert targets(prepare(("coco", paco)))["mug"].origin.license == "not stated"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_photo_with_too_many_annotations_is_refused_unread(prepare, tmp_path, encoding):
    path, content = tmp_path / "own/objects.json", instances({1: MUGS[1], 2: MUGS[2] * 2001})
    for image in content["images"]:
        image["file_name"] = save(photo(1), tmp_path / "own/a.jpg").name
    path.write_text(json.dumps(content), encoding)
    prepared = prepare(("coco", path))
    assert (list(splits(prepared)), reasons(prepared, "photo")) == (["1"], {"2": "too_many_annotations"})
    assert "over 2,000 objects" in prepared.outcomes[0].detail
