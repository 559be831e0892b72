"""People at work on a real Label Studio server, through its API or in Chromium, and pairs for them."""

import re
import shutil
import signal
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from ocsod.core.images.files import probe_photo
from ocsod.curation import brush
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Origin, Pair, Target, pair_id
from ocsod.tasks.ledger import new_ledger
from tests.support import datasets
from tests.support.command import OCSOD, free_port

PASSWORD = "a long enough password"


def made_pair(folder, seed, text="I want a drink", mode="intent", box=datasets.BOX):
    """Pairs of one seed share their photo and target."""
    path = folder / f"{seed}.jpg"
    if not path.exists():
        datasets.save(datasets.photo(seed, [box]), path)
    photo = probe_photo(path)
    target = Target(f"t{seed}", "object", "mug", Mask.from_bitmap(datasets.bitmap(box)), Origin("s", "1", ""))
    id = pair_id(photo, target, mode, text)
    return Pair(
        id, photo, "test", target, mode, text, "the mug", "", "w", (), "uncertain", "v", "Hard to say."
    )


def enqueue(workspace, pairs, why="uncertain"):
    """Leave the ledger as a build would that queued these."""
    with new_ledger(workspace) as ledger:
        for pair in pairs:
            ledger.add_pair(pair, None)
        ledger.enqueue((pair.id, why) for pair in pairs)
        ledger.set_note("review_config", {"second_opinion": 0})


def result(verdict="accept", text=None, mask=None, shown=None):
    """An annotation's fields."""
    fields = {
        ("verdict", "choices"): verdict and {"choices": [verdict]},
        ("text", "textarea"): text is not None and {"text": [text]},
        ("pair", "textarea"): shown and {"text": [shown]},
        ("mask", "brushlabels"): mask and {"rle": list(brush.layer(mask)), "brushlabels": ["Mask"]},
    }
    return [
        {"from_name": name, "to_name": "photo", "type": kind, "value": value}
        for (name, kind), value in fields.items()
        if value
    ]


def sign_up(url, email):
    """Fill in the form at `url`. Returns the response and the client that holds the session."""
    http = httpx.Client(base_url=httpx.URL(url).copy_with(path="/", query=None), timeout=60, trust_env=False)
    form = {"email": email, "password": PASSWORD}
    if token := re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', http.get(url).text):
        form["csrfmiddlewaretoken"] = token[1]
    return http.post(url, data=form), http


class Reviewer:
    """Makes the calls that the review screen makes."""

    def __init__(self, http):
        self.http = http
        self.email = self.call("GET", "/api/current-user/whoami")["email"]

    def call(self, method, path, body=None):
        response = self.http.request(method, path, json=body).raise_for_status()
        return response.json() if response.content else None

    def next_task(self, project):
        """What the server offers this person next, or None."""
        response = self.http.post(f"/api/dm/actions?id=next_task&project={project}", json={})
        return None if response.status_code == 404 else response.raise_for_status().json()

    def tasks(self, project):
        return self.call("GET", f"/api/tasks/?project={project}&page_size=1000")["tasks"]

    def answer(self, task, *fields, **named):
        return self.call(
            "POST", f"/api/tasks/{task['id']}/annotations/", {"result": result(*fields, **named)}
        )

    def work_through(self, project, *fields, **named):
        """Give one answer to all that is offered. Returns the pairs' ids in the order met."""
        met = []
        while task := self.next_task(project):
            self.answer(task, *fields, **named)
            met.append(task["data"]["pair"])
        return met


@contextmanager
def ocsod_review(*arguments, **options):
    """Runs the command, and stops it as Ctrl+C does. `.printed` holds its lines by their first word."""
    command = [OCSOD, "review", *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    ) as run:
        try:
            run.printed = {}
            while "Invite" not in run.printed:
                line = run.stdout.readline()
                assert line, run.stderr.read()
                name, value = line.split()
                run.printed[name.rstrip(":")] = value
            yield run
        finally:
            run.send_signal(signal.SIGINT)
            run.log = run.communicate(timeout=60)[1]
    assert "Traceback" not in run.log, run.log


def own_review(workspace, *arguments, **options):
    return ocsod_review("--workspace", workspace.root, "--port", free_port(), *arguments, **options)


@contextmanager
def logged_in_page(url, email, password):
    """Chromium, which may reach this one server alone. `page.refused` lists what else it asked for."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs `chromium` on PATH")
    origin = str(httpx.URL(url).copy_with(path="/", query=None))
    with sync_playwright() as playwright:
        resolver = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[resolver])
        page = browser.new_page(viewport={"width": 1440, "height": 850})
        page.set_default_timeout(60_000)
        page.refused = []

        def refuse(route):
            page.refused.append(route.request.url)
            route.abort()

        page.route(lambda asked: "/heidi-tips" in asked or not asked.startswith(origin), refuse)
        page.goto(url)
        page.fill("#email", email)
        page.fill("#password", password)
        page.keyboard.press("Enter")
        yield page
        browser.close()
