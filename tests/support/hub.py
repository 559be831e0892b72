"""As much of the Hugging Face Hub as an upload needs, on loopback."""

import base64
import json
import re
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

TOKEN = "hf_test"


class Hub:
    """It has room for one dataset, whose `private` is None until it is created."""

    def __init__(self, url):
        self.url, self.private, self.files, self._large = url, None, {}, {}
        self.is_full = False

    def answer(self, method, path, body):
        if path == "/api/repos/create":
            asked, existed = json.loads(body), self.private is not None
            if not existed:
                self.private = asked.get("private") or asked.get("visibility") == "private"
            return 409 if existed else 200, {
                "url": f"{self.url}/datasets/{asked['organization']}/{asked['name']}"
            }
        if path == "/api/validate-yaml":
            return 200, {}
        if "/tree/" in path:
            return 200, [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in self.files]
        if "/preupload/" in path:
            names = [file["path"] for file in json.loads(body)["files"]]
            modes = ["lfs" if name.endswith(".parquet") else "regular" for name in names]
            files = zip(names, modes, strict=True)
            return 200, {"files": [{"path": n, "uploadMode": m, "shouldIgnore": False} for n, m in files]}
        if path.endswith("/objects/batch"):
            objects = json.loads(body)["objects"]
            actions = [{"actions": {"upload": {"href": f"{self.url}/lfs/{each['oid']}"}}} for each in objects]
            return 200, {"objects": [each | action for each, action in zip(objects, actions, strict=True)]}
        if method == "PUT":
            self._large[path.removeprefix("/lfs/")] = body
            return 200, {}
        if "/commit/" in path and self.is_full:
            return 403, {"error": "Storage quota exceeded"}
        if "/commit/" in path:
            return 200, self._commit(map(json.loads, body.splitlines()))
        if found := re.fullmatch(r"/api/datasets/([^/]+/[^/]+)", path):
            card = next(yaml.safe_load_all(self.files.get("README.md", b"{}")))
            return 200, {"id": found[1], "private": self.private, "cardData": card}
        return 404, {"error": "Not found"}

    def _commit(self, lines):
        for key, value in ((line["key"], line["value"]) for line in lines):
            if key == "file":
                self.files[value["path"]] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                self.files[value["path"]] = self._large[value["oid"]]
            elif key == "deletedFile":
                del self.files[value["path"]]
        return {"commitUrl": f"{self.url}/datasets/a/b/commit/{'0' * 40}", "commitOid": "0" * 40}


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        body, path = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.path.partition("?")[0]
        if path.startswith("/api/") and self.headers["Authorization"] != f"Bearer {TOKEN}":
            status, reply = 401, {"error": "Invalid credentials"}
        else:
            status, reply = self.server.hub.answer(self.command, path, body)
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = respond  # noqa: N815

    def log_message(self, *_):
        pass


@contextmanager
def mock_hub():
    """huggingface_hub talks to it alone: no other host's name resolves meanwhile."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        assert host == "127.0.0.1", host
        return resolve(host, *arguments, **options)

    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server, pytest.MonkeyPatch.context() as patch:
        server.hub = Hub(f"http://127.0.0.1:{server.server_port}")
        patch.setattr("socket.getaddrinfo", loopback_only)
        patch.setattr("huggingface_hub.constants.ENDPOINT", server.hub.url)
        patch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", True)
        patch.setenv("HF_TOKEN", TOKEN)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.hub
        finally:
            server.shutdown()
