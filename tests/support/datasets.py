"""Small synthetic datasets, in the layouts of the official downloads.

    write_duts(tmp_path / "DUTS", train=6, test=2)
    write_lvis(tmp_path / "lvis", {1: [("mug", (10, 10, 40, 40)), ("dog", (50, 20, 90, 60))]})

A photo is a function of its seed, so two sources that list one photo get the same bytes.
"""

import json

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 128, 96
BOX = 30, 20, 90, 70
CC_BY = {"id": 4, "name": "Attribution License", "url": "http://creativecommons.org/licenses/by/2.0/"}


def photo(seed, boxes=(), size=(WIDTH, HEIGHT)):
    """Dark blotches that no other seed has, with a bright rectangle in each box."""
    random = np.random.default_rng(seed)
    blotches = Image.fromarray(random.integers(0, 130, (18, 24, 3), np.uint8))
    pixels = np.array(blotches.resize(size, Image.Resampling.BICUBIC))
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1] = pixels[y0:y1, x0:x1] // 2 + random.integers(150, 190, 3, np.uint8)
    return Image.fromarray(pixels)


def bitmap(*boxes, size=(WIDTH, HEIGHT)):
    inside = np.zeros(size[::-1], bool)
    for x0, y0, x1, y1 in boxes:
        inside[y0:y1, x0:x1] = True
    return inside


def save(image, path, orientation=None, **options):
    """Takes an image or a bitmap, and makes the folder."""
    if isinstance(image, np.ndarray):
        image = Image.fromarray(image.astype(np.uint8) * 255)
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def write_masks(root, count=4, first=0, photos="images", masks="masks"):
    """Pairs with the stems 0000, 0001..., each showing one object in BOX."""
    for seed in range(first, first + count):
        save(photo(seed, [BOX]), root / photos / f"{seed:04}.jpg")
        save(bitmap(BOX), root / masks / f"{seed:04}.png")
    return root


def write_duts(root, train=4, test=2):
    """The training stems count from 1000, and the test stems from 5000."""
    for half, count, first in ("TR", train, 1000), ("TE", test, 5000):
        write_masks(root / f"DUTS-{half}", count, first, f"DUTS-{half}-Image", f"DUTS-{half}-Mask")
    return root


def write_boxes(root, count=4, first=7000):
    rows = ["image,x0,y0,x1,y1"]
    for seed in range(first, first + count):
        save(photo(seed, [BOX]), root / "images" / f"{seed}.jpg")
        rows.append(",".join(map(str, (f"{seed}.jpg", BOX[0] - 2, BOX[1] - 2, BOX[2] + 2, BOX[3] + 2))))
    (root / "boxes.csv").write_text("\n".join(rows))
    return root


def instances(objects):
    """A COCO file's content, from `{image id: [(name, box) or (name, box, further fields), ...]}`."""
    names = sorted({name for listed in objects.values() for name, *_ in listed})
    annotations = []
    for image_id, listed in objects.items():
        for name, (x0, y0, x1, y1), *fields in listed:
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": names.index(name) + 1,
                # With only four points, it would be read as a box.
                "segmentation": [[x0, y0, (x0 + x1) // 2, y0, x1, y0, x1, y1, x0, y1]],
                "bbox": [x0, y0, x1 - x0, y1 - y0],
            }
            annotations.append(annotation | dict(*fields))
    return {
        "licenses": [CC_BY],
        "images": [{"id": id, "width": WIDTH, "height": HEIGHT, "license": CC_BY["id"]} for id in objects],
        "annotations": annotations,
        "categories": [{"id": id, "name": name} for id, name in enumerate(names, 1)],
    }


def write_coco(root, objects, split="train", edit=None):
    """Returns the annotation file. `edit` may change its content first."""
    content = instances(objects)
    for image in content["images"]:
        image["file_name"] = f"{image['id']:012}.jpg"
        image["coco_url"] = f"http://images.cocodataset.org/{split}2017/{image['file_name']}"
    _write_photos(root / f"{split}2017", objects)
    return _written(root / "annotations" / f"instances_{split}2017.json", content, edit)


def write_lvis(root, objects, split="train", edit=None):
    content = instances(objects)
    for image in content["images"]:
        image["coco_url"] = f"http://images.cocodataset.org/{split}2017/{image['id']:012}.jpg"
        image["not_exhaustive_category_ids"] = []
    _write_photos(root / f"{split}2017", objects)
    return _written(root / f"lvis_v1_{split}.json", content, edit)


def write_paco(root, objects, split="train", edit=None):
    """A name such as "mug:handle" is a part of the object before it."""
    content = instances(objects)
    for image in content["images"]:
        image["file_name"] = f"train2017/{image['id']:012}.jpg"
    parts = {category["id"] for category in content["categories"] if ":" in category["name"]}
    for annotation in content["annotations"]:
        if annotation["category_id"] not in parts:
            owner = annotation["id"]
        annotation.setdefault("obj_ann_id", owner)
    _write_photos(root / "train2017", objects)
    return _written(root / f"paco_lvis_v1_{split}.json", content, edit)


def write_egoobjects(root, objects, split="train", edit=None):
    content = instances(objects)
    for image in content["images"]:
        image.update(url=f"frame_{image['id']}.jpg", video_id="01", license=None)
        save(photo(image["id"], [box for _, box, *_ in objects[image["id"]]]), root / "images" / image["url"])
    for annotation in content["annotations"]:
        del annotation["segmentation"]
    write_json(root / "EgoObjectsV1_unified_metadata.json", {"cat_det_cats": content.pop("categories")})
    return _written(root / f"EgoObjectsV1_unified_{split}.json", content, edit)


def _write_photos(folder, objects):
    """COCO's photos show no objects, so that they are the same whichever of them a source labels."""
    for image_id in objects:
        save(photo(100_000 + image_id), folder / f"{image_id:012}.jpg")


def _written(path, content, edit):
    if edit:
        edit(content)
    return write_json(path, content)
