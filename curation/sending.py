"""Making the project offer just the pairs that wait, in order, each to as many people as it needs."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from msgspec.structs import replace

from ocsod.core.files import transaction
from ocsod.core.progress import Progress, log
from ocsod.curation import brush, screen
from ocsod.curation.decisions import tally
from ocsod.curation.mirror import refresh
from ocsod.curation.project import PAGE, ReviewProject
from ocsod.curation.store import ReviewTask, Store
from ocsod.schemas.errors import ItemError
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Pair
from ocsod.schemas.review import Decision, mask_key

OPEN_SECOND_OPINIONS = 300
"""How many stand open ahead of the reviewers, and behind each of them. Later syncs open the rest in turn:
each costs the server as much as thirty imported tasks."""
_UPLOAD = 100
"""The most files that Label Studio takes in one call."""


def offer_queue(
    project: ReviewProject,
    store: Store,
    queue: Sequence[Pair],
    built_at: float,
    share: float,
    progress: Progress,
) -> int:
    """Returns how many pairs were new to the project.

    The server hands tasks out by ascending id, and its other orders turn random or lose their locks with a
    second reviewer. So an untouched task that must move back is imported again, and its old copy deleted.
    """
    refresh(project, store)
    decisions = tally(store.answered()).decisions
    withdrawn = {pair.id: pair for pair in store.withdrawn_since(built_at)}
    wanted = _waiting([*withdrawn.values(), *queue], decisions, share)
    drafted = project.drafted()
    current = _current(store.tasks().values(), drafted)
    pictures = store.pictures()
    sent = 0
    last: float = 0
    for start in range(0, len(wanted), PAGE):
        batch = wanted[start : start + PAGE]
        _upload(project, store, batch, pictures)
        behind = []
        for pair in batch:
            offer = current.get(pair.id)
            if offer and (_begun(offer, drafted) or pair.id in withdrawn):
                continue
            if offer and offer.id > last:
                last = offer.id
            elif mask_key(pair) in pictures:
                behind.append(pair)
                last = math.inf
        if behind:
            with transaction(store.database):
                store.add_shown(pair for pair in behind if pair.id not in decisions)
            _append(project, store, behind, pictures)
            sent += sum(pair.id not in current for pair in behind)
            progress("Sending for review", start + len(batch), len(wanted))

    ids = {pair.id for pair in wanted}
    if _delete_others(project, store, ids, drafted):
        # The server has spared any old copy that someone began meanwhile, so then the new one must go.
        refresh(project, store)
        _delete_others(project, store, ids, project.drafted())
    call_further_reviewers(project, store, share)
    return sent


def call_further_reviewers(project: ReviewProject, store: Store, share: float) -> None:
    """Open each task to as many more people as its pair needs: for a second opinion, or to end a dispute."""
    decisions = tally(store.answered()).decisions
    findings = store.findings()
    seconds: Counter[tuple[str, ...]] = Counter()
    for pair, offer in sorted(_current(store.tasks().values(), ()).items(), key=lambda item: item[1].id):
        decision = decisions.get(pair)
        wanted, hint = _answers_wanted(pair, decision, share), _hint(decision) or findings.get(pair, "")
        if wanted > _answers_wanted(pair, decision, share=0):
            first = decision.reviewers if decision else ()
            seconds[first] += 1
            if seconds[first] > OPEN_SECOND_OPINIONS and offer.overlap < offer.taken + wanted:
                wanted -= 1
        if (offer.taken + wanted, hint) != (offer.overlap, offer.hint):
            project.offer(offer.id, offer.taken + wanted, not wanted, hint if hint != offer.hint else None)
            store.set_task(replace(offer, overlap=offer.taken + wanted, hint=hint))


def _waiting(queue: Sequence[Pair], decisions: Mapping[str, Decision], share: float) -> list[Pair]:
    """Disputes, then the queue, then second opinions. The queue knows of no answer since its build."""
    disputed = [decision.pair for decision in decisions.values() if decision.state == "disputed"]
    pairs = {pair.id: pair for pair in (*disputed, *queue)}
    pairs |= {id: decision.pair for id, decision in decisions.items() if id not in pairs}
    return [pair for id, pair in pairs.items() if _answers_wanted(id, decisions.get(id), share)]


def _answers_wanted(pair: str, decision: Decision | None, share: float) -> int:
    if decision and decision.state == "disputed":
        return 1
    panel = 2 if stable_random("second opinion", pair) < share else 1
    return max(0, panel - len(decision.reviewers if decision else ()))


def _hint(decision: Decision | None) -> str:
    """Tells the further reviewer what to settle. A tie gets none, so that the third vote is independent."""
    match decision:
        case Decision(reason="different_rewrites"):
            rewrites = "".join(f"\n• {text}" for text in decision.rewrites)
            return f"Two reviewers rewrote this differently. Put the right text in the box.{rewrites}"
        case Decision(reason="different_masks"):
            return "Two reviewers corrected this mask differently. Paint it as it should be."
    return ""


def _begun(offer: ReviewTask, drafted: Collection[int]) -> bool:
    return bool(offer.taken) or offer.skipped or offer.id in drafted


def _current(offers: Iterable[ReviewTask], drafted: Collection[int]) -> dict[str, ReviewTask]:
    """Each pair's task. Of several copies, that is the one that people have worked on, or else the newest."""
    ranked = sorted(offers, key=lambda offer: (offer.taken, _begun(offer, drafted), offer.id))
    return {offer.pair: offer for offer in ranked if offer.pair}


