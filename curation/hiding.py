"""Take the photos that reviewers have removed as unsafe off the server."""

import re
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from ocsod.core.files import transaction
from ocsod.curation.project import ReviewProject
from ocsod.curation.screen import HIDDEN_PHOTO
from ocsod.curation.store import ReviewStore
from ocsod.schemas.hashing import digest
from ocsod.schemas.review import Reviews


def hide_removed_photos(projects: Sequence[ReviewProject], store: ReviewStore, reviews: Reviews) -> None:
    """Close their tasks permanently, and delete their pictures.

    The tasks stay, so that no answer is lost and the reviewer can take the removal back. The photo's screens
    then get new tasks, because a hidden task no longer stands for its screen.
    """
    removed = {id for id, decision in reviews.removed_photos.items() if decision.state == "rejected"}
    # This reads every task, so it is done only when the removed photos change.
    state = digest([project.identity for project in projects], sorted(removed)) if removed else None
    if state == store.note("hidden_photos"):
        return
    store.set_note("hidden_photos", None)
    for project in projects if removed else ():
        in_use = _hide_tasks(project, store, removed)
        unused = {id: url for id, url in project.pictures().items() if url not in in_use}
        with transaction(store.database):
            store.drop_pictures(set(unused.values()))
        project.delete_pictures(list(unused))
    store.set_note("hidden_photos", state)


def _hide_tasks(project: ReviewProject, store: ReviewStore, photo_ids: Collection[str]) -> set[str]:
    """Return the addresses that the project's other tasks refer to."""
    in_use = set()
    for task in project.contents():
        screen = store.screen(str(task.data.get("screen") or task.data.get("pair")))
        if screen is None or screen.photo.id not in photo_ids:
            in_use.update(re.findall(rf"{re.escape(project.server.prefix)}/data/[\w/.-]+", str(task.data)))
        elif task.data.get("photo") != HIDDEN_PHOTO:
            if (mirrored := store.task(task.id)) and mirrored.screen == screen.id:
                store.set_task(replace(mirrored, screen=None))
            project.close_permanently(task.id, task.data | {"photo": HIDDEN_PHOTO, "close_up": ""})
    return in_use
