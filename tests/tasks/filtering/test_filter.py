import json

import pytest

from ocsod.schemas.errors import OcsodError
from ocsod.tasks.filtering.rules import packaged_rules
from ocsod.tasks.ingest.categories import plain_name
from tests.support.datasets import BOX, write_coco, write_egoobjects, write_lvis, write_paco
from tests.support.preparing import reasons, targets

HANDLE = 80, 30, 90, 50
RIM = 30, 20, 90, 25


def row(name, count):
    return [(name, (12 * place, 80, 12 * place + 10, 90)) for place in range(count)]


@pytest.fixture
def filtered(prepare, tmp_path):
    def run(objects, edit=None, **settings):
        path = write_paco(tmp_path / "paco", {1: objects}, edit=edit)
        prepared = prepare(("paco", path), filter=settings)
        return targets(prepared), reasons(prepared, "target")

    return run


def test_a_few_instances_are_one_target_and_many_are_none(filtered):
    kept, _ = filtered(row("apple", 5))
    assert (kept["apple"].mask.area, len(kept["apple"].instances)) == (500, 5)
    assert filtered(row("apple", 6)) == ({}, {"apple": "dense_cluster"})
    assert "apple" in filtered(row("apple", 6), max_instances=6)[0]


def test_size_is_judged_by_the_largest_instance(filtered):
    specks = [("bead", (x, 0, x + 3, 4)) for x in (0, 10, 20)]
    kept, dropped = filtered(
        [*specks, ("pin", (0, 10, 13, 11)), ("pin", (0, 20, 1, 21)), ("bed", (0, 0, 128, 96))]
    )
    assert (kept["pin"].mask.area, dropped) == (14, {"bead": "too_small", "bed": "too_large"})


def test_a_crowd_takes_its_whole_category(filtered):
    kept, dropped = filtered([("person", BOX), ("person", RIM, {"iscrowd": 1}), ("dog", HANDLE)])
    assert (list(kept), dropped) == (["dog"], {"person": "crowd"})


def test_a_part_goes_with_its_object_if_that_is_not_exhaustive(filtered):
    def mark(content):
        content["images"][0]["not_exhaustive_category_ids"] = [1]

    dropped = {"mug": "not_exhaustive", "mug handle": "not_exhaustive"}
    assert filtered([("mug", BOX), ("mug:handle", HANDLE)], mark) == ({}, dropped)


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("mug", {"segmentation": [[1, 1, 5, 5]]}),
        ("mug", {"segmentation": None}),
        ("mug", {"segmentation": [[1, 1, 5, 5, 9, 9]]}),
        ("mug:handle", {"obj_ann_id": 404}),
    ],
)
def test_a_target_is_dropped_if_one_of_its_instances_is_unusable(filtered, name, fault):
    kept, dropped = filtered(
        [("dog", RIM), ("mug", BOX), ("mug:handle", HANDLE), (name, (0, 0, 20, 20), fault)]
    )
    lost = name.replace(":", " ")
    assert (set(kept), dropped[lost]) == ({"dog", "mug", "mug handle"} - {lost}, "incomplete")


@pytest.mark.parametrize(("write", "source"), [(write_lvis, {}), (write_egoobjects, {"labeller": "opencv"})])
def test_each_annotation_id_stands_beside_its_instance(prepare, tmp_path, write, source):
    boxes = {"9": (90, 50, 120, 90), "2": (5, 5, 40, 40), "5": (50, 5, 80, 45)}
    path = write(tmp_path / "own", {1: [("mug", box, {"id": id}) for id, box in boxes.items()]})
    kind = write.__name__.removeprefix("write_")
    mug = targets(prepare((kind, path, source), filter={"min_mask_confidence": 0}))["mug"]
    assert sorted(mug.annotation_ids) == sorted(boxes)
    for id, mask in zip(mug.annotation_ids, mug.instances, strict=True):
        assert mask.box == pytest.approx(boxes[id], abs=3)


