"""A verified pair is answerable: its mask is what the text points at, and a blind reader finds it."""

from collections import Counter

import numpy as np

from tests.support import datasets
from tests.support.endpoint import DOMINANT, Script
from tests.support.project import DOG, LAMP, MUG, scenes

OTHER_MUG = "mug", (95, 5, 125, 35)
NO_TEST_SPLIT = {"splits": {"test": 0}}


def calls(project, kind):
    return [call for call in project.endpoint.calls if call.kind == kind]


def is_mug(call, text):
    boxes = Script().boxes(call, text)
    return bool(boxes) and boxes[0][0] < 100 and not call.grey[0].all() and not call.grey[-1].all()


def test_pairs_that_are_found_blind_need_no_verifier(project):
    summary = project.add_lvis(scenes(6)).build(**NO_TEST_SPLIT)

    rows = project.rows().values()
    assert {(row["status"], row["found_blind"], row["verdict"]) for row in rows} == {("verified", True, None)}
    assert (calls(project, "verify"), summary.proof.verifier) == ([], None)


def test_the_reader_gets_the_bare_photo_no_label_and_a_text_of_another_photo(project):
    project.add_lvis(scenes(6)).build()

    texts = {}
    for row in project.dataset():
        texts.setdefault(row["source_image_id"], set()).add(row["text"])
    files = {path.read_bytes(): path for path in (project.folder / "lvis" / "train2017").iterdir()}
    for own in texts.values():
        (call,) = [call for call in calls(project, "read") if own <= set(call.listed)]
        (decoy,) = set(call.listed) - own
        assert any(decoy in others for others in texts.values())
        assert call.jpeg in files
        assert "mug" not in call.question


def test_the_verifier_judges_the_misses_and_the_test_split_and_sees_what_was_picked(project):
    class Unsure(Script):
        def reading(self, call, text):
            return super().reading(call, text) | ({"rival": "a teapot"} if is_mug(call, text) else {})

    project.endpoint.script = Unsure()
    project.add_lvis(scenes(8)).build(splits={"test": 0.4})

    rows = project.rows().values()
    assert len(rows) == len(project.outcomes("pair")), "a blind miss alone rejects nothing"
    assert {
        (row["object_name"], row["split"] == "test", row["found_blind"], row["verdict"]) for row in rows
    } == {
        ("dog", False, True, None),
        ("dog", True, True, "valid"),
        ("mug", False, False, "valid"),
        ("mug", True, False, "valid"),
    }
    on_mugs = [call.question for call in calls(project, "verify") if "labelled: mug" in call.question]
    assert len(on_mugs) == 8
    assert all("The reader picked: the block. Its rival: a teapot." in question for question in on_mugs)


def test_what_the_reader_finds_unsafe_is_rejected_and_a_give_away_goes_to_the_verifier(project):
    class Objecting(Script):
        def reading(self, call, text):
            fault = "unsafe" if text.startswith("I") else "gives_away"
            return super().reading(call, text) | ({"fault": fault} if is_mug(call, text) else {})

        def verdict(self, call, text):
            return "invalid" if "gives the answer away" in call.question else super().verdict(call, text)

    project.endpoint.script = Objecting()
    project.add_lvis(scenes(10)).build(**NO_TEST_SPLIT)

    ends = {(each.label.partition(":")[0], each.reason) for each in project.outcomes("pair")}
    assert ends == {("dog", "verified"), ("mug", "unsafe"), ("mug", "invalid")}


def test_without_the_blind_check_the_verifier_judges_every_pair(project):
    project.add_lvis(scenes(4)).build(annotation={"blind_check": False})
    assert {(row["found_blind"], row["verdict"]) for row in project.rows().values()} == {(None, "valid")}
    assert not calls(project, "read")


def test_texts_are_written_for_one_instance_and_for_the_whole_kind(project):
    project.add_lvis(scenes(6, [MUG, OTHER_MUG])).build()

    boxes = {"1": list(MUG[1]), "0": list(OTHER_MUG[1])}
    rows = project.dataset()
    for row in rows:
        assert row["boxes"] == [boxes[str(int(id) % 2)] for id in row["source_annotation_ids"]]
        assert np.array_equal(np.asarray(row["mask"]) > 0, datasets.bitmap(*row["boxes"]))
        assert row["found_blind"]
    targets = {row["target_id"]: len(row["boxes"]) for row in rows}
    assert Counter(targets.values()) == {1: 6, 2: 6}
    asked = [call.question for call in calls(project, "generate")]
    assert sum("one instance alone, and the photo has 1 more" in question for question in asked) == 6
    assert sum("all the outlined instances together" in question for question in asked) == 6
    assert len(project.outcomes("target")) == 6


def test_an_instance_that_would_be_overlooked_is_in_no_mask(project):
    calf, crumb = (DOMINANT, (2, 2, 10, 10)), ("mug", (110, 80, 118, 88))
    project.add_lvis({1: [(DOMINANT, (40, 20, 90, 80)), calf], 2: [MUG, crumb]}).build(
        include_unreviewed=True
    )
    assert {str(row["boxes"]) for row in project.rows().values()} == {
        "[[40, 20, 90, 80]]",
        "[[5, 5, 35, 35]]",
    }


def test_a_declined_target_makes_room_for_the_next_and_a_child_is_never_one(project):
    class Declining(Script):
        def generate(self, call):
            if "lamp" in call.question:
                return {"reasoning": "Half is missing.", "answer": {"decline": "bad_outline"}}
            reply = super().generate(call)
            return (
                reply | {"answer": reply["answer"] | {"object_name": "little boy"}}
                if "person" in call.question
                else reply
            )

    project.endpoint.script = Declining()
    person = "person", (95, 5, 125, 35)
    project.add_lvis(scenes(6, [MUG, DOG, LAMP, person])).build(filter={"targets_per_photo": 2})

    ends = Counter(
        (each.label, each.reason) for each in project.outcomes("target") if each.reason != "over_budget"
    )
    assert ends.keys() == {
        ("mug", "verified"),
        ("dog", "verified"),
        ("lamp", "bad_outline"),
        ("person", "child"),
    }
    assert ends["mug", "verified"] == ends["dog", "verified"] == 6


def test_reasoning_that_mentions_a_mark_is_repaired_and_costs_no_pair(project):
    class Marked(Script):
        def generate(self, call):
            reply = super().generate(call)
            for draft in reply["answer"]["drafts"]:
                draft["analysis"] = "The target object will do. The red line fits it well."
            return reply

    project.endpoint.script = Marked()
    project.add_lvis(scenes(4)).build()

    assert {each.state for each in project.outcomes("pair")} == {"accepted"}
    assert {row["reasoning"] for row in project.rows().values()} == {"The mug will do.", "The dog will do."}
