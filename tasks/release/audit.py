"""The audit: a random sample of the pairs that the models judged, and what reviewers made of it."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import product
from typing import get_args

from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.modes import Mode, in_order
from ocsod.schemas.records import Pair
from ocsod.schemas.review import PhotoDecisions, Reviews, text_key
from ocsod.schemas.summary import Audit, AuditGroup, Rate

MIN_ANSWERS_TO_FAIL = 10
"""Wilson's interval is too bold on fewer answers: a single wrong pair would fail its whole group."""


def sample_pairs(
    pairs: Iterable[Pair], config: ReviewConfig, seed: int, hinted: Container[str]
) -> list[Pair]:
    """Sample each group. The reviewers of `hinted` pairs are told what is doubted, so none is taken."""
    heaps: defaultdict[tuple[Mode, AuditGroup], list[tuple[float, str, Pair]]] = defaultdict(list)
    for pair in pairs:
        if (group := _group_of(pair)) and pair.id not in hinted:
            heap = heaps[pair.mode, group]
            size = config.audit_rejected if group == "rejected" else config.audit_valid
            add = heapq.heappush if len(heap) < size else heapq.heappushpop
            add(heap, (-stable_random(seed, "audit", pair.id), pair.id, pair))
    return [pair for heap in heaps.values() for *_, pair in heap]


class AuditSample:
    """Only the sampled pairs measure quality, because no other reviewed pair was chosen by chance."""

    def __init__(self, sample: Sequence[Pair], reviews: Reviews, min_precision: float) -> None:
        right = {pair.id: _is_right(pair, reviews.of(pair.photo)) for pair in sample}
        self.unanswered = {id for id, answer in right.items() if answer is None}
        """The ids that the models gave to the sampled pairs which still need an answer."""
        self.results: list[Audit] = []
        for mode, group in product(in_order(pair.mode for pair in sample), get_args(AuditGroup)):
            if own := [pair for pair in sample if (pair.mode, _group_of(pair)) == (mode, group)]:
                answers = [(pair.target.id, answer) for pair in own if (answer := right[pair.id]) is not None]
                self.results.append(_result(mode, group, answers, len(own), min_precision))
        self._failed = failed_groups(self.results)

    def has_failed(self, pair: Pair) -> bool:
        """Return whether the pair's group is shown to be under `review.min_precision`."""
        return (pair.mode, _group_of(pair)) in self._failed


def failed_groups(results: Iterable[Audit]) -> set[tuple[Mode, AuditGroup]]:
    return {(audit.mode, audit.group) for audit in results if audit.failed}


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


def _result(
    mode: Mode, group: AuditGroup, answers: Sequence[tuple[str, bool]], sampled: int, min_precision: float
) -> Audit:
    """Each answer has the id of a pair's target, and whether the pair is right."""
    # A target's pairs share a mask and a writer's reply, so they tend to be right or wrong together.
    # This is Kish's design effect for the case that they always are.
    sizes = Counter(target for target, _ in answers).values()
    design_effect = sum(size**2 for size in sizes) / len(answers) if answers else 1
    right = Rate(sum(is_right for _, is_right in answers), len(answers), design_effect)
    enough = len(answers) >= min(MIN_ANSWERS_TO_FAIL, sampled)
    failed = group != "rejected" and enough and right.interval[1] < min_precision
    return Audit(mode, group, right, sampled, failed)
