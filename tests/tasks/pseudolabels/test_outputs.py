"""`ocsod pseudolabel` overwrites only the masks that it made of the same photos."""

import json
import shutil

import pytest
from PIL import Image

from ocsod.core.images.masks import read_mask
from ocsod.core.progress import silent
from ocsod.schemas.config import PseudoLabelConfig
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.pseudolabels.folder import label_folder, photos_with_boxes
from tests.support.datasets import save
from tests.support.silhouettes import silhouette

WHOLE, DOT = "40,30,160,130", "5,5,7,7"


@pytest.fixture
def out(tmp_path):
    for folder, seeds in ("one", (0, 1)), ("two", (2, 3)):
        for name, seed in zip("ab", seeds, strict=True):
            save(Image.fromarray(silhouette(seed)[0]), tmp_path / folder / f"{name}.png")
    return tmp_path / "out"


def label(out, folder, **boxes):
    table = out.parent / "boxes.csv"
    table.write_text("\n".join(["image,x0,y0,x1,y1", *(f"{name},{box}" for name, box in boxes.items())]))
    return label_folder(photos_with_boxes(out.parent / folder, table), out, PseudoLabelConfig(), silent)


def files(out):
    return {path.name: path.read_bytes() for path in out.iterdir() if path.is_file()}


def flags(out):
    return {row["mask"]: row["flags"] for row in map(json.loads, (out / "labels.jsonl").open())}


@pytest.mark.parametrize("from_version_0_2", [False, True])
def test_another_folders_masks_are_refused_and_stay_as_they_are(out, from_version_0_2):
    label(out, "one", a=WHOLE, b=WHOLE)
    if from_version_0_2:
        (out / ".cache/masks.sqlite").unlink()
    before = files(out)
    with pytest.raises(OcsodError, match=r"a\.png is the mask of .*new folder with --out"):
        label(out, "two", a=WHOLE)
    assert files(out) == before


def test_another_folder_may_add_masks_under_other_names(out):
    label(out, "one", a=WHOLE)
    (out.parent / "two/a.png").unlink()
    label(out, "two", b=WHOLE)
    assert list(flags(out)) == ["a.png", "b.png"]


@pytest.mark.parametrize("folder", ["one", "moved"])
def test_a_replaced_photo_gets_a_new_mask_also_if_its_folder_has_moved(out, folder):
    label(out, "one", a=WHOLE, b=WHOLE)
    before = files(out)
    shutil.copy(out.parent / "two/b.png", (out.parent / "one").rename(out.parent / folder))
    label(out, folder, a=WHOLE, b=WHOLE)
    assert [files(out)[name] == before[name] for name in ("a.png", "b.png")] == [True, False]


@pytest.mark.parametrize("from_version_0_2", [False, True])
@pytest.mark.parametrize("boxes", [{"a": WHOLE}, {"a": DOT}, {}])
def test_a_corrected_mask_stays_until_it_is_deleted(out, boxes, from_version_0_2):
    label(out, "one", a=WHOLE, b=WHOLE)
    if from_version_0_2:
        (out / ".cache/masks.sqlite").unlink()
    corrected = save(silhouette(5)[1], out / "a.png").read_bytes()
    assert label(out, "one", **boxes, b=DOT).edited == ["a.png"]
    assert (files(out)["a.png"], "edited" in flags(out)["a.png"]) == (corrected, True)
    assert read_mask(out / "b.png").sum() == 4
    (out / "a.png").unlink()
    assert not label(out, "one", a=DOT, b=DOT).edited
    assert flags(out)["a.png"] == ["tiny_box"]


def test_a_mask_that_the_user_added_is_not_set_aside(out):
    label(out, "one", a=WHOLE)
    save(silhouette(1)[1], out / "b.png")
    assert (label(out, "one", a=WHOLE).stale, (out / "b.png").exists()) == (0, True)
