"""Send screens and fetch answers. A build, a deployment and `ocsod review` may all do this at once."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from filelock import FileLock

from ocsod.core.disk_space import writing_in
from ocsod.core.files import transaction
from ocsod.core.progress import Progress, log
from ocsod.core.workspace import Workspace
from ocsod.curation.agenda import read_agenda
from ocsod.curation.decisions import tally
from ocsod.curation.server import own_server, running_server, unsynced_marker
from ocsod.curation.store import ReviewStore, open_store
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ledger import open_ledger

if TYPE_CHECKING:
    from ocsod.curation.project import LabelStudioServer, ReviewProject

TOKEN_VARIABLE = "LABEL_STUDIO_API_KEY"


def pull_answers(workspace: Workspace, config: ReviewConfig) -> int | None:
    """Return how many answers were new, edited or withdrawn, or None if there is no server."""
    if (access := _access(workspace, config)) is None:
        return _pull_from_stopped_server(workspace, config)
    from ocsod.curation.hiding import hide_removed_photos

    with _session(workspace, config, *access) as (server, store):
        tag = _tag(workspace, config, store)
        project = server.find_project(store.note("project"), tag)
        earlier = _pair_project(server, store)
        if changed := _pull(project, earlier, store):
            hide_removed_photos([*filter(None, (project, earlier))], store, tally(store.answered()))
        return changed


def send_queue(workspace: Workspace, config: ReviewConfig, progress: Progress) -> int | None:
    """Fetch the answers, and send what is due. Return how many screens were new, or None with no server."""
    if (access := _access(workspace, config)) is None:
        return None
    from ocsod.curation.hiding import hide_removed_photos
    from ocsod.curation.sending import send

    with _session(workspace, config, *access) as (server, store), open_ledger(workspace) as ledger:
        project, earlier = _project(server, workspace, config, store), _pair_project(server, store)
        _pull(project, earlier, store)
        agenda = read_agenda(workspace, ledger, config.second_opinion)
        hide_removed_photos([*filter(None, (project, earlier))], store, agenda.reviews)
        return send(project, store, ledger, agenda, progress)


def review_paths(workspace: Workspace, config: ReviewConfig) -> tuple[str, str]:
    """Return the paths on the server where reviewers work, and where new ones sign up.

    A link straight into the queue ignores the locks, except on ocsod's own server, which corrects that.
    """
    access = _access(workspace, config)
    assert access is not None
    with _session(workspace, config, *access) as (server, store):
        work = f"/projects/{_project(server, workspace, config, store).id}/data"
        work += "" if config.url else "?labeling=1"
        return work, f"{server.invite_path()}&next={quote(server.prefix + work)}"


def _pull(project: "ReviewProject | None", earlier: "ReviewProject | None", store: ReviewStore) -> int:
    from ocsod.curation.mirror import refresh, refresh_pair_project

    changed = refresh(project, store) if project else 0
    return changed + (refresh_pair_project(earlier, store) if earlier else 0)


def _pair_project(server: "LabelStudioServer", store: ReviewStore) -> "ReviewProject | None":
    """Return the workspace's project of format 1, if it has one."""
    known = store.note("pair_project")
    return server.find_project(known) if known else None


def _pull_from_stopped_server(workspace: Workspace, config: ReviewConfig) -> int | None:
    """If `ocsod review` ended without its last sync, the newest answers are only in its server's files."""
    if not unsynced_marker(workspace).exists():
        return None
    log.print("The last review ended without a sync. Starting Label Studio to fetch its answers.")
    with own_server(workspace, "127.0.0.1", 0):
        changed = pull_answers(workspace, config)
        unsynced_marker(workspace).unlink(missing_ok=True)
    return changed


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
) -> Iterator[tuple["LabelStudioServer", ReviewStore]]:
    from ocsod.curation.project import connect

    with (
        writing_in(workspace.root),
        connect(url, token, own=config.url is None) as server,
        open_store(workspace) as store,
        FileLock(workspace.root / "reviews.lock"),
    ):
        yield server, store


def _project(
    server: "LabelStudioServer", workspace: Workspace, config: ReviewConfig, store: ReviewStore
) -> "ReviewProject":
    """Find or create the project. A new one replaces the workspace's project of format 1."""
    from ocsod.curation.sending import MAY_BE_OPEN

    tag = _tag(workspace, config, store)
    if project := server.find_project(store.note("project"), tag):
        return project
    if earlier := _pair_project(server, store):
        earlier.rename(f"Finished: {workspace.root.name}")
        earlier.delete_unanswered(earlier.unanswered()[MAY_BE_OPEN:])
    return server.create_project(workspace.root.name, tag)


def _tag(workspace: Workspace, config: ReviewConfig, store: ReviewStore) -> str:
    """Return the words in a title that mark this workspace's project.

    A moved workspace keeps its tag. A copy gets a new one, or the two would delete each other's tasks.
    """
    if config.url is None:
        return "(ocsod review)"
    home, tag = store.note("home"), store.note("tag")
    copied = home is not None and Path(home).exists() and not workspace.reviews.samefile(home)
    with transaction(store.database):
        if tag is None or copied:
            tag = f"(ocsod {secrets.token_hex(4)})"
            store.set_note("tag", tag)
            store.set_note("project", None)
        if copied:
            store.set_note("pair_project", None)
        store.set_note("home", str(workspace.reviews.resolve()))
    return tag
