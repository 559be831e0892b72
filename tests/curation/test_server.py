"""`ocsod review` and its own server."""

import json
import os
import signal
import socket
import stat

import httpx
import pytest
from filelock import FileLock

from ocsod.core.progress import silent
from ocsod.core.workspace import Workspace
from ocsod.curation.decisions import load_reviews
from ocsod.curation.exchange import pull_answers, send_queue
from ocsod.curation.server import install, review_folder
from ocsod.curation.server.main import without_tips
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.errors import OcsodError
from tests.support.command import ocsod
from tests.support.labelstudio import (
    Reviewer,
    enqueue,
    eventually,
    listening,
    made_pair,
    ocsod_review,
    own_review,
    sign_up,
    texts_of,
)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace = Workspace(tmp_path / "workspace")
    enqueue(workspace, [made_pair(tmp_path, 0)])
    return workspace


def test_a_review_from_start_through_a_kill_to_its_end(workspace, tmp_path):
    first, second, third = (made_pair(tmp_path, seed) for seed in range(3))
    with own_review(workspace) as run:
        port = httpx.URL(run.printed["Review"]).port
        assert not listening(port, "127.0.0.2")
        reviewer = Reviewer(sign_up(run.printed["Invite"], "first@example.org")[1])
        assert reviewer.work_through(1) == [first.text]
        eventually(lambda: first.photo.id in load_reviews(workspace).photos)

        enqueue(workspace, [second, third])
        assert send_queue(workspace, ReviewConfig(second_opinion=0), silent) in (0, 2)
        assert "already runs" in ocsod("review", check=False).stderr
        with FileLock(workspace.root / "reviews.lock"):  # No sync can come between the answer and the kill.
            reviewer.answer(reviewer.next_task(1), "bad_mask")
            run.kill()
    eventually(lambda: not listening(port))
    assert pull_answers(workspace, ReviewConfig()) == 1, "a build fetches what the last sync missed"
    assert pull_answers(workspace, ReviewConfig()) is None

    (review_folder(workspace) / "credentials.json").unlink()
    with ocsod_review("--port", port, "--host", "127.0.0.1") as again:
        assert again.printed["Review"] == run.printed["Review"]
        assert again.printed["Password"] != run.printed["Password"]
        with FileLock(workspace.root / "reviews.lock"):
            assert reviewer.work_through(1, fault="safety") == [third.text]
            again.send_signal(signal.SIGINT)
            next(line for line in again.stderr if "Fetching the last answers" in line)
            again.send_signal(signal.SIGINT)
    assert again.returncode == 0
    assert "Texts: 1 accepted, 1 rejected, 0 disputed. Masks: 1 rejected" in again.log
    assert "Screens left: 0" in again.log
    assert not listening(port)


def test_a_request_with_an_empty_filter_respects_the_locks_and_a_real_filter_holds(desk, pairs, team):
    desk.send(pairs[:3])
    link = {"ordering": [], "selectedItems": {"all": False, "included": []}, "filters": {"items": []}}
    assert [texts_of(each.next_task(desk.project, **link)) for each in team[:2]] == [
        [p.text] for p in pairs[:2]
    ]
    last = team[2].tasks(desk.project)[-1]["id"]
    assert team[0].next_task(desk.project, selectedItems={"all": False, "included": [last]})["id"] == last


def test_only_the_invited_get_in_and_no_file_gets_out(label_studio, team):
    for address in "/user/signup/", "/user/signup/?token=guess":
        assert sign_up(label_studio.url + address, "stranger@example.org")[0].status_code == 403
    assert httpx.get(f"{label_studio.url}/api/projects", trust_env=False).status_code == 401
    assert team[0].http.get("/data/local-files/?d=credentials.json").status_code == 403

    folder = label_studio.log.parent
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert stat.S_IMODE((folder / "credentials.json").stat().st_mode) == 0o600
    for secret in label_studio.credentials.password, label_studio.credentials.token, "guess":
        assert secret not in label_studio.log.read_text()
        assert secret not in json.dumps(list(map(str, label_studio.process.args)))


def test_the_request_that_would_fetch_tips_from_the_internet_never_reaches_label_studio():
    reached = []
    guarded = without_tips(lambda request, start: reached.append(request["PATH_INFO"]))
    for path in "/heidi-tips", "/heidi-tips/", "/projects":
        guarded({"PATH_INFO": path}, lambda *_: None)
    assert reached == ["/projects"]


def test_a_busy_port_is_an_error(workspace):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        failed = ocsod("review", "--port", busy.getsockname()[1], check=False)
    assert failed.returncode == 1
    assert "already in use. Choose another --port" in failed.stderr


def test_the_teams_server_is_used_and_its_token_is_not_kept(workspace, tmp_path, label_studio):
    (tmp_path / "ocsod.toml").write_text(f'[review]\nurl = "{label_studio.url}/"')
    token = label_studio.credentials.token
    with ocsod_review(env=os.environ | {"LABEL_STUDIO_API_KEY": token}) as run:
        assert run.printed["Review"].startswith(f"{label_studio.url}/projects/")
        assert run.printed["Review"].endswith("/data"), (
            "a link straight into its queue would ignore the locks"
        )
    assert "Sent 1 new" in run.log
    assert not any(token.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert "own server" in ocsod("review", "--host", "127.0.0.1", check=False).stderr


def test_an_install_that_broke_off_is_done_again(tmp_path, monkeypatch):
    monkeypatch.setattr(install, "user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "empty"))
    for _ in range(2):
        with pytest.raises(OcsodError, match="Cannot install Label Studio"):
            install.installed()
        assert list(tmp_path.glob("label-studio-*/pyvenv.cfg"))
