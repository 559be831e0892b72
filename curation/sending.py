"""Make the project offer exactly the agenda's screens, in order, and each to as many people as it needs."""

import math
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from itertools import groupby

from msgspec.structs import replace

from ocsod.core.concurrency import Threads, cores
from ocsod.core.files import transaction
from ocsod.core.images.files import read_photo
from ocsod.core.progress import Progress
from ocsod.curation.agenda import Agenda
from ocsod.curation.mirror import refresh, warn_once
from ocsod.curation.project import PAGE, ReviewProject
from ocsod.curation.screen import picture_names, pictures, task
from ocsod.curation.store import ReviewStore, ReviewTask
from ocsod.schemas.errors import ItemError
from ocsod.schemas.review import Screen
from ocsod.tasks.ledger import Ledger

MAY_BE_OPEN = 100
"""The server does not tell which tasks reviewers have open, but it hands out the first untouched ones.
So this many of those are closed instead of deleted, and an answer to one still counts."""
KEEP_CLOSED_SECONDS = 24 * 3600


def send(
    project: ReviewProject, store: ReviewStore, ledger: Ledger, agenda: Agenda, progress: Progress
) -> int:
    """Return how many screens were new to the project.

    The server hands tasks out by ascending id, and its other orders become random or ignore the locks with
    a second reviewer. So to move an untouched task back, ocsod imports it again and closes its old copy.
    """
    drafted = project.drafted()
    before = _current(store.tasks().values(), drafted)
    unordered = [*agenda.reopened, *agenda.second_opinions]
    new = [screen for screen in (*agenda.queued, *unordered) if screen.id not in before]
    urls = _upload(project, store, new, progress)
    unreadable = {screen.id for screen in new if picture_names(screen)[-1] not in urls}

    queued = [screen for screen in agenda.queued if screen.id not in unreadable]
    missing = _out_of_order(queued, before, drafted)
    missing += [screen for screen in unordered if screen.id not in before and screen.id not in unreadable]
    places = _places(queued)
    for start in range(0, len(missing), PAGE):
        batch = missing[start : start + PAGE]
        _append(project, store, [_with_other_texts(screen, ledger) for screen in batch], urls, places)
        progress("Sending for review", start + len(batch), len(missing))

    wanted = {screen.id for screen in (*queued, *unordered)}
    current = _current(store.tasks().values(), drafted)
    offered = {task.id: task for screen, task in current.items() if screen in wanted}
    for each in offered.values():
        # A skipped task returns to whoever skipped it. Others get it only if the overlap counts each skip.
        for_others = agenda.reviewers > 1 or each.skips > 1
        _set_overlap(project, store, each, each.answers + 1 + (each.skips if for_others else 0), closed=False)
    if _close_or_delete_others(project, store, offered, drafted):
        refresh(project, store)  # The server has kept any task that somebody started meanwhile.
    return len(current.keys() - before.keys())


def _is_started(task: ReviewTask, drafted: Collection[int]) -> bool:
    return bool(task.answers or task.skips) or task.id in drafted


def _current(tasks: Iterable[ReviewTask], drafted: Collection[int]) -> dict[str, ReviewTask]:
    """Return each screen's task. Of several copies, that is the one that people worked on, or the newest."""
    ranked = sorted(tasks, key=lambda task: (task.answers, _is_started(task, drafted), task.id))
    return {task.screen: task for task in ranked if task.screen}


def _out_of_order(
    queued: Iterable[Screen], current: Mapping[str, ReviewTask], drafted: Collection[int]
) -> list[Screen]:
    """Return the first screen whose task is missing or too early, and all untouched screens after it."""
    screens = []
    last: float = 0
    for screen in queued:
        task = current.get(screen.id)
        if task and _is_started(task, drafted):
            continue
        if task and task.id > last:
            last = task.id
        else:
            screens.append(screen)
            last = math.inf
    return screens


