from pathlib import Path

import pytest

from ocsod.core.names import FileMatcher, NameIndex, StemFolder
from ocsod.schemas.errors import OcsodError


def folder_of(path, *names):
    for name in names:
        (path / name).touch()
    return StemFolder(path)


def test_a_stem_is_found_under_any_suffix_and_letter_case(tmp_path):
    folder = folder_of(tmp_path, "a.1.PNG", "Cat.jpg", "b.png", "B.png", "._b.png", "Thumbs.db")
    assert folder.stems == ["B", "Cat", "a.1", "b"]
    assert [folder[stem].name for stem in ("a.1", "cat", "b", "B")] == [
        "a.1.PNG",
        "Cat.jpg",
        "b.png",
        "B.png",
    ]


def test_a_photo_beside_its_mask_is_passed_over_but_two_masks_are_refused(tmp_path):
    folder = folder_of(tmp_path, "a.jpg", "a.png", "b.bmp", "b.png")
    assert folder["a"].name == "a.png"
    with pytest.raises(OcsodError, match=r"both b\.bmp and b\.png"):
        folder["b"]


def test_the_missing_are_named(tmp_path):
    with pytest.raises(
        OcsodError, match=r"no map for 1, 2, .*, 10 and 4 more\. It holds files such as 0\.png"
    ):
        folder_of(tmp_path, "0.png").require(map(str, range(15)), "map")


def test_an_exact_name_comes_first_and_a_loose_one_must_be_unique():
    index = NameIndex([("Cat", 1), ("CAT", 2), ("cafe\u0301", 3)])
    assert [index.find(name) for name in ("CAT", "cat", "Caf\u00e9", "dog")] == [2, None, 3, None]
    assert index.matches("cat") == [1, 2]


@pytest.mark.parametrize(
    ("name", "other_names", "files", "expected"),
    [
        ("C:\\labels\\IMG.JPG", [], ["photos/img.png"], "photos/img.png"),
        ("42", [], ["photos/0042.jpg"], "photos/0042.jpg"),
        ("42", [], ["photos/0042.jpg", "photos/042.jpg"], None),
        ("a.jpg.xml", [], ["photos/a.jpg"], "photos/a.jpg"),
        ("val/2.jpg", [], ["train/2.jpg", "val/2.jpg"], "val/2.jpg"),
        ("2.jpg", [], ["train/2.jpg", "val/2.jpg"], None),
        ("val/2.jpg", [], ["train/2.jpg"], None),
        ("val/images/2.jpg", [], ["train/images/2.jpg"], None),
        ("valid/2.jpg", [], ["val/2.jpg"], "val/2.jpg"),
        ("monday/2.jpg", [], ["friday/2.jpg"], "friday/2.jpg"),
        ("monday/2.jpg", ["friday/1.jpg"], ["friday/2.jpg"], None),
        ("2.jpg", ["friday/1.jpg"], ["friday/2.jpg"], "friday/2.jpg"),
    ],
)
def test_a_name_stands_for_a_file_unless_its_folder_means_another(name, other_names, files, expected):
    matcher = FileMatcher([Path("/data", file) for file in files], [name, *other_names])
    assert matcher.find(name) == (expected and Path("/data", expected))
