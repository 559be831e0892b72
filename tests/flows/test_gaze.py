"""Recorded fixations, in a build."""

import numpy as np
import pytest
from msgspec.structs import replace

from ocsod import Release
from ocsod.dataset.card import write_card
from ocsod.evaluate.fixations.coverage import fixation_coverage, pairs_in_build, pairs_in_release
from ocsod.evaluate.fixations.recording import Recording
from ocsod.schemas.credits import Credit
from ocsod.schemas.description import Description
from ocsod.schemas.records import Annotation, Scene
from tests.support.answers import answer
from tests.support.datasets import bitmap, photo, save
from tests.support.endpoint import DOMINANT
from tests.support.gaze import write_freeview
from tests.support.project import scenes
from tests.support.releases import pair_of, write_release


def test_a_mask_that_people_do_not_look_at_waits_for_review(project):
    """Viewers look at the left object, except on photo 2. Nobody has viewed photo 8."""
    left, right = (DOMINANT, (5, 5, 70, 55)), (DOMINANT, (58, 42, 123, 90))
    project.add_lvis(scenes(4, [left]) | scenes(4, [right], first=5) | scenes(6, first=20))
    spots = {1: 30, 2: 95, 3: 30, 4: 30, 5: 95, 6: 95, 7: 95}
    jitter = np.random.default_rng(0).uniform(-15, 15, (20, 2))
    rows = [(f"{id:012}", 101, x + dx, (x + 35) / 2 + dy) for id, x in spots.items() for dx, dy in jitter]
    write_freeview(project.folder / "gaze.json", rows, {row[0]: (128, 96) for row in rows})
    project.tables["review"] = {"fixations": "gaze.json"}
    project.build()

    (doubted,) = project.outcomes("pair", state="awaiting_review")
    (first,) = (each for each in project.queue() if each.why == "uncertain")
    assert (first.pair.id, first.pair.target.origin.image_id) == (doubted.id, "2")
    assert doubted.reason == "little_gaze"
    assert doubted.detail.startswith("Of 20 recorded fixations, 0% fall inside this mask; the centre bias")
    assert {row["source_image_id"] for row in project.rows("free_viewing").values()} == set("1345678")

    project.endpoint.take()
    answer(project.workspace, first.pair)
    summary = project.build()
    assert project.endpoint.calls == []
    assert project.rows("free_viewing")[doubted.id]["status"] == "curated"
    assert not any(audit.right.total for audit in summary.audit), "its reviewer was not blind"


def test_a_users_own_photo_does_not_get_the_fixations_of_cocos_with_its_number(project):
    for number in (1, 2):
        save(photo(number), project.folder / f"own/images/{number}.jpg")
        save(bitmap((5, 5, 70, 55)), project.folder / f"own/masks/{number}.png")
    project.add("masks", project.folder / "own")
    rows = [(f"{number:012}", 101, 110, 80) for number in (1, 2)]
    recorded = write_freeview(project.folder / "gaze.json", rows, {row[0]: (128, 96) for row in rows})
    project.tables["review"] = {"fixations": "gaze.json"}
    project.build(include_unreviewed=True)

    assert "little_gaze" not in {outcome.reason for outcome in project.outcomes("pair")}
    pairs = list(pairs_in_release(Release(project.workspace.release)))
    assert len(pairs) == 2
    assert fixation_coverage(Recording.read(recorded), pairs) == []


@pytest.mark.parametrize(
    ("title", "homepage", "may_be_coco"),
    [("LVIS", "https://www.lvisdataset.org/", True), ("own (objects listed by the writer)", "", False)],
)
def test_only_a_public_datasets_number_may_be_cocos(tmp_path, title, homepage, may_be_coco):
    pair = pair_of(save(photo(1), tmp_path / "1.jpg"), bitmap((5, 5, 70, 55)), "free_viewing")
    credit = Credit(pair.target.origin.source, title, "", "", homepage)
    release = Release(write_release(tmp_path / "release", [pair]))
    write_card(release, Description(1, "", {}, (credit,)), {})
    assert [each.may_be_coco for each in pairs_in_release(Release(release.folder))] == [may_be_coco]


@pytest.mark.parametrize(
    ("found_blind", "verdict", "is_checked"),
    [(True, None, True), (False, "valid", True), (True, "invalid", False), (False, None, False)],
)
def test_gaze_is_checked_whichever_model_passed_the_pair(tmp_path, found_blind, verdict, is_checked):
    pair = pair_of(save(photo(1), tmp_path / "1.jpg"), bitmap((5, 5, 70, 55)), "free_viewing")
    pair = replace(pair, found_blind=found_blind, verdict=verdict)
    annotation = Annotation(Scene(pair.photo, (), pair.split, ()), (pair,), ())
    assert [each.pair for each in pairs_in_build([annotation])] == [pair.id] * is_checked
