"""Named objects from YOLO, LabelMe, CVAT, Pascal VOC and COCO's boxes, as their tools export them."""

import base64
import json
import shutil

import numpy as np
import pytest

from ocsod.core.configuration import load_config
from ocsod.core.files import read_records
from ocsod.core.images.encoding import png_bytes
from ocsod.core.progress import silent
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import PseudoLabelConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import PseudoLabel, Scene
from ocsod.tasks.filtering import boxed
from ocsod.tasks.intake import ingest
from ocsod.tasks.pseudolabels.folder import label_folder, photos_with_boxes
from tests.support.datasets import BOX, bitmap, instances, photo, save, write_egoobjects, write_paco
from tests.support.preparing import reasons, splits, targets

CUP = 96, 12, 120, 36
POLYGON = "1 .234375 .208333 .5 .208333 .703125 .208333 .703125 .729167 .234375 .729167"
YOLO = f"{POLYGON}\n0 .84375 .25 .1875 .25\n"
"""A mug in BOX as a polygon, and a cup in CUP as a box."""


def write(root, files, photos=("images/a.jpg",)):
    for seed, name in enumerate(photos):
        save(photo(seed, [BOX, CUP]), root / name)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return root


def shape(label, kind, *points, **more):
    return {"label": label, "shape_type": kind, "points": points, **more}


def labelme(*shapes):
    return {"shapes": shapes, "imagePath": "..\\old.jpg", "imageWidth": 128, "imageHeight": 96}


def cvat(shapes, name="a.jpg"):
    image = f'<image id="0" name="{name}" width="128" height="96">{shapes}</image>'
    return f"<annotations><meta/>{image}</annotations>"


def coco(objects, name="a.jpg"):
    content = instances({1: objects})
    content["images"][0]["file_name"] = name
    return content


def voc(*objects):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    items = (
        f"<object><name>{name}</name>{box.format(x + 1, y + 1, *ends)}</object>"
        for name, (x, y, *ends) in objects
    )
    return f"<annotation>{''.join(items)}</annotation>"


def found(prepared):
    assert [each for each in prepared.outcomes if each.state == "failed"] == []
    return {name: (t.mask.box, t.mask.area, t.mask_origin) for name, t in targets(prepared).items()}


MUG_SHAPE = shape("mug", "polygon", [30, 20], [90, 20], [90, 70], [30, 70])
LABELME = labelme(MUG_SHAPE, shape("cup", "rectangle", [120, 36], [96, 12]), shape("tip", "point", [1, 1]))
CVAT = cvat(
    '<polygon label="mug" points="30,20;90,20;90,70;30,70"/>'
    '<box label="cup" xtl="96" ytl="12" xbr="120" ybr="36"/><tag label="indoor"/>'
)
COCO = coco([("mug", BOX), ("cup", CUP, {"segmentation": []})])
POINTS = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in MUG_SHAPE["points"])
OLD_LABELME = voc(("cup", CUP)).replace(
    "<object>", f"<object><name>mug</name><polygon>{POINTS}</polygon></object><object>"
)
EXPORTS = {
    "ultralytics": (
        "yolo",
        "images/train/a.jpg",
        {"labels/train/a.txt": YOLO, "data.yaml": "names:\n  0: cup\n  1: mug"},
    ),
    "roboflow yolo": (
        "yolo",
        "train/images/a.jpg",
        {
            "train/labels/a.txt": YOLO,
            "data.yaml": "nc: 2\nnames: ['cup', 'mug']",
            "README.roboflow.txt": "Exported.",
        },
    ),
    "roboflow darknet": ("yolo", "train/a.jpg", {"train/a.txt": YOLO, "train/_darknet.labels": "cup\nmug"}),
    "cvat yolo": (
        "yolo",
        "obj_train_data/a.jpg",
        {"obj_train_data/a.txt": YOLO, "obj.names": "cup\nmug", "train.txt": "data/obj_train_data/a.jpg"},
    ),
    "label studio yolo": (
        "yolo",
        "images/a.jpg",
        {"labels/a.txt": YOLO, "classes.txt": "cup\nmug\n", "notes.json": {"categories": []}},
    ),
    "labelimg": ("yolo", "a.jpg", {"a.txt": YOLO, "classes.txt": "\ufeffcup\r\n\r\nmug\r\n"}),
    "labelme": ("labelme", "day1/a.jpg", {"day1/a.json": LABELME}),
    "labelme apart": ("labelme", "images/a.jpg", {"json/a.json": LABELME}),
    "cvat labelme": ("labelme", "default/a.jpg", {"default/a.xml": OLD_LABELME}),
    "cvat xml": ("cvat", "images/default/a.jpg", {"annotations.xml": CVAT}),
    "cvat coco": ("coco", "images/default/a.jpg", {"annotations/instances_default.json": COCO}),
    "zipped coco": ("coco", "job/images/Batch 1/a.jpg", {"job/annotations/instances_Batch 1.json": COCO}),
    "label studio coco": ("coco", "images/a.jpg", {"result.json": COCO, "meta.json": {"year": 2026}}),
}


