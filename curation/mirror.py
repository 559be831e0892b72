"""Bring the store up to date with the server."""

from collections.abc import Callable, Iterable
from datetime import UTC
from functools import cache

import msgspec

from ocsod.core.files import transaction
from ocsod.core.progress import log
from ocsod.curation.format1 import read_pair_answer
from ocsod.curation.project import ReviewProject, ServerTask
from ocsod.curation.screen import HIDDEN_PHOTO, read_answer
from ocsod.curation.store import AnswerKey, ReviewStore, ReviewTask
from ocsod.schemas.review import Answer, Screen


def refresh(project: ReviewProject, store: ReviewStore) -> int:
    """Return how many answers were new, edited or withdrawn."""
    if store.note("project") != project.identity:
        with transaction(store.database):
            store.forget_project()
            store.set_note("project", project.identity)
    changed = _mirror(project, store, project.changed_since(store.note("seen_until")))

    # The server dates a change before it commits it, so the last sync may have missed one.
    late = [
        version.id
        for version in project.last_changed()
        if (task := store.task(version.id)) is None or task.updated_at != version.updated_at
    ]
    changed += _mirror(project, store, project.tasks(late))

    # Somebody deleted tasks, or ocsod was killed after an import and before it stored the ids.
    if project.count() != store.count_tasks():
        there, known = project.ids(), store.tasks().keys()
        with transaction(store.database):
            store.drop_tasks(known - there)
        changed += _mirror(project, store, project.tasks(sorted(there - known)))
    store.set_note("seen_until", project.server.time)
    return changed


def refresh_pair_project(project: ReviewProject, store: ReviewStore) -> int:
    """Answers in a project of format 1 still count, and may still be given, edited or withdrawn."""
    late = [version.id for version in project.last_changed()]
    changed = 0
    for tasks in *project.changed_since(store.note("pair_seen_until")), *project.tasks(late):
        with transaction(store.database):
            for task in tasks:
                if screen := store.screen(str(task.data.pair)):
                    changed += _store_answers(project, store, task, screen, read_pair_answer)
    store.set_note("pair_seen_until", project.server.time)
    return changed


def _mirror(project: ReviewProject, store: ReviewStore, pages: Iterable[list[ServerTask]]) -> int:
    changed = 0
    for tasks in pages:
        with transaction(store.database):
            for task in tasks:
                screen, before = store.screen(str(task.data.screen)), store.task(task.id)
                skips = sum(annotation.was_cancelled for annotation in task.annotations)
                mirrored = ReviewTask(
                    id=task.id,
                    screen=screen.id if screen and task.data.photo != HIDDEN_PHOTO else None,
                    updated_at=task.updated_at,
                    overlap=task.overlap,
                    closed=task.is_labeled,
                    closed_at=before.closed_at if before else 0,
                    answers=len(task.annotations) - skips,
                    skips=skips,
                )
                store.set_task(mirrored)
                if screen:
                    changed += _store_answers(project, store, task, screen, read_answer)
    return changed


def _store_answers(
    project: ReviewProject,
    store: ReviewStore,
    task: ServerTask,
    screen: Screen,
    read: Callable[[msgspec.Raw, Screen, str, str], Answer],
) -> int:
    answers: dict[AnswerKey, Answer | None] = {}
    for annotation in task.annotation_versions():
        # Label Studio lets anyone edit a colleague's annotation, and leaves the colleague's name on it.
        reviewer = project.server.reviewer(annotation.updated_by or annotation.completed_by)
        at = annotation.updated_at.astimezone(UTC).isoformat(timespec="microseconds")
        answer = None
        try:
            answer = None if annotation.was_cancelled else read(annotation.result, screen, reviewer, at)
        except ValueError as error:
            warn_once(f"Task {task.id}: the annotation by {reviewer} does not count: {error}.")
        answers[annotation.id, reviewer] = answer

    # The server reuses ids. With the time of creation in the key, only this task can withdraw its answers.
    identity = f"{task.id}@{task.created_at}"
    for annotation in task.annotations:
        author = project.server.reviewer(annotation.completed_by)
        if (key := (annotation.id, author)) not in answers and not store.has_answer(identity, key):
            warn_once(
                f"Task {task.id}: {project.server.reviewer(annotation.updated_by)} edited an annotation by "
                f"{author} before ocsod had fetched it. The server kept only the edit, so only that counts."
            )
    return store.set_answers(identity, screen.id, answers)


@cache
def warn_once(message: str) -> None:
    """Each sync would give the same warning again."""
    log.print(f"warning: {message}")
