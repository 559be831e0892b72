"""`ocsod browse`: a read-only site on loopback that finds any item of the last build.

It is for the person who builds, so unlike the report it shows rejected text, errors and paths.
"""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from aiohttp import web

from ocsod.core.environment import USER_ERRORS
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.core.pages import templates_in
from ocsod.core.progress import log
from ocsod.core.workspace import Workspace
from ocsod.dataset.reading import Release
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Outcome, Pair
from ocsod.schemas.summary import Summary
from ocsod.tasks.ledger import Ledger, open_ledger
from ocsod.tasks.report import findings
from ocsod.tasks.report.explanation import failed_calls, history, outcomes_on
from ocsod.tasks.report.pictures import Overlay, Pictures, overlay
from ocsod.tasks.report.search import CHOICE_FIELDS, KINDS, WORD_FIELDS, SearchIndex

PAGE_SIZE = 24
MAX_QUERY_LENGTH = 300
THUMBNAIL_SIDE = 480
_MASK_SIDE = 2048
_ANY_SIDE = 1 << 20
_LOOPBACK = "127.0.0.1", "localhost", "::1"


class Card(NamedTuple):
    """One item, as a page shows it."""

    outcome: Outcome
    history: list[str]
    overlay: Overlay | None
    """It is None if the build has no picture of the item's photo."""
    pair: Pair | None = None


@dataclass(frozen=True)
class _Build:
    written_at: float
    summary: Summary
    index: SearchIndex
    pictures: Pictures


class Browser:
    """Each method answers one route. A build that ends meanwhile shows at the next request."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._templates = templates_in(Path(__file__).parent)
        self._lock = threading.Lock()
        self._build: _Build | None = None
        with open_ledger(workspace, latest=True) as ledger:
            self._indexed(ledger)

    def search(self, ledger: Ledger, asked: Mapping[str, str]) -> web.Response:
        build = self._indexed(ledger)
        query = {name: asked[name] for name in (*WORD_FIELDS, *CHOICE_FIELDS) if asked.get(name)}
        if any(len(value) > MAX_QUERY_LENGTH for value in query.values()):
            raise web.HTTPBadRequest(text=f"A field takes at most {MAX_QUERY_LENGTH} characters.")
        start = int(given) if (given := asked.get("start", "")[:12]).isdecimal() else 0
        found = build.index.search(query, asked.get("kind", ""), start, PAGE_SIZE)
        outcomes = [next(ledger.outcomes("rowid = ?", row)) for row in found.outcomes]
        return self._page(
            "search.html.jinja",
            build,
            query=query,
            choices=build.index.choices,
            found=found,
            kinds=KINDS,
            start=start,
            size=PAGE_SIZE,
            cards=[_card(ledger, build.pictures, each, THUMBNAIL_SIDE) for each in outcomes],
            link=lambda **changes: "/?" + urlencode(query | {"kind": found.kind} | changes),
        )

    def photo(self, ledger: Ledger, asked: Mapping[str, str]) -> web.Response:
        build, id = self._indexed(ledger), asked.get("id", "")
        if not (outcomes := outcomes_on(ledger, id)):
            raise web.HTTPNotFound(text="The last build has no such photo.")
        cards = [_card(ledger, build.pictures, each, _MASK_SIDE) for each in outcomes]
        failures = failed_calls(self._workspace, id)
        return self._page("photo.html.jinja", build, id=id, cards=cards, failures=failures)

    def image(self, ledger: Ledger, asked: Mapping[str, str]) -> web.Response:
        """A photo's id is a hash of its bytes, so a browser may keep the picture."""
        id, side = asked.get("id", ""), THUMBNAIL_SIDE if "small" in asked else _ANY_SIDE
        if (pixels := self._indexed(ledger).pictures.photo(id, ledger.photo(id), side)) is None:
            raise web.HTTPNotFound(text="Neither its source nor the release has this photo now.")
        headers = {"Cache-Control": "private, max-age=3600", "Cross-Origin-Resource-Policy": "same-origin"}
        return web.Response(body=jpeg_bytes(pixels, 90), content_type="image/jpeg", headers=headers)

    def route(
        self, answer: Callable[[Ledger, Mapping[str, str]], web.Response]
    ) -> Callable[[web.Request], Awaitable[web.Response]]:
        def with_ledger(asked: Mapping[str, str]) -> web.Response:
            try:
                with open_ledger(self._workspace, latest=True) as ledger:
                    return answer(ledger, asked)
            except USER_ERRORS as error:
                raise web.HTTPServiceUnavailable(text=str(error)) from None

        async def handle(request: web.Request) -> web.Response:
            # Another site could point its own name at loopback, and then read these pages.
            if request.url.host not in _LOOPBACK:
                raise web.HTTPForbidden(text="Open this site as 127.0.0.1 or localhost.")
            return await asyncio.to_thread(with_ledger, request.query)

        return handle

    def _indexed(self, ledger: Ledger) -> _Build:
        with self._lock:
            if self._build is None or self._build.written_at != ledger.written_at:
                log.print("Indexing the last build.")
                pictures = Pictures(Release(self._workspace.release, missing_ok=True))
                index = SearchIndex(ledger, pictures.splits)
                self._build = _Build(ledger.written_at, ledger.note("summary", Summary), index, pictures)
            return self._build

    def _page(self, template: str, build: _Build, **values: object) -> web.Response:
        page = self._templates.get_template(template).render(
            values, workspace=self._workspace.root, summary=build.summary, findings=findings
        )
        body = page.encode(errors="backslashreplace")
        return web.Response(body=body, content_type="text/html", charset="utf-8")


def _card(ledger: Ledger, pictures: Pictures, outcome: Outcome, side: int) -> Card:
    lines = history(ledger, outcome)
    if outcome.level == "pair" and (found := next(ledger.pairs("id = ?", outcome.id), None)):
        pair, _ = found
        boxes = pair.reading.boxes if pair.reading else ()
        return Card(outcome, lines, overlay(pair.target.mask, side, boxes), pair)
    is_labelled = (outcome.level, outcome.state) == ("pseudo_label", "accepted")
    if is_labelled and (label := pictures.pseudo_label(outcome.photo, side)):
        return Card(outcome, lines, label[1])
    photo = ledger.photo(outcome.photo)
    return Card(outcome, lines, Overlay(photo.width, photo.height) if photo else None)


def serve_browser(workspace: Workspace, port: int, announce: Callable[[str], None]) -> None:
    """Serve until the process is stopped. `announce` gets the URL once the index is ready."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise OcsodError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port.") from None
    with listener:
        browser, app = Browser(workspace), web.Application()
        routes = {"/": browser.search, "/photo": browser.photo, "/image": browser.image}
        app.add_routes(web.get(path, browser.route(answer)) for path, answer in routes.items())
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        web.run_app(app, sock=listener, print=None, access_log=None, shutdown_timeout=1)
