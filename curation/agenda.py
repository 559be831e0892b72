"""Work out which screens reviewers should see now, from the last build's queue and the answers since."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from textwrap import shorten
from typing import NamedTuple

from msgspec.structs import replace

from ocsod.core.workspace import Workspace
from ocsod.curation.decisions import Answered, tally
from ocsod.curation.screen import MAX_TEXTS
from ocsod.curation.store import open_store
from ocsod.schemas.hashing import digest, stable_random
from ocsod.schemas.records import Photo, Target
from ocsod.schemas.review import (
    UNSAFE_TEXT_OR_PHOTO,
    PhotoDecisions,
    QueuedPair,
    Reviews,
    Screen,
    ShownText,
    TextDecision,
    text_key,
)
from ocsod.tasks.ledger import Ledger
from ocsod.tasks.release.status import LITTLE_GAZE

OPEN_SECOND_OPINIONS = 300
"""At most this many of one reviewer's screens wait for a second opinion at once, and later syncs open the
rest. Opening one costs the server as much as importing thirty tasks."""

_LONGEST_OPINION = 150
"""This many characters take two lines of the screen."""

_NOTES = {
    "tie": "Reviewers disagree about this.",
    "different_masks": "Two repairs differ. Both hold the uncoloured part of the outline.",
    UNSAFE_TEXT_OR_PHOTO: "Somebody called this photo or its text unsafe. If it is the photo, press P.",
}


class Agenda(NamedTuple):
    queued: list[Screen]
    """The build's queue, which reviewers must meet in this order."""
    reopened: list[Screen]
    """Screens that ask about a dispute, a refused rewrite or a withdrawn answer."""
    second_opinions: list[Screen]
    reviews: Reviews
    reviewers: int
    """How many people have answered so far."""

    @property
    def due_screens(self) -> int:
        """No pair waits for a second opinion, so those screens are not due."""
        return len(self.queued) + len(self.reopened)

    @property
    def due_pairs(self) -> int:
        return sum(len(screen.texts) for screen in (*self.queued, *self.reopened))


def read_agenda(workspace: Workspace, ledger: Ledger, second_opinion: float = 0) -> Agenda:
    answered: list[Answered] = []
    withdrawn: list[Screen] = []
    if workspace.reviews.is_file():
        with open_store(workspace) as store:
            answered, withdrawn = store.answered(), store.withdrawn_since(ledger.written_at)
    reviews = tally(answered)

    waiting: defaultdict[tuple[str, str], list[ShownText]] = defaultdict(list)
    targets: dict[tuple[str, str], tuple[Photo, Target]] = {}
    for shown in _queued_texts(ledger):
        pair = shown.pair
        targets.setdefault((pair.photo.id, pair.target.id), (pair.photo, pair.target))
        waiting[pair.photo.id, pair.target.id].append(shown)
    in_queue = set(targets)
    for photo_id, target, texts in _reopened(reviews, answered, withdrawn):
        if photo := ledger.photo(photo_id):
            targets.setdefault((photo_id, target.id), (photo, target))
            waiting[photo_id, target.id] += texts

    agenda = Agenda([], [], [], reviews, len({answer.reviewer for _, answer in answered}))
    for key, (photo, target) in targets.items():
        for screen in _screens(photo, target, waiting[key], reviews.of(photo)):
            (agenda.queued if key in in_queue and not screen.follow_up else agenda.reopened).append(screen)
    for screen in _second_opinions(answered, second_opinion):
        if (photo := ledger.photo(screen.photo.id)) and not reviews.of(photo).photo:
            agenda.second_opinions.append(replace(screen, photo=photo))
    return agenda


def _queued_texts(ledger: Ledger) -> Iterator[ShownText]:
    """A doubt comes with its reason, unless the screen is audited: an auditor must see no model's opinion."""
    queue: list[QueuedPair] = list(ledger.queue())
    audited = {each.pair.target.id for each in queue if each.why == "audit"}
    gaze = {each.id: each.detail for each in ledger.outcomes("level = 'pair' AND reason = ?", LITTLE_GAZE)}
    for each in queue:
        pair, note = each.pair, ""
        if pair.target.id not in audited:
            unsure = pair.verdict == "uncertain" and shorten(pair.verifier_reasoning, _LONGEST_OPINION)
            note = gaze.get(pair.id) or (f"The verifier is unsure: {unsure}" if unsure else "")
        yield ShownText(pair, note)


