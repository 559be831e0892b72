"""Recorded fixations, in a build."""

import numpy as np

from tests.support.answers import answer
from tests.support.endpoint import DOMINANT
from tests.support.gaze import write_freeview
from tests.support.project import scenes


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
    first = project.queue()[0]
    assert (first.pair.id, first.pair.target.origin.image_id) == (doubted.id, "2")
    assert doubted.reason == "little_gaze"
    assert doubted.detail.startswith("Of 20 recorded fixations, 0% fall inside this mask; the centre bias")
    assert {row["source_image_id"] for row in project.rows("free_viewing").values()} == set("1345678")

    project.endpoint.take()
    answer(project.workspace, first.pair)
    summary = project.build()
    assert project.endpoint.calls == []
    assert project.rows("free_viewing")[doubted.id]["status"] == "curated"
    assert summary.audits["free_viewing"].precision.total == 0, "its reviewer was not blind"