def _places(queued: Sequence[Screen]) -> dict[str, str]:
    """Say what is left, because Label Studio's own counter shows only what a reviewer has seen."""
    totals = Counter(screen.photo.id for screen in queued)
    met: Counter[str] = Counter()
    places = {}
    for done, screen in enumerate(queued):
        met[screen.photo.id] += 1
        in_photo = f"Target {met[screen.photo.id]} of {totals[screen.photo.id]} in this photo."
        places[screen.id] = f"{in_photo} Screens left: about {len(queued) - done:,}."
    return places


def _with_other_texts(screen: Screen, ledger: Ledger) -> Screen:
    shown = {each.pair.id for each in screen.texts}
    others = (pair.text for pair in ledger.pairs_in_use(screen.photo.id) if pair.id not in shown)
    return replace(screen, other_texts=tuple(others))


def _upload(
    project: ReviewProject, store: ReviewStore, screens: Sequence[Screen], progress: Progress
) -> dict[str, str]:
    """Upload the pictures that the server lacks, and return the addresses of all that it has."""
    urls = store.pictures()
    missing = [screen for screen in screens if picture_names(screen)[-1] not in urls]
    total, known = len({name for screen in missing for name in picture_names(screen)}), len(urls)
    by_photo = (list(each) for _, each in groupby(missing, key=lambda screen: screen.photo))
    # During each upload, the threads render enough photos for the next one.
    with closing(Threads(min(cores(), 4), lookahead=50).map(_rendered, by_photo)) as rendered:
        for uploaded in project.upload(jpeg for jpegs in rendered for jpeg in jpegs.items()):
            with transaction(store.database):
                store.add_pictures(uploaded)
            urls |= uploaded
            progress("Uploading photos", len(urls) - known, total)
    return urls


def _rendered(screens: Sequence[Screen]) -> dict[str, bytes]:
    """Return the pictures of one photo's screens, or none if the photo cannot be read."""
    try:
        pixels = read_photo(screens[0].photo)
        return {name: jpeg for screen in screens for name, jpeg in pictures(screen, pixels).items()}
    except ItemError as error:
        warn_once(f"A photo was not sent to review: {error}")
        return {}


def _append(
    project: ReviewProject,
    store: ReviewStore,
    screens: Sequence[Screen],
    urls: Mapping[str, str],
    places: Mapping[str, str],
) -> None:
    with transaction(store.database):
        store.add_screens(screens)
    tasks = {
        screen.id: task(
            screen,
            places.get(screen.id, "This target needs one more answer."),
            *(urls[name] for name in picture_names(screen)),
        )
        for screen in screens
    }
    for imported in project.append(tasks):
        with transaction(store.database):
            for screen_id, task_id in imported.items():
                store.set_task(ReviewTask(task_id, screen_id))


def _set_overlap(
    project: ReviewProject, store: ReviewStore, task: ReviewTask, overlap: int, *, closed: bool
) -> None:
    if (task.overlap, task.closed) != (overlap, closed):
        project.set_overlap(task.id, overlap, closed)
        store.set_task(replace(task, overlap=overlap, closed=closed, closed_at=time.time() if closed else 0))


def _close_or_delete_others(
    project: ReviewProject, store: ReviewStore, offered: Collection[int], drafted: Collection[int]
) -> bool:
    """Close or delete ocsod's tasks that are not offered. Return whether any was deleted."""
    tasks = sorted((task for task in store.tasks().values() if task.screen), key=lambda task: task.id)
    front = [task.id for task in tasks if not (task.closed or _is_started(task, drafted))][:MAY_BE_OPEN]
    stale = []
    for each in tasks:
        if each.id in offered:
            continue
        if _is_started(each, drafted) or each.id in front:
            _set_overlap(project, store, each, max(1, each.answers), closed=True)
        elif time.time() - each.closed_at > KEEP_CLOSED_SECONDS:
            stale.append(each.id)
    project.delete_unanswered(stale)
    with transaction(store.database):
        store.drop_tasks(stale)
    return bool(stale)
