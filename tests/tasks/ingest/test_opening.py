"""Which photos can be opened, and what happens if none can."""

import shutil

import pytest

from ocsod.core.images.files import read_photo
from ocsod.schemas.errors import OcsodError
from tests.support.datasets import BOX, bitmap, photo, save, write_coco, write_lvis, write_masks
from tests.support.preparing import reasons, splits

HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(200)


def test_a_source_whose_photos_are_gone_stops_the_build_even_beside_a_good_one(prepare, tmp_path):
    lvis = write_lvis(tmp_path / "lvis", {1: [("mug", BOX)], 2: [("mug", BOX)]})
    shutil.rmtree(tmp_path / "lvis/train2017")
    good = "masks", write_masks(tmp_path / "own", 1)
    with pytest.raises(
        OcsodError, match=r"(?s)Nothing could be read from the source 'lvis'.*2 missing_photo.*`photos`"
    ):
        prepare(good, ("lvis", lvis))
    assert not (tmp_path / "workspace/splits.sqlite").exists()
    assert len(prepare(good, ("lvis", lvis, {"quota": 0})).scenes) == 1


@pytest.mark.parametrize(
    ("objects", "cause"),
    [([], "no photo with labels"), ([("mug", BOX, {"segmentation": [], "bbox": []})], "1 no_mask")],
)
def test_a_file_with_no_usable_annotation_stops_the_build(prepare, tmp_path, objects, cause):
    with pytest.raises(OcsodError, match=cause):
        prepare(("coco", write_coco(tmp_path / "own", {1: objects})))


def test_a_source_that_the_filter_empties_is_no_error(prepare, tmp_path):
    prepared = prepare(("coco", write_coco(tmp_path / "own", {1: [("sky", BOX)]})))
    assert reasons(prepared, "target") == {"sky": "uninformative"}


@pytest.mark.parametrize(("orientation", "box"), [(None, BOX), (6, (26, 30, 76, 90))])
def test_an_avif_photo_is_read_upright(prepare, tmp_path, orientation, box):
    save(photo(1, [BOX]), tmp_path / "own/images/a.avif", orientation)
    save(bitmap(BOX), tmp_path / "own/masks/a.png")
    (scene,) = prepare(("masks", tmp_path / "own")).scenes
    pixels, inside = read_photo(scene.photo), scene.salient_mask.bitmap()
    assert (scene.salient_boxes, pixels[inside].mean() > 150 > pixels[~inside].mean()) == ((box,), True)


def test_heic_and_damaged_avif_photos_are_accounted_for(prepare, tmp_path):
    root = write_masks(tmp_path / "own", 4)
    (root / "images/0000.jpg").rename(root / "images/0000.HEIC").write_bytes(HEIC)
    (root / "images/0001.heic").write_bytes(HEIC)  # Its JPEG is beside it.
    for stem, keep in ("0002", 0.5), ("0003", 0.01):
        (root / f"images/{stem}.jpg").unlink()
        content = save(photo(1), path := root / f"images/{stem}.avif").read_bytes()
        path.write_bytes(content[: int(len(content) * keep)])
    prepared = prepare(("masks", root))
    assert list(splits(prepared)) == ["0001"]
    assert reasons(prepared, "photo") == {
        "0000": "unsupported_photo",
        "0002": "unreadable_photo",
        "0003": "unreadable_photo",
    }
    (root / "images/0001.jpg").unlink()
    with pytest.raises(OcsodError, match=r"2 unsupported_photo.*Convert the \.(?i:heic) files to JPEG"):
        prepare(("masks", root))
