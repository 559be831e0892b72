"""Folders of masks, however they were saved."""

import cv2
import numpy as np
import pytest
from PIL import Image

from ocsod.core.images.folders import list_images
from ocsod.core.images.masks import MaskReader
from ocsod.schemas.errors import ItemError, OcsodError

REGIONS = np.zeros((48, 64), np.uint8)
"""The background is 0, the object's halves are 1 and 2, and a border around it is 3."""
REGIONS[10:38, 14:50], REGIONS[12:36, 16:32], REGIONS[12:36, 32:48] = 3, 1, 2
OBJECT = np.isin(REGIONS, (1, 2))
BLACK, WHITE, RED, VOC_VOID = (0, 0, 0), (255, 255, 255), (128, 0, 0), (224, 224, 192)


def painted(background, first, second=None, border=None, dtype=np.uint8):
    values = [
        background,
        first,
        first if second is None else second,
        background if border is None else border,
    ]
    return Image.fromarray(np.array(values, dtype)[REGIONS])


def with_palette(image, colours, **info):
    image.putpalette([channel for index in range(256) for channel in colours.get(index, BLACK)])
    image.info |= info
    return image


def soft(image):
    return Image.fromarray(cv2.GaussianBlur(np.asarray(image), (3, 3), 0.55))


def save(folder, images, suffix=".png"):
    files = [folder / f"{number:03}{suffix}" for number in range(len(images))]
    for file, image in zip(files, images, strict=True):
        image.save(file)
    return files


def read(folder, images, foreground="auto", suffix=".png"):
    files = save(folder, images, suffix)
    return [MaskReader.for_folder(files, foreground).read(file) for file in files]


CLEAR = {
    "white on black.png": [painted(0, 255), painted(0, 254), painted(0, 255).convert("1")],
    "two greys.png": [painted(30, 200)],
    "only 128.png": [painted(0, 128)],
    "soft edges.png": [soft(painted(0, 255)), painted(0, 255).convert("RGBA")],
    "lossy.jpg": [painted(0, 255), painted(0, 200), painted(BLACK, WHITE)],
    "0 and 1.png": [painted(0, 1), painted(BLACK, (1, 1, 1)), painted(0, 1, dtype=np.uint16)],
    "0 and 1 among 0 and 255.png": [painted(0, 1), soft(painted(0, 255))],
    "ids.png": [painted(0, 1, 2), painted(0, 90)],
    "ids with void.png": [painted(0, 15, border=255), painted(0, 1), painted(0, 1, 150, 255)],
    "deep.png": [painted(300, 65535, dtype=np.uint16)],
    "deep ids.png": [painted(0, 26001, 7, dtype=np.uint16), painted(0, 3, border=65535, dtype=np.uint16)],
    "negative void.tif": [painted(0, 2, border=-1, dtype=np.int32)],
    "floats.tif": [painted(0.2, 0.9, dtype=np.float32), painted(0, 1, dtype=np.float32)],
    "colours.png": [
        painted(BLACK, (12, 28, 0), (0, 108, 128)),
        painted(BLACK, WHITE),
        painted(BLACK, (9, 9, 9)),
    ],
    "colours with void.png": [painted(BLACK, RED, WHITE, VOC_VOID)],
    "soft colour.png": [soft(painted(BLACK, RED))],
    "viridis.png": [painted((68, 1, 84), (253, 231, 37))],
    "palette with void.png": [
        with_palette(painted(0, 15, border=255), {15: RED, 255: VOC_VOID}),
        with_palette(painted(0, 15, border=255), {15: RED, 255: WHITE}),
    ],
    "palette of 0 and 255.png": [with_palette(painted(0, 255), {255: RED})],
    "palette in any order.png": [with_palette(painted(1, 0), {0: WHITE})],
    "palette without colours.png": [with_palette(painted(0, 3), {})],
    "palette without black.png": [with_palette(painted(0, 1, 2, 255), {0: WHITE, 1: RED, 2: RED, 255: RED})],
    "cut out.png": [
        painted((*WHITE, 0), (*BLACK, 255)),
        with_palette(painted(0, 1, border=255), {1: RED, 255: VOC_VOID}, transparency=0),
    ],
}


