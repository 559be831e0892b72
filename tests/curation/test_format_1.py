"""A project that format 1 left open on a server. Its tasks and annotations have that version's shape."""

import sqlite3
from contextlib import closing

import msgspec
import pytest

from ocsod.curation import sending
from ocsod.curation.screen import HIDDEN_PHOTO
from ocsod.schemas.geometry import Mask
from tests.support.datasets import BOX, bitmap
from tests.support.labelstudio import enqueue, field, stroke, texts

LAYOUT = """<View><Image name="photo" value="$photo"/>
<BrushLabels name="mask" toName="photo"><Label value="Mask"/></BrushLabels>
<Choices name="verdict" toName="photo"><Choice value="Accept" alias="accept"/></Choices>
<TextArea name="text" toName="photo"/><TextArea name="pair" toName="photo"/></View>"""
TABLES = """
CREATE TABLE shown (pair PRIMARY KEY, record);
CREATE TABLE answers (task, annotation, pair, record, withdrawn, PRIMARY KEY (task, annotation));
CREATE TABLE tasks (id INTEGER PRIMARY KEY, record);
CREATE TABLE pictures (mask PRIMARY KEY, url);
CREATE TABLE notes (name PRIMARY KEY, value);
PRAGMA user_version = 1;
"""


def old_answer(reviewer, task, verdict="accept", text=None, mask=None):
    result = [
        stroke("Mask", bitmap(BOX) if mask is None else mask) | {"from_name": "mask"},
        field("pair", "textarea", text=[task["data"]["pair"]]),
        field("verdict", "choices", choices=[verdict]),
        field("text", "textarea", text=[text or f" {task['data']['text']}"]),
    ]
    return reviewer.call("POST", f"/api/tasks/{task['id']}/annotations/", {"result": result})


@pytest.fixture
def old_project(desk, pairs, owner, team):
    """The first pair's answer had come back before the upgrade."""
    project = owner.call("POST", "/api/projects", {"title": "old (ocsod 1234)", "label_config": LAYOUT})
    tasks = [{"photo": "/a.jpg", "text": pair.text, "hint": "", "pair": pair.id} for pair in pairs]
    owner.call("POST", f"/api/projects/{project['id']}/import", tasks)
    task = owner.tasks(project["id"])[0]
    synced = old_answer(team[0], task, "context")
    record = {
        "reviewer": team[0].email,
        "at": synced["updated_at"].replace("Z", "+00:00"),
        "fault": "context",
    }
    enqueue(desk.workspace, pairs)
    with closing(sqlite3.connect(desk.workspace.reviews)) as store, store:
        store.executescript(TABLES)
        store.executemany("INSERT INTO shown VALUES (?, ?)", [(p.id, msgspec.json.encode(p)) for p in pairs])
        row = f"{task['id']}@{task['created_at']}", synced["id"], pairs[0].id, msgspec.json.encode(record)
        store.execute("INSERT INTO answers VALUES (?, ?, ?, ?, NULL)", row)
        notes = {
            "project": f"{project['id']}@{project['created_at'].replace('Z', '+00:00')}",
            "tag": "(ocsod 1234)",
            "home": str(desk.workspace.reviews),
            "seen_until": synced["updated_at"],
        }
        store.executemany("INSERT INTO notes VALUES (?, ?)", notes.items())
    return project["id"], synced["id"]


def test_its_answers_count_before_and_after_the_upgrade(desk, pairs, team, old_project, monkeypatch):
    monkeypatch.setattr(sending, "MAY_BE_OPEN", 2)
    project, synced = old_project
    _, repaired, erased, open_now, *_ = team[0].tasks(project)
    wider = bitmap((20, 20, 99, 70))
    old_answer(team[0], repaired, text="I want some tea.", mask=wider)
    old_answer(team[0], erased, mask=bitmap())

    assert (desk.pull(), desk.send()) == (2, 3)
    assert desk.states == {pairs[0].text: "rejected", pairs[1].text: "accepted"}
    assert desk.text(pairs[1]).rewrites == ("I want some tea",)
    assert desk.mask(pairs[1]) == (Mask.from_bitmap(wider), "accepted")
    assert desk.mask(pairs[2])[1] == "rejected"
    assert team[0].call("GET", f"/api/projects/{project}")["title"] == "Finished: workspace"
    assert len(team[0].tasks(project)) == 5

    old_answer(team[1], open_now)
    team[0].call("DELETE", f"/api/annotations/{synced}/")
    desk.send()
    assert sorted(team[2].work_through(desk.project)) == texts([pairs[0], *pairs[4:]])


def test_a_removed_photo_is_hidden_there_too(desk, team, old_project):
    desk.send()
    team[0].answer(team[0].next_task(desk.project), "unsafe_photo")
    desk.pull()
    hidden = [task["data"]["photo"] == HIDDEN_PHOTO for task in team[0].tasks(old_project[0])]
    assert hidden == [False, True, False, False, False, False]


def test_a_photo_that_may_be_unsafe_waits_until_somebody_says(desk, pairs, team, old_project):
    old_answer(team[0], team[0].tasks(old_project[0])[1], "safety")
    desk.send([], others=pairs)
    assert desk.reviews.removed_photos.keys() == {pairs[1].photo.id}
    task = team[0].next_task(desk.project)
    assert "If it is the photo, press P" in task["data"]["note"]
    team[0].answer(task)
    desk.pull()
    assert (desk.reviews.removed_photos, desk.text(pairs[1]).reason) == ({}, "safety")
