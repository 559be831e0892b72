"""What comes back from a real server."""

import re

import pytest

from ocsod.curation.screen import HIDDEN_PHOTO
from ocsod.curation.store import open_store
from ocsod.schemas.geometry import Mask
from tests.support.datasets import BOX, bitmap
from tests.support.labelstudio import made_pair, result, texts, texts_of

LEFT, BELOW, ABOVE = (10, 30, 30, 50), (40, 70, 60, 90), (40, 5, 60, 20)


def with_patch(*boxes):
    return Mask.from_bitmap(bitmap(BOX, *boxes))


def test_new_edited_and_withdrawn_answers_are_followed(desk, pairs, team):
    desk.send(pairs[:2])
    task = team[0].next_task(desk.project)
    annotation = team[0].answer(task, text=" I want  tea. ")
    assert (desk.pull(), desk.pull()) == (1, 0)
    decision = desk.text(pairs[0])
    assert (decision.pair, decision.state, decision.rewrites) == (pairs[0], "accepted", ("I want tea",))
    assert decision.reviewers == (team[0].email,)
    assert decision.decided_at[:19] == annotation["updated_at"][:19]

    team[0].edit(task, annotation, fault="safety")
    assert desk.pull() == 1
    assert desk.text(pairs[0]).reason == "safety"

    desk.send(pairs[1:2], others=pairs[:1])  # A build has taken the decision.
    team[0].call("DELETE", f"/api/annotations/{annotation['id']}/")
    assert (desk.pull(), desk.states) == (1, {})
    desk.send()
    assert team[0].work_through(desk.project) == texts(pairs[:2])


@pytest.mark.parametrize("synced", [True, False], ids=["after a sync", "before any sync"])
def test_an_edit_of_a_colleagues_answer_is_the_editors_own_and_no_second_opinion(desk, pairs, team, synced):
    desk.ask_twice()
    desk.send(pairs[:1])
    task = team[0].next_task(desk.project)
    annotation = team[0].answer(task, fault="context")
    if synced:
        desk.pull()
    team[1].edit(task, annotation, fault="context")
    assert (desk.pull(), desk.send(), desk.pull()) == (1 if synced else 2, 0, 0)
    assert desk.reviews.agreement.pairs == 0
    assert team[2].next_task(desk.project)["id"] == task["id"]

    team[1].edit(task, annotation)
    desk.pull()
    decision = desk.text(pairs[0])
    assert (decision.reason, decision.reviewers) == ("tie", (team[0].email, team[1].email))

    team[1].edit(task, annotation, "maybe")
    desk.pull()
    assert desk.text(pairs[0]).reviewers == (team[0].email,)
    team[0].call("DELETE", f"/api/annotations/{annotation['id']}/")
    assert (desk.pull(), desk.states) == (1, {})


def test_where_the_server_kept_only_the_edit_it_is_one_answer_and_the_editors(desk, pairs, team, capsys):
    desk.send(pairs[:1])
    task = team[0].next_task(desk.project)
    team[1].edit(task, team[0].answer(task, fault="context"))
    team[0].call("PATCH", f"/api/tasks/{task['id']}/", {"meta": {}})  # A team's server keeps no copy there.
    assert desk.pull() == 1
    assert (desk.text(pairs[0]).state, desk.text(pairs[0]).reviewers) == ("accepted", (team[1].email,))
    assert f"edited an annotation by {team[0].email} before" in capsys.readouterr().err


def test_an_answer_stamped_before_the_last_sync_is_still_found(desk, pairs, team):
    desk.send(pairs[:1])
    team[0].work_through(desk.project)
    with open_store(desk.workspace) as store:
        store.set_note("seen_until", "2999-01-01T00:00:00.000000Z")
    assert desk.pull() == 1


def test_skips_drafts_and_stray_annotations_are_no_decisions(desk, pairs, team, capsys):
    desk.send(pairs[:4])
    skipped, drafted, unknown, misplaced = team[0].tasks(desk.project)
    for _ in range(2):  # The second skip opens the task to others.
        team[0].skip(skipped)
    team[0].call("POST", f"/api/tasks/{drafted['id']}/drafts", {"result": result(drafted["data"]["screen"])})
    team[0].answer(unknown, "maybe")
    team[0].answer(misplaced | {"data": skipped["data"]})
    assert (desk.send(), desk.states) == (0, {})
    assert capsys.readouterr().err.count("does not count") == 2
    assert team[1].work_through(desk.project) == texts(pairs[:4])


