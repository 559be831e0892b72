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

from ocsod.curation import agenda, sending
from ocsod.curation.project import ReviewProject
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Outcome
from ocsod.tasks.ledger import new_ledger
from ocsod.tasks.release.status import LITTLE_GAZE
from tests.support import datasets
from tests.support.command import free_port
from tests.support.labelstudio import behind_nginx, enqueue, made_pair, result, texts, texts_of


def listed(owner, desk):
    return owner.offered(desk.project)


def test_sending_twice_changes_nothing(desk, pairs, owner):
    assert desk.send(pairs) == 6
    before = owner.tasks(desk.project)
    assert desk.send() == 0
    assert owner.tasks(desk.project) == before
    assert listed(owner, desk) == texts(pairs)


def test_a_queue_of_several_batches_keeps_its_order(desk, pairs, owner, monkeypatch):
    for name in (
        "ocsod.curation.sending.PAGE",
        "ocsod.curation.project.PAGE",
        "ocsod.curation.project._MAX_FILES",
    ):
        monkeypatch.setattr(name, 2)
    assert desk.send(pairs[:5]) == 5
    queue = [*pairs[:3], pairs[5], pairs[4]]
    assert desk.send(queue) == 1
    assert owner.work_through(desk.project) == texts(queue)
    assert desk.pull() == 5


def test_the_server_has_its_own_copy_of_the_outlined_photo(desk, pairs, team):
    desk.send(pairs[:1])
    Path(pairs[0].photo.path).unlink()
    address = team[0].next_task(desk.project)["data"]["photo"]
    pixels = np.asarray(Image.open(io.BytesIO(team[0].http.get(address).content)), int)
    assert pixels.shape == (96, 128, 3)
    assert (pixels[14:20, 60, 0] - pixels[14:20, 60, 1]).max() > 100
    assert httpx.get(desk.config.url + address, trust_env=False).status_code == 401


def test_a_target_has_one_screen_with_all_its_texts_and_a_close_up_if_it_is_small(desk, tmp_path, owner):
    large = [made_pair(tmp_path, 0, f"I want drink {number}") for number in range(5)]
    small = made_pair(tmp_path, 0, "I want to read", box=(5, 5, 12, 12))
    assert desk.send([small, *large]) == 3
    tasks = owner.tasks(desk.project)
    assert list(map(texts_of, tasks)) == [[small.text], texts(large[:4]), texts(large[4:])]
    assert [bool(task["data"]["close_up"]) for task in tasks] == [True, False, False]
    assert tasks[0]["data"]["place"] == "Target 1 of 3 in this photo. Screens left: about 3."


def test_an_audited_screen_shows_no_models_opinion(new_desk, pairs, owner):
    shown = {}
    for why, verdict in ("audit", "valid"), ("audit", "invalid"), ("test", "valid"), ("audit", "uncertain"):
        desk = new_desk(why + verdict)
        desk.send([replace(pairs[0], verdict=verdict)], why=why)
        (task,) = owner.tasks(desk.project)
        shown[why, verdict] = task["data"] | {"photo": ""}, task["meta"], task["predictions"][0]["result"]
    assert all(each == shown["test", "valid"] for each in shown.values())
    assert "Hard to say" not in str(shown)


def test_a_doubt_comes_with_its_reason(desk, tmp_path, owner):
    doubted, unsure = pairs = [made_pair(tmp_path, seed, "", "free_viewing") for seed in range(2)]
    with new_ledger(desk.workspace) as ledger:
        for pair in pairs:
            ledger.add_pair(pair, None)
        ledger.set_queue((pair.id, "uncertain") for pair in pairs)
        ledger.add_outcomes(
            [Outcome.of(doubted, doubted.photo, "awaiting_review", "verify", LITTLE_GAZE, "3%")]
        )
    desk.send()
    notes = [task["data"]["note1"] for task in owner.tasks(desk.project)]
    assert notes == ["3%", f"The verifier is unsure: {unsure.verifier_reasoning}"]


def test_a_later_builds_doubts_come_first_and_what_left_the_queue_goes(desk, pairs, team):
    desk.send(pairs[:4])
    team[0].answer(team[0].next_task(desk.project))
    queue = [pairs[5], pairs[4], pairs[1], pairs[3]]
    assert desk.send(queue) == 2
    assert team[1].work_through(desk.project) == texts(queue)
    assert desk.states == {pairs[0].text: "accepted"}


def test_a_task_that_someone_is_working_on_stays(desk, pairs, team):
    desk.send(pairs[:2])
    task = team[0].next_task(desk.project)
    team[0].call("POST", f"/api/tasks/{task['id']}/drafts", {"result": result(task["data"]["screen"])})
    desk.send([pairs[2], pairs[0], pairs[1]])
    assert listed(team[0], desk) == texts([pairs[0], pairs[2], pairs[1]])
    team[0].answer(task)
    assert (desk.pull(), desk.states) == (1, {pairs[0].text: "accepted"})


@pytest.mark.parametrize("queue", [[2, 0, 1], [1, 2]], ids=["moved back", "left the queue"])
def test_an_answer_to_a_task_that_was_open_during_a_build_counts(desk, pairs, team, queue):
    desk.send(pairs[:2])
    task = team[0].next_task(desk.project)
    desk.send([pairs[number] for number in queue])
    team[0].answer(task)
    assert (desk.send(), desk.states) == (0, {pairs[0].text: "accepted"})
    assert team[1].work_through(desk.project) == [pairs[number].text for number in queue if number]


