"""Predicted maps, however they were saved."""

import cv2
import numpy as np
import pytest
from PIL import Image

from ocsod.evaluate.maps import PredictionFolder
from ocsod.schemas.errors import ItemError, OcsodError

RAMP = np.arange(256, dtype=np.uint8).reshape(16, 16)


def read(folder, **files):
    """Save each array under its keyword, with a dot for the underscore, and read the map `a`."""
    for name, values in files.items():
        path = folder / name.replace("_", ".")
        np.save(path, values) if path.suffix == ".npy" else Image.fromarray(values).save(path)
    return PredictionFolder(folder).read("a")


@pytest.mark.parametrize("name", ["map.png", "map.jpg", "map.bmp", "deep.png", "rgb.png", "rgb.jpg"])
def test_a_map_is_read_as_opencv_reads_it(tmp_path, name):
    deep = np.random.default_rng(0).integers(0, 65536, (20, 30), np.uint16)
    greys = (deep % 256).astype(np.uint8)
    cv2.imwrite(
        file := str(tmp_path / name), {"map": greys, "dee": deep, "rgb": cv2.merge([greys] * 3)}[name[:3]]
    )
    assert np.array_equal(
        PredictionFolder(tmp_path).read(name.partition(".")[0]), cv2.imread(file, cv2.IMREAD_GRAYSCALE)
    )


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("a_npy", RAMP),
        ("a_npy", RAMP.astype(np.int64)),
        ("a_npy", (RAMP / np.float16(255))[None, None]),
        ("a_npy", RAMP.astype(float)),
        ("a_tif", RAMP / np.float32(255)),
        ("a_tif", np.where(RAMP == 255, 1.02, np.where(RAMP == 0, -0.03, RAMP / 255)).astype(np.float32)),
        ("a_png", np.dstack([RAMP, 0 * RAMP, 0 * RAMP])),
        ("a_png", np.dstack([0 * RAMP, RAMP, RAMP])),
        ("a_png", np.dstack([0 * RAMP, 0 * RAMP, 0 * RAMP, RAMP])),
    ],
)
def test_a_soft_map_keeps_its_levels(tmp_path, name, values):
    assert np.array_equal(read(tmp_path, **{name: values}), RAMP)


@pytest.mark.parametrize("colour", [(64, 0, 0), (12, 28, 0), (0, 0, 255)])
def test_a_class_colour_is_a_mask(tmp_path, colour):
    found = read(tmp_path, a_png=(RAMP > 99)[..., None] * np.array(colour, np.uint8))
    assert np.array_equal(found, (RAMP > 99) * 255)


def test_a_nearly_blank_map_has_the_scale_of_its_folder(tmp_path_factory):
    for suffix, faint, full in (
        ("npy", RAMP / 999, RAMP * 1.0),
        ("png", RAMP * np.uint16(1), RAMP * np.uint16(257)),
    ):
        assert not read(tmp_path_factory.mktemp("maps"), **{f"a_{suffix}": faint, f"b_{suffix}": full}).any()


def test_an_array_beside_each_image_is_passed_over(tmp_path):
    assert np.array_equal(read(tmp_path, a_png=RAMP, a_npy=RAMP - 128.0), RAMP)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("a_png", cv2.applyColorMap(RAMP, cv2.COLORMAP_JET), "is in colour"),
        ("a_png", cv2.applyColorMap(RAMP, cv2.COLORMAP_HOT), "is in colour"),
        ("a_tif", RAMP / np.float32(16) - 8, "sigmoid"),
        ("a_npy", -RAMP.astype(float), "sigmoid"),
        ("a_npy", RAMP / 40, "peak at 6.375"),
        ("a_npy", RAMP / RAMP.sum(), "peak at 0.0078"),
        ("a_npy", RAMP * np.nan, "nan"),
    ],
)
def test_a_heat_map_and_other_scales_are_refused(tmp_path, name, values, cause):
    with pytest.raises((ItemError, OcsodError), match=cause):
        read(tmp_path, **{name: values})