def test_a_lone_reviewers_skip_comes_back_at_the_end(desk, pairs, team):
    desk.send(pairs[:3])
    team[0].skip(team[0].next_task(desk.project))
    desk.send()
    assert team[0].work_through(desk.project) == texts([*pairs[1:3], pairs[0]])
    assert (desk.send(), len(desk.states), team[1].next_task(desk.project)) == (0, 3, None)


def test_in_a_team_a_skip_goes_to_somebody_else(desk, pairs, team):
    desk.send(pairs[:3])
    for reviewer in team[:2]:
        reviewer.answer(reviewer.next_task(desk.project))
    team[0].skip(team[0].next_task(desk.project))
    desk.send()
    assert team[1].work_through(desk.project) == [pairs[2].text]
    assert (desk.send(), team[0].next_task(desk.project)) == (0, None)


def test_a_tie_goes_to_each_person_once_until_there_is_a_majority(desk, pairs, team):
    desk.ask_twice()
    desk.send(pairs[:1])
    for reviewer, fault in (team[0], None), (team[1], "context"), (team[0], None):
        assert reviewer.work_through(desk.project, fault=fault) == [pairs[0].text]
        desk.send()
    assert (desk.states, team[0].next_task(desk.project)) == ({pairs[0].text: "disputed"}, None)
    assert team[2].work_through(desk.project, fault="context") == [pairs[0].text]
    desk.send()
    assert (desk.states, team[1].next_task(desk.project)) == ({pairs[0].text: "rejected"}, None)


def test_two_people_settle_their_different_rewrites_themselves(desk, pairs, team):
    desk.ask_twice()
    desk.send(pairs[:1])
    for reviewer, text in (team[0], "I want tea"), (team[1], "I want coffee"):
        reviewer.work_through(desk.project, text=text)
        desk.send()
    task = team[0].next_task(desk.project)
    assert texts_of(task) == ["I want tea"]
    assert "I want coffee" in task["data"]["note1"]
    team[0].answer(task, text="I want coffee")
    desk.send()
    assert (desk.text(pairs[0]).state, desk.text(pairs[0]).rewrites) == ("accepted", ("I want coffee",))
    assert team[1].next_task(desk.project) is None


def test_a_rewrite_that_breaks_a_rule_goes_back_with_the_reason(desk, tmp_path, team):
    pair, other = made_pair(tmp_path, 0), made_pair(tmp_path, 0, "I want to read in bed", box=LEFT)
    desk.send([pair], others=[other])
    task = team[0].next_task(desk.project)
    for text, reason in (
        ("I want my mug", "saying 'mug'"),
        (other.text, "it repeats"),
        (other.text, "it repeats"),
    ):
        team[0].answer(task, text=text)
        desk.send()
        task = team[0].next_task(desk.project)
        assert (desk.states, texts_of(task)) == ({pair.text: "disputed"}, [text])
        assert reason in task["data"]["note1"]
    team[0].answer(task, text="I want some tea")
    desk.send()
    assert (desk.text(pair).state, desk.text(pair).rewrites) == ("accepted", ("I want some tea",))


def test_strokes_on_the_chosen_repair_settle_two_different_ones(desk, pairs, team):
    desk.ask_twice()
    desk.send(pairs[:1])
    team[0].work_through(desk.project, add=LEFT)
    desk.send()
    assert desk.mask(pairs[0]) == (with_patch(LEFT), "accepted")
    team[1].work_through(desk.project, add=BELOW)
    desk.send()
    assert desk.mask(pairs[0]) == (with_patch(), "disputed")
    team[0].answer(team[0].next_task(desk.project), "other_repair", add=ABOVE)
    desk.send()
    assert desk.mask(pairs[0]) == (with_patch(BELOW, ABOVE), "accepted")
    assert team[1].next_task(desk.project) is None


def test_a_second_repair_adds_to_the_first(desk, tmp_path, team):
    first, second = (made_pair(tmp_path, 0, text) for text in ("I want tea", "I want coffee"))
    for pair, patch in (first, LEFT), (second, BELOW):
        desk.send([pair])
        team[0].work_through(desk.project, add=patch)
    desk.pull()
    assert desk.mask(first) == (with_patch(LEFT, BELOW), "accepted")


