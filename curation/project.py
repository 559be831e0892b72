"""A workspace's project on a Label Studio server."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any, Generic, TypeVar

import httpx
import msgspec
from label_studio_sdk import LabelStudio
from label_studio_sdk.core.api_error import ApiError

from ocsod.curation import screen
from ocsod.schemas.errors import OcsodError

S = TypeVar("S", bound="TaskVersion")

PAGE = 500
"""One call reads or deletes at most this many tasks."""
MAX_REQUEST_BYTES = 900_000
"""A team's server is often behind nginx, which by default refuses a request of over 1 MB."""
_OWN_REQUEST_BYTES = 20_000_000
"""ocsod's own server has no such limit, and larger requests cost it much less time."""
_MAX_FILES = 100
"""Label Studio takes at most this many files in one call."""
_MAX_IDS = 200
"""This many task ids fit in the address of a request."""
_TIMEOUT = httpx.Timeout(300, connect=5)
_FIRST_TIMEOUT = httpx.Timeout(10, connect=5)


class TaskAnnotation(msgspec.Struct):
    id: int
    completed_by: int | None
    updated_by: int | None
    was_cancelled: bool
    updated_at: datetime
    result: msgspec.Raw


class TaskData(msgspec.Struct):
    """Anyone on the server can import a task, with anything in it."""

    screen: object = ""
    pair: object = ""
    """The tasks of format 1 have this in place of a screen."""
    photo: object = ""


class TaskMeta(msgspec.Struct):
    replaced_annotations: tuple[TaskAnnotation, ...] = ()
    """Annotations as they were before a colleague edited them. Only ocsod's own server keeps these."""


class TaskVersion(msgspec.Struct):
    id: int
    updated_at: str


class ServerTask(TaskVersion):
    created_at: str
    overlap: int
    is_labeled: bool
    data: TaskData
    annotations: list[TaskAnnotation]
    meta: msgspec.Raw

    def annotation_versions(self) -> list[TaskAnnotation]:
        """Return the known versions of the annotations that still exist. The current ones come last."""
        meta = msgspec.json.decode(self.meta, type=TaskMeta | None) or TaskMeta()
        ids = {annotation.id for annotation in self.annotations}
        return [*(each for each in meta.replaced_annotations if each.id in ids), *self.annotations]


class TaskContent(TaskVersion):
    data: dict[str, object]


class _TaskPage(msgspec.Struct, Generic[S]):
    total: int
    tasks: list[S]


class LabelStudioServer:
    def __init__(self, url: str, token: str, http: httpx.Client, request_bytes: int) -> None:
        self.url, self.http, self.request_bytes = url, http, request_bytes
        self.sdk = LabelStudio(base_url=url, api_key=token, httpx_client=http, timeout=300, max_retries=0)
        first_reply = self.call("GET", "api/current-user/whoami", timeout=_FIRST_TIMEOUT)
        self.prefix = httpx.URL(url).path.rstrip("/")
        self.time = f"{parsedate_to_datetime(first_reply.headers['Date']):%Y-%m-%dT%H:%M:%S.%fZ}"
        """The server's clock when it was first reached."""

    def call(self, method: str, path: str, *, body: object = None, **options: Any) -> httpx.Response:
        """Make a call with the SDK's login. The SDK's own methods take seconds for one large batch."""
        headers = self.sdk.get_auth_headers()
        if body is not None:
            headers["Content-Type"], options["content"] = "application/json", msgspec.json.encode(body)
        return self.http.request(method, f"{self.url}/{path}", headers=headers, **options).raise_for_status()

    @cached_property
    def emails(self) -> dict[int | None, str]:
        return {user["id"]: user["email"] for user in self.call("GET", "api/users").json()}

    def reviewer(self, user: int | None) -> str:
        return self.emails.get(user, f"user {user}")

    def invite_path(self) -> str:
        return f"/user/signup/?token={self.call('GET', 'api/invite').json()['token']}"

    def find_project(self, known: str | None, tag: str | None = None) -> "ReviewProject | None":
        """Return the project with the `known` identity, or else with `tag` in its title."""
        page = self.sdk.projects.list(include="id,title,created_at", page_size=100)
        listed = list(page.items)
        while page.response.next:  # Its own loop ends on a 404, which fills the server's log.
            page = page.next_page()
            listed += page.items
        found = [p for p in listed if self._project(p).identity == known] or [
            p for p in listed if tag and tag in (p.title or "")
        ]
        return self._project(min(found, key=lambda p: p.id)) if found else None

    def create_project(self, name: str, tag: str) -> "ReviewProject":
        created = self.sdk.projects.create(
            title=f"{name[: 49 - len(tag)]} {tag}",
            description="Instruction-mask pairs from ocsod. Choose Label All Tasks to start.",
            label_config=screen.LAYOUT,
            expert_instruction=screen.GUIDELINES,
            model_version=screen.PREFILL,
            show_collab_predictions=True,
            enable_empty_annotation=False,
            skip_queue="REQUEUE_FOR_ME",
        )
        return self._project(created)

    def _project(self, listed: Any) -> "ReviewProject":
        return ReviewProject(self, listed.id, f"{listed.id}@{listed.created_at.isoformat()}")