@pytest.mark.parametrize("name", CLEAR)
def test_a_clear_folder_needs_no_setting(tmp_path, name):
    for found in read(tmp_path, CLEAR[name], suffix=name[-4:]):
        assert np.array_equal(found, OBJECT)


@pytest.mark.parametrize(
    ("images", "values", "foreground"),
    [
        ([painted(255, 0)], "0, 255", "dark"),
        ([soft(painted(255, 0))], "0, 255", "dark"),
        ([painted(1, 0)], "0, 1", "dark"),
        ([painted(WHITE, RED, BLACK)], "#000000, #800000, #ffffff", "dark"),
        ([painted(WHITE, (255, 255, 0))], "#ffff00, #ffffff", "#ffff00"),
        ([painted(0, 255, border=128)], "0, 128, 255", "255"),
        ([painted(2, 1, border=3)], "1, 2, 3", "1"),
        ([painted(0, 85)], "0, 85", "nonzero"),
        ([painted(0, 85, 170), painted(0, 255)], "0, 85, 170, 255", "nonzero"),
        ([painted(85, 170, 255)], "85, 170, 255", "bright"),
        ([painted(0, 38, 75, 255)], "0, 38, 75, 255", "classes"),
        ([painted(0, 1, 2), painted(0, 255)], "0, 1, 2, 255", "nonzero"),
    ],
)
def test_an_ambiguous_folder_names_its_values_and_the_setting_settles_it(
    tmp_path, images, values, foreground
):
    with pytest.raises(OcsodError, match=f"hold the values {values}, .*--foreground"):
        read(tmp_path, images)
    for found in read(tmp_path, images, foreground):
        assert np.array_equal(found, OBJECT)


def test_a_trimap_is_refused_in_a_jpeg_too(tmp_path):
    with pytest.raises(OcsodError, match="--foreground"):
        read(tmp_path, [painted(0, 255, 128).resize((256, 192), 0)], suffix=".jpg")


def test_a_thin_object_with_a_high_id_is_not_a_soft_edge(tmp_path):
    _, found = read(tmp_path, [painted(0, 1, border=255), painted(0, 255, border=77)])
    assert np.array_equal(found, REGIONS == 3)


def test_values_choose_among_indexes_and_deep_ids(tmp_path):
    images = [with_palette(painted(0, 7, 2), {7: RED, 2: WHITE}), painted(0, 26001, 26002, dtype=np.uint16)]
    for found in read(tmp_path, images, "7,26001"):
        assert np.array_equal(found, REGIONS == 1)


def test_one_close_up_or_blank_mask_changes_nothing(tmp_path):
    images = [painted(255, 0), painted(0, 0), painted(255, 255), painted(0, 255), painted(0, 255)]
    assert [found.sum() for found in read(tmp_path, images)] == [2304, 0, 3072, 768, 768]


def test_a_mask_outside_the_sample_cannot_slip_through(tmp_path):
    files = save(tmp_path, [painted(0, 255), painted(0, 15, border=255), *[painted(0, 255)] * 70])
    with pytest.raises(ItemError, match=r"001\.png holds the values 0, 15, 255, unlike"):
        MaskReader.for_folder(files).read(files[1])


@pytest.mark.parametrize(
    "folder", ["DUTS/DUTS-TR/DUTS-TR-Mask", "DUTS/DUTS-TE/DUTS-TE-Mask", "ECSSD/ground_truth_mask"]
)
def test_real_masks_are_cut_at_the_threshold(real_data, folder):
    files = list_images(real_data / folder)
    reader = MaskReader.for_folder(files)
    for file in files:
        assert np.array_equal(reader.read(file, 128), cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) > 128), file
