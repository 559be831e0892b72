"""Class maps and instance maps, as Pascal VOC, ADE20K, CVAT, Roboflow and LabelMe write them."""

import json

import numpy as np
import pytest
from PIL import Image

from ocsod.schemas.errors import OcsodError
from tests.support.datasets import BOX, bitmap, photo, save
from tests.support.preparing import reasons, splits, targets

CAT = 96, 12, 120, 36
VOID = 26, 16, 94, 74
"""A border that lies around BOX."""


def values(dog, cat, void, rest=0, kind=np.uint8):
    pixels = np.full((96, 128, *np.shape(dog)), rest, kind)
    pixels[bitmap(VOID)], pixels[bitmap(BOX)], pixels[bitmap(CAT)] = void, dog, cat
    return Image.fromarray(pixels)


def paletted(image, colours):
    image.putpalette([level for index in range(256) for level in colours.get(index, (0, 0, 0))])
    return image


def write(root, files):
    for name, content in files.items():
        if isinstance(content, str):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(content)
        else:
            save(content, root / name)
    return root


def simple(root, image, names):
    return write(root, {"images/a.jpg": photo(1), "labels/a.png": image, "classes.txt": names})


RED, BLUE = (250, 50, 83), (51, 221, 255)
VOC = paletted(values(12, 8, 255), {12: (64, 0, 128), 8: (64, 0, 0), 255: (224, 224, 192)})
LABELMAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncat:51,221,255::\ndog:250,50,83::\n"
ADE = "Idx\tRatio\tTrain\tVal\tName\n1\t0.15\t9\t9\twall\n2\t0.1\t9\t9\tdog, hound\n3\t0.1\t9\t9\tcat\n"
ADE_OBJECTS = [{"name": "dog, domestic dog", "name_ndx": 774}, {"name": "cat", "name_ndx": 5}]
EXPORTS = {
    "voc": {"VOC2012/JPEGImages/a.jpg": photo(1), "VOC2012/SegmentationClass/a.png": VOC},
    "voc in rgb": {
        "VOC2012/JPEGImages/a.jpg": photo(1),
        "VOC2012/SegmentationClass/a.png": VOC.convert("RGB"),
    },
    "cvat": {
        "JPEGImages/a.jpg": photo(1),
        "SegmentationClass/a.png": values(RED, BLUE, 0),
        "labelmap.txt": LABELMAP,
    },
    "cvat by index": {
        "JPEGImages/a.jpg": photo(1),
        "SegmentationClass/a.png": values(2, 1, 255),
        "labelmap.txt": LABELMAP,
    },
    "a palette in another order": {
        "images/a.jpg": photo(1),
        "masks/a.png": paletted(values(1, 2, 0), {1: RED, 2: BLUE}),
        "labelmap.txt": LABELMAP,
    },
    "camvid": {
        "default/a.jpg": photo(1),
        "defaultannot/a.png": values(RED, BLUE, 0),
        "label_colors.txt": "51 221 255 cat\n250 50 83\tdog",
    },
    "ade20k": {
        "images/training/a.jpg": photo(1),
        "annotations/training/a.png": values(2, 3, 0, 1),
        "objectInfo150.txt": ADE,
    },
    "full ade20k": {
        "home/a.jpg": photo(1),
        "home/a_seg.png": values((30, 6, 40), (0, 5, 80), 0),
        "home/a.json": json.dumps({"annotation": {"object": ADE_OBJECTS}}),
    },
    "roboflow": {
        "train/a.jpg": photo(1),
        "train/a_mask.png": values(2, 1, 0),
        "train/_classes.csv": "Pixel Value, Class\n0, background\n1, cat\n2, dog",
    },
    "labelme": {
        "JPEGImages/a.jpg": photo(1),
        "SegmentationClass/a.png": values(1, 2, 255),
        "SegmentationClassVisualization/a.jpg": photo(2),
        "class_names.txt": "_background_\ndog\ncat",
    },
    "a table of colours": {
        "images/a.jpg": photo(1),
        "masks/a.png": values(RED, BLUE, 0),
        "class_dict.csv": "name;r;g;b\ndog;250;50;83\ncat;51;221;255",
    },
    "16 bits": {
        "images/a.jpg": photo(1),
        "masks/a.png": values(300, 24001, 65535, kind=np.uint16),
        "classes.json": '{"dog": 300, "cat": 24}',
    },
    "255 as a class": {
        "images/a.jpg": photo(1),
        "masks/a.png": values(255, 128, 0),
        "classes.txt": "255 dog\n128 cat",
    },
    "a list without its background": {
        "images/a.jpg": photo(1),
        "masks/a.png": values(1, 2, 0),
        "classes.txt": "dog\ncat",
    },
    "a background of void": {
        "images/a.jpg": photo(1),
        "masks/a.png": values(0, 1, 255, 255),
        "classes.txt": "dog\ncat\nbird",
    },
}


