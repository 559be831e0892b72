"""Mask and map files, however they were saved."""

import cv2
import numpy as np
import pytest
from PIL import Image

from ocsod.core.images.masks import read_map
from ocsod.evaluate.masks.truth import read_truth
from ocsod.schemas.errors import ItemError

OBJECT = np.zeros((20, 20), bool)
OBJECT[:, 4:12] = True


def two_colours():
    pixels = OBJECT[..., None] * np.array([255, 0, 0], np.uint8)
    pixels[:10] = pixels[:10, :, [1, 0, 2]]
    return Image.fromarray(pixels)


def with_palette():
    image = Image.fromarray(OBJECT.astype(np.uint8))
    image.putpalette([0, 0, 0, 128, 0, 0])
    return image


SAVED = {
    "0 and 1": lambda: Image.fromarray(OBJECT.astype(np.uint8)),
    "numbered": lambda: Image.fromarray(OBJECT * np.arange(20, dtype=np.uint8)),
    "one bit": lambda: Image.fromarray(OBJECT),
    "grey edges": lambda: Image.fromarray(np.where(OBJECT, 129, 128).astype(np.uint8)),
    "RGB": lambda: Image.fromarray(OBJECT).convert("RGB"),
    "opaque RGBA": lambda: Image.fromarray(OBJECT).convert("RGBA"),
    "16 bits": lambda: Image.fromarray(OBJECT * np.uint16(65535)),
    "0 and 1 in 16 bits": lambda: Image.fromarray(OBJECT.astype(np.uint16)),
    "cut out": lambda: Image.fromarray(np.dstack([np.full((20, 20, 3), 200), OBJECT * 255]).astype(np.uint8)),
    "two colours": two_colours,
    "palette": with_palette,
}


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_truth_however_it_is_saved(tmp_path, saved):
    saved().save(tmp_path / "mask.png")
    assert np.array_equal(read_truth(tmp_path / "mask.png"), OBJECT)


@pytest.mark.parametrize("name", ["map.png", "map.jpg", "map.bmp", "deep.png", "rgb.png", "rgb.jpg"])
def test_a_map_is_read_as_opencv_reads_it(tmp_path, name):
    deep = np.random.default_rng(0).integers(0, 65536, (20, 30), np.uint16)
    greys = (deep % 256).astype(np.uint8)
    cv2.imwrite(
        file := str(tmp_path / name), {"map": greys, "dee": deep, "rgb": cv2.merge([greys] * 3)}[name[:3]]
    )
    assert np.array_equal(read_map(file), cv2.imread(file, cv2.IMREAD_GRAYSCALE))


def test_a_heat_map_and_logits_are_refused(tmp_path):
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
    cv2.imwrite(str(tmp_path / "heat.png"), cv2.applyColorMap(ramp, cv2.COLORMAP_JET))
    Image.fromarray(ramp - np.float32(128)).save(tmp_path / "logits.tif")
    for name, cause in [("heat.png", "is in colour"), ("logits.tif", "holds NaN or values outside")]:
        with pytest.raises(ItemError, match=f"{name} {cause}"):
            read_map(tmp_path / name)
