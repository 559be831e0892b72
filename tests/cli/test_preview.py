"""The preview, the dry run after it, and the commands that look at an unfinished build."""

import asyncio
import base64
import json
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from aiohttp import web
from typer.testing import CliRunner

from ocsod.cli.main import app
from ocsod.schemas.errors import OcsodError
from tests.support.command import ocsod
from tests.support.datasets import BOX, photo, save
from tests.support.endpoint import Script, boxes_in, word
from tests.support.labelstudio import chromium
from tests.support.project import scenes

HOSTILE = "<script>alert(1)</script>"


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def total(printed):
    return [int(each.replace(",", "")) for each in re.search(r"\ball +([\d, ]+)", printed)[1].split()]


class Mixed(Script):
    """Its reader misses each dog, and each target gets one text that the rules refuse."""

    def texts(self, call, count):
        first, *others = super().texts(call, count)
        return [f"{first[:-1]} {HOSTILE}", *others[:-1], f"I want the block {word(call.signature)}"]

    def boxes(self, call, text):
        return [call.placed(box) for box in boxes_in(text) if box[0] < 300]


@pytest.fixture
def mixed(project, endpoint, monkeypatch):
    endpoint.script = Mixed()
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("COLUMNS", "200")
    project.tables["writer"]["prices"] = [100, 1000]
    return project.add_lvis(scenes(12))


def test_a_preview_shows_what_the_models_saw_and_the_build_pays_for_none_of_it_again(mixed, endpoint):
    printed = run("preview", "--photos", 4)
    calls = endpoint.take()
    assert sum(call.kind == "categorize" for call in calls) == 4
    assert {call.kind for call in calls} >= {"generate", "read", "verify"}
    assert not any(", " in text for call in calls if call.kind in ("read", "verify") for text in call.listed)
    workspace = mixed.workspace
    assert not any(path.exists() for path in (workspace.release, workspace.splits, workspace.scenes))
    page = workspace.preview.read_text()
    assert all(base64.b64encode(call.jpeg).decode() in page for call in calls)
    for words in "found blind", "did not find the target", "Verifier (valid)", "names object", "&lt;script":
        assert words in page
    assert HOSTILE not in page
    assert "about 12 photos" in printed
    assert re.search(r"Time: about \d+ seconds.*\nCost: about \d", printed)

    run("preview", "--photos", 4)
    dry = total(run("build", "--dry-run"))
    assert not endpoint.calls
    assert dry[0] == pytest.approx(total(printed)[0] - len(calls), abs=2)

    mixed.build()
    rest = endpoint.take()
    assert {call.identity for call in calls}.isdisjoint(call.identity for call in rest)
    assert dry == pytest.approx([len(rest), 100 * len(rest), 10 * len(rest)], rel=0.15)
    with endpoint.down():
        assert "needs no call" in run("build", "--dry-run")


@pytest.mark.slow
def test_the_page_fits_a_phone_loads_nothing_and_enlarges_a_picture(mixed):
    run("preview", "--photos", 2)
    with chromium() as browser:
        page, events = browser.new_page(viewport={"width": 390, "height": 800}), []
        for event in "dialog", "pageerror", "request":
            page.on(event, lambda each: events.append(each))
        page.goto(mixed.workspace.preview.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert HOSTILE in page.inner_text("body")
        page.locator(".pair .zoom").first.click()
        assert page.locator("dialog[open] use").bounding_box()["width"] > 300
        assert len(events) == 1, "the page itself is the only request"


def test_a_second_config_stands_beside_the_first(mixed, endpoint):
    (mixed.folder / "cooler.toml").write_text("[verifier.sampling]\ntemperature = 0.1\n")
    run("preview", "--photos", 2, "--compare", "cooler.toml")
    verified = [call.body["temperature"] for call in endpoint.calls if call.kind == "verify"]
    assert verified.count(0.1) == verified.count(0.6) > 0
    assert sum(call.kind == "categorize" for call in endpoint.calls) == 2
    page = mixed.workspace.preview.read_text()
    assert "verifier.sampling.temperature = 0.6" in page
    assert "verifier.sampling.temperature = 0.1" in page
    (mixed.folder / "filter.toml").write_text("[filter]\nmin_area = 0.1\n")
    with pytest.raises(OcsodError, match="sets filter, but both sides"):
        run("preview", "--compare", "filter.toml")
    with pytest.raises(OcsodError, match="nothing to compare"):
        run("preview", "--compare", "ocsod.toml")


def test_a_preview_needs_no_prefect_and_says_why_no_photo_passes(mixed):
    assert (
        "prefect"
        not in ocsod("preview", "--photos", 1, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    )
    mixed.tables["filter"] = {"min_area": 0.5}
    mixed.save()
    with pytest.raises(OcsodError, match=r"None of the first 12 photos has a target \(too_small"):
        run("preview")


def test_listing_the_objects_of_bare_photos_is_previewed_and_capped_too(project, endpoint, monkeypatch):
    monkeypatch.chdir(project.folder)
    for seed in range(6):
        save(photo(seed, [BOX]), project.folder / f"own/{seed}.jpg")
    project.add("photos", project.folder / "own", labeller="opencv")
    assert re.search(r"list objects +6 ", run("preview", "--photos", 2))
    assert sum(call.kind == "list_objects" for call in endpoint.take()) == 2
    summary = project.build(max_tokens=0, include_unreviewed=True, annotation={"blind_check": False})
    assert not endpoint.calls
    assert [row.count for row in summary.funnel if (row.stage, row.state) == ("list_objects", "pending")] == [
        4
    ]
    project.build(include_unreviewed=True)
    assert "needs no call" in run("build", "--dry-run")


class Stalls(Script):
    """It holds the last photo's first call, and refuses it for good when it is released."""

    def __init__(self):
        self.photos, self.released = 0, threading.Event()

    async def reply(self, call):
        self.photos += call.kind == "categorize"
        if call.kind == "categorize" and self.photos == 12:
            await asyncio.to_thread(self.released.wait)
            return web.json_response({"error": {"message": "No credit."}}, status=402)
        return await super().reply(call)


def test_a_running_a_stopped_and_an_unverified_build_can_be_looked_at(mixed, endpoint):
    def status():
        return json.loads(ocsod("status", "--json").stdout)

    endpoint.script = script = Stalls()
    with ThreadPoolExecutor(1) as thread:
        building = thread.submit(mixed.build)
        try:
            journal = mixed.workspace.journal
            while not (building.done() or (journal.exists() and journal.read_bytes().count(b"\n") == 11)):
                script.released.wait(0.05)
            running = status()
        finally:
            script.released.set()
        with pytest.raises(OcsodError):
            building.result()
    assert (running["finished"], running["running"], running["photos_pending"]) == (False, True, 1)
    assert running["pairs_awaiting_verification"] > running["pairs_accepted"] == 0

    assert "at 11 of 12 in the stage 'Writing a sample'. The same command resumes it" in run("status")
    assert json.loads(run("status", "--json"))["running"] is False
    pair = run("status", "--reason", "written").split()[1]
    assert "awaiting verification at generate" in run("explain", pair)
    assert run("report").strip().endswith("private-report.html")
    assert "I want to" in (mixed.workspace.root / "private-report.html").read_text()

    endpoint.script = Script()
    mixed.build(until="generate")
    assert json.loads(run("status", "--json"))["photos_pending"] == 0
    assert run("report").strip().endswith("private-report.html")
    assert not mixed.workspace.release.exists()
