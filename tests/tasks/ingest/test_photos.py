"""Which file a name in an annotation file stands for."""

from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocsod.tasks.ingest.photos import relative_names
from tests.support.datasets import (
    BOX,
    bitmap,
    instances,
    photo,
    save,
    write_duts,
    write_json,
    write_lvis,
    write_masks,
)
from tests.support.preparing import reason_counts, reasons, splits


def naming(path, *names, **fields):
    """An annotation file whose photos have these names."""
    content = instances({id: [("mug", BOX)] for id in range(len(names))})
    for image, name in zip(content["images"], names, strict=True):
        image.update(file_name=name, **fields)
    return write_json(path, content)


def found(prepared):
    return sorted(scene.photo.path for scene in prepared.scenes)


@given(
    st.lists(st.sampled_from(["/", "\\", "..", ".", "a", ".jpg", "C:", "file://", "%2e", "%2f", " ", "~"]))
)
def test_no_name_climbs_out_or_starts_at_a_root(pieces):
    for name in relative_names(["".join(pieces) + ".jpg"]):
        assert not PurePosixPath(name).anchor
        assert ".." not in (*PurePosixPath(name).parts, *PureWindowsPath(name).parts)


@pytest.mark.parametrize("kind", ["coco", "lvis", "paco"])
@pytest.mark.parametrize("folder", ["own", "own/annotations", "labelled_by_us"])
def test_a_name_cannot_reach_a_file_outside_the_source(prepare, tmp_path, kind, folder):
    private = save(photo(5), tmp_path / "private/holiday.jpg")
    for place in "holiday.jpg", "photos/holiday.jpg", "coco/holiday.jpg", "private/000000000000.jpg":
        save(photo(5), tmp_path / place)
    names = [
        "private/000000000000.jpg",
        *("holiday.jpg", "private/holiday.jpg", "PRIVATE/Holiday.JPG", str(private), private.as_uri()),
        *("../private/holiday.jpg", "../../private/holiday.jpg", "x/../../private/holiday.jpg"),
        *(r"..\private\holiday.jpg", "http://127.0.0.1/%2e%2e/private/holiday.jpg", "a\0.jpg"),
    ]
    own = save(photo(6), tmp_path / folder / "own.jpg")
    prepared = prepare((kind, naming(tmp_path / folder / "objects.json", *names, own.name)))
    assert (found(prepared), reason_counts(prepared)) == ([str(own)], {"missing_photo": len(names)})


def test_lvis_still_borrows_a_neighbours_copy_of_coco(prepare, tmp_path):
    path = write_lvis(tmp_path / "coco", {7: [("mug", BOX)]})
    (tmp_path / "lvis").mkdir()
    path.rename(tmp_path / "lvis" / path.name)
    assert found(prepare(("lvis", tmp_path / "lvis"))) == [str(tmp_path / "coco/train2017/000000000007.jpg")]


@pytest.mark.parametrize(
    "name",
    [
        r"images\Day 1\Café.jpg",
        r".\IMAGES\day 1\café.JPG",
        "images/Day 1/Cafe\u0301.jpg ",
        r"D:\shots\Day 1\Café.jpg",
        "https://example.org/Day%201/Caf%C3%A9.jpg?expires=1.5",
    ],
)
def test_a_name_as_another_machine_spells_it_finds_its_photo(prepare, tmp_path, name):
    right = save(photo(1), tmp_path / "own/images/Day 1/Café.jpg")
    assert found(prepare(("coco", naming(tmp_path / "own/objects.json", name)))) == [str(right)]


def test_of_two_names_that_differ_in_case_only_the_exact_one_is_taken(prepare, tmp_path):
    save(photo(1), tmp_path / "own/ab.jpg")
    exact = save(photo(2), tmp_path / "own/AB.jpg")
    prepared = prepare(("coco", naming(tmp_path / "own/objects.json", "AB.jpg", "Ab.jpg")))
    assert (found(prepared), reasons(prepared, "photo")) == ([str(exact)], {"1": "missing_photo"})


