"""Choose the pairs that people review, and their order."""

from collections.abc import Container

from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.hashing import stable_random
from ocsod.tasks.release.resolve import ResolvedPair

_ORDER = {why: place for place, why in enumerate(("audit", "uncertain", "test", "everything"))}
_BULK_DOUBTS = ("unproven_verifier", "low_precision", "model_made_mask")
"""These reasons say nothing about the single pair, so it comes after those with a doubt of their own."""


class ReviewQueue:
    """This takes the pairs one by one, and keeps only their ids."""

    def __init__(self, config: ReviewConfig, seed: int, audited: Container[str]) -> None:
        self._policy, self._seed, self._audited = config.policy, seed, audited
        self._due: list[tuple[str, str, str, str]] = []
        self._photo_places: dict[str, tuple[int, bool]] = {}

    def add(self, resolved: ResolvedPair) -> None:
        if why := self._why(resolved):
            pair = resolved.pair
            self._due.append((pair.photo.id, pair.target.id, pair.id, why))
            place = _ORDER[why], why == "uncertain" and resolved.status.reason in _BULK_DOUBTS
            self._photo_places[pair.photo.id] = min(place, self._photo_places.get(pair.photo.id, place))

    def in_order(self) -> list[tuple[str, str]]:
        """Return each pair's id and why it is due. A photo's targets stay together.

        The audited photos come first and in random order, so that any part of the audit is a fair sample.
        """
        places = {
            photo: (*place, stable_random(self._seed, "review order", photo))
            for photo, place in self._photo_places.items()
        }
        return [(id, why) for *_, id, why in sorted(self._due, key=lambda due: (places[due[0]], due))]

    def _why(self, resolved: ResolvedPair) -> str | None:
        pair, status, made_id = resolved
        if self._policy != "uncertain" and made_id in self._audited:
            return "audit"
        if status.state == "awaiting_review":
            return "uncertain"
        if self._policy == "uncertain" or status.state != "accepted" or status.stage == "review":
            return None
        return "test" if pair.split == "test" else "everything" if self._policy == "everything" else None