def assert_dog_and_cat(prepared):
    assert [each for each in prepared.outcomes if each.state == "failed"] == []
    found = targets(prepared)
    assert sorted(found) == ["cat", "dog"]
    assert np.array_equal(found["dog"].mask.bitmap(), bitmap(BOX))
    assert np.array_equal(found["cat"].mask.bitmap(), bitmap(CAT))


@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_gives_the_same_targets(prepare, tmp_path, export):
    assert_dog_and_cat(prepare(("labels", write(tmp_path / "own", EXPORTS[export]))))


def test_a_list_that_could_count_from_0_or_1_is_refused_with_advice_that_works(prepare, tmp_path):
    root = simple(tmp_path / "own", values(1, 2, 0), "dog\ncat\nbird")
    with pytest.raises(
        OcsodError, match=r"values 0, 1, 2.*whether 'dog' is 0 or 1.*`void = 0`.*`void = 255`"
    ):
        prepare(("labels", root))
    assert_dog_and_cat(prepare(("labels", root, {"void": 0})))
    assert targets(prepare(("labels", root, {"void": 255})))["cat"].mask.box == BOX
    (root / "classes.txt").write_text("background\ndog\ncat\nbird")
    assert_dog_and_cat(prepare(("labels", root)))
    assert list(targets(prepare(("labels", root, {"void": 2})))) == ["dog"]


def test_an_instance_map_parts_objects_that_touch(prepare, tmp_path):
    objects = np.array(values(1, 3, 255))
    objects[20:70, 60:90] = 2
    files = EXPORTS["voc"] | {"VOC2012/SegmentationObject/a.png": Image.fromarray(objects)}
    files |= {"VOC2012/JPEGImages/b.jpg": photo(2), "VOC2012/ImageSets/Segmentation/val.txt": "a"}
    root = write(tmp_path / "own", files)
    for path in root, root / "VOC2012", root / "VOC2012/SegmentationClass":
        prepared = prepare(("labels", path), workspace=path.name)
        assert [mask.box for mask in targets(prepared)["dog"].masks] == [(30, 20, 60, 70), (60, 20, 90, 70)]
        assert list(reasons(prepared, "photo").values()) == ["no_annotations"]
        assert list(splits(prepared).values()) == ["validation"]
    with pytest.raises(OcsodError, match="gives no classes"):
        prepare(("labels", root / "VOC2012/SegmentationObject"))


@pytest.mark.parametrize(("number", "objects"), [(1200, 2), (1, 1)])
def test_a_value_over_1000_is_one_object_unless_the_list_names_it(prepare, tmp_path, number, objects):
    image = Image.fromarray(bitmap(BOX, CAT).astype(np.uint16) * 1200)
    root = simple(tmp_path / "own", image, f"0 background\n{number} dog")
    assert len(targets(prepare(("labels", root)))["dog"].masks) == objects


def test_without_an_instance_map_each_piece_is_an_object_and_a_small_one_joins_the_nearest(prepare, tmp_path):
    dogs = bitmap((5, 5, 30, 40), (31, 5, 50, 40), (80, 50, 120, 90), (70, 88, 72, 90))
    root = simple(tmp_path / "own", Image.fromarray(dogs.view(np.uint8)), "background\ndog")
    dog = targets(prepare(("labels", root)))["dog"]
    assert [mask.box for mask in dog.masks] == [(5, 5, 50, 40), (70, 50, 120, 90)]
    assert np.array_equal(dog.mask.bitmap(), dogs)


def test_each_fault_costs_its_own_item(prepare, tmp_path):
    root = simple(tmp_path / "own", values(1, 9, 0), "background\ndog")
    maps = {
        "b.png": values(0, 0, 255),
        "c.png": values(1, 1, 0).resize((64, 48)),
        "d.png": "",
        "e.jpg": values(1, 1, 0),
    }
    for seed, (name, content) in enumerate(maps.items(), 2):
        write(root, {f"images/{name[0]}.jpg": photo(seed), f"labels/{name}": content})
    prepared = prepare(("labels", root))
    assert (list(targets(prepared)), reasons(prepared, "target")) == (["dog"], {"9": "no_category"})
    expected = {"b": "empty_mask", "c": "size_mismatch", "d": "unreadable_mask", "e": "unreadable_mask"}
    assert reasons(prepared, "photo") == expected


def test_a_map_of_the_stored_pixels_is_turned(prepare, tmp_path):
    root = simple(tmp_path / "own", values(1, 2, 0), "background\ndog\ncat")
    save(photo(1), root / "images/a.jpg", orientation=6)
    assert targets(prepare(("labels", root)))["cat"].mask.box == (60, 96, 84, 120)


def test_maps_with_no_class_list_are_refused(prepare, tmp_path):
    root = write(tmp_path / "own", {"JPEGImages/a.jpg": photo(1), "SegmentationClass/a.png": VOC})
    with pytest.raises(OcsodError, match=r"numbers and no names.*`classes`"):
        prepare(("labels", root))
    names = write(tmp_path, {"elsewhere.yaml": "names: {8: cat, 12: dog}"}) / "elsewhere.yaml"
    assert_dog_and_cat(prepare(("labels", root, {"classes": names})))
