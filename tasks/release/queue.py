"""Which pairs people review and in what order, and what their audit shows."""

import heapq
from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.modes import MODES, Mode
from ocsod.schemas.records import Verdict
from ocsod.schemas.review import Reviews, mask_key
from ocsod.schemas.summary import Audit, Rate
from ocsod.tasks.release.resolve import ResolvedPair
from ocsod.tasks.release.status import LITTLE_GAZE

_DOUBTS = ("disputed", "uncertain", "not_found_blind", LITTLE_GAZE, "unproven_verifier", "model_made_mask")
"""Why a pair awaits review, the most doubtful first."""
_ORDER = {why: place for place, why in enumerate((*_DOUBTS, "audit", "test", "everything"))}


class _Candidate(NamedTuple):
    rank: float
    id: str
    photo: str
    right: bool | None
    """None until reviewers have decided."""


class ReviewQueue:
    """Takes the pairs one by one, and keeps only their ids."""

    def __init__(self, config: ReviewConfig, reviews: Reviews, seed: int, unaudited: Container[str]) -> None:
        """The reviewers of `unaudited` pairs are told what is doubted, so their answers are not blind."""
        self._config, self._reviews, self._seed, self._unaudited = config, reviews, seed, unaudited
        self._due: dict[str, tuple[str, str]] = {}
        self._strata: defaultdict[tuple[Mode, Verdict], list[_Candidate]] = defaultdict(list)

    def add(self, resolved: ResolvedPair) -> None:
        pair, made = resolved.pair, resolved.made
        if why := self._why(resolved):
            self._due[pair.id] = pair.photo.id, why
        if made is None or made.id in self._unaudited:
            return
        if made.verdict in ("valid", "invalid") and made.found_blind is not False:
            rank = stable_random(self._seed, "audit", made.id)
            candidate = _Candidate(rank, pair.id, pair.photo.id, self._right(resolved))
            self._strata[made.mode, made.verdict].append(candidate)

    def in_order(self) -> list[tuple[str, str]]:
        """Each pair's id and why it is due. A photo's pairs all come with its most doubtful one."""
        due = dict(self._due)
        for stratum in self._strata if self._config.policy != "uncertain" else ():
            for _, id, photo, right in self._sample(*stratum):
                if right is None and (id not in due or due[id][1] not in _DOUBTS):
                    due[id] = photo, "audit"
        places: dict[str, int] = {}
        for photo, why in due.values():
            places[photo] = min(places.get(photo, len(_ORDER)), _ORDER[why])
        ordered = sorted((places[photo], photo, _ORDER[why], id, why) for id, (photo, why) in due.items())
        return [(id, "uncertain" if why in _DOUBTS else why) for *_, id, why in ordered]

    def audits(self) -> dict[Mode, Audit]:
        """Only the random sample counts: the other reviewed pairs were not chosen by chance."""
        audits = {}
        for mode in MODES:
            passed, rejected = self._sample(mode, "valid"), self._sample(mode, "invalid")
            if passed or rejected:
                audits[mode] = Audit(
                    _share_right(passed), _share_right(rejected), len(passed) + len(rejected)
                )
        return audits

    def _sample(self, mode: Mode, verdict: Verdict) -> list[_Candidate]:
        size = self._config.audit_valid if verdict == "valid" else self._config.audit_rejected
        return heapq.nsmallest(size, self._strata.get((mode, verdict), ()))

    def _why(self, resolved: ResolvedPair) -> str | None:
        if resolved.status.state == "awaiting_review":
            return resolved.status.reason
        if resolved.status.stage != "verify" or self._config.policy == "uncertain":
            return None
        if resolved.status.state == "accepted" and resolved.pair.split == "test":
            return "test"
        return (
            "everything"
            if self._config.policy == "everything" and resolved.status.state == "accepted"
            else None
        )

    def _right(self, resolved: ResolvedPair) -> bool | None:
        if (
            resolved.made is None
            or resolved.status.stage != "review"
            or resolved.status.state == "awaiting_review"
        ):
            return None
        unchanged = (
            resolved.pair.text_origin == "writer" and mask_key(resolved.made) not in self._reviews.masks
        )
        return resolved.status.state == "accepted" and unchanged


def _share_right(sample: list[_Candidate]) -> Rate:
    decided = [candidate.right for candidate in sample if candidate.right is not None]
    return Rate(sum(decided), len(decided))
