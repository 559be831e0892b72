import json
from pathlib import Path

import pytest

from ocsod.core.images.files import probe_photo
from ocsod.core.images.folders import list_images
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Box
from ocsod.schemas.records import Photo
from ocsod.tasks.ingest.labelfiles import read_labels

CAT, DOG = (Photo(name, f"train/{name}.jpg", 200, 100) for name in ("Cat", "0042"))
PHOTOS = [Path(CAT.path), Path(DOG.path)]
BOX = Box(20, 10, 120, 60)
HEADER = "image,xmin,ymin,xmax,ymax\n"
CVAT = '<annotations><image name="Cat.jpg" width="200" height="100">{}</image></annotations>'


def coco(bbox=(20, 10, 100, 50), annotation=(), others=(), **image):
    images = [{"id": 1, "file_name": "Cat.jpg", "width": 200, "height": 100} | image]
    annotations = [{"id": 7, "image_id": 1, "bbox": bbox} | dict(each) for each in (annotation, *others)]
    return json.dumps({"images": images, "annotations": annotations})


def voc(size="<size><width>200</width><height>100</height></size>", xmin=21, rotation="0.0"):
    part = "<part><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>5</xmax><ymax>5</ymax></bndbox></part>"
    box = f"<bndbox><xmin>{xmin}</xmin><ymin>11</ymin><xmax>120.0</xmax><ymax>60</ymax></bndbox>"
    box += f"<attributes><attribute><name>rotation</name><value>{rotation}</value></attribute></attributes>"
    return f"<annotation><filename>old.jpg</filename>{size}<object>{part}{box}</object></annotation>"


@pytest.fixture
def read(tmp_path):
    def read(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_labels(tmp_path / name, PHOTOS)

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", coco()),
        ("a.JSON", "\ufeff" + coco(["20.2", 9.8, 100, 50], file_name="C:\\photos\\cat.JPEG", width=None)),
        ("a.json", coco(file_name=None, coco_url="http://example.org/val2017/Cat.jpg")),
        ("a.json", coco(file_name="COCO_val2014_Cat.jpg", coco_url="http://example.org/val2017/Cat.jpg")),
        ("Cat.xml", voc()),
        ("Cat.jpg.xml", voc(size="")),
        ("Cat.txt", "0 0.35 0.35 0.5 0.5"),
        ("Cat.txt", "0 0.35 0.35 0.5 0.5\r\n".encode("utf-16")),
        ("cat.txt", "\ufeff\r\n3\t.35  .35 .5 .5 0.9 # a score\r\n"),
        ("a.csv", HEADER + "Cat.jpg,20,10,120,60\nCat.jpg,20,10,120,60"),
        ("a.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\nCat.jpg,200,100,cat,20,10,120,60"),
        (
            "a.csv",
            "\ufeffMy boxes\r\n\r\nFile Name;X (px);Y;Width;Height;\r\n;;;;\r\n Cat ;20,2;10;100;50;\r\n",
        ),
        ("a.csv", "ImageID,XMin,XMax,YMin,YMax\nCat,0.1,0.6,0.1,0.6"),
        ("a.tsv", "photo\tx1\ty1\tx2\ty2\nCat.png\t20\t10\t120\t60"),
        ("a.csv", (HEADER + "Cat.jpg,20,10,120,60\r\n").encode("utf-16")),
        ("a.csv", "image,cx,cy,w,h\nCat.jpg,70,35,100,50"),
        ("a.csv", "image,xmin,ymin,xmax,ymax,width,height\nCat.jpg,20,10,120,60,100,50"),
        ("a.csv", "image,xmin,ymin,xmax,ymax,width,height,angle\nCat.jpg,20,10,120,60,,,0"),
        ("a.csv", "image,width,height,xmin,ymin,xmax,ymax\nCat.jpg,400,200,0.1,0.1,0.6,0.6"),
        ("a.csv", "split," + HEADER + "val,Cat.jpg,20,10,120,60"),
        ("a.csv", HEADER + "Cat.jpg,20,10,120,60\nCat.png,1,1,9,9"),
        ("a.csv", HEADER + "Cat.jpg,20,10,120,60\nCat.jpg,0,0,0,0\nCat.jpg,7,7,7,30"),
        ("Cat.txt", "0 0.35 0.35 0.5 0.5\n0 0 0 0 0"),
        ("a.json", coco(others=[{"bbox": [0, 0, 0, 0], "segmentation": []}, {"bbox": []}])),
        ("a.json", coco((45, -15, 50, 100), {"attributes": {"occluded": False, "rotation": 90.0}})),
        ("a.json", coco(annotation={"attributes": [3, 4]})),
        ("Cat.xml", voc(rotation="180.0")),
        ("Cat.txt", "0 .1 .1 .6 .3 .4 .6"),
        ("Cat.txt", "0 .1 .1 .6 .3 .4 .6 0.87"),
        ("a.xml", CVAT.format('<box xtl="20" ytl="10" xbr="120" ybr="60"/><points points="1,1"/>')),
        ("a.xml", CVAT.format('<polygon points="20,10;120,30;50,60"/>')),
        ("a.json", coco()[:-1] + ', "categories": [{"id": null, "name": "cat"}]}'),
    ],
)
def test_each_form_gives_the_same_box(read, name, text):
    boxes = read(name, text)
    assert (boxes.boxes(CAT), list(boxes.orphans)) == ((BOX,), [])


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "train/Cat.jpg,20,10,120,60\nval/Cat.jpg,1,1,9,9\nval/0042.jpg,1,1,9,9",
        HEADER + "Cat.jpg,20,10,120,60\nC:\\data\\val\\0042.jpg,1,1,9,9",
        HEADER + "train/Cat.jpg,20,10,120,60\nextra/0042.jpg,1,1,9,9",
        "split," + HEADER + "train,Cat.jpg,20,10,120,60\nval,Cat.jpg,1,1,9,9\nval,0042.jpg,1,1,9,9",
    ],
)
def test_a_photo_never_gets_the_box_of_its_namesake_in_another_folder(read, text):
    boxes = read("a.csv", text)
    assert (boxes.boxes(CAT), list(boxes.listed)) == ((BOX,), PHOTOS[:1])


