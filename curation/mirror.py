"""Bringing the store up to date with the project."""

from collections.abc import Iterable

from ocsod.core.files import transaction
from ocsod.core.progress import log
from ocsod.curation.project import ReviewProject, Task
from ocsod.curation.screen import read_answer
from ocsod.curation.store import ReviewTask, Store


def refresh(project: ReviewProject, store: Store) -> int:
    """Returns how many answers were new, edited or withdrawn."""
    if store.note("project") != project.identity:
        with transaction(store.database):
            store.forget_project()
            store.set_note("project", project.identity)
    changed = _take_all(project, store, project.changed_since(store.note("seen_until")))

    # A change is stamped before it is committed, so the last sync may have passed over one.
    late = [stamp.id for stamp in project.last_changed() if store.seen_at(stamp.id) != stamp.updated_at]
    changed += _take_all(project, store, project.tasks(late))

    # Tasks were deleted by hand, or a kill came between an import and its bookkeeping.
    if project.count() != store.count_tasks():
        there, known = project.ids(), store.tasks().keys()
        with transaction(store.database):
            store.drop_tasks(known - there)
        changed += _take_all(project, store, project.tasks(sorted(there - known)))
    store.set_note("seen_until", f"{project.server.time:%Y-%m-%dT%H:%M:%S.%fZ}")
    return changed


def _take_all(project: ReviewProject, store: Store, pages: Iterable[list[Task]]) -> int:
    changed = 0
    for tasks in pages:
        with transaction(store.database):
            changed += sum(_take(project, store, task) for task in tasks)
    return changed


def _take(project: ReviewProject, store: Store, task: Task) -> int:
    submitted = [annotation for annotation in task.annotations if not annotation.was_cancelled]
    skipped = len(submitted) < len(task.annotations)
    shown, hint = store.shown(str(task.data.pair)), str(task.data.hint)
    pair = shown.id if shown else None
    store.set_task(ReviewTask(task.id, pair, task.updated_at, task.overlap, len(submitted), skipped, hint))
    if shown is None:
        return 0
    answers = {}
    for annotation in submitted:
        reviewer = project.server.emails.get(annotation.completed_by, f"user {annotation.completed_by}")
        try:
            answers[annotation.id] = read_answer(annotation.result, shown, reviewer, annotation.updated_at)
        except ValueError as error:
            log.print(f"warning: Task {task.id}: the annotation by {reviewer} does not count: {error}.")
    # With its time of birth, since ids are reused: only this very task can withdraw its answers.
    return store.set_answers(f"{task.id}@{task.created_at}", shown.id, answers)
