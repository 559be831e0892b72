"""Other weights never get the stored replies of earlier ones, and the same weights always do."""

import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest
from aiohttp import web
from pydantic import BaseModel

from ocsod.core.configuration import load_config
from ocsod.prompts import Prompt
from ocsod.schemas.config.models import Sampling
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.release import public_name
from ocsod.vlm.roles import open_models
from tests.support.endpoint import Endpoint, Script
from tests.support.project import Project, scenes
from tests.support.prompting import Blank

KEY_OF_FORMAT_1 = "3c65dd2597e2ed4dbb89a5a08262ecff"
"""Commit 60e73a4 stored the reply to `ask` under this key."""


class Server(Endpoint):
    """Shows a `root`, as vLLM does."""

    root = "/models/first"

    async def _models(self, request):
        return web.json_response({"data": [{"id": name, "root": self.root} for name in self.models]})


class Counting(Script):
    count = 0

    async def reply(self, call):
        self.count += 1
        return {"number": self.count}


class Number(BaseModel):
    number: int


@pytest.fixture
def server():
    with Server(Counting()) as running:
        yield running


@pytest.fixture
def ask(server, tmp_path):
    """Asks one question in a new run, and returns the number of the call that answered it."""

    async def run(role, settings):
        table = {"name": server.models[0], "endpoints": [server.url], "patience": 0} | settings
        config = load_config(None, {"workspace": tmp_path, "writer": table, "verifier": table})
        async with open_models(config) as models:
            prompt = Prompt(role, "", "Count.", role, {"type": "object"})
            return (await getattr(models, role).ask(prompt, Blank(), Number, Sampling())).number

    return lambda role="writer", **settings: asyncio.run(run(role, settings))


def write_model(folder, weights):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text("{}")
    (folder / "model.safetensors").write_text(weights)
    return str(folder)


def test_each_root_has_its_own_replies_and_a_server_that_is_down_has_its_last(server, ask, capsys):
    assert (ask(), ask()) == (1, 1)
    for root, number in ("/models/second", 2), ("/models/first", 1), ("/models/second", 2), (None, 2):
        server.root = root
        assert ask() == number
        with server.down():
            assert ask() == number
    (notice,) = (line for line in capsys.readouterr().err.splitlines() if line.startswith("The writer"))
    assert notice.endswith('same_roots to ["/models/first", "/models/second"].')


def test_same_roots_brings_back_the_replies_of_a_model_that_only_moved(server, ask):
    assert ask() == 1
    server.root = "/mnt/first"
    assert (ask(), ask(same_roots=["/models/first", "/mnt/first"])) == (2, 1)


def test_each_revision_has_its_own_replies(ask):
    revisions = None, "v2", "main", "v2"
    assert [ask(options={"revision": each} if each else {}) for each in revisions] == [1, 2, 1, 2]


@pytest.mark.parametrize("named_by", ["name", "root"])
def test_a_folder_is_known_by_its_files_even_after_it_is_copied_or_unmounted(server, ask, tmp_path, named_by):
    folder = tmp_path / "tuned"
    server.root = write_model(folder, "first")
    server.models = (server.root if named_by == "name" else "alias",)
    assert ask() == 1
    write_model(folder, "second")
    assert ask() == 2
    shutil.rmtree(folder)
    with server.down():
        assert ask() == 2
    server.root = write_model(tmp_path / "copy", "first")
    assert ask() == 1


def test_a_retrained_folder_is_not_answered_from_the_store_in_another_back_end(server, ask, tmp_path):
    server.root = write_model(tmp_path / "tuned", "first")
    server.models = (server.root,)
    assert (ask(), ask(backend="embedded")) == (1, 1)
    write_model(tmp_path / "tuned", "second")
    with pytest.raises(OcsodError, match="Cannot load"):
        ask(backend="embedded")


def test_replicas_with_other_weights_are_refused(server, ask):
    with Server(server.script) as other:
        other.root = "/models/second"
        with pytest.raises(OcsodError, match=r"loads scripted from .* same_roots"):
            ask(endpoints=[server.url, other.url])
        assert ask(endpoints=[server.url, other.url], same_roots=[server.root, other.root]) == 1


def test_a_server_that_comes_back_with_other_weights_gets_no_call(server, tmp_path):
    async def run():
        table = {"name": "scripted", "endpoints": [server.url], "patience": 2, "backoff": 0.01}
        config = load_config(None, {"workspace": tmp_path, "writer": table, "verifier": table})
        async with open_models(config) as models:
            with server.down():
                prompt = Prompt("count", "", "Count.", "", {"type": "object"})
                call = asyncio.create_task(models.writer.ask(prompt, Blank(), Number, Sampling()))
                await asyncio.sleep(0.3)
                server.root = "/models/second"
            await call

    with pytest.raises(OcsodError, match="loads scripted from '/models/second'"):
        asyncio.run(run())
    assert server.calls == []


def test_a_reply_of_format_1_belongs_to_the_first_weights_that_are_seen(server, ask, tmp_path):
    with closing(sqlite3.connect(tmp_path / "replies.sqlite")) as database:
        database.executescript(
            "CREATE TABLE replies (key, model, prompt, photo, at, prompt_tokens, completion_tokens, text, "
            "thinking); "
            "CREATE TABLE failures (key, model, prompt, photo, at, reason, detail, text, thinking); "
            f"INSERT INTO replies VALUES ('{KEY_OF_FORMAT_1}', 'scripted', '', '', '', 1, 1, "
            """'{"number": 99}', ''); PRAGMA user_version = 1"""
        )
    with server.down():
        assert ask() == 99
    assert ask() == 99
    server.root = "/models/second"
    assert ask() == 1


def test_a_build_with_another_verifier_under_one_name_verifies_and_proves_again(tmp_path):
    with Server() as writer, Server() as verifier:
        project = Project(tmp_path, writer)
        project.tables["verifier"]["endpoints"] = [verifier.url]
        project.add_lvis(scenes(5)).build()
        writer.take()
        first = verifier.take()
        verifier.root = "/models/second"
        with closing(sqlite3.connect(project.workspace.replies)) as onlooker:
            onlooker.execute("SELECT count(*) FROM replies").fetchall()
            summary = project.build()
        assert (len(writer.take()), len(verifier.take())) == (0, len(first))
        assert first
    assert project.build().released == summary.released


@pytest.mark.parametrize(
    ("name", "public"),
    [
        ("Qwen/Qwen3-VL-8B-Instruct", "Qwen/Qwen3-VL-8B-Instruct"),
        ("qwen3-vl:8b", "qwen3-vl:8b"),
        ("/home/me/runs/tuned/", "tuned"),
        ("~/tuned", "tuned"),
        ("./tuned", "tuned"),
        ("runs/secret project/tuned", "tuned"),
        ("C:\\Users\\me\\tuned", "tuned"),
        ("s3://bucket/me/tuned", "tuned"),
        (".", "local model"),
        (
            "/home/me/.cache/hub/models--Qwen--Qwen3-VL-8B-Instruct/snapshots/0c35",
            "Qwen/Qwen3-VL-8B-Instruct",
        ),
    ],
)
def test_a_public_name_holds_no_path(name, public):
    assert public_name(name) == public