@pytest.mark.parametrize("export", EXPORTS)
def test_each_export_gives_the_same_targets_and_the_same_boxes(prepare, tmp_path, export):
    kind, name, files = EXPORTS[export]
    root = write(tmp_path / "own", files, [name])
    cup = CUP, 576, "grabcut"
    assert found(prepare((kind, root), dry_run=True)) == {"mug": (BOX, 3000, "source"), "cup": cup}
    as_boxes = prepare(("boxes", root), dry_run=True)
    assert found(as_boxes) == {"mug": (BOX, 3000, "grabcut"), "cup": cup}
    assert as_boxes.scenes[0].salient_boxes == (BOX, CUP)


@pytest.mark.parametrize(
    "files",
    [
        {"Annotations/a.xml": voc(("mug", BOX), ("cup", CUP))},
        {"_annotations.csv": "image,class,x0,y0,x1,y1\na.jpg,mug,30,20,90,70\na.jpg,cup,96,12,120,36"},
    ],
)
def test_named_boxes_get_a_mask_each_unless_the_names_are_turned_off(prepare, tmp_path, files):
    root = write(tmp_path / "own", files)
    made = targets(prepare(("boxes", root, {"labeller": "opencv"}), filter={"min_mask_confidence": 0}))
    for name, box in ("mug", BOX), ("cup", CUP):
        assert made[name].mask.iou(Mask.from_bitmap(bitmap(box))) > 0.8
        assert (made[name].mask_origin, made[name].boxed) == ("opencv", ())
    assert found(prepare(("boxes", root, {"names": False}), dry_run=True)) == {
        "": ((30, 12, 120, 70), 3576, "grabcut")
    }


def test_a_name_that_says_nothing_gives_a_saliency_mask(prepare, tmp_path):
    root = write(tmp_path / "own", {"Annotations/a.xml": voc(("object", BOX), ("Object", CUP))})
    assert [target.kind for target in targets(prepare(("boxes", root), dry_run=True)).values()] == [
        "saliency"
    ]


def test_only_the_box_among_a_kinds_instances_goes_to_the_labeller(prepare, tmp_path):
    triangle = shape("mug", "polygon", [30, 20], [90, 20], [90, 70])
    root = write(
        tmp_path / "own", {"images/a.json": labelme(triangle, shape("mug", "rectangle", [94, 10], [122, 38]))}
    )
    drawn = targets(prepare(("labelme", root), dry_run=True))["mug"]
    made = targets(prepare(("labelme", root, {"labeller": "opencv"}), filter={"min_mask_confidence": 0}))[
        "mug"
    ]
    assert (made.instances[0], made.mask_origin) == (drawn.instances[0], "opencv")
    assert made.instances[1].box == pytest.approx(CUP, abs=2)


def test_a_speckled_mask_from_sam2_is_no_target(prepare, tmp_path, monkeypatch):
    speckled = bitmap(BOX)
    speckled[22:68:3, 32:88:3] = False
    labels = [PseudoLabel((), Mask.from_bitmap(each), "sam2", 0.9) for each in (speckled, bitmap(CUP))]
    monkeypatch.setattr(boxed, "label_photos", lambda *_: [labels])
    root = write(tmp_path / "own", {"Annotations/a.xml": voc(("table", BOX), ("cup", CUP))})
    prepared = prepare(("boxes", root, {"labeller": "sam2"}))
    assert (list(targets(prepared)), reasons(prepared, "target")) == (["cup"], {"table": "doubtful_mask"})


