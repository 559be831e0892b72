"""What a real server offers after the queue has been sent."""

import io
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from ocsod.curation import sending
from ocsod.curation.project import ReviewProject
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.errors import OcsodError
from tests.support.command import free_port
from tests.support.labelstudio import enqueue, made_pair, result


@pytest.fixture
def pairs(tmp_path):
    return [made_pair(tmp_path, seed) for seed in range(6)]


def ids(pairs):
    return [pair.id for pair in pairs]


def listed(owner, desk):
    return [task["data"]["pair"] for task in owner.tasks(desk.project)]


def test_sending_twice_changes_nothing(desk, pairs, owner):
    assert desk.send(pairs) == 6
    before = owner.tasks(desk.project)
    assert desk.send() == 0
    assert owner.tasks(desk.project) == before
    assert listed(owner, desk) == ids(pairs)


def test_a_queue_of_several_batches_keeps_its_order(desk, pairs, owner, monkeypatch):
    for name in (
        "ocsod.curation.sending.PAGE",
        "ocsod.curation.project.PAGE",
        "ocsod.curation.sending._UPLOAD",
    ):
        monkeypatch.setattr(name, 2)
    assert desk.send(pairs[:5]) == 5
    queue = [*pairs[:3], pairs[5], pairs[4]]
    assert desk.send(queue) == 1
    assert owner.work_through(desk.project) == ids(queue)
    assert desk.pull() == 5


def test_the_server_has_its_own_copy_of_the_outlined_photo(desk, pairs, team):
    desk.send(pairs[:1])
    Path(pairs[0].photo.path).unlink()
    address = team[0].next_task(desk.project)["data"]["photo"]
    pixels = np.asarray(Image.open(io.BytesIO(team[0].http.get(address).content)), int)
    assert pixels.shape == (96, 128, 3)
    assert pixels[19, 60, 0] - pixels[19, 60, 1] > 100
    assert httpx.get(desk.config.url + address, trust_env=False).status_code == 401


def test_a_task_does_not_tell_why_it_was_sent(new_desk, pairs, owner):
    shown = []
    for why, verdict in ("audit", "valid"), ("uncertain", "uncertain"):
        desk = new_desk(why)
        enqueue(desk.workspace, [replace(pairs[0], verdict=verdict)], why)
        desk.send()
        (task,) = owner.tasks(desk.project)
        shown.append((task["data"] | {"photo": ""}, task["meta"]))
    assert shown[0] == shown[1]
    assert shown[0][0]["reasoning"] == "Hard to say."


def test_a_later_builds_doubts_come_first_and_what_left_the_queue_goes(desk, pairs, team):
    desk.send(pairs[:4])
    team[0].answer(team[0].next_task(desk.project))
    queue = [pairs[5], pairs[4], pairs[1], pairs[3]]
    assert desk.send(queue) == 2
    assert team[1].work_through(desk.project) == ids(queue)
    assert desk.states == {pairs[0].id: "accepted"}


def test_a_task_that_someone_is_working_on_stays(desk, pairs, team):
    desk.send(pairs[:2])
    task = team[0].next_task(desk.project)
    team[0].call("POST", f"/api/tasks/{task['id']}/drafts", {"result": result("context")})
    desk.send([pairs[2], pairs[0], pairs[1]])
    assert listed(team[0], desk) == ids([pairs[0], pairs[2], pairs[1]])
    team[0].answer(task)
    assert (desk.pull(), desk.states) == (1, {pairs[0].id: "accepted"})


def test_an_answer_that_arrives_while_its_task_is_being_moved_is_kept(desk, pairs, team, monkeypatch):
    desk.send(pairs[:2])
    task, delete = team[0].next_task(desk.project), ReviewProject.delete_unanswered

    def answered_first(project, ids):
        if task["id"] in ids:
            team[0].answer(task)
        delete(project, ids)

    with monkeypatch.context() as patch:
        patch.setattr(ReviewProject, "delete_unanswered", answered_first)
        desk.send([pairs[2], *pairs[:2]])
    assert desk.states == {pairs[0].id: "accepted"}
    assert sorted(listed(team[0], desk)) == sorted(ids(pairs[:3]))


@pytest.mark.parametrize("step", ["upload", "append", "delete_unanswered"])
def test_a_kill_after_any_call_leaves_no_duplicates(desk, pairs, owner, monkeypatch, step):
    desk.send(pairs[2:])
    call = getattr(ReviewProject, step)

    def killed(*arguments):
        call(*arguments)
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(ReviewProject, step, killed)
        with pytest.raises(SystemExit):
            desk.send(pairs)
    desk.send()
    assert listed(owner, desk) == ids(pairs)


