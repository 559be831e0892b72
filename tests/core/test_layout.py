"""`build`, `pseudolabel` and `evaluate` read the same folders, as they are downloaded."""

import shlex

import pytest

from ocsod.core.layout import file_twins, mask_twins, survey
from ocsod.evaluate.masks.layout import find_datasets, find_methods
from ocsod.evaluate.masks.truth import FolderTruth
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ingest.sources import list_source
from ocsod.tasks.pseudolabels.folder import photos_with_masks
from tests.support.datasets import BOX, bitmap, photo, save

SIDES = ("images", "jpg"), ("labels", "txt")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return survey(root)


def pairs(found):
    return {str(folder): str(twins.labels) for twins in found for folder in twins.photos}


def listed(kind, path):
    return list_source(SourceConfig(kind=kind, name=kind, path=path))


@pytest.mark.parametrize(
    ("photo_name", "mask_name", "others"),
    [
        ("DUT-OMRON-image/a.jpg", "pixelwiseGT-new-PNG/a.png", ""),
        ("DUT-OMRON-image/DUT-OMRON-image/a.jpg", "DUT-OMRON-gt-pixelwise.zip/pixelwiseGT-new-PNG/a.png", ""),
        ("HKU-IS/imgs/a.png", "HKU-IS/gt/a.png", "HKU-IS/testImgSet.mat"),
        ("datasets/imgs/pascal/a.jpg", "datasets/masks/pascal/a.png", "algmaps/pascal/gbvs/a.png"),
        ("MSRA10K_Imgs_GT/Imgs/a.jpg", "MSRA10K_Imgs_GT/Imgs/a.png", "MSRA10K_Imgs_GT/Readme.txt"),
        ("HRSOD_test/a.jpg", "HRSOD_test_mask/a.png", ""),
        ("DIS-VD/im/a.jpg", "DIS-VD/gt/a.png", ""),
        ("RGB/a.jpg", "GT/a.png", "depth/a.png"),
        ("images/a.jpg", "masks/a.png", "old/images/a.jpg old/masks/a.png __MACOSX/masks/a.png"),
        ("annotated_images/a.jpg", "masks/a.png", ""),
        ("train/a.jpg", "train/a_mask.png", "train/_classes.csv"),
        ("a.png", "a_gt.png", ""),
    ],
)
def test_three_commands_find_the_same_mask(tmp_path, photo_name, mask_name, others):
    root = tmp_path / "set"
    touch(root, photo_name, *others.split())
    own_photo, own_mask = save(photo(1), root / photo_name), save(bitmap(BOX), root / mask_name)
    for listing in listed("masks", root), photos_with_masks(root, root):
        found = [(each.find_file(), each.labels.path) for each in listing.photos]
        assert (found, listing.outcomes) == ([(own_photo, own_mask)], [])
    if "algmaps" not in others:  # Beside other folders, it could be one dataset of several.
        (dataset,) = find_datasets(root)
        truth = FolderTruth(dataset.path, "auto")
        assert (len(truth.stems), truth.read("a").sum()) == (1, 3000)
    if "old" not in others:
        assert [each.path for each in find_datasets(tmp_path)] == [own_mask.parent]


def test_folders_with_the_same_stems_never_cross(tmp_path):
    names = [f"{side}/{part}/0.{end}" for part in ("train", "val", "v1") for side, end in SIDES]
    folders = touch(tmp_path, *names, "images/v2/0.jpg", "labels/v3/0.txt", "test_images/0.jpg")
    assert pairs(file_twins(folders, lambda each: each.with_suffix(".txt"))) == {
        f"images/{n}": f"labels/{n}" for n in ("train", "val", "v1")
    }


