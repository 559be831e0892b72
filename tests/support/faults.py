"""Ways to disturb a build, and to tell whether it came to any harm."""

import asyncio
import hashlib
import os
import sqlite3
import subprocess
import threading
import time
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from aiohttp import web

from ocsod.dataset.reading import Release
from ocsod.schemas.release import PAIRS, PSEUDO_LABELS
from tests.support.command import OCSOD
from tests.support.endpoint import Script, chat


def release_of(project):
    """The card and the shards that it lists, byte for byte."""
    release = Release(project.workspace.release)
    files = [release.folder / "README.md", *release.shards(PAIRS), *release.shards(PSEUDO_LABELS)]
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in files}


def asked_again(project, calls):
    """The calls that came after their reply was stored. A seed is the start of the key, plus the try."""
    with closing(sqlite3.connect(project.workspace.replies)) as database:
        stored = {
            (int(key[:8], 16) + attempt) % 2**31: datetime.fromisoformat(at).timestamp()
            for key, at in database.execute("SELECT key, at FROM replies")
            for attempt in range(3)
        }
    # A call that was in flight when its photo changed never gets a stored reply.
    return [call for call in calls if call.at > stored.get(call.body["seed"], call.at)]


@contextmanager
def running_build(project, *flags):
    """`ocsod build`. After the block, `.log` is what it wrote to standard error."""
    project.save()
    log = project.folder / "build.log"
    with (
        log.open("w") as file,
        subprocess.Popen(
            [OCSOD, "build", *map(str, flags)], cwd=project.folder, stdout=subprocess.DEVNULL, stderr=file
        ) as process,
    ):
        try:
            yield process
            process.wait(300)
        finally:
            process.kill()
    process.log = log.read_text()
    assert "Traceback" not in process.log, process.log


def wait_for_changes(process, look, count):
    """Until what `look` gives has changed that many times, or the process has ended."""
    seen = look()
    while count and process.poll() is None:
        time.sleep(0.001)
        count -= seen != (seen := look())


def files_in(folder):
    listed = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                listed[name] = os.stat(f"{parent}/{name}").st_mtime_ns  # noqa: PTH116
    return listed


class Unsteady(Script):
    """Answers the first try of some calls in one of the ways that a sick server does."""

    def __init__(self, random):
        self.random, self.met, self.injected = random, set(), []
        self.faults = {
            "429": lambda: web.Response(status=429, headers={"Retry-After": "0"}),
            "500": lambda: web.Response(status=500, text="EngineDeadError"),
            "cut-off body": lambda: web.Response(text='{"choices": [{"message": {"cont'),
            "cut-off reply": lambda: chat('{"reasoning": "It is', "length"),
            "null": lambda: chat(None),
            "null and cut off": lambda: chat(None, "length"),
            "hang": None,
        }
        self.order = random.sample(list(self.faults), len(self.faults))

    async def reply(self, call):
        new = call.identity not in self.met
        self.met.add(call.identity)
        if not new or self.random.random() > 0.25:
            return await super().reply(call)
        self.injected.append(name := self.order[len(self.injected) % len(self.order)])
        return self.faults[name]() if self.faults[name] else await asyncio.sleep(600)


class Relay(ThreadingHTTPServer):
    """The way to a server. When it is cut, one last request gets through, but only half of its reply."""

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Relayed)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.target = httpx.Client(base_url=target, timeout=120, trust_env=False)
        self.requests, self.cut_at = 0, float("inf")

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
        self.target.close()

    @contextmanager
    def cut(self, after):
        self.cut_at = self.requests + after
        yield
        self.cut_at = float("inf")

    def handle_error(self, request, client_address):
        """A killed build hangs up in mid-request."""


class _Relayed(BaseHTTPRequestHandler):
    def relay(self):
        relay = self.server
        number, relay.requests = relay.requests, relay.requests + 1
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if number > relay.cut_at:
            return
        headers = {name: value for name, value in self.headers.items() if name != "Host"}
        reply = relay.target.request(self.command, self.path, headers=headers, content=body)
        self.send_response(reply.status_code)
        self.send_header("Content-Type", reply.headers.get("Content-Type", "application/json"))
        self.send_header("Content-Length", str(len(reply.content)))
        self.end_headers()
        self.wfile.write(
            reply.content[: len(reply.content) // 2] if number == relay.cut_at else reply.content
        )

    do_GET = do_POST = do_PATCH = relay  # noqa: N815

    def log_message(self, *arguments):
        pass