def test_a_cvat_project_keeps_its_subsets_apart(prepare, tmp_path):
    image = CVAT.removeprefix("<annotations>").removesuffix("</annotations>")
    images = "".join(image.replace('id="0"', f'id="{each}" subset="{each}"') for each in ("Train", "Test"))
    files = {"annotations.xml": f"<annotations>{images}</annotations>"}
    root = write(tmp_path / "own", files, ["images/Train/a.jpg", "images/Test/a.jpg"])
    assert splits(prepare(("cvat", root), dry_run=True)) == {"Train/a": "train", "Test/a": "test"}


def test_painted_and_round_shapes_and_groups(prepare, tmp_path):
    painted = np.tri(20, 30, dtype=bool)
    expected = np.pad(painted, ((5, 71), (10, 88)))
    changes = np.flatnonzero(np.diff(painted.ravel(), prepend=False))
    runs = ", ".join(map(str, np.diff([0, *changes, painted.size])))
    halves = [[60, 60], [70, 60], [70, 90], [60, 90]], [[80, 60], [90, 60], [90, 90], [80, 90]]
    exports = {
        "labelme": {
            "images/a.json": labelme(
                shape("rug", "mask", [10, 5], [39, 24], mask=base64.b64encode(png_bytes(painted)).decode()),
                shape("plate", "circle", [90, 25], [110, 25]),
                *(shape("sofa", "polygon", *half, group_id=0) for half in halves),
            )
        },
        "cvat": {
            "annotations.xml": cvat(
                f'<mask label="rug" rle="{runs}" left="10" top="5" width="30" height="20"/>'
                '<ellipse label="plate" cx="90" cy="25" rx="20" ry="20" rotation="30"/>'
                + "".join(
                    f'<polygon label="sofa" group_id="10" points="{";".join(f"{x},{y}" for x, y in half)}"/>'
                    for half in halves
                )
            )
        },
    }
    for kind, files in exports.items():
        read = targets(prepare((kind, write(tmp_path / kind, files))))
        assert np.array_equal(read["rug"].mask.bitmap(), expected)
        assert read["plate"].mask.area == pytest.approx(np.pi * 400, rel=0.01)
        assert (read["sofa"].mask.area, read["sofa"].instances) == (600, ())


def test_each_fault_costs_its_own_item(prepare, tmp_path):
    lines = {
        "a": f"{POLYGON}\n0 .5 x .1 .1\n7 .5 .5 .1 .1",
        "b": f"{POLYGON}\n1 30 20 90 20 90 70",
        "c": "",
        "gone": POLYGON,
    }
    files = {f"labels/{stem}.txt": text for stem, text in lines.items()} | {"classes.txt": "cup\nmug"}
    prepared = prepare(("yolo", write(tmp_path / "yolo", files, [f"images/{stem}.jpg" for stem in "abcd"])))
    assert [(scene.origins[0].image_id, t.name) for scene in prepared.scenes for t in scene.targets] == [
        ("a", "mug")
    ]
    assert sorted(
        (each.photo.rpartition(":")[2][:9], each.reason)
        for each in prepared.outcomes
        if each.level == "photo"
    ) == [
        ("c", "no_annotations"),
        ("d", "no_annotations"),
        ("gone.txt", "missing_photo"),
    ]
    assert sorted(each.reason for each in prepared.outcomes if each.level == "target") == [
        "bad_box",
        "bad_shape",
        "incomplete",
        "no_category",
    ]

    files = {
        "a.json": labelme(MUG_SHAPE, shape("cup", "star", [1, 1]), 7),
        "b.json": '{"shapes": [',
        "c.json": LABELME | {"imageWidth": 64},
    }
    prepared = prepare(("labelme", write(tmp_path / "labelme", files, ["a.jpg", "b.jpg", "c.jpg"])))
    assert list(targets(prepared)) == ["mug"]
    assert reasons(prepared, "photo") == {"b": "bad_record", "c": "size_mismatch"}
    assert reasons(prepared, "target") == {"2": "bad_box", "3": "no_category"}


@pytest.mark.parametrize(
    ("path", "files", "keys"),
    [
        ("data.yaml", {"data.yaml": "names: [no, mug]"}, {}),
        ("labels", {"classes.txt": "0 cup\n1 mug"}, {}),
        (".", {"classes.txt": "wrong\nnames"}, {"classes": ["cup", "mug"]}),
        (".", {"notes.json": {"categories": [{"id": 1, "name": "mug"}]}, "model.yaml": "lr: 1"}, {}),
    ],
)
def test_the_class_list_is_found_or_set(prepare, tmp_path, path, files, keys):
    root = write(tmp_path / "own", files | {"labels/a.txt": POLYGON})
    assert found(prepare(("yolo", root / path, keys))) == {"mug": (BOX, 3000, "source")}


