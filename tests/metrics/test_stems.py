import pytest

from ocsod.core.names import StemFolder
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
