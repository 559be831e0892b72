"""Count the reviewers' answers into one decision for each photo, mask and text."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import asdict, replace

from ocsod.core.workspace import Workspace
from ocsod.curation.store import open_store
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Pair, Target
from ocsod.schemas.review import (
    BAD_MASK,
    UNSAFE_PHOTO,
    UNSAFE_TEXT_OR_PHOTO,
    Agreement,
    Answer,
    Decision,
    MaskDecision,
    PhotoDecisions,
    Repair,
    Reviews,
    Screen,
    TextDecision,
    TextKey,
    text_key,
)
from ocsod.tasks.annotation.rules import find_fault

Change = TypeVar("Change", str, Repair)
Answered = tuple[Screen, Answer]


class Vote(NamedTuple, Generic[Change]):
    """One reviewer rejects a mask or text, changes it, or keeps it as it is."""

    reviewer: str
    at: str
    fault: str | None
    change: Change | None
    saw_changes: bool
    """Whether the screen showed the earlier changes and asked the reviewer to settle them."""


def load_reviews(workspace: Workspace) -> Reviews:
    """Return the decisions as of the last sync. This needs no server."""
    if not workspace.reviews.is_file():
        return tally([])
    with open_store(workspace) as store:
        return tally(store.answered())


def tally(answered: Iterable[Answered]) -> Reviews:
    by_photo: defaultdict[str, list[Answered]] = defaultdict(list)
    for screen, answer in sorted(answered, key=lambda each: (each[1].at, each[1].reviewer, each[0].id)):
        by_photo[screen.photo.id].append((screen, answer))
    photos = {
        id: PhotoDecisions(_photo(answers), _masks(answers), _texts(answers), _last_judged(answers))
        for id, answers in by_photo.items()
    }
    return Reviews(photos, _agreement(by_photo.values()))


def _photo(answers: Sequence[Answered]) -> Decision | None:
    """One reviewer is enough to remove a photo, because the others may have overlooked what is unsafe."""
    if unsafe := [answer for _, answer in answers if answer.photo == "unsafe"]:
        return Decision("rejected", UNSAFE_PHOTO, *_reviewers_and_time(unsafe))
    unclear = [answer for _, answer in answers if answer.photo == "unclear"]
    if unclear and not any(screen.asks_about_photo for screen, _ in answers):
        return Decision("disputed", UNSAFE_TEXT_OR_PHOTO, *_reviewers_and_time(unclear))
    return None


def _masks(answers: Sequence[Answered]) -> dict[Mask, MaskDecision]:
    votes: defaultdict[Mask, dict[str, Vote[Repair]]] = defaultdict(dict)
    for screen, answer in answers:
        if answer.mask is None:
            continue
        by_reviewer = votes[screen.target.mask]
        # A reviewer who sees a mask again does not repeat a rejection or a repair, so the first one stays.
        if answer.mask == "good" and answer.reviewer in by_reviewer and not screen.follow_up:
            continue
        fault = BAD_MASK if answer.mask == "bad" else None
        repair = answer.mask if isinstance(answer.mask, Repair) else None
        by_reviewer[answer.reviewer] = Vote(answer.reviewer, answer.at, fault, repair, bool(screen.repairs))

    decisions = {}
    for mask, by_reviewer in votes.items():
        decision, repairs = _count(by_reviewer.values(), "different_masks", change_fixes_fault=True)
        decisions[mask] = MaskDecision(**asdict(decision), repairs=repairs)
    return decisions


def _last_judged(answers: Sequence[Answered]) -> dict[str, Target]:
    return {screen.target.id: screen.target for screen, answer in answers if answer.mask}


def _texts(answers: Sequence[Answered]) -> dict[TextKey, TextDecision]:
    votes: defaultdict[TextKey, dict[str, Vote[str]]] = defaultdict(dict)
    pairs: dict[TextKey, Pair] = {}
    for screen, answer in answers:
        for shown, given in zip(screen.texts, answer.texts, strict=False):
            if given:
                pairs.setdefault(key := text_key(shown.pair), shown.pair)
                vote = Vote(answer.reviewer, answer.at, given.fault, given.rewrite, bool(shown.rewrites))
                votes[key][answer.reviewer] = vote

    decisions = {}
    for key, by_reviewer in votes.items():
        decision, rewrites = _count(by_reviewer.values(), "different_rewrites", change_fixes_fault=False)
        decisions[key] = TextDecision(**asdict(decision), pair=pairs[key], rewrites=rewrites)
    _refuse_bad_rewrites(decisions, [screen for screen, _ in answers])
    return decisions


def _count(
    given: Iterable[Vote[Change]], differing: str, *, change_fixes_fault: bool
) -> tuple[Decision, tuple[Change, ...]]:
    """Return the decision, with the change that won or the two changes that are in dispute.

    Whoever calls a mask bad and whoever repairs it agree that it must change, so a repair fixes that fault.
    """
    votes = sorted(given, key=lambda vote: vote.at)
    signed = _reviewers_and_time(votes)
    faults = [vote.fault for vote in votes if vote.fault]
    changes = [vote.change for vote in votes if vote.change and not vote.fault]
    settling = [vote for vote in votes if vote.saw_changes]
    fixed = len(faults) if change_fixes_fault and changes else 0

    if any(vote.fault for vote in settling) or 2 * (len(faults) - fixed) > len(votes):
        return Decision("rejected", Counter(faults).most_common(1)[0][0], *signed), ()
    if 2 * (len(faults) - fixed) == len(votes):
        return Decision("disputed", "tie", *signed), ()
    if settling:
        chosen = settling[-1].change
        return Decision("accepted", "", *signed), (chosen,) if chosen else ()
    keeps = len(votes) - len(faults) - len(changes)
    if not changes or keeps > len(changes) + fixed:
        return Decision("accepted", "", *signed), ()
    if len(changes) == 2 and changes[0] != changes[1]:
        return Decision("disputed", differing, *signed), tuple(changes)
    # No two people paint the same mask, so of equally frequent changes the last one wins.
    return Decision("accepted", "", *signed), (Counter(reversed(changes)).most_common(1)[0][0],)


def _refuse_bad_rewrites(decisions: dict[TextKey, TextDecision], screens: Sequence[Screen]) -> None:
    """A rewrite must pass the same rules as the writer's texts. One that fails is disputed."""
    rewritten = {key: each for key, each in decisions.items() if each.state == "accepted" and each.rewrites}
    if not rewritten:
        return
    gone = {each.pair.text for each in decisions.values() if each.state == "rejected" or each.rewrites}
    in_use = [shown.pair.text for screen in screens for shown in screen.texts if shown.pair.text not in gone]
    for key, decision in sorted(rewritten.items(), key=lambda item: item[1].decided_at):
        pair, (rewrite,) = decision.pair, decision.rewrites
        rejected = [
            other.pair.text
            for other in decisions.values()
            if other.state == "rejected" and other.pair.target.ids == pair.target.ids
        ]
        # Once a rewrite is released, it is among the other texts of the screens that do not show its pair.
        own = (screen for screen in screens if any(text_key(shown.pair) == key for shown in screen.texts))
        others = [text for screen in own for text in screen.other_texts if text not in gone]
        names = pair.target.name, *pair.target.synonyms
        if fault := find_fault(replace(pair, text=rewrite, reasoning=""), names, in_use + others + rejected):
            decisions[key] = replace(
                decision, state="disputed", reason="refused_rewrite", refusal=fault.detail
            )
        else:
            in_use.append(rewrite)