@dataclass(frozen=True)
class ReviewProject:
    server: LabelStudioServer
    id: int
    identity: str
    """No other project ever has this, not even after the server is reset."""

    def count(self) -> int:
        return self._page(TaskVersion, {}, 1).total

    def ids(self) -> set[int]:
        return set(self._ids())

    def drafted(self) -> set[int]:
        """Return the tasks that somebody has begun to answer."""
        return set(self._ids(_filter("draft_exists", "equal", "Boolean", True)))

    def unanswered(self) -> list[int]:
        return self._ids(_UNANSWERED)

    def changed_since(self, moment: str | None) -> Iterator[list[ServerTask]]:
        """Yield the tasks that a person has changed since then, or all tasks if no moment is given."""
        since = [_BY_A_PERSON, _filter("updated_at", "greater", "Datetime", moment)] if moment else []
        return self._pages(ServerTask, since)

    def last_changed(self) -> list[TaskVersion]:
        """Return the hundred tasks that people changed last."""
        return self._page(TaskVersion, _where(_BY_A_PERSON) | {"ordering": ["-tasks:updated_at"]}, 100).tasks

    def tasks(self, ids: Sequence[int]) -> Iterator[list[ServerTask]]:
        for start in range(0, len(ids), _MAX_IDS):
            yield self._page(ServerTask, _selected(ids[start : start + _MAX_IDS]), _MAX_IDS).tasks

    def contents(self) -> list[TaskContent]:
        return [task for page in self._pages(TaskContent, ()) for task in page]

    def upload(self, jpegs: Iterable[tuple[str, bytes]]) -> Iterator[dict[str, str]]:
        """Copy the named pictures to the server. After each request, yield their addresses by name."""
        for batch in _requests(jpegs, _MAX_FILES, self.server.request_bytes):
            files = {f"{n}.jpg": (f"{n}.jpg", jpeg, "image/jpeg") for n, jpeg in enumerate(batch.values())}
            ids = self._call("POST", "import?commit_to_project=false", files=files).json()["file_upload_ids"]
            urls = self._uploads(ids=json.dumps(ids))
            yield {name: urls[id] for name, id in zip(batch, ids, strict=True)}

    def pictures(self) -> dict[int, str]:
        """Return the address of each picture that `upload` has copied to the server, by its id there."""
        return {id: url for id, url in self._uploads(all=True).items() if re.search(r"-\d+\.jpg$", url)}

    def delete_pictures(self, ids: Sequence[int]) -> None:
        for start in range(0, len(ids), PAGE):
            self._call("DELETE", "file-uploads", body={"file_upload_ids": ids[start : start + PAGE]})

    def append(self, tasks: Mapping[str, object]) -> Iterator[dict[str, int]]:
        """Import the tasks in order. After each request, yield their ascending ids by name."""
        encoded = ((name, msgspec.json.encode(task)) for name, task in tasks.items())
        for batch in _requests(encoded, PAGE, self.server.request_bytes):
            body = list(map(msgspec.Raw, batch.values()))
            imported = self._call("POST", "import?return_task_ids=true", body=body).json()
            if "task_ids" not in imported:
                raise OcsodError(
                    f"{self.server.url} imports in the background. ocsod needs the Community edition."
                )
            yield dict(zip(batch, imported["task_ids"], strict=True))

    def set_overlap(self, task: int, overlap: int, closed: bool) -> None:
        """Set how many people get the task. The import has no field for that."""
        self._change_task(task, overlap=overlap, is_labeled=closed)

    def close_permanently(self, task: int, data: Mapping[str, object]) -> None:
        """Also replace the task's data. With no overlap, it stays closed even if its answers are deleted."""
        self._change_task(task, data=data, overlap=0, is_labeled=True)

    def delete_unanswered(self, ids: Sequence[int]) -> None:
        """The server keeps any task that has got an answer or a draft in the meantime."""
        untouched = _where(_UNANSWERED, _filter("draft_exists", "equal", "Boolean", False))
        action = {"id": "delete_tasks", "project": self.id}
        for start in range(0, len(ids), PAGE):
            query = untouched | _selected(ids[start : start + PAGE])
            self.server.call("POST", "api/dm/actions", params=action, body=query)

    def rename(self, title: str) -> None:
        self._call("PATCH", "", body={"title": title[:50]})

    def _change_task(self, task: int, **fields: object) -> None:
        self.server.call("PATCH", f"api/tasks/{task}/?include=id&review=true", body=fields)

    def _uploads(self, **params: object) -> dict[int, str]:
        listed = self._call("GET", "file-uploads", params=params).json()
        return {upload["id"]: f"{self.server.prefix}/data/{upload['file']}" for upload in listed}

    def _ids(self, *filters: dict[str, object]) -> list[int]:
        return [version.id for page in self._pages(TaskVersion, filters) for version in page]

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        return self.server.call(method, f"api/projects/{self.id}/{path}", **options)

    def _pages(self, kind: type[S], filters: Sequence[dict[str, object]]) -> Iterator[list[S]]:
        """Page by id, because page numbers would skip tasks while reviewers work."""
        last = 0
        while True:
            page = self._page(kind, _where(_filter("id", "greater", "Number", last), *filters), PAGE)
            yield page.tasks
            if not 0 < len(page.tasks) < page.total:
                return
            last = page.tasks[-1].id

    def _page(self, kind: type[S], query: Mapping[str, object], size: int) -> _TaskPage[S]:
        params = {
            "project": self.id,
            "query": json.dumps(query),
            "page_size": size,
            "fields": "all",
            "include": ",".join(kind.__struct_fields__ + TaskAnnotation.__struct_fields__),
            "resolve_uri": False,
            "review": True,  # Leaves out the columns that the server would compute for its table.
        }
        response = self.server.call("GET", "api/tasks/", params=params)
        return msgspec.json.decode(response.content, type=_TaskPage[kind])  # type: ignore[valid-type]