def test_senders_at_the_same_time_make_one_project_and_no_duplicates(desk, pairs, owner):
    enqueue(desk.workspace, pairs)
    with ThreadPoolExecutor() as threads:
        assert sorted(threads.map(lambda _: desk.send(), range(3))) == [0, 0, 6]
    assert listed(owner, desk) == ids(pairs)


def test_a_moved_workspace_keeps_its_project_and_a_copy_gets_its_own(new_desk, pairs, owner):
    first, moved, copy = map(new_desk, ("first", "moved", "copy"))
    first.send(pairs[:2])
    project = first.project
    owner.call("PATCH", f"/api/projects/{project}", {"title": "Renamed by hand"})
    shutil.move(first.workspace.root, moved.workspace.root)
    assert (moved.send(), moved.project) == (0, project)

    shutil.copytree(moved.workspace.root, copy.workspace.root)
    assert copy.send(pairs[1:3]) == 2
    owner.work_through(copy.project)
    assert (moved.pull(), copy.pull()) == (0, 2)
    assert listed(owner, moved) == ids(pairs[:2])


def test_an_unreadable_photo_costs_only_its_own_pair(desk, pairs, owner, capsys):
    Path(pairs[0].photo.path).write_bytes(b"no photo")
    assert desk.send(pairs[:3]) == 2
    before = owner.tasks(desk.project)
    assert (desk.send(), owner.tasks(desk.project)) == (0, before)
    assert capsys.readouterr().err.count("was not sent") == 1


def test_a_seeded_share_goes_to_a_second_reviewer(new_desk, tmp_path, team):
    pairs = [made_pair(tmp_path, 0, f"I want drink {n}") for n in range(10)]
    desk, twin = new_desk("one"), new_desk("two")
    for each in desk, twin:
        each.config = each.config.model_copy(update={"second_opinion": 0.4})
        each.send(pairs)
    assert team[0].work_through(desk.project) == ids(pairs)
    desk.pull()
    assert set(desk.states.values()) == {"accepted"}

    seconds = team[1].work_through(desk.project)
    assert 0 < len(seconds) < 10
    assert seconds == [task["data"]["pair"] for task in team[0].tasks(twin.project) if task["overlap"] == 2]
    desk.pull()
    assert team[2].next_task(desk.project) is None
    assert desk.reviews.agreement.pairs == desk.reviews.agreement.agreed == len(seconds)


def test_second_opinions_beyond_the_open_ones_follow_in_turn(desk, pairs, team, monkeypatch):
    monkeypatch.setattr(sending, "OPEN_SECOND_OPINIONS", 2)
    desk.config = desk.config.model_copy(update={"second_opinion": 1})
    desk.send(pairs[:5])
    team[0].work_through(desk.project)
    for expected in pairs[:2], pairs[2:4], pairs[4:5], []:
        desk.pull()
        assert team[1].work_through(desk.project) == ids(expected)


def test_a_personal_access_token_works(desk, pairs, team, monkeypatch):
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", team[2].call("POST", "/api/token/", {})["token"])
    assert desk.send(pairs[:1]) == 1
    team[0].work_through(desk.project)
    assert desk.pull() == 1


@pytest.mark.parametrize(
    ("token", "says"), [("0" * 40, "refuses the token"), ("", "Set LABEL_STUDIO_API_KEY")]
)
def test_a_bad_token_is_named_and_not_shown(desk, pairs, monkeypatch, token, says):
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
    for call in desk.pull, lambda: desk.send(pairs):
        with pytest.raises(OcsodError, match=says) as caught:
            call()
        assert "0" * 40 not in str(caught.value)


def test_a_server_that_is_down_silent_or_something_else_is_an_error(desk, endpoint, monkeypatch):
    monkeypatch.setattr("ocsod.curation.project._FIRST_PATIENCE", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        for url, says in [
            (f"http://127.0.0.1:{free_port()}", "Cannot reach"),
            (f"http://127.0.0.1:{silent.getsockname()[1]}", "Cannot reach"),
            (endpoint.url, "answered 404"),
        ]:
            desk.config = ReviewConfig(url=url)
            with pytest.raises(OcsodError, match=says):
                desk.pull()


def test_with_no_server_nothing_is_imported_or_written(tmp_path):
    script = """
import pathlib, sys
from ocsod.curation.decisions import load_reviews
from ocsod.curation.exchange import ReviewConfig
from ocsod.curation.exchange import Workspace
from ocsod.curation.exchange import pull_answers
from ocsod.curation.exchange import send_queue
here = Workspace(pathlib.Path(sys.argv[1]))
assert pull_answers(here, ReviewConfig()) is send_queue(here, ReviewConfig(), print) is None
assert load_reviews(here).decisions == {} and "label_studio_sdk" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert list(tmp_path.iterdir()) == []
