"""Choose the pairs that people review, and their order."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.hashing import stable_random
from ocsod.tasks.release.resolve import ResolvedPair

_ORDER = {why: place for place, why in enumerate(("audit", "uncertain", "test", "everything"))}
_BULK_DOUBTS = ("unproven_verifier", "low_precision", "model_made_mask")
"""These reasons say nothing about the single pair, so it comes after those with a doubt of their own."""


class DuePhoto(NamedTuple):
    """The pairs of one photo that are due for review. They stay together in the queue."""

    place: tuple[int, bool, float]
    pairs: list[tuple[str, str]]
    """Each pair's id and why it is due, target by target."""


def due_for_review(
    resolved: Sequence[ResolvedPair], audited: Container[str], config: BuildConfig
) -> DuePhoto | None:
    """The audited photos come first and in random order, so that any part of the audit is a fair sample."""
    due = [(each, why) for each in resolved if (why := _why(each, audited, config.review.policy))]
    if not due:
        return None
    urgency = min(
        (_ORDER[why], why == "uncertain" and each.status.reason in _BULK_DOUBTS) for each, why in due
    )
    chance = stable_random(config.seed, "review order", resolved[0].pair.photo.id)
    by_target = sorted((each.pair.target.id, each.pair.id, why) for each, why in due)
    return DuePhoto((*urgency, chance), [(id, why) for _, id, why in by_target])


def queue_of(photos: Iterable[DuePhoto]) -> list[tuple[str, str]]:
    return [pair for photo in sorted(photos) for pair in photo.pairs]


def _why(resolved: ResolvedPair, audited: Container[str], policy: str) -> str | None:
    pair, status, made_id = resolved
    if policy != "uncertain" and made_id in audited:
        return "audit"
    if status.state == "awaiting_review":
        return "uncertain"
    if policy == "uncertain" or status.state != "accepted" or status.stage == "review":
        return None
    return "test" if pair.split == "test" else "everything" if policy == "everything" else None
