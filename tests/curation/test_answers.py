"""What comes back from a real server."""

import pytest

from ocsod.curation.store import open_store
from ocsod.schemas.geometry import Mask
from ocsod.schemas.review import mask_key
from tests.support.datasets import bitmap
from tests.support.labelstudio import made_pair, result

WIDER, TALLER, SMALLER = (
    Mask.from_bitmap(bitmap(box)) for box in [(20, 20, 99, 70), (30, 9, 90, 80), (40, 30, 80, 60)]
)


@pytest.fixture
def pairs(tmp_path):
    return [made_pair(tmp_path, seed) for seed in range(4)]


def test_new_edited_and_withdrawn_answers_are_followed(desk, pairs, team):
    desk.send(pairs[:2])
    task = team[0].next_task(desk.project)
    annotation = team[0].answer(task, text=" I want  tea. ")
    assert (desk.pull(), desk.pull()) == (1, 0)
    decision = desk.reviews.decisions[pairs[0].id]
    assert (decision.pair, decision.state, decision.text) == (pairs[0], "accepted", "I want tea")
    assert decision.reviewers == (team[0].email,)
    assert decision.decided_at[:19] == annotation["updated_at"][:19]

    team[0].call("PATCH", f"/api/annotations/{annotation['id']}/", {"result": result("safety")})
    assert desk.pull() == 1
    assert desk.reviews.decisions[pairs[0].id].reason == "safety"

    desk.send(pairs[1:2])  # A build has taken the decision, so the pair has left the queue.
    team[0].call("DELETE", f"/api/annotations/{annotation['id']}/")
    assert (desk.pull(), desk.states) == (1, {})
    desk.send()
    assert team[0].next_task(desk.project)["id"] == task["id"]


def test_an_answer_stamped_before_the_last_sync_is_still_found(desk, pairs, team):
    desk.send(pairs[:1])
    team[0].work_through(desk.project)
    with open_store(desk.workspace) as store:
        store.set_note("seen_until", "2999-01-01T00:00:00.000000Z")
    assert desk.pull() == 1


def test_skips_drafts_and_stray_annotations_are_no_decisions(desk, pairs, team, capsys):
    desk.send(pairs)
    skipped, drafted, unknown, misplaced = team[0].tasks(desk.project)
    team[0].call(
        "POST", f"/api/tasks/{skipped['id']}/annotations/", {"result": result(), "was_cancelled": True}
    )
    team[0].call("POST", f"/api/tasks/{drafted['id']}/drafts", {"result": result()})
    team[0].answer(unknown, "maybe")
    team[0].answer(misplaced, shown=pairs[0].id)
    assert (desk.pull(), desk.states) == (0, {})
    assert capsys.readouterr().err.count("does not count") == 2
    assert team[1].work_through(desk.project) == [pair.id for pair in pairs]


def test_a_tie_is_offered_to_a_third_reviewer_who_ends_it(desk, pairs, team):
    desk.config = desk.config.model_copy(update={"second_opinion": 1})
    desk.send(pairs[:1])
    team[0].work_through(desk.project)
    team[1].work_through(desk.project, "context")
    assert team[2].next_task(desk.project) is None
    desk.pull()
    assert desk.states == {pairs[0].id: "disputed"}
    assert team[0].next_task(desk.project) is None
    assert team[2].work_through(desk.project, "context") == [pairs[0].id]
    desk.pull()
    assert desk.states == {pairs[0].id: "rejected"}


def test_the_third_reviewer_sees_both_rewrites(desk, pairs, team):
    desk.config = desk.config.model_copy(update={"second_opinion": 1})
    desk.send(pairs[:1])
    team[0].work_through(desk.project, text="I want tea")
    team[1].work_through(desk.project, text="I want coffee")
    desk.pull()
    task = team[2].next_task(desk.project)
    assert "I want tea" in task["data"]["hint"]
    assert "I want coffee" in task["data"]["hint"]
    team[2].answer(task, text="I want tea")
    desk.pull()
    assert desk.reviews.decisions[pairs[0].id].text == "I want tea"


def test_different_masks_on_sibling_pairs_wait_for_a_third(desk, tmp_path, team):
    siblings = [made_pair(tmp_path, 0, text) for text in ("I want tea", "I want coffee")]
    desk.send(siblings)
    team[0].answer(team[0].next_task(desk.project), mask=WIDER)
    desk.pull()
    assert desk.reviews.masks == {mask_key(siblings[1]): WIDER}

    team[1].answer(team[1].next_task(desk.project), mask=TALLER)
    desk.pull()
    assert (set(desk.states.values()), desk.reviews.masks) == ({"disputed"}, {})
    team[2].answer(team[2].next_task(desk.project), mask=SMALLER)
    desk.pull()
    assert (set(desk.states.values()), desk.reviews.masks) == ({"accepted"}, {mask_key(siblings[0]): SMALLER})
    assert team[2].next_task(desk.project) is None


def test_decisions_outlive_a_deleted_project_and_what_waits_is_sent_again(desk, pairs, team, owner):
    desk.send(pairs)
    decided, tied, *_ = owner.tasks(desk.project)
    team[0].answer(decided)
    team[0].answer(tied)
    team[1].answer(tied, "safety")
    desk.pull()
    before = desk.reviews
    owner.call("DELETE", f"/api/projects/{desk.project}/")

    assert (desk.pull(), desk.send(), desk.reviews) == (0, 3, before)
    assert decided["id"] in [task["id"] for task in owner.tasks(desk.project)], "the server reuses ids"
    assert team[2].work_through(desk.project, "safety") == [pair.id for pair in pairs[1:]]
    desk.pull()
    assert desk.states == {pair.id: "rejected" for pair in pairs} | {pairs[0].id: "accepted"}


def test_a_task_deleted_by_hand_keeps_its_answer_or_comes_back(desk, pairs, team, owner):
    desk.send(pairs[:3])
    _, answered, unanswered = owner.tasks(desk.project)
    team[0].answer(answered)
    desk.pull()
    for task in answered, unanswered:
        owner.call("DELETE", f"/api/tasks/{task['id']}/")
    assert (desk.pull(), desk.send()) == (0, 1)
    assert team[1].work_through(desk.project, "context") == [pairs[0].id, pairs[2].id]
    desk.pull()
    assert desk.states[pairs[1].id] == "accepted"


def test_a_task_that_someone_else_imported_is_left_alone(desk, pairs, owner):
    desk.send(pairs[:1])
    owner.call("POST", f"/api/projects/{desk.project}/import", [{"photo": "/elsewhere.jpg", "pair": 7}])
    owner.work_through(desk.project)
    assert (desk.pull(), desk.send([]), len(owner.tasks(desk.project))) == (1, 0, 2)
