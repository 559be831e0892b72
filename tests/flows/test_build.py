"""The method, through the flow and `load_dataset`."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
from datasets import Image, load_dataset

from ocsod.core.files import exclusively
from ocsod.schemas.errors import OcsodError
from tests.support import datasets
from tests.support.endpoint import DOMINANT, Script, added_to
from tests.support.project import DOG, LAMP, MUG, scenes

ELEPHANT = DOMINANT, (40, 20, 90, 80)
TEMPLATES = {
    "free_viewing": "Identify and segment the most salient regions according to visual context, "
    "color contrast, and semantic meaning.",
    "preference": "Here is the observer's portrait: {}. Identify and segment the most salient regions "
    "according to the observer's interest and preference.",
    "intent": "Here is the observer's intent: {}. Identify and segment the most salient regions according "
    "to this intent.",
}


def test_a_build_releases_all_three_modes_and_pseudo_labels(project, tmp_path):
    project.add_lvis(scenes(6) | {7: [ELEPHANT, MUG]}).add("duts", datasets.write_duts(tmp_path / "DUTS"))
    summary = project.build()

    moved = shutil.move(project.workspace.release, tmp_path / "elsewhere")
    everything = [row for split in load_dataset(str(moved)).values() for row in split]
    assert len(everything) == summary.released == summary.count("pair", "accepted")
    assert {row["status"] for row in everything} == {"verified"}
    for mode in ("free_viewing", "preference", "intent"):
        streamed = [row for split in load_dataset(str(moved), mode, streaming=True).values() for row in split]
        assert (
            {row["id"] for row in streamed}
            == {row["id"] for row in everything if row["mode"] == mode}
            != set()
        )

    boxes = dict([MUG, DOG, ELEPHANT])
    for row in everything:
        box = boxes[row["object_name"]] if row["source"] == "lvis" else datasets.BOX
        assert np.array_equal(np.asarray(row["mask"]), datasets.bitmap(box) * 255)
        assert row["box"] == list(box)
        assert row["instruction"] == TEMPLATES[row["mode"]].format(row["text"])
        assert ".." not in row["instruction"]

    splits = {row["image_id"]: name for name, rows in load_dataset(str(moved)).items() for row in rows}
    labels = load_dataset(str(moved), "pseudo_labels")
    assert sum(map(len, labels.values())) == 6
    for name, rows in labels.items():
        for row in rows:
            assert (row["source"], row["boxes"], splits[row["image_id"]]) == (
                "duts",
                [list(datasets.BOX)],
                name,
            )
            assert (name == "test") == ("500" in row["source_image_id"])


def test_photo_bytes_are_unchanged_and_a_rotated_photo_lines_up(project, tmp_path):
    root = datasets.write_masks(tmp_path / "set", 5)
    stored = datasets.photo(99, [(10, 10, 50, 40)])
    path = datasets.save(stored, root / "images" / "turned.JPG", orientation=6)
    datasets.save(datasets.bitmap((10, 10, 50, 40)), root / "masks" / "turned.png")
    project.endpoint.script.salient = lambda call: None
    project.add("masks", root).build()

    rows = project.dataset().filter(lambda id: "turned" in id, input_columns="source_image_id")
    photo, mask = np.asarray(rows[0]["image"].convert("L")), np.asarray(rows[0]["mask"]) > 0
    assert photo.shape == mask.shape == (datasets.WIDTH, datasets.HEIGHT)
    assert photo[mask].min() > photo[~mask].mean()
    assert rows.cast_column("image", Image(decode=False))[0]["image"]["bytes"] == path.read_bytes()
    (shown,) = {
        str(call.outlined)
        for call in project.endpoint.calls
        if call.kind == "generate" and len(call.red) > 128
    }
    assert np.allclose(np.array(json.loads(shown)) * (96, 128, 96, 128) / 1000, rows[0]["boxes"], atol=2)


def test_a_simple_scene_is_free_viewing_only_if_every_salient_object_has_a_mask(project):
    class Picks(Script):
        def salient(self, call):
            return {2: [1, 2], 3: [1, 0]}[len(call.listed)]

    project.endpoint.script = Picks()
    project.add_lvis({1: [ELEPHANT, MUG], 2: [MUG, DOG, LAMP]}).build(include_unreviewed=True)

    simple, *_ = rows = sorted(project.dataset(), key=lambda row: row["source_image_id"])
    assert (simple["mode"], simple["object_name"]) == ("free_viewing", "elephant and mug")
    assert np.array_equal(np.asarray(simple["mask"]) > 0, datasets.bitmap(ELEPHANT[1], MUG[1]))
    assert {row["object_name"] for row in rows[1:]} == {"mug", "dog", "lamp"}
    assert "free_viewing" not in {row["mode"] for row in rows[1:]}


def test_parts_go_to_intent_and_are_no_candidates_for_free_viewing(project, tmp_path):
    handle = "mug:handle", (25, 10, 35, 30)
    project.add("paco", datasets.write_paco(tmp_path / "paco", scenes(6, [MUG, handle, DOG]))).build()

    modes = Counter((row["object_name"], row["mode"]) for row in project.rows().values())
    assert (modes["mug handle", "intent"], modes["mug handle", "preference"]) == (18, 0)
    assert all(call.listed == ["dog", "mug"] for call in project.endpoint.calls if call.kind == "categorize")


def test_rejected_text_is_asked_for_once_more_and_never_verified(project):
    class Careless(Script):
        def texts(self, call, count):
            good = super().texts(call, count)
            if "dog" in call.question:
                return ["I want to pat the dogs", "I like the thing outlined in red", "I want a brick"][
                    :count
                ]
            return good if "refused" in call.question else ["I could use a mug now", *good[1:]]

        def generate(self, call):
            if "lamp" in call.question:
                return {"reasoning": "It is on a poster.", "answer": {"decline": "unreal"}}
            return super().generate(call)

    project.endpoint.script = Careless()
    summary = project.add_lvis(scenes(5, [MUG, DOG, LAMP])).build()

    asked = [call.question for call in project.endpoint.calls if call.kind == "generate"]
    assert len(asked) == 5 * (2 + 2 + 1)
    assert sum("it gives the target away by saying 'mug'" in question for question in asked) == 5
    verified = [
        text
        for call in project.endpoint.calls
        if call.kind == "read"
        for text in call.listed
        if not added_to(text)
    ]
    assert not [text for text in verified if "mug" in text or "dog" in text or "outlined" in text]
    assert Counter((each.label, each.reason) for each in project.outcomes("target")) == {
        ("mug", "verified"): 5,
        ("dog", "no_text_passed"): 5,
        ("lamp", "unreal"): 5,
    }
    per_target = Counter((row["target_id"], row["mode"]) for row in project.rows().values())
    assert all(count == {"intent": 4, "preference": 3}[mode] for (_, mode), count in per_target.items())
    assert summary.count("pair", "accepted") == per_target.total()


def test_each_item_has_one_outcome_and_a_bad_one_costs_only_itself(project, tmp_path):
    project.add_lvis(scenes(8, [MUG, DOG, LAMP, ("pin", (0, 90, 2, 92))]))
    photos = sorted((tmp_path / "lvis" / "train2017").iterdir())
    photos[0].unlink()
    photos[1].write_bytes(photos[1].read_bytes()[:900])
    summary = project.build(filter={"targets_per_photo": 2})

    assert max(Counter((each.level, each.id) for each in project.outcomes()).values()) == 1
    assert (summary.count("photo"), summary.count("photo", "failed")) == (8, 2)
    assert Counter(each.reason for each in project.outcomes("target")) == {
        "verified": 12,
        "over_budget": 6,
        "too_small": 6,
    }


def test_a_release_with_no_pair_says_why_and_does_not_load(project, tmp_path):
    project.add("duts", datasets.write_duts(tmp_path / "DUTS")).build()
    assert project.rows()
    summary = project.build(proof={"min_plants": 1000}, replace=True)

    assert summary.released == 0
    assert "await review" in (project.workspace.release / "README.md").read_text()
    with pytest.raises(FileNotFoundError, match="no-accepted-pairs"):
        load_dataset(str(project.workspace.release))
    assert len(project.rows("pseudo_labels")) == 6


def test_pseudo_labels_only_needs_no_model_and_keeps_the_pairs(project, tmp_path):
    project.add("boxes", datasets.write_boxes(tmp_path / "boxes", 5))
    project.build(pseudo_labels_only=True, writer={"endpoints": []}, verifier={"endpoints": []})
    assert len(project.rows("pseudo_labels")) == 5

    project.build(splits={"test": 0})
    pairs = project.rows()
    assert {row["mask_origin"] for row in pairs.values()} == {"opencv"}
    project.endpoint.take()
    project.build(pseudo_labels_only=True, limit=2, replace=True)
    assert (len(project.rows("pseudo_labels")), project.rows(), project.endpoint.calls) == (2, pairs, [])


def test_two_builds_do_not_share_a_workspace(project):
    project.add_lvis(scenes(1))
    lock = exclusively(project.workspace.root / "build.lock", "")
    with lock, pytest.raises(OcsodError, match="Another build is running"):
        project.build()


def test_real_sources_build_together(project, real_data):
    for kind in ("duts", "lvis", "coco"):
        project.add(kind, real_data / kind.upper())
    summary = project.build(limit=4)

    rows = project.dataset()
    assert set(rows["source"]) == {"duts", "lvis", "coco"}
    assert len(rows) == summary.released
    assert all(row["image"].size == row["mask"].size for row in rows)
