"""The audit: a random sample of the pairs that the models judged, and what reviewers made of it."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple, get_args

from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.modes import Mode, in_order
from ocsod.schemas.records import Pair
from ocsod.schemas.review import PhotoDecisions, Reviews, text_key
from ocsod.schemas.summary import Audit, AuditGroup, Rate

FEWEST_TO_FAIL = 10
"""Wilson's interval is too bold on fewer answers: a single wrong pair would fail its whole group."""


class _Sampled(NamedTuple):
    rank: float
    pair: str
    target: str
    right: bool | None
    """It is None until reviewers have decided."""


class AuditSample:
    """Only these pairs measure quality, because no other reviewed pair was chosen by chance."""

    def __init__(
        self, pairs: Iterable[Pair], reviews: Reviews, config: ReviewConfig, seed: int, hinted: Container[str]
    ) -> None:
        """The reviewers of `hinted` pairs are told what is doubted, so those pairs cannot be audited."""
        groups: defaultdict[tuple[Mode, AuditGroup], list[_Sampled]] = defaultdict(list)
        for pair in pairs:
            if (group := _group_of(pair)) and pair.id not in hinted:
                decisions = reviews.photos.get(pair.photo.id)
                rank, right = (
                    stable_random(seed, "audit", pair.id),
                    _is_right(pair, decisions) if decisions else None,
                )
                groups[pair.mode, group].append(_Sampled(rank, pair.id, pair.target.id, right))

        self.results: list[Audit] = []
        self.unanswered: set[str] = set()
        """The ids that the models gave to the sampled pairs which still need an answer."""
        for mode in in_order(mode for mode, _ in groups):
            for group in get_args(AuditGroup):
                size = config.audit_rejected if group == "rejected" else config.audit_valid
                if sample := heapq.nsmallest(size, groups[mode, group]):
                    self.results.append(_result(mode, group, sample, config.min_precision))
                    self.unanswered.update(each.pair for each in sample if each.right is None)
        self._failed = {(audit.mode, audit.group) for audit in self.results if audit.failed}

    def has_failed(self, pair: Pair) -> bool:
        """Return whether the pair's group is shown to be under `review.min_precision`."""
        return (pair.mode, _group_of(pair)) in self._failed


def _group_of(pair: Pair) -> AuditGroup | None:
    if pair.verdict is None:
        return "found_blind" if pair.found_blind else None
    return "passed" if pair.verdict == "valid" else "rejected" if pair.verdict == "invalid" else None


def _is_right(pair: Pair, decisions: PhotoDecisions) -> bool | None:
    """A pair is right if reviewers accept it with its text and its mask unchanged."""
    (target, mask), text = decisions.mask_of(pair.target), decisions.texts.get(text_key(pair))
    states = {decision.state for decision in (decisions.photo, mask, text) if decision}
    if "rejected" in states:
        return False
    if text is None or "disputed" in states:
        return None
    return not text.rewrites and target.mask == pair.target.mask


def _result(mode: Mode, group: AuditGroup, sample: list[_Sampled], min_precision: float) -> Audit:
    answered = [each for each in sample if each.right is not None]
    # A target's pairs share a mask and a writer's reply, so they tend to be right or wrong together.
    # This is Kish's design effect for the case that they always are.
    sizes = Counter(each.target for each in answered).values()
    design_effect = sum(size**2 for size in sizes) / len(answered) if answered else 1
    right = Rate(sum(bool(each.right) for each in answered), len(answered), design_effect)
    enough = len(answered) >= min(FEWEST_TO_FAIL, len(sample))
    failed = group != "rejected" and enough and right.interval[1] < min_precision
    return Audit(mode, group, right, len(sample), failed)