def test_an_unsafe_photo_is_not_shown_again_until_its_removal_is_taken_back(
    desk, tmp_path, pairs, team, label_studio
):
    boxes = {"I want to read": LEFT, "I want to write": BELOW, "I want a nap": (5, 5, 12, 12)}
    _, open_now, waiting = others = [made_pair(tmp_path, 0, text, box=box) for text, box in boxes.items()]
    desk.send([pairs[0], *others, made_pair(tmp_path, 1, box=(5, 5, 12, 12))])
    project, uploads = desk.project, label_studio.log.parent / "label-studio/media/upload"
    before = team[0].tasks(project)
    pictures = re.findall(r"/data/upload/[\w/.-]+", str([task["data"] for task in before]))
    team[0].answer(before[0])
    removal = team[0].answer(before[1], "unsafe_photo")
    assert team[0].offered(project) == [pairs[1].text], "it does not wait for a sync"

    desk.pull()
    assert [task["data"]["photo"] == HIDDEN_PHOTO for task in team[1].tasks(project)] == [True] * 4 + [False]
    assert [team[1].http.get(url).is_success for url in pictures] == [False] * 5 + [True] * 2
    assert len(list((uploads / str(project)).iterdir())) == 2
    team[1].answer(before[2], fault="context")  # This page was open all along.
    assert desk.send() == 0
    assert desk.states == {pairs[0].text: "accepted", open_now.text: "rejected"}
    assert desk.reviews.removed_photos.keys() == {pairs[0].photo.id}
    assert team[1].offered(project) == [pairs[1].text]

    team[0].call("DELETE", f"/api/annotations/{removal['id']}/")
    assert desk.send() == 2
    assert team[2].http.get(team[2].next_task(project)["data"]["photo"]).is_success
    assert team[2].work_through(project) == texts([others[0], waiting, pairs[1]])


def test_a_removal_that_is_taken_back_before_a_sync_leaves_the_tasks_open(desk, tmp_path, pairs, team):
    desk.send([pairs[0], other := made_pair(tmp_path, 0, "I want to read", box=LEFT)])
    task = team[0].next_task(desk.project)
    team[0].edit(task, team[0].answer(task, "unsafe_photo"))
    assert (desk.send(), team[0].work_through(desk.project)) == (0, [other.text])


def test_decisions_outlive_a_deleted_project_and_what_waits_is_sent_again(desk, pairs, team, owner):
    desk.send(pairs[:4])
    decided, tied, *_ = owner.tasks(desk.project)
    team[0].answer(decided)
    team[0].answer(tied)
    team[1].answer(tied, fault="safety")
    desk.pull()
    before = desk.reviews
    owner.call("DELETE", f"/api/projects/{desk.project}/")

    assert (desk.pull(), desk.send(), desk.reviews) == (0, 3, before)
    assert decided["id"] in [task["id"] for task in owner.tasks(desk.project)], "the server reuses ids"
    assert team[2].work_through(desk.project, fault="safety") == texts([*pairs[2:4], pairs[1]])
    desk.pull()
    assert desk.states == {pair.text: "rejected" for pair in pairs[:4]} | {pairs[0].text: "accepted"}


def test_a_task_deleted_by_hand_keeps_its_answer_or_comes_back(desk, pairs, team, owner):
    desk.send(pairs[:3])
    _, answered, unanswered = owner.tasks(desk.project)
    team[0].answer(answered)
    desk.pull()
    for task in answered, unanswered:
        owner.call("DELETE", f"/api/tasks/{task['id']}/")
    assert (desk.pull(), desk.send()) == (0, 1)
    assert team[1].work_through(desk.project, fault="context") == texts([pairs[0], pairs[2]])
    desk.pull()
    assert desk.states[pairs[1].text] == "accepted"


def test_a_task_that_someone_else_imported_is_left_alone(desk, pairs, owner):
    desk.send(pairs[:1])
    owner.call("POST", f"/api/projects/{desk.project}/import", [{"photo": "/elsewhere.jpg", "screen": 7}])
    for task in owner.tasks(desk.project):
        owner.answer(task)
    assert (desk.pull(), desk.send([]), len(owner.tasks(desk.project))) == (1, 0, 2)