def test_another_datasets_class_list_is_never_taken(prepare, tmp_path):
    (tmp_path / "classes.txt").write_text("wrong\nnames")
    with pytest.raises(OcsodError, match="numbers and no names"):
        prepare(("yolo", write(tmp_path / "shelves_yolo", {"labels/a.txt": POLYGON})))


def test_rotated_boxes_are_no_outlines(prepare, tmp_path):
    turned = "\n".join(
        f"{n} {x} .2 {x + 0.15} .4 {x + 0.075} .5 {x - 0.075} .3" for n, x in enumerate((0.1, 0.4, 0.7))
    )
    root = write(tmp_path / "own", {"labels/a.txt": turned, "classes.txt": "cup, mug, jug"})
    assert found(prepare(("yolo", root), dry_run=True))["cup"] == ((3, 19, 32, 48), 841, "grabcut")


UPRIGHT_CUP = [96, 12, 120, 12, 120, 36, 96, 36]
HAND_DRAWN = [30, 20, 90, 24, 84, 70, 32, 60]


def polygons(root, kind, **rings):
    if kind == "coco":
        objects = [(name, BOX, {"segmentation": [ring]}) for name, ring in rings.items()]
        return write(root, {"objects.json": coco(objects)})
    lines = (
        f"{number} " + " ".join(f"{value / (128, 96)[axis % 2]:.6f}" for axis, value in enumerate(ring))
        for number, ring in enumerate(rings.values())
    )
    return write(root, {"labels/a.txt": "\n".join(lines), "classes.txt": "\n".join(rings)})


def origins(prepared):
    return {name: origin for name, (_, _, origin) in found(prepared).items()}


@pytest.mark.parametrize("kind", ["yolo", "coco"])
def test_a_box_that_is_written_as_a_polygon_is_no_mask(prepare, tmp_path, kind):
    alone = polygons(tmp_path / "alone", kind, cup=UPRIGHT_CUP)
    assert found(prepare((kind, alone), dry_run=True)) == {"cup": (CUP, 576, "grabcut")}
    assert origins(prepare((kind, alone, {"four_corners": "mask"}), dry_run=True)) == {"cup": "source"}

    closed, triangle = [*UPRIGHT_CUP, 96, 12], [2, 70, 28, 70, 2, 94]
    mixed = polygons(tmp_path / "mixed", kind, cup=closed, card=HAND_DRAWN, flag=triangle)
    expected = {"cup": "grabcut", "card": "source", "flag": "source"}
    assert origins(prepare((kind, mixed), dry_run=True)) == expected


def test_yolo_polygons_that_could_be_boxes_or_masks_are_refused_with_advice_that_works(prepare, tmp_path):
    root = polygons(tmp_path / "own", "yolo", card=HAND_DRAWN, cup=UPRIGHT_CUP)
    with pytest.raises(OcsodError, match=r'all have four corners.*four_corners = "box"'):
        prepare(("yolo", root))
    for setting, origin in ("box", "grabcut"), ("mask", "source"):
        prepared = prepare(("yolo", root, {"four_corners": setting}), dry_run=True)
        assert origins(prepared) == {"card": origin, "cup": origin}


def test_an_angle_after_a_yolo_box_is_not_taken_for_a_score_or_a_track(prepare, tmp_path):
    lines = "0 .84375 .25 .1875 .25 17\n1 .4 .5 .4 .1 -1.57"
    root = write(tmp_path / "own", {"labels/a.txt": lines, "classes.txt": "cup\nmug"})
    prepared = prepare(("yolo", root), dry_run=True)
    assert (list(targets(prepared)), list(reasons(prepared, "target").values())) == (["cup"], ["bad_box"])


def test_what_a_source_leaves_out_is_named(prepare, tmp_path, capsys):
    files = {
        "labels/a.txt": POLYGON.replace(" .", " 0,"),
        "classes.txt": "cup\nmug",
        "old/labels/a.txt": YOLO,
    }
    files |= {"test/labels/b.txt": POLYGON, "images/a.txt": "A mug on a table."}
    photos = "images/a.jpg", "test/images/b.jpg", "old/images/a.jpg", "runs/detect/predict/a.jpg"
    root = write(tmp_path / "own", files, photos)
    assert sorted(splits(prepare(("yolo", root)))) == ["a", "test/b"]
    assert "leaves out the images in old/images/ (1)." in " ".join(capsys.readouterr().err.split())
    prepare(("photos", root), dry_run=True, workspace="other")
    assert "The kind `yolo` reads them" in " ".join(capsys.readouterr().err.split())


