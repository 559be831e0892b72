"""One method's scores so far. Their memory does not grow with the split."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ocsod.agent.method import Trace
from ocsod.dataset.reading import Row
from ocsod.metrics.masks.scores import MaskScore, MaskTotal

ALL = "all"
"""In place of a mode."""
FAILED = "failed"
"""In place of a mode in the gallery, where failures would otherwise crowd out the bad masks."""
WORST = 12


@dataclass(frozen=True)
class Scored:
    pair: Row
    trace: Trace
    scores: Sequence[MaskScore]
    """For each k from 1."""

    @property
    def rank(self) -> tuple[float, str]:
        return self.scores[-1].iou, self.pair["id"]

    def record(self, method: str) -> dict[str, Any]:
        facts = {name: self.pair[name] for name in ("id", "image_id", "mode")}
        return {"method": method, **facts, "iou": [score.iou for score in self.scores], **self.trace.record()}


class Tally:
    def __init__(self, method: str, rounds: int | None = None) -> None:
        """A folder of masks has no `rounds`."""
        self.method, self.rounds, self.last = method, rounds, rounds or 1
        self.totals: dict[tuple[str, int], MaskTotal] = defaultdict(MaskTotal)
        self.failed: Counter[tuple[str, int]] = Counter()
        """Like the totals, by mode and k."""
        self.endings: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.calls = 0
        """Those that this run made."""
        self._worst: dict[str, dict[str, Scored]] = defaultdict(dict)

    @property
    def pairs(self) -> int:
        return self.endings.total()

    def add(self, scored: Scored) -> None:
        pair, trace = scored.pair, scored.trace
        for k, score in enumerate(scored.scores, 1):
            for mode in (ALL, pair["mode"]):
                self.totals[mode, k].add(pair["image_id"], score)
                self.failed[mode, k] += trace.mask_at(k) is None
        self.endings[trace.ending] += 1
        if trace.failure:
            self.reasons[trace.failure.reason] += 1

        # One pair a target, since its other instructions mostly go wrong in the same way.
        worst, target = self._worst[FAILED if trace.failure else pair["mode"]], pair["target_id"]
        worst[target] = min(scored, worst.get(target, scored), key=lambda each: each.rank)
        if len(worst) > WORST:
            del worst[max(worst, key=lambda each: worst[each].rank)]

    def worst(self, mode: str) -> list[Scored]:
        return sorted(self._worst[mode].values(), key=lambda each: each.rank)