def _reopened(
    reviews: Reviews, answered: Sequence[Answered], withdrawn: Sequence[Screen]
) -> Iterator[tuple[str, Target, Sequence[ShownText]]]:
    """Yield the photo's id, the target and the texts of each dispute and each withdrawn answer."""
    for screen in withdrawn:
        yield (
            screen.photo.id,
            screen.target,
            [ShownText(each.pair) for each in screen.texts] if screen.follow_up else screen.texts,
        )
    unclear = {screen.photo.id: screen.target for screen, answer in answered if answer.photo == "unclear"}
    for photo_id, decisions in reviews.photos.items():
        if decisions.photo and decisions.photo.state == "disputed":
            yield photo_id, unclear[photo_id], []
        for target in decisions.last_judged.values():
            if (mask := decisions.mask_of(target)[1]) and mask.state == "disputed":
                yield photo_id, target, []
        for text in decisions.texts.values():
            if text.state == "disputed":
                yield photo_id, text.pair.target, [ShownText(text.pair)]


def _screens(
    photo: Photo, target: Target, waiting: Iterable[ShownText], decisions: PhotoDecisions
) -> Iterator[Screen]:
    """Yield the target's screen if anything about it is open. Texts that do not fit go on another screen."""
    target, mask = decisions.mask_of(target)
    if decisions.photo.state == "rejected" if decisions.photo else mask and mask.state == "rejected":
        return
    texts: dict[object, ShownText] = {}
    disputes = [each for each in (decisions.photo, mask) if each and each.state == "disputed"]
    note = "\n".join(_NOTES[each.reason] for each in disputes)
    for shown in waiting:
        decision = decisions.texts.get(key := text_key(shown.pair))
        if decision is None:
            texts.setdefault(key, shown)
        elif decision.state == "disputed" and key not in texts:
            texts[key] = ShownText(decision.pair, _note_on(decision), decision.rewrites)
            disputes.append(decision)
    if not (texts or disputes):
        return

    repairs = mask.repairs if mask and mask.state == "disputed" else ()
    # A refused rewrite gets a new screen each time, so that it returns to its author. A tie keeps its screen,
    # so that each person gets it once.
    rounds = [each.decided_at for each in disputes if each.reason != "tie"]
    rows = sorted(texts.values(), key=lambda shown: text_key(shown.pair))
    for start in range(0, max(1, len(rows)), MAX_TEXTS):
        shown_texts = tuple(rows[start : start + MAX_TEXTS])
        content = [(text_key(each.pair), each.note) for each in shown_texts]
        yield Screen(
            id=digest(photo.id, target.id, target.mask, content, note, rounds),
            photo=photo,
            target=target,
            texts=shown_texts,
            note=note,
            follow_up=bool(disputes),
            repairs=repairs,
            asks_about_photo=decisions.photo is not None,
        )


def _note_on(decision: TextDecision) -> str:
    if decision.refusal:
        return f"This rewrite was refused, because {decision.refusal}. The text was: {decision.pair.text}"
    if decision.rewrites:
        return f"Another reviewer rewrote it as: {decision.rewrites[1]}\nLeave the right text in the box."
    return _NOTES[decision.reason]


def _second_opinions(answered: Iterable[Answered], share: float) -> Iterator[Screen]:
    screens: dict[str, Screen] = {}
    reviewers: defaultdict[str, set[str]] = defaultdict(set)
    for screen, answer in sorted(answered, key=lambda each: each[1].at):
        if not (screen.follow_up or answer.is_edit) and stable_random("second opinion", screen.id) < share:
            screens[screen.id] = screen
            reviewers[screen.id].add(answer.reviewer)
    opened: Counter[str] = Counter()
    for id, (first, *others) in reviewers.items():
        if not others and opened[first] < OPEN_SECOND_OPINIONS:
            opened[first] += 1
            yield screens[id]