def test_key_points_are_no_polygon(prepare, tmp_path):
    files = {
        "labels/a.txt": "0 .84375 .25 .1875 .25 .8 .2 .9 .3",
        "data.yaml": "kpt_shape: [2, 2]\nnames: [cup]",
    }
    assert found(prepare(("yolo", write(tmp_path / "own", files)), dry_run=True)) == {
        "cup": (CUP, 576, "grabcut")
    }


@pytest.mark.parametrize(
    ("kind", "files", "cause"),
    [
        ("yolo", {"labels/a.txt": YOLO}, "numbers and no names.*classes.txt"),
        ("yolo", {"labels/a.txt": YOLO, "data.yaml": "names: [a"}, r"data\.yaml is no list of classes"),
        (
            "yolo",
            {"labels/a.txt": YOLO, "classes.txt": "Ours\n0 cup\n1 mug"},
            "'Ours' is not like the others",
        ),
        ("yolo", {"labels/a.txt": YOLO, "classes.txt": "0: cup\n0: mug"}, "gives 0 to both"),
        (
            "boxes",
            {"labels/a.txt": YOLO, "xml/a.xml": voc(("mug", BOX))},
            r"Both the \.txt files .* and the \.xml",
        ),
        ("boxes", {"boxes.json": coco([("mug", BOX)], "horse.jpg")}, "names 'horse.jpg'"),
        ("boxes", {"boxes.csv": "image,x0,y0,x1,y1"}, "holds no boxes"),
        ("boxes", {"boxes.csv": "a.jpg,1,1,9,9"}, "needs a header"),
    ],
)
def test_a_source_that_cannot_be_read_says_why(prepare, tmp_path, kind, files, cause):
    with pytest.raises(OcsodError, match=cause):
        prepare((kind, write(tmp_path / "own", files)))


def test_an_edited_label_or_class_list_is_read_again(tmp_path):
    root = write(tmp_path / "own", {"labels/a.txt": POLYGON, "classes.txt": "cup\nmug"})
    config = load_config(None, {"sources": [{"kind": "yolo", "path": root}], "workspace": tmp_path / "w"})

    def name():
        ingest(config, silent)
        return next(read_records(Workspace(config.workspace).scenes, Scene)).targets[0].name

    assert name() == "mug"
    (root / "labels/a.txt").write_text("0" + POLYGON[1:])
    assert name() == "cup"
    (root / "classes.txt").write_text("jug\nmug")
    assert name() == "jug"


@pytest.mark.parametrize(("orientation", "upright"), [(6, (56, 8, 88, 48)), (3, (80, 56, 120, 88))])
@pytest.mark.parametrize("kind", ["yolo", "labelme", "coco"])
def test_shapes_on_the_stored_pixels_are_turned(prepare, tmp_path, kind, orientation, upright):
    stored = 8, 8, 48, 40
    corners = [[8, 8], [48, 8], [48, 40], [8, 40]]
    files = {
        "yolo": {"a.txt": "0 " + " ".join(f"{x / 128} {y / 96}" for x, y in corners), "classes.txt": "mug"},
        "labelme": {"a.json": labelme(shape("mug", "polygon", *corners))},
        "coco": {"boxes.json": coco([("mug", stored, {"segmentation": []})])},
    }
    root = write(tmp_path / "own", files[kind], [])
    save(photo(1, [stored]), root / "a.jpg", orientation)
    assert targets(prepare((kind, root), dry_run=True))["mug"].mask.box == upright