def test_a_rotated_box_becomes_the_box_that_encloses_it(read):
    assert read("Cat.xml", voc(rotation="30")).boxes(CAT) == (Box(14, -12, 126, 82),)


def test_two_image_records_with_one_name_do_not_share_their_boxes(read):
    content = json.loads(coco(others=[{"image_id": 2, "bbox": [1, 1, 9, 9]}]))
    content["images"].append(content["images"][0] | {"id": 2})
    with pytest.raises(ItemError, match="listed as several photos"):
        read("a.json", json.dumps(content)).boxes(CAT)


def test_a_folder_holds_one_file_a_photo(tmp_path):
    files = {"Cat.txt": "0 .35 .35 .5 .5", "0042.txt": "", "classes.txt": "cat", "gone.txt": "0 .5 .5 1 1"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    boxes = read_labels(tmp_path, PHOTOS, ".txt")
    assert (boxes.boxes(CAT), list(boxes.orphans)) == ((BOX,), ["gone.txt"])
    with pytest.raises(ItemError, match=r"no box for 0042\.jpg"):
        boxes.boxes(DOG)


def test_a_spreadsheets_number_finds_its_photo_unless_it_could_be_another(read):
    assert read("a.csv", HEADER + "42,20,10,120,60").boxes(DOG) == (BOX,)
    with pytest.raises(ItemError, match="either 0042 or 42"):
        read("a.csv", HEADER + "42,20,10,120,60\n0042,1,1,9,9").boxes(DOG)


def test_a_bad_row_costs_its_own_photo_all_its_boxes(read):
    boxes = read("a.csv", HEADER + "Cat,20,10,120,60\n0042,20,10,120,60\nCat,5,5,n/a,9")
    assert boxes.boxes(DOG) == (BOX,)
    with pytest.raises(ItemError, match=r"a\.csv, line 4: a box is four numbers"):
        boxes.boxes(CAT)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", coco(None), "annotation 7 of image 1: a box is four numbers"),
        ("a.json", coco([1, 2, float("nan"), 4]), "four numbers"),
        ("a.json", coco([50, 10, -5, 20]), "negative width"),
        ("a.json", coco(width=400), "is for 400x100 pixels"),
        ("a.json", coco([0.1, 0.1, 0.5, 0.5]), "look like fractions"),
        ("a.json", coco([0] * 4, {"segmentation": [[1, 1, 9, 1, 9, 9]]}), "a shape, but an empty box"),
        ("a.json", coco(annotation={"attributes": {"rotation": "left"}}), "not a number of degrees"),
        ("a.csv", "filename,width,height,xmin,ymin,xmax,ymax\nCat,400,200,40,20,240,120", "is for 400x200"),
        ("a.csv", "image,x,y,width,height,image_width,image_height\nCat,4,2,9,9,400,200", "is for 400x200"),
        ("a.csv", "image,x,y,w,h,rotation\nCat,20,10,100,50,30", "rotated"),
        ("Cat.xml", voc()[:-5], "not Pascal VOC XML"),
        ("Cat.xml", voc(xmin=""), "object 1: a box is four numbers"),
        ("Cat.txt", "0 70 35 100 50", "line 1: .* not fractions"),
        ("Cat.txt", "0 .1 .1 .5 .1 .5 .5 2", "pairs of numbers"),
        ("a.csv", HEADER + "Cat,20,10,inf,60", "not pixels"),
        ("a.csv", HEADER + "Cat,20,5,10,120,60", "more cells"),
        ("a.csv", HEADER + 'Cat,20,10,"1,200",60', "four numbers"),
        ("a.csv", HEADER + "a/Cat,1,1,9,9\nb/Cat,2,2,9,9", "several folders"),
        ("a.csv", HEADER + "Cat,1,1,9,9\n" * 1001, "over 1000 boxes"),
    ],
)
def test_a_bad_box_names_its_place_and_cause(read, name, text, cause):
    boxes = read(name, text)
    with pytest.raises(ItemError, match=cause):
        boxes.boxes(CAT)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", "[]", "not a COCO"),
        ("a.json", '{"images": []}', "needs both"),
        ("a.json", '{"images": [{"id": 1}, {"id": "1"}], "annotations": []}', "same id"),
        ("a.csv", "Cat,20,10,120,60", "needs a header"),
        ("a.csv", (HEADER + "Café,1,1,9,9").encode("cp1252"), "UTF-8"),
        ("a.csv", "image,x,y,w,h\nCat,.35,.35,.5,.5", "corner or"),
        ("a.xml", '<annotations><track id="0"/></annotations>', "CVAT for images"),
        ("a.xlsx", "", "a box file must be"),
    ],
)
def test_a_bad_file_stops_the_command(read, name, text, cause):
    with pytest.raises(OcsodError, match=cause):
        read(name, text)


def test_a_real_coco_file_gives_each_annotated_photo_its_boxes(real_data):
    (file,) = (real_data / "COCO/annotations").glob("*.json")
    photos, content = list_images(real_data / "COCO/train2017"), json.loads(file.read_text())
    boxes = read_labels(file, photos)
    found = [box for path in photos if path in boxes.listed for box in boxes.boxes(probe_photo(path))]
    assert len(found) == len(content["annotations"])