def _reviewers_and_time(votes: Sequence[Answer] | Sequence[Vote[Change]]) -> tuple[tuple[str, ...], str]:
    return tuple(dict.fromkeys(vote.reviewer for vote in votes)), votes[-1].at


def _agreement(photos: Iterable[Sequence[Answered]]) -> Agreement:
    """Only independent answers count, so those on follow-up screens and edits of a colleague's do not."""
    accepts: defaultdict[tuple[str, TextKey], dict[str, bool]] = defaultdict(dict)
    for answers in photos:
        for screen, answer in answers:
            usable = answer.mask != "bad" and answer.photo is None
            for place, shown in enumerate(() if screen.follow_up or answer.is_edit else screen.texts):
                given = answer.texts[place] if usable else None
                accepted = given is not None and given.fault is None
                accepts[screen.photo.id, text_key(shown.pair)][answer.reviewer] = accepted

    votes = [list(by_reviewer.values())[:2] for by_reviewer in accepts.values() if len(by_reviewer) > 1]
    agreed = sum(first == second for first, second in votes)
    share = sum(map(sum, votes)) / max(1, 2 * len(votes))
    if share in (0, 1):
        return Agreement(len(votes), agreed, None)
    chance = share**2 + (1 - share) ** 2
    return Agreement(len(votes), agreed, (agreed / len(votes) - chance) / (1 - chance))