def test_names_that_differ_only_in_their_qualifiers_are_two_targets(filtered):
    left, right = (0, 0, 25, 25), (100, 0, 125, 25)
    kept, dropped = filtered(
        [("pan_(iron)", left), ("pan_(iron):handle", HANDLE), ("pan_(copper)", right), ("bus_(vehicle)", BOX)]
    )
    assert ({name: target.mask.box for name, target in kept.items()}, dropped) == (
        {"pan (iron)": left, "pan (iron) handle": HANDLE, "pan (copper)": right, "bus": BOX},
        {},
    )
    assert ("pan" in kept["pan (iron)"].synonyms, "pan" in kept["pan (iron) handle"].synonyms) == (True, True)
    assert list(filtered([("pan_(iron)", left), ("pan_(copper)", right)], drop=["pan (iron)"])[0]) == [
        "pan (copper)"
    ]


def test_a_users_own_qualifier_stays_in_every_photo_if_it_tells_two_categories_apart(prepare, tmp_path):
    objects = {1: [("apple (fresh)", BOX)], 2: [("apple (rotten)", BOX), ("pear (ripe)", RIM)]}
    assert set(targets(prepare(("coco", write_coco(tmp_path / "a", objects))))) == {
        "apple (fresh)",
        "apple (rotten)",
        "pear",
    }
    assert set(targets(prepare(("lvis", write_lvis(tmp_path / "b", objects))))) == {"apple", "pear"}


def test_a_qualifier_does_not_part_two_sources_names_for_one_category(prepare, tmp_path):
    lvis = write_lvis(tmp_path / "a", {1: [("bus_(vehicle)", BOX)]})
    coco = write_coco(tmp_path / "b", {1: [("bus", BOX), ("bus", (0, 0, 20, 20))]})
    assert {name: len(t.masks) for name, t in targets(prepare(("lvis", lvis), ("coco", coco))).items()} == {
        "bus": 2
    }


def test_rules_drop_parts_and_background_unless_the_config_differs(filtered):
    objects = [
        ("plate", (0, 0, 25, 25)),
        ("plate:rim", RIM),
        ("mug", BOX),
        ("mug:handle", HANDLE),
        *row("Sky", 1),
    ]
    kept, dropped = filtered(objects)
    assert set(kept) == {"plate", "mug", "mug handle"}
    assert dropped == {"plate rim": "uninformative", "sky": "uninformative"}
    assert set(filtered(objects, keep=["Plate:Rim", "sky"], drop=["*:*", "mug"])[0]) == {
        "plate",
        "plate rim",
        "sky",
    }


def test_a_rule_that_cannot_apply_is_pointed_out(filtered, capsys):
    filtered([("person", BOX)], drop=["persn"], keep=["car_(automobile):roof"])
    assert capsys.readouterr().err.strip().endswith("'persn' matches no category; the nearest is 'person'.")
    with pytest.raises(OcsodError, match="both"):
        filtered([("person", BOX)], drop=["person"], keep=["Person"])


def test_an_object_with_two_names_is_one_target(filtered):
    kept, dropped = filtered([*row("cup", 2), *row("teacup", 1)])
    assert (list(kept), kept["cup"].synonyms, dropped) == (["cup"], ("teacup",), {"teacup": "duplicate"})


def test_a_part_that_is_nearly_its_object_gives_way(filtered):
    kept, dropped = filtered([("book", BOX), ("book:cover", (30, 20, 88, 70))])
    assert (list(kept), dropped) == (["book"], {"book cover": "duplicate"})


def test_targets_keep_their_order_when_others_come_and_go(prepare, tmp_path):
    objects = [(f"thing {number}", box) for number, (_, box) in enumerate(row("", 9))]
    every = list(targets(prepare(("lvis", write_lvis(tmp_path / "a", {1: objects})))))
    some = list(targets(prepare(("lvis", write_lvis(tmp_path / "b", {1: objects[:2:-1]})))))
    assert (len(every), some) == (9, [name for name in every if name in some])
    assert every != sorted(every)


def test_each_part_of_paco_has_one_rule(real_data):
    categories = json.loads((real_data / "PACO/paco_vocabulary.json").read_text())["categories"]
    parts = {plain_name(category["name"]) for category in categories if category["supercategory"] == "PART"}
    assert {name for name in packaged_rules() if ":" in name} == parts
    assert len(parts) == 456
