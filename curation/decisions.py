"""From reviewers' answers to decisions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Literal, TypeVar

from ocsod.core.workspace import Workspace
from ocsod.curation.store import open_store
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Pair
from ocsod.schemas.review import Agreement, Answer, Decision, Reviews, mask_key

T = TypeVar("T", str, Mask)


def load_reviews(workspace: Workspace) -> Reviews:
    """The decisions as of the last sync. Needs no server."""
    if not workspace.reviews.is_file():
        return tally([])
    with open_store(workspace) as store:
        return tally(store.answered())


def tally(answered: Iterable[tuple[Pair, Sequence[Answer]]]) -> Reviews:
    standing = [(pair, latest(answers)) for pair, answers in answered]
    corrections = defaultdict(list)
    for pair, answers in standing:
        for answer in answers:
            if answer.mask:
                corrections[mask_key(pair)].append(answer)
    masks = {key: _chosen([a.mask for a in latest(made) if a.mask]) for key, made in corrections.items()}
    contested = {key for key, mask in masks.items() if mask is None}
    return Reviews(
        decisions={
            pair.id: _decide(pair, answers, bool(contested) and mask_key(pair) in contested)
            for pair, answers in standing
        },
        masks={key: mask for key, mask in masks.items() if mask},
        agreement=_agreement([answers for _, answers in standing if len(answers) > 1]),
    )


def latest(answers: Sequence[Answer]) -> Sequence[Answer]:
    """Each reviewer's last answer, oldest first."""
    if len(answers) == 1:
        return answers
    by_reviewer = {answer.reviewer: answer for answer in sorted(answers, key=attrgetter("at"))}
    return sorted(by_reviewer.values(), key=attrgetter("at"))


def _decide(pair: Pair, answers: Sequence[Answer], mask_contested: bool) -> Decision:
    faults = [answer.fault for answer in answers if answer.fault]
    rewrites = [answer.text for answer in answers if answer.text and not answer.fault]
    text = _chosen(rewrites) if rewrites else pair.text
    state: Literal["accepted", "rejected", "disputed"]
    reason: str
    if 2 * len(faults) > len(answers):
        state, reason, text = "rejected", Counter(faults).most_common(1)[0][0], None
    elif 2 * len(faults) == len(answers):
        state, reason, text = "disputed", "tie", None
    elif text is None:
        state, reason = "disputed", "different_rewrites"
    elif mask_contested:
        state, reason = "disputed", "different_masks"
    else:
        state, reason = "accepted", ""
    reviewers = tuple(answer.reviewer for answer in answers)
    return Decision(pair, state, text or pair.text, reason, reviewers, answers[-1].at, tuple(rewrites))


def _chosen(corrections: Sequence[T]) -> T | None:
    """The correction that most made, or None while there are just two and they differ.

    No two people paint the same mask, so among equals the last one settles it.
    """
    if len(corrections) == 2 and corrections[0] != corrections[1]:
        return None
    return Counter(reversed(corrections)).most_common(1)[0][0]


def _agreement(panels: Sequence[Sequence[Answer]]) -> Agreement:
    """Of each pair's first two reviewers: a third is called only after a dispute, and would bias it."""
    votes = [(first.fault is None, second.fault is None) for first, second, *_ in panels]
    agreed = sum(first == second for first, second in votes)
    accepts = sum(map(sum, votes))
    if accepts in (0, 2 * len(votes)):
        return Agreement(len(votes), agreed, None)
    share = accepts / (2 * len(votes))
    chance = share**2 + (1 - share) ** 2
    return Agreement(len(votes), agreed, (agreed / len(votes) - chance) / (1 - chance))