def test_one_file_covers_namesakes_in_subfolders(prepare, tmp_path):
    content = instances({1: [("mug", BOX)], 2: [("cup", CUP)]})
    for image in content["images"]:
        image["file_name"] = f"batch_{image['id']}/1.jpg"
    root = write(
        tmp_path / "own", {"annotations.json": content}, ["batch_1/1.jpg", "batch_2/1.jpg", "misc/2.jpg"]
    )
    for keys in {}, {"photos": root}:
        prepared = prepare(("boxes", root, keys), dry_run=True)
        boxes = {scene.origins[0].image_id: scene.salient_boxes for scene in prepared.scenes}
        assert (boxes, prepared.outcomes) == ({"batch_1/1": (BOX,), "batch_2/1": (CUP,)}, [])
    run = label_folder(
        photos_with_boxes(root, root), tmp_path / "out", PseudoLabelConfig(method="opencv"), silent
    )
    assert [(row.mask, row.photo) for row in run.rows] == [
        (f"batch_{n}/1.png", f"batch_{n}/1.jpg") for n in (1, 2)
    ]
    assert (tmp_path / "out/batch_2/1.png").exists()

    (root / "annotations.json").write_text(json.dumps(coco([("mug", BOX)], "1.jpg")))
    with pytest.raises(OcsodError, match="2 ambiguous_name"):
        prepare(("boxes", root), dry_run=True)


def test_the_files_of_two_splits_share_one_folder_of_photos(prepare, tmp_path):
    files = {f"{split}.json": coco([("mug", BOX)], f"{split[1]}.jpg") for split in ("train", "test")}
    prepared = prepare(
        ("boxes", write(tmp_path / "own", files, ["images/r.jpg", "images/e.jpg"])), dry_run=True
    )
    assert (splits(prepared), prepared.outcomes) == ({"r": "train", "e": "test"}, [])


@pytest.mark.parametrize("kind", ["cvat", "boxes"])
def test_a_name_cannot_reach_a_photo_outside_the_source(prepare, tmp_path, kind):
    private = save(photo(5), tmp_path / "private/holiday.jpg")
    for name in "../private/holiday.jpg", private, "holiday.jpg":
        root = write(tmp_path / "labelled_by_us", {"annotations.xml": CVAT.replace("a.jpg", str(name))})
        with pytest.raises(OcsodError, match="belongs to any of the photos"):
            prepare((kind, root))


@pytest.mark.parametrize("kind", ["coco", "boxes"])
def test_cvats_brush_is_no_crowd_and_the_setting_decides_for_other_tools(prepare, tmp_path, kind):
    brush = {"iscrowd": 1, "attributes": {"occluded": False}}
    root = write(tmp_path / "own", {"a.json": coco([("mug", BOX, brush), ("cup", CUP, {"iscrowd": 1})])})

    def kept(**keys):
        return prepare((kind, root, keys), dry_run=True)

    assert (list(targets(kept())), 'iscrowd = "mask"' in kept().outcomes[0].detail) == (["mug"], True)
    assert (len(targets(kept(iscrowd="mask"))), len(targets(kept(iscrowd="crowd")))) == (2, 0)


@pytest.mark.parametrize("kind", ["coco", "boxes"])
def test_a_name_has_one_spelling_and_no_control_character(prepare, tmp_path, kind):
    root = write(tmp_path / "own", {"a.json": coco([("Cafe\u0301_mug\0", BOX)])})
    assert list(targets(prepare((kind, root), dry_run=True))) == ["caf\u00e9 mug"]


def test_vias_one_category_without_an_id_names_its_objects(prepare, tmp_path):
    content = coco([("mug", BOX, {"category_id": None})]) | {"categories": [{"id": None, "name": "mug"}]}
    assert list(targets(prepare(("coco", write(tmp_path / "own", {"via.json": content}))))) == ["mug"]


def test_egoobjects_takes_each_boxs_own_name_and_needs_no_metadata(prepare, tmp_path):
    objects = [("dish", BOX, {"category_freeform": "plate"}), ("dish", CUP, {"category_freeform": "Coaster"})]
    path = write_egoobjects(tmp_path / "ego", {1: objects})
    assert sorted(targets(prepare(("egoobjects", path), dry_run=True))) == ["coaster", "plate"]
    (path.parent / "EgoObjectsV1_unified_metadata.json").unlink()
    shutil.move(path, path.with_name("annotations.json"))
    assert sorted(targets(prepare(("egoobjects", path.parent), dry_run=True))) == ["coaster", "plate"]


@pytest.mark.parametrize(("kept", "warns"), [(1, True), (2, False)])
def test_paco_without_a_part_says_so(prepare, tmp_path, capsys, kept, warns):
    def cut(content):
        del content["annotations"][kept:]

    prepare(("paco", write_paco(tmp_path / "paco", {1: [("mug", BOX), ("mug:handle", CUP)]}, edit=cut)))
    assert ("0 parts" in capsys.readouterr().err) == warns
