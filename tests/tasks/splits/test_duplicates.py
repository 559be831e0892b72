from random import Random

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from ocsod.core.images.files import preview_photo, read_photo
from ocsod.core.images.folders import list_images
from ocsod.tasks.splits.duplicates import HASH_BYTES, are_duplicates, duplicate_sets, fingerprint
from tests.support import edits
from tests.support.datasets import bitmap, save
from tests.support.preparing import splits


def landscape(seed):
    """Noise at several scales, as a photo has."""
    random = np.random.default_rng(seed)
    layers = [cv2.resize(random.random((side, side, 3)), (200, 150)) for side in (4, 8, 16, 32)]
    return Image.fromarray(np.uint8(255 * np.mean(layers, axis=0)))


@pytest.fixture(scope="module")
def originals():
    return [fingerprint(landscape(seed)) for seed in range(200)]


@pytest.mark.parametrize("name", edits.EDITS)
def test_a_copy_joins_its_original_and_no_other_photo(originals, name):
    copies = [fingerprint(edits.EDITS[name](landscape(seed), Random(seed))) for seed in range(4)]
    sets = duplicate_sets([*originals, *copies])
    assert [sets[copy] for copy in copies] == [sets[original] for original in originals[:4]]
    assert len(set(sets.values())) == len(originals)


def test_many_recompressed_copies_do_not_hide_a_cropped_one(tmp_path):
    versions = landscape(0), edits.cropped(landscape(0), *[0.08] * 4)
    paths = (save(image, tmp_path / "a.jpg", quality=level) for image in versions for level in range(60, 90))
    assert len(set(duplicate_sets(fingerprint(Image.open(path)) for path in paths).values())) == 1


def test_a_hash_without_a_thumbnail_still_joins_the_copies_of_its_photo(originals):
    stored, turned = originals[0][:HASH_BYTES], fingerprint(landscape(0).rotate(90, expand=True))
    sets = duplicate_sets([stored, turned, *originals[:2]])
    assert sets[stored] == sets[turned] != sets[originals[1]]


def test_labels_are_shared_only_between_files_of_the_same_view(originals):
    assert are_duplicates(originals[0], fingerprint(landscape(0).reduce(2)))
    assert not are_duplicates(originals[0], fingerprint(landscape(0).rotate(180)))


def test_plain_photos_and_plain_shapes_are_not_taken_for_one_another():
    assert fingerprint(Image.new("RGB", (50, 50), "red")) == b""
    discs = []
    for box in (10, 10, 90, 70), (80, 50, 190, 140), (120, 10, 170, 100):
        ImageDraw.Draw(image := Image.new("RGB", (200, 150), "white")).ellipse(box, "red")
        discs.append(fingerprint(image))
    assert len(set(duplicate_sets(discs).values())) == 3


def test_the_frames_of_a_fixed_camera_are_one_set():
    random = np.random.default_rng(0)
    scene = random.random(256) < 0.5
    frames = [np.packbits(scene ^ (random.random(256) < 0.03)).tobytes() for _ in range(2000)]
    assert len(set(duplicate_sets([*frames, random.bytes(32)]).values())) == 2


def test_five_versions_of_a_photo_get_one_split(prepare, tmp_path):
    versions = (lambda image, _: image), edits.crop, edits.border, edits.quarter_turn, edits.rotation
    for seed in range(8):
        for number, edit in enumerate(versions):
            image = edit(landscape(seed), Random(seed))
            save(image, tmp_path / f"own/images/{seed}_{number}.jpg")
            save(bitmap((10, 10, 60, 60), size=image.size), tmp_path / f"own/masks/{seed}_{number}.png")
    given = splits(prepare(("masks", tmp_path / "own"), splits={"validation": 0.3, "test": 0.3}))
    assert (len(given), len(set(given.values())) > 1) == (40, True)
    assert all(split == given[f"{name[0]}_0"] for name, split in given.items())


def test_copies_of_real_photos_are_found_and_nothing_else(real_data, tmp_path):
    def of_file(path):
        return fingerprint(preview_photo(path).image)

    paths = list_images(real_data / "DUTS/DUTS-TE/DUTS-TE-Image")[:300]
    originals, recompressed, edited, random = list(map(of_file, paths)), {}, {}, Random(0)
    for path, original in zip(paths[:30], originals, strict=False):
        image = Image.fromarray(read_photo(path))
        for copy in image, image.reduce(2), ImageOps.mirror(image).convert("L"):
            recompressed[of_file(save(copy, tmp_path / "copy.jpg", quality=40))] = original
        for edit in edits.crop, edits.border, edits.quarter_turn, edits.rotation:
            edited[of_file(save(edit(image, random), tmp_path / "copy.jpg"))] = original
    sets = duplicate_sets([*originals, *recompressed, *edited])
    assert all(sets[copy] == sets[original] for copy, original in recompressed.items())
    assert np.mean([sets[copy] == sets[original] for copy, original in edited.items()]) >= 0.95
    assert len({sets[original] for original in originals}) == len(set(originals))
