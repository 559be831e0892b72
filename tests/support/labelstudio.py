"""People at work on a real Label Studio server, through its API or in Chromium, and pairs for them."""

import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
from label_studio_sdk.converter.brush import mask2rle

from ocsod.core.images.files import probe_photo
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Origin, Outcome, Pair, Target, pair_id
from ocsod.tasks.ledger import new_ledger
from tests.support import datasets
from tests.support.command import OCSOD, free_port

PASSWORD = "a long enough password"


def made_pair(folder, seed, text=None, mode="intent", box=datasets.BOX):
    """Pairs of one seed share their photo, and those with the same box also share their target."""
    text = f"I want drink {seed}" if text is None else text
    path = folder / f"{seed}.jpg"
    if not path.exists():
        datasets.save(datasets.photo(seed, [box]), path)
    photo = probe_photo(path)
    target = Target(
        f"t{seed}{box}",
        "object",
        "mug",
        Mask.from_bitmap(datasets.bitmap(box, size=(photo.width, photo.height))),
        Origin("s", "1", ""),
    )
    id = pair_id(photo, target, mode, text)
    return Pair(
        id, photo, "test", target, mode, text, "the mug", "", "w", (), "uncertain", "v", "Hard to say."
    )


def enqueue(workspace, pairs, why="uncertain", others=()):
    """Leave the ledger as a build would that queued `pairs`, and accepted the `others`."""
    with new_ledger(workspace) as ledger:
        for photo in {pair.photo for pair in (*pairs, *others)}:
            ledger.add_photo(photo)
        for pair in *pairs, *others:
            ledger.add_pair(pair, None)
            ledger.add_outcomes([Outcome.of(pair, pair.photo, "accepted", "verify", "verified")])
        ledger.set_queue((pair.id, why) for pair in pairs)
        ledger.set_note("review_config", {"second_opinion": 0})


def field(name, kind, **value):
    return {"from_name": name, "to_name": "photo", "type": kind, "value": value}


def stroke(label, bitmap):
    return field("strokes", "brushlabels", brushlabels=[label], rle=mask2rle(bitmap.astype(np.uint8) * 255))


def result(screen, verdict="good", fault=None, text=None, add=None, remove=None):
    """An annotation's fields. `fault` and `text` are about the first text; `add` and `remove` are boxes."""
    fields = [
        screen and field("screen", "textarea", text=[screen]),
        verdict and field("verdict", "choices", choices=[verdict]),
        fault and field("fault1", "choices", choices=[fault]),
        text is not None and field("text1", "textarea", text=[text]),
        add and stroke("Add", datasets.bitmap(add)),
        remove and stroke("Remove", datasets.bitmap(remove)),
    ]
    return list(filter(None, fields))


def texts(pairs):
    return [pair.text for pair in pairs]


def texts_of(task):
    """What the task's text boxes hold."""
    fields = task["predictions"][0]["result"]
    return [each["value"]["text"][0] for each in fields if each["from_name"].startswith("text")]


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

    def next_task(self, project, **query):
        """What the server offers this person next, or None."""
        response = self.http.post(f"/api/dm/actions?id=next_task&project={project}", json=query)
        return None if response.status_code == 404 else response.raise_for_status().json()

    def tasks(self, project):
        return self.call("GET", f"/api/tasks/?project={project}&page_size=1000&fields=all")["tasks"]

    def offered(self, project):
        """The texts of the tasks that are not closed."""
        return [text for task in self.tasks(project) if not task["is_labeled"] for text in texts_of(task)]

    def answer(self, task, *fields, **named):
        body = {"result": result(task["data"]["screen"], *fields, **named)}
        return self.call("POST", f"/api/tasks/{task['id']}/annotations/", body)

    def edit(self, task, annotation, *fields, **named):
        body = {"result": result(task["data"]["screen"], *fields, **named)}
        self.call("PATCH", f"/api/annotations/{annotation['id']}/", body)

    def skip(self, task):
        self.call("POST", f"/api/tasks/{task['id']}/annotations/", {"result": [], "was_cancelled": True})

    def work_through(self, project, *fields, **named):
        """Give one answer to all that is offered. Returns the texts in the order met."""
        met = []
        while task := self.next_task(project):
            self.answer(task, *fields, **named)
            met += texts_of(task)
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
            run.last_words, run.log = run.communicate(timeout=60)
    assert "Traceback" not in run.log, run.log


def own_review(workspace, *arguments, **options):
    return ocsod_review("--workspace", workspace.root, "--port", free_port(), *arguments, **options)


@contextmanager
def behind_nginx(url, folder, setting=""):
    """Yield the address of an nginx on loopback that passes requests on to `url`."""
    if not (program := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        pytest.skip("needs nginx")
    folder.mkdir()
    port = free_port()
    scratch = " ".join(
        f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {scratch} {setting}
            server {{
                listen 127.0.0.1:{port};
                location / {{ proxy_pass {url}; proxy_set_header Host $http_host; }}
            }}
        }}""")
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as nginx:
        try:
            eventually(lambda: listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            nginx.terminate()


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def listening(port, host="127.0.0.1"):
    with socket.socket() as client:
        return client.connect_ex((host, port)) == 0


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        pytest.skip("needs `chromium` on PATH")
    with sync_playwright() as playwright:
        resolver = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=program, args=[resolver])
        yield browser
        browser.close()


class Browsing:
    """One person in a browser of their own, which may reach this one server alone."""

    def __init__(self, browser, url, email, password=PASSWORD):
        """`url` leads to the form for logging in or for signing up."""
        self.page = page = browser.new_page(viewport={"width": 1366, "height": 768})
        self.refused, self.dialogs = [], []
        origin = str(httpx.URL(url).copy_with(path="/", query=None))
        page.set_default_timeout(60_000)
        page.route(lambda asked: "/heidi-tips" in asked or not asked.startswith(origin), self._refuse)
        page.on("dialog", lambda dialog: self.dialogs.append(dialog))
        page.goto(url)
        page.fill("#email", email)
        page.fill("#password", password)
        page.keyboard.press("Enter")

    def _refuse(self, route):
        self.refused.append(route.request.url)
        route.abort()

    @property
    def texts(self):
        read = "boxes => boxes.filter(box => box.offsetParent).map(box => box.value)"
        return self.page.locator(".side textarea").evaluate_all(read)

    def wait_for(self, text=None):
        """Wait until a screen is ready, and has this text if one is given."""
        self.page.locator(".side textarea:visible" if text else ".side", has_text=text).first.wait_for()
        self.page.wait_for_function("document.querySelector('.photo .konvajs-content')?.offsetWidth > 1")
        self.page.wait_for_function("!document.getAnimations().some(each => each.animationName == 'appear')")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def submit(self, *keys):
        with self.page.expect_response(lambda response: "/annotations" in response.url) as saved:
            self.press(*keys, "Control+Enter")
        assert saved.value.ok

    def rewrite(self, row, text):
        self.page.locator(".side textarea:visible").nth(row).fill(text)
        self.press("Tab")

    def paint(self, start, end):
        """The points are shares of the photo's width and height."""
        box = self.page.locator(".photo .konvajs-content").bounding_box()
        corner, size = np.array([box["x"], box["y"]]), np.array([box["width"], box["height"]])
        self.page.mouse.move(*corner + size * start)
        self.page.mouse.down()
        self.page.mouse.move(*corner + size * end, steps=5)
        self.page.mouse.up()
        self.page.wait_for_function(
            "window.Htx.annotationStore.selected.highlightedNode?.isDrawing === false"
        )
        self.page.evaluate("new Promise(done => setTimeout(done, 50))")  # The editor's own timers come first.
