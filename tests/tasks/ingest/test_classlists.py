"""Lists of classes, as people really save them."""

import pytest

from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ingest.classlists import find_class_list


def read(folder, name, text):
    (folder / name).write_text(text)
    return find_class_list(SourceConfig(kind="yolo", path=folder), folder)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.csv", "name\ncup\nwine glass"),
        ("classes.csv", '"Class";"count"\n"cup";7\n"wine glass";3'),
        ("classes.csv", "wine glass,1\ncup,0"),
        ("classes.csv", '"cup",\n"wine glass",'),
        ("classes.csv", "Our classes\n\nname,r,g,b\ncup,1.0,2.0,3.0\nwine glass,4.0,5.0,6.0"),
        ("classes.txt", "Class names\ncup\nwine glass"),
        ("classes.txt", "Our classes:\n0 cup\n1 wine glass"),
        ("classes.txt", "```\ncup\nwine glass\n```"),
        ("classes.txt", "['cup', 'wine glass']"),
        ("classes.txt", '[\n  "cup",\n  "wine glass"\n]'),
        ("classes.txt", "0: 'cup'\n1: 'wine glass'"),
        ("labelmap.txt", "cup:1,2,3::\nwine glass:4,5,6::"),
    ],
)
def test_each_spelling_gives_each_name_its_number(tmp_path, name, text):
    assert read(tmp_path, name, text).names == {0: "cup", 1: "wine glass"}


@pytest.mark.parametrize(
    "names", [["name", "photo"], ["cap", "label"], [",", "[", "apple [red]", '12"'], ["room 1", "room 2"]]
)
def test_a_name_that_looks_like_part_of_a_table_stays_a_name(tmp_path, names):
    assert list(read(tmp_path, "classes.txt", "\n".join(names)).names.values()) == names


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("classes.csv", "bottle\nlabel\ncap", "could be a title or names"),
        ("classes.csv", "name,r,g,b\ncup,1,2,3\nTotal,301,0,0", "the colour of 'Total'"),
        ("data.yaml", "nc: 3\nnames: [cup mug, jug]", "2 names, but its `nc` is 3"),
        ("data.yaml", "names:\n  0: cup\n\t1: mug", "not YAML at line 3"),
    ],
)
def test_a_list_that_could_be_misread_says_why(tmp_path, name, text, cause):
    with pytest.raises(OcsodError, match=cause):
        read(tmp_path, name, text)