def _requests(items: Iterable[tuple[str, bytes]], most: int, most_bytes: int) -> Iterator[dict[str, bytes]]:
    """Split the items, in order, into batches that each fit in one request."""
    batch: dict[str, bytes] = {}
    size = 0
    for name, content in items:
        if batch and (size + len(content) > most_bytes or len(batch) == most):
            yield batch
            batch, size = {}, 0
        batch[name] = content
        size += len(content)
    if batch:
        yield batch


def _filter(column: str, operator: str, kind: str, value: object) -> dict[str, object]:
    return {"filter": f"filter:tasks:{column}", "operator": operator, "type": kind, "value": value}


def _where(*filters: dict[str, object]) -> dict[str, object]:
    return {"filters": {"conjunction": "and", "items": filters}}


def _selected(ids: Sequence[int]) -> dict[str, object]:
    return {"selectedItems": {"all": False, "included": ids}}


_UNANSWERED = _filter("total_annotations", "equal", "Number", 0)
_BY_A_PERSON = _filter("updated_by", "empty", "List", False)


@contextmanager
def connect(url: str, token: str, *, own: bool) -> Iterator[LabelStudioServer]:
    """Any network or server error inside the block becomes an OcsodError."""
    try:
        # A cluster's HTTP_PROXY cannot reach our own server, and must not see its token.
        with httpx.Client(timeout=_FIRST_TIMEOUT, trust_env=not own) as http:
            server = LabelStudioServer(url, token, http, _OWN_REQUEST_BYTES if own else MAX_REQUEST_BYTES)
            http.timeout = _TIMEOUT
            yield server
    except httpx.HTTPStatusError as error:
        raise _refusal(url, error.response.status_code, error.response.text) from None
    except ApiError as error:
        raise _refusal(url, error.status_code, str(error.body)) from None
    except httpx.HTTPError as error:
        raise OcsodError(
            f"Cannot reach Label Studio at {url}: {error}. Answers that came back earlier are safe."
        ) from None
    except (json.JSONDecodeError, msgspec.DecodeError) as error:
        raise OcsodError(f"{url} does not answer as Label Studio does: {error}. Check review.url.") from None


def _refusal(url: str, status: int | None, body: str) -> OcsodError:
    if status in (401, 403):
        return OcsodError(
            f"Label Studio at {url} refuses the token. Set LABEL_STUDIO_API_KEY to one from its "
            "Account & Settings page."
        )
    if status == 413:
        return OcsodError(
            f"A proxy in front of Label Studio at {url} refuses a request as too large. It must take "
            "1 MB. In nginx, that setting is client_max_body_size."
        )
    return OcsodError(f"Label Studio at {url} answered {status}: {' '.join(body.split())[:300]}")