@pytest.mark.parametrize("link", ["images", "train2017", "camera_1", "images/a.jpg"])
def test_a_linked_folder_of_photos_or_a_folder_of_links_is_followed(prepare, tmp_path, link):
    stored = save(photo(1), tmp_path / "store/a.jpg")
    path = tmp_path / "own" / link
    path.parent.mkdir(parents=True)
    path.symlink_to(stored if path.suffix else stored.parent)
    name = link if path.suffix else f"{link}/a.jpg"
    assert len(prepare(("coco", naming(tmp_path / "own/objects.json", name))).scenes) == 1


def test_a_stray_link_is_followed_only_within_the_source(prepare, tmp_path):
    private, root = save(photo(5), tmp_path / "private/holiday.jpg"), tmp_path / "own"
    save(photo(1), root / "images/a.jpg")
    (root / "images/b.jpg").symlink_to(save(photo(2), root / "raw/b.jpg"))
    (root / "images/c.jpg").symlink_to(private)
    (root / "home").symlink_to(private.parent)
    prepared = prepare(("coco", naming(root / "objects.json", "a.jpg", "b.jpg", "c.jpg", "home/holiday.jpg")))
    assert found(prepared) == [str(root / "images/a.jpg"), str(root / "images/b.jpg")]
    assert reasons(prepared, "photo") == {"2": "outside_source", "3": "outside_source"}


@pytest.mark.parametrize(
    ("kind", "photos", "masks"),
    [("masks", "images", "masks"), ("masks", ".", "."), ("duts", "DUTS-TE-Image", "DUTS-TE-Mask")],
)
def test_a_stray_link_among_photos_or_masks_ships_nothing(prepare, tmp_path, kind, photos, masks):
    root, private = write_masks(tmp_path / "own", 3, 0, photos, masks), write_masks(tmp_path / "private", 2)
    for link, target in (f"{photos}/0000.jpg", "images/0000.jpg"), (f"{masks}/0001.png", "masks/0001.png"):
        (root / link).unlink()
        (root / link).symlink_to(private / target)
    prepared = prepare((kind, root))
    assert list(splits(prepared)) == ["0002"]
    assert reasons(prepared, "photo") == {"0000": "outside_source", "0001": "outside_source"}


@pytest.mark.parametrize("kind", ["masks", "boxes", "coco"])
def test_a_stray_link_to_another_dataset_ships_nothing(prepare, tmp_path, kind):
    for seed, folder in enumerate([tmp_path / "own/day1", tmp_path / "private"]):
        save(photo(seed), folder / "images/a.jpg")
        save(bitmap(BOX), folder / "masks/a.png")
        naming(folder / "objects.json", "a.jpg")
    (tmp_path / "own/latest").symlink_to(tmp_path / "private")
    prepared = prepare((kind, tmp_path / "own"), dry_run=True)
    assert (found(prepared), reason_counts(prepared)) == (
        [str(tmp_path / "own/day1/images/a.jpg")],
        {"outside_source": 1},
    )


@pytest.mark.parametrize(
    ("photos", "masks", "links"),
    [
        ("images", "masks", ["."]),
        ("images", "masks", ["images"]),
        ("images", "masks", ["masks"]),
        ("pictures", "GT", ["pictures"]),
        ("images/test", "masks/test", ["images/test"]),
        ("images", "masks", ["images/0000.jpg", "images/0001.jpg"]),
        (".", ".", ["0000.jpg", "0001.jpg"]),
    ],
)
def test_links_that_people_make_on_purpose_work_in_a_masks_source(prepare, tmp_path, photos, masks, links):
    root = write_masks(tmp_path / "own", 2, 0, photos, masks)
    for number, link in enumerate(links):
        (root / link).symlink_to((root / link).rename(tmp_path / f"store{number}"))
    prepared = prepare(("masks", root))
    assert (len(prepared.scenes), prepared.outcomes) == (2, [])


def test_one_half_of_duts_may_be_a_link(prepare, tmp_path):
    half = write_duts(tmp_path / "DUTS", 1, 1) / "DUTS-TR"
    half.symlink_to(half.rename(tmp_path / "store"))
    assert len(prepare(("duts", tmp_path / "DUTS")).scenes) == 2