def test_tasks_that_cannot_be_open_are_deleted_and_closed_ones_after_a_day(desk, pairs, owner, monkeypatch):
    monkeypatch.setattr(sending, "MAY_BE_OPEN", 2)
    desk.send(pairs)
    desk.send(pairs[5:])
    assert (len(owner.tasks(desk.project)), listed(owner, desk)) == (3, texts(pairs[5:]))
    monkeypatch.setattr(sending, "KEEP_CLOSED_SECONDS", 0)
    desk.send()
    assert len(owner.tasks(desk.project)) == 1


def test_an_answer_that_arrives_while_its_task_is_being_deleted_is_kept(desk, pairs, team, monkeypatch):
    monkeypatch.setattr(sending, "MAY_BE_OPEN", 0)
    desk.send(pairs[:2])
    task, delete = team[0].next_task(desk.project), ReviewProject.delete_unanswered

    def answered_first(project, ids):
        if task["id"] in ids:
            team[0].answer(task)
        delete(project, ids)

    with monkeypatch.context() as patch:
        patch.setattr(ReviewProject, "delete_unanswered", answered_first)
        desk.send([pairs[2], *pairs[:2]])
    assert desk.states == {pairs[0].text: "accepted"}
    desk.send()
    assert listed(team[0], desk) == texts([pairs[2], pairs[1]])


@pytest.mark.parametrize("step", ["upload", "append", "set_overlap"])
def test_a_kill_after_any_call_leaves_no_duplicates(desk, pairs, owner, monkeypatch, step):
    desk.send(pairs[2:])
    call = getattr(ReviewProject, step)

    def killed(*arguments):
        next(call(*arguments) or iter(()), None)
        raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr(ReviewProject, step, killed)
        with pytest.raises(SystemExit):
            desk.send(pairs)
    desk.send()
    assert listed(owner, desk) == texts(pairs)


def test_senders_at_the_same_time_make_one_project_and_no_duplicates(desk, pairs, owner):
    enqueue(desk.workspace, pairs)
    with ThreadPoolExecutor() as threads:
        assert sorted(threads.map(lambda _: desk.send(), range(3))) == [0, 0, 6]
    assert listed(owner, desk) == texts(pairs)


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
    assert listed(owner, moved) == texts(pairs[:2])


def test_an_unreadable_photo_costs_only_its_own_pair(desk, pairs, owner, capsys):
    Path(pairs[0].photo.path).write_bytes(b"no photo")
    assert desk.send(pairs[:3]) == 2
    before = owner.tasks(desk.project)
    assert (desk.send(), owner.tasks(desk.project)) == (0, before)
    assert capsys.readouterr().err.count("was not sent") == 1


def test_a_seeded_share_goes_to_a_second_reviewer(new_desk, pairs, team):
    seconds = []
    for desk in new_desk("one"), new_desk("two"):
        desk.ask_twice(0.5)
        desk.send(pairs)
        assert team[0].work_through(desk.project) == texts(pairs)
        desk.send()
        assert set(desk.states.values()) == {"accepted"}
        seconds.append(team[1].work_through(desk.project))
    assert seconds[0] == seconds[1]
    assert 0 < len(seconds[0]) < len(pairs)
    desk.send()
    assert team[2].next_task(desk.project) is None
    assert desk.reviews.agreement.pairs == desk.reviews.agreement.agreed == len(seconds[0])


def test_second_opinions_beyond_the_open_ones_follow_in_turn(desk, pairs, team, monkeypatch):
    monkeypatch.setattr(agenda, "OPEN_SECOND_OPINIONS", 2)
    desk.ask_twice()
    desk.send(pairs[:5])
    team[0].work_through(desk.project)
    for expected in pairs[:2], pairs[2:4], pairs[4:5], []:
        desk.send()
        assert team[1].work_through(desk.project) == texts(expected)


def test_a_teams_server_behind_nginx_with_its_default_limit(desk, tmp_path, team, label_studio):
    """The photos are noise, so that one alone is over the limit at the usual quality."""
    size, random = (1280, 1280), np.random.default_rng(0)
    for seed in range(3):
        datasets.save(
            Image.fromarray(random.integers(0, 2, (*size, 3), np.uint8) * 255), tmp_path / f"{seed}.jpg"
        )
    pairs = [made_pair(tmp_path, seed) for seed in range(3)]
    with behind_nginx(label_studio.url, tmp_path / "nginx") as url:
        assert httpx.post(url, content=bytes((1 << 20) + 1), trust_env=False).status_code == 413
        desk.config = ReviewConfig(url=url, second_opinion=0)
        assert desk.send(pairs) == 3
        assert team[0].work_through(desk.project) == texts(pairs)
        assert desk.pull() == 3
    with behind_nginx(label_studio.url, tmp_path / "strict", "client_max_body_size 100k;") as url:
        desk.config = ReviewConfig(url=url)
        with pytest.raises(OcsodError, match="client_max_body_size"):
            desk.send([made_pair(tmp_path, 0, box=(1, 1, 500, 500))])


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
    monkeypatch.setattr("ocsod.curation.project._FIRST_TIMEOUT", 0.3)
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
assert load_reviews(here).photos == {} and "label_studio_sdk" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    assert list(tmp_path.iterdir()) == []
