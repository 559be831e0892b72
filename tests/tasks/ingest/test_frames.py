"""Boxes on photos with an EXIF rotation end up on their objects, whichever pixels they were drawn on."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from ocsod.core.images.folders import list_images
from ocsod.core.images.masks import read_mask
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Box, Mask
from ocsod.segment.boxes import boxes_from_mask, filled
from tests.support.datasets import photo
from tests.support.silhouettes import silhouette

FLIP = Image.Transpose
STORE = {
    2: FLIP.FLIP_LEFT_RIGHT,
    3: FLIP.ROTATE_180,
    4: FLIP.FLIP_TOP_BOTTOM,
    5: FLIP.TRANSPOSE,
    6: FLIP.ROTATE_90,
    7: FLIP.TRANSVERSE,
    8: FLIP.ROTATE_270,
}


def off_centre(seed):
    pixels, truth = np.array(photo(seed, size=(240, 180))), np.zeros((180, 240), bool)
    bright, truth[10:100, 10:130] = silhouette(seed, size=(120, 90))
    pixels[truth] = bright[truth[10:100, 10:130]]
    return Image.fromarray(pixels), truth


def write(root, name, image, truth, orientation, frame, kind="yolo"):
    """Save the photo as a camera does, and its boxes in `frame`. Return the upright boxes."""
    for folder in "images", "labels":
        (root / folder).mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image.transpose(STORE[orientation]).save(root / f"images/{name}.jpg", exif=exif)
    canvases = [Image.fromarray(filled([box], truth.shape)) for box in boxes_from_mask(truth)]
    canvases = [each.transpose(STORE[orientation]) if frame == "stored" else each for each in canvases]
    (width, height), drawn = canvases[0].size, [Box(*each.getbbox()) for each in canvases]
    if kind == "yolo":
        rows = [((b.x0 + b.x1) / 2, (b.y0 + b.y1) / 2, b.width, b.height) for b in drawn]
        np.savetxt(root / f"labels/{name}.txt", np.insert(np.divide(rows, [width, height] * 2), 0, 0, axis=1))
    else:
        size = f"{width},{height}" if kind == "csv with sizes" else ","
        with (root / "boxes.csv").open("a") as file:
            file.write("image,width,height,x0,y0,x1,y1\n")
            file.writelines(f"{name},{size},{','.join(map(str, box))}\n" for box in drawn)
    return boxes_from_mask(truth)


@pytest.fixture
def read(prepare, tmp_path):
    def read(boxes="labels", limit=None, **keys):
        source = "boxes", tmp_path / boxes, {"photos": tmp_path / "images", **keys}
        scenes = prepare(source, dry_run=True, limit=limit).scenes
        return {scene.origins[0].image_id: scene.salient_boxes for scene in scenes}

    return read


@pytest.mark.parametrize("kind", ["yolo", "csv", "csv with sizes"])
@pytest.mark.parametrize("frame", ["upright", "stored"])
def test_every_orientation_gives_the_upright_box(read, tmp_path, frame, kind):
    expected = {str(turn): write(tmp_path, turn, *off_centre(turn), turn, frame, kind) for turn in STORE}
    assert read("labels" if kind == "yolo" else "boxes.csv") == expected


def test_a_file_from_two_tools_is_decided_photo_by_photo(read, tmp_path):
    frames = ["upright", "stored"] * 3
    expected = {str(n): write(tmp_path, n, *off_centre(n), 6, frame) for n, frame in enumerate(frames)}
    assert read() == expected


def test_a_photo_that_shows_nothing_is_skipped_unless_a_setting_or_other_photos_decide(read, tmp_path):
    boxes = write(tmp_path, "plain", Image.new("RGB", (240, 180), "grey"), off_centre(0)[1], 6, "stored")
    with pytest.raises(OcsodError, match=r"ambiguous_rotation.*label_frame"):
        read()
    assert read(label_frame="stored") == {"plain": boxes}
    assert read(label_frame="upright")["plain"] != boxes
    expected = {str(n): write(tmp_path, n, *off_centre(n), 8, "stored") for n in range(3)}
    assert read() == expected | {"plain": boxes}
    assert read(limit=1).items() < read().items()


def test_a_box_that_is_the_same_in_both_frames_needs_no_evidence(read, tmp_path):
    centred = filled([(60, 45, 180, 135)], (180, 240))
    boxes = write(tmp_path, "plain", Image.new("RGB", (240, 180), "grey"), centred, 6, "stored")
    assert read() == {"plain": boxes}


@pytest.mark.parametrize("frame", ["upright", "stored"])
def test_real_photos_get_their_boxes(read, tmp_path, real_data, frame):
    truths = {}
    for number, path in enumerate(list_images(real_data / "DUTS/DUTS-TE/DUTS-TE-Image")[::25]):
        truth = read_mask(real_data / f"DUTS/DUTS-TE/DUTS-TE-Mask/{path.stem}.png")
        boxes = write(tmp_path, path.stem, Image.open(path), truth, (6, 8, 3)[number % 3], frame)
        truths[path.stem] = Mask.from_boxes(boxes, 400, 400)
    found = read()
    assert all(Mask.from_boxes(found[name], 400, 400).iou(truth) > 0.9 for name, truth in truths.items())
