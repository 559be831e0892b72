import numpy as np
import pytest
import torch
from PIL import Image

import ocsod
from ocsod.core.images.masks import read_mask
from ocsod.segment.boxes import boxes_from_mask
from tests.support.command import ocsod as run
from tests.support.silhouettes import iou, silhouette

PIXELS, TRUTH = silhouette(1)
(BOX,) = boxes_from_mask(TRUTH)


def test_each_box_gets_its_own_mask_and_their_union_is_the_commands_mask(tmp_path):
    other, truth = silhouette(6)
    Image.fromarray(np.hstack([PIXELS, other])).save(tmp_path / "photo.png")
    boxes = boxes_from_mask(np.hstack([TRUTH, truth]))[::-1]
    right, left = masks = ocsod.masks_from_boxes(tmp_path / "photo.png", boxes)
    assert iou(left, np.hstack([TRUTH, truth & False])) > 0.95
    assert iou(right, np.hstack([TRUTH & False, truth])) > 0.95
    rows = [f"photo,{','.join(map(str, box))}" for box in boxes]
    (tmp_path / "boxes.csv").write_text("\n".join(["image,x0,y0,x1,y1", *rows]))
    run("pseudolabel", tmp_path, "--boxes", tmp_path / "boxes.csv", "--out", tmp_path / "out")
    assert np.array_equal(read_mask(tmp_path / "out/photo.png"), masks.any(axis=0))


def sideways():
    image = Image.fromarray(np.rot90(PIXELS))
    image.getexif()[274] = 6
    image.info["exif"] = image.getexif().tobytes()
    return image


@pytest.mark.parametrize(
    ("image", "boxes"),
    [
        (Image.fromarray(PIXELS), BOX),
        (sideways(), [BOX]),
        (PIXELS / 255, np.array([BOX]) + 0.2),
        (np.dstack([PIXELS, np.full(TRUTH.shape, 255)]), [BOX]),
        (torch.tensor(PIXELS / 255, requires_grad=True).permute(2, 0, 1), torch.tensor([BOX])),
    ],
)
def test_every_form_of_input_gives_the_same_mask(image, boxes):
    shape = np.shape(image)
    assert np.array_equal(ocsod.masks_from_boxes(image, boxes), ocsod.masks_from_boxes(PIXELS, [BOX]))
    assert np.shape(image) == shape


def test_no_boxes_give_no_masks():
    assert ocsod.masks_from_boxes(PIXELS[..., 0], []).shape == (0, *TRUTH.shape)


def test_the_details_say_which_mask_is_only_its_filled_box():
    masks, (found, tiny) = ocsod.masks_from_boxes(PIXELS, [BOX, (-2, 5, 2, 9)], return_details=True)
    assert (found["flags"], found["confidence"] > 0.7) == ([], True)
    assert (tiny["flags"], masks[1].sum()) == (["box_leaves_photo", "tiny_box"], 8)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("gone.jpg", [BOX]), "does not exist"),
        ((None, [BOX]), "NoneType"),
        ((PIXELS[None], [BOX]), r"\(1, 150, 200, 3\)"),
        ((PIXELS.astype(float), [BOX]), "floats from 0 to 1"),
        ((PIXELS * np.nan, [BOX]), "from nan"),
        ((PIXELS, [(1, 2, 3)]), "four numbers"),
        ((PIXELS, [BOX, "box"]), "four numbers"),
        ((PIXELS, [(0.1, 0.1, 0.6, 0.6)]), "fractions"),
        ((PIXELS, [(100, 80, 50, 40)]), "not x, y, width, height"),
        ((PIXELS, [(1, 1, np.nan, 9)]), "not a position"),
        ((PIXELS, [(300, 0, 400, 50)]), "outside the image"),
        ((PIXELS, [BOX] * 1001), "limit"),
        ((PIXELS, [BOX], "sam"), "one of grabcut, opencv, sam2"),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(ocsod.OcsodError, match=cause):
        ocsod.masks_from_boxes(*arguments)