def test_named_halves_and_one_folder_of_masks_for_all(tmp_path):
    names = "HRSOD_test/0.jpg", "HRSOD_test_mask/0.png", "HRSOD_train/0.jpg", "HRSOD_train_mask/0.png"
    found = pairs(mask_twins(touch(tmp_path / "a", *names)))
    assert found == {"HRSOD_test": "HRSOD_test_mask", "HRSOD_train": "HRSOD_train_mask"}
    assert len({each.origin.image_id for each in listed("masks", tmp_path / "a").photos}) == 2
    touch(tmp_path / "b", "images/train/0.jpg", "images/val/1.jpg", "masks/0.png", "masks/1.png")
    listing = listed("masks", tmp_path / "b")
    assert ([each.origin.image_id for each in listing.photos], listing.outcomes) == (["train/0", "val/1"], [])


def test_a_folder_of_labels_finds_only_a_neighbour_that_is_named_for_photos(tmp_path):
    touch(tmp_path, "GT_Object/a.png", "GT_Edge/a.png", "holiday/a.jpg", "holiday_photos/a.jpg")
    with pytest.raises(OcsodError, match=r"no masks source.*It holds a\.png"):
        listed("masks", tmp_path / "GT_Object")
    touch(tmp_path, "Image/a.jpg")
    with pytest.raises(OcsodError, match=r"Several folders.*GT_Edge.*Name one of them"):
        listed("masks", tmp_path)
    (found,) = listed("masks", tmp_path / "GT_Object").photos
    assert found.find_file() == tmp_path / "Image/a.jpg"


def test_a_link_that_leads_back_up_ends_the_survey(tmp_path):
    touch(tmp_path, "images/a.jpg")
    (tmp_path / "images/again").symlink_to(tmp_path)
    assert list(map(str, survey(tmp_path))) == ["images"]


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        ({"labels/a.txt": "0 .5 .5 .5 .5", "classes.txt": "mug"}, "yolo"),
        ({"labels/a.txt": "0 .5 .5 .5 .5"}, "boxes"),
        ({"images/a.json": '{"shapes": [{"label": "mug", "points": [[1, 1], [9, 1], [9, 9]]}]}'}, "labelme"),
        ({"a.xml": '<annotations><image name="a.jpg"><box xtl="1"/></image></annotations>'}, "cvat"),
        ({"masks/a.png": "", "labelmap.txt": "mug:1,2,3::"}, "labels"),
        ({"masks/a.png": ""}, "masks"),
        ({}, "photos"),
    ],
)
def test_a_refusal_says_what_is_there_and_names_a_kind_that_reads_it(tmp_path, files, kind):
    touch(root := tmp_path / "my data", "images/a.jpg", *files)
    for name, text in files.items():
        (root / name).write_text(text)
    with pytest.raises(OcsodError, match=r"is no coco source.*It holds .*a\.jpg") as refusal:
        listed("coco", root)
    (advised,) = shlex.split(str(refusal.value).rpartition("--source")[2])
    assert advised == f"{kind}={root}"
    assert len(listed(kind, root).photos) == 1


def test_a_file_of_another_format_leads_to_its_kind(tmp_path):
    touch(tmp_path, "images/a.jpg")
    (tmp_path / "annotations.xml").write_text("<annotations></annotations>")
    with pytest.raises(OcsodError, match=r"Its folder holds annotations\.xml.*--source cvat="):
        listed("coco", tmp_path / "annotations.xml")


def test_maps_may_lie_in_a_folder_for_each_dataset(tmp_path):
    touch(tmp_path, "truth/SOD/a.png", "truth/ECSSD/a.png", "maps/SOD/one/a.png", "maps/ECSSD/one/a.png")
    touch(tmp_path, "maps/SOD/two/a.png")
    methods = find_methods([tmp_path / "maps"], find_datasets(tmp_path / "truth"))
    assert {name: sorted(maps) for name, maps in methods} == {"one": ["ECSSD", "SOD"], "two": ["SOD"]}
    assert methods[1].maps["SOD"] == tmp_path / "maps/SOD/two"