def _upload(project: ReviewProject, store: Store, pairs: Iterable[Pair], pictures: dict[str, str]) -> None:
    """Add to `pictures` those that are missing. A target's pairs share one."""
    missing = [(key, pair) for key, pair in {mask_key(p): p for p in pairs}.items() if key not in pictures]
    for start in range(0, len(missing), _UPLOAD):
        if jpegs := render(dict(missing[start : start + _UPLOAD])):
            urls = dict(zip(jpegs, project.upload(list(jpegs.values())), strict=True))
            with transaction(store.database):
                store.add_pictures(urls)
            pictures |= urls


def render(pairs: Mapping[str, Pair]) -> dict[str, bytes]:
    """The pictures of the pairs whose photos can be read."""
    with ThreadPoolExecutor() as threads:
        drawing = {key: threads.submit(screen.picture, pair) for key, pair in pairs.items()}
    jpegs = {}
    for key, future in drawing.items():
        try:
            jpegs[key] = future.result()
        except ItemError as error:
            _warn_once(f"warning: A pair was not sent to review: {error}")
    return jpegs


@cache
def _warn_once(message: str) -> None:
    log.print(message)


def _append(project: ReviewProject, store: Store, pairs: Sequence[Pair], pictures: Mapping[str, str]) -> None:
    layers = {mask: brush.layer(mask) for mask in {pair.target.mask for pair in pairs}}
    ids = project.append(
        [
            {
                "data": screen.task_data(pair, pictures[mask_key(pair)]),
                "predictions": [screen.prefill(pair, layers[pair.target.mask])],
            }
            for pair in pairs
        ]
    )
    with transaction(store.database):
        for id, pair in zip(ids, pairs, strict=True):
            store.set_task(ReviewTask(id, pair.id))


def _delete_others(
    project: ReviewProject, store: Store, wanted: Collection[str], drafted: Collection[int]
) -> int:
    """Old copies, and pairs that have left the queue, but only ocsod's own tasks. Returns how many."""
    offers = store.tasks().values()
    keep = {offer.id for pair, offer in _current(offers, drafted).items() if pair in wanted}
    others = [o.id for o in offers if o.pair and not (o.id in keep or o.taken or o.id in drafted)]
    for start in range(0, len(others), PAGE):
        project.delete_unanswered(others[start : start + PAGE])
    with transaction(store.database):
        store.drop_tasks(others)
    return len(others)
