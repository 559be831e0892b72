"""Pairs out and answers back. A build, a deployment and `ocsod review` may all do this at once."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock

from ocsod.core.disk_space import writing_in
from ocsod.core.files import transaction
from ocsod.core.progress import Progress
from ocsod.core.workspace import Workspace
from ocsod.curation.server import running_server
from ocsod.curation.store import Store, open_store
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ledger import open_ledger
from ocsod.tasks.release.status import LITTLE_GAZE

if TYPE_CHECKING:
    from ocsod.curation.project import ReviewProject, Server

TOKEN_VARIABLE = "LABEL_STUDIO_API_KEY"


def pull_answers(workspace: Workspace, config: ReviewConfig) -> int | None:
    """How many answers were new, edited or withdrawn. None if no server is configured or running."""
    if (access := _access(workspace, config)) is None:
        return None
    from ocsod.curation.mirror import refresh
    from ocsod.curation.sending import call_further_reviewers

    with _session(workspace, config, *access) as (server, store):
        project = server.find_project(_tag(workspace, config, store), store.note("project"))
        if project is None:
            return 0
        changed = refresh(project, store)
        call_further_reviewers(project, store, config.second_opinion)
        return changed


def send_queue(workspace: Workspace, config: ReviewConfig, progress: Progress) -> int | None:
    """How many pairs were new to the project. None if no server is configured or running."""
    if (access := _access(workspace, config)) is None:
        return None
    from ocsod.curation.sending import offer_queue

    with _session(workspace, config, *access) as (server, store), open_ledger(workspace) as ledger:
        project = _project(server, workspace, config, store)
        built_at = workspace.ledger.stat().st_mtime
        queue = [waiting.pair for waiting in ledger.queue()]
        doubted = ledger.outcomes("level = 'pair' AND reason = ?", LITTLE_GAZE)
        store.set_findings({each.id: each.detail for each in doubted})
        return offer_queue(project, store, queue, built_at, config.second_opinion, progress)


def review_paths(workspace: Workspace, config: ReviewConfig) -> tuple[str, str]:
    """Where on the server reviewers work, and where new ones sign up."""
    access = _access(workspace, config)
    assert access is not None
    with _session(workspace, config, *access) as (server, store):
        project = _project(server, workspace, config, store)
        return f"/projects/{project.id}/data?labeling=1", server.invite_path()


def _access(workspace: Workspace, config: ReviewConfig) -> tuple[str, str] | None:
    if config.url is None:
        return running_server(workspace)
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token.isascii() and token.isprintable() and token):
        raise OcsodError(f"Set {TOKEN_VARIABLE} to a token from the Account & Settings page of {config.url}.")
    return config.url, token


@contextmanager
def _session(
    workspace: Workspace, config: ReviewConfig, url: str, token: str
) -> Iterator[tuple["Server", Store]]:
    from ocsod.curation.project import connect

    with (
        writing_in(workspace.root),
        connect(url, token, own=config.url is None) as server,
        open_store(workspace) as store,
        FileLock(workspace.root / "reviews.lock"),
    ):
        yield server, store


def _project(server: "Server", workspace: Workspace, config: ReviewConfig, store: Store) -> "ReviewProject":
    tag = _tag(workspace, config, store)
    return server.find_project(tag, store.note("project")) or server.create_project(workspace.root.name, tag)


def _tag(workspace: Workspace, config: ReviewConfig, store: Store) -> str:
    """What marks this workspace's project. It follows a move, but a copy gets its own, or the two would
    delete each other's tasks."""
    if config.url is None:
        return "(ocsod)"
    home, tag = store.note("home"), store.note("tag")
    copied = home is not None and Path(home).exists() and not workspace.reviews.samefile(home)
    with transaction(store.database):
        if tag is None or copied:
            tag = f"(ocsod {secrets.token_hex(4)})"
            store.set_note("tag", tag)
            store.set_note("project", None)
        store.set_note("home", str(workspace.reviews.resolve()))
    return tag
