"""Each method's scores on a split, and their tables, of which 1 to 4 are the paper's."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ocsod.agent.method import Trace
from ocsod.core.text import spaced
from ocsod.evaluate.masks.evaluation import METRICS
from ocsod.evaluate.pairs.records import PairScore, PhotoPairs, TruePair
from ocsod.evaluate.pairs.scores import PAIR_METRICS, PairScores
from ocsod.evaluate.scoreboard import Metric, ResampledRow, Scoreboard, ScoreRow, paired_differences
from ocsod.metrics.bootstrap import RESAMPLES, Resampled, Statistic, statistics_of
from ocsod.schemas.modes import Mode, in_order

ALL = "all"
"""Stands for all modes together."""
FAILED = "failed"
"""The gallery's own group for failures, so that they do not take the places of the worst masks."""
WORST = 12
TABLE_STEMS = "free-viewing", "intent-and-preference", "rounds", "models", "all-pairs"
"""The stem of each table's files."""

_METRIC = {metric.key: metric for metric in (*METRICS, *PAIR_METRICS)}
_FAILED = Metric("failed", "failed", "pairs with no answer, each scored as an empty mask", True, digits=0)
_IOUS = _METRIC["giou"], _METRIC["ciou"], _FAILED
_FULL = *_IOUS[:2], _METRIC["s_measure"], _METRIC["max_f"], _METRIC["max_e"], _FAILED
_OVERALL = *_IOUS[:2], *PAIR_METRICS, _FAILED


@dataclass(frozen=True)
class ScoredPair:
    photo: PhotoPairs
    pair: TruePair
    trace: Trace
    scores: Sequence[PairScore]
    """The score after at most k rounds, for each k from 1."""

    @property
    def ious(self) -> list[float]:
        return [score.mask.iou for score in self.scores]

    @property
    def rank(self) -> tuple[float, str]:
        return self.ious[-1], self.pair.id

    def record(self, method: str) -> dict[str, Any]:
        facts = {
            "id": self.pair.id,
            "image_id": self.photo.id,
            "mode": self.pair.mode,
            "no_target": self.pair.no_target,
        }
        return {"method": method, **facts, "iou": self.ious, **self.trace.record()}


class MethodScores:
    """One method's scores so far, in constant memory. A folder of masks has no `rounds`."""

    def __init__(self, name: str, rounds: int | None = None) -> None:
        self.name, self.rounds, self.last = name, rounds, rounds or 1
        self.totals: dict[tuple[str, int], PairScores] = defaultdict(partial(PairScores, RESAMPLES))
        self.failed: Counter[tuple[str, int]] = Counter()
        """The failures by mode and k, like the totals."""
        self.endings: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.calls = 0
        """The model calls that this run made."""
        self._worst: dict[str, dict[str, ScoredPair]] = defaultdict(dict)

    @property
    def pairs(self) -> int:
        return self.endings.total()

    @property
    def modes(self) -> list[Mode]:
        return [
            mode for mode in in_order(mode for mode, _ in self.totals) if mode != ALL and self.count(mode)
        ]

    def count(self, mode: str) -> int:
        return self.totals[mode, 1].masks.count if (mode, 1) in self.totals else 0

    def resampled(self, mode: str, k: int) -> dict[str, Resampled]:
        # Weighted F is in none of the tables, and would take most of the time.
        return {key: score for key, score in self.totals[mode, k].resampled().items() if key != "weighted_f"}

    def add(self, scored: ScoredPair) -> None:
        pair, trace = scored.pair, scored.trace
        for k, score in enumerate(scored.scores, 1):
            for mode in filter(None, (ALL, pair.mode)):
                self.totals[mode, k].add(scored.photo, pair, score)
                self.failed[mode, k] += not pair.no_target and trace.mask_at(k) is None
        if pair.no_target:
            return
        self.endings[trace.ending] += 1
        if trace.failure:
            self.reasons[trace.failure.reason] += 1

        # Keep one pair for each target, since its other instructions mostly go wrong in the same way.
        worst, target = self._worst[FAILED if trace.failure else pair.mode or ALL], pair.target_id or pair.id
        worst[target] = min(scored, worst.get(target, scored), key=lambda each: each.rank)
        if len(worst) > WORST:
            del worst[max(worst, key=lambda each: worst[each].rank)]

    def worst(self, mode: str) -> list[ScoredPair]:
        return sorted(self._worst[mode].values(), key=lambda each: each.rank)


def scoreboards(methods: Sequence[MethodScores]) -> dict[str, Scoreboard]:
    """Return the tables by their stem. A table with nothing to show or to compare is left out."""
    agents = [method for method in methods if method.rounds]
    scored = methods[0].modes
    free = [_row(m, mode, m.last, m.name) for mode in scored if mode == "free_viewing" for m in methods]
    with_text = [
        _row(method, mode, method.last, mode, method.name)
        for mode in sorted(scored)
        if mode != "free_viewing"
        for method in methods
    ]
    rounds = [
        _row(method, mode, k, method.name, spaced(mode), str(k))
        for method in agents
        if method.last > 1
        for mode in scored or [ALL]
        for k in range(1, method.last + 1)
    ]
    models = [_row(method, ALL, method.last, method.name) for method in agents if len(agents) > 1]
    boards = (
        Scoreboard("Table 1: free viewing", ("method",), _FULL, free, "pairs", "method"),
        Scoreboard("Table 2: intent and preference", ("mode", "method"), _FULL, with_text, "pairs", "method"),
        Scoreboard("Table 3: the most rounds, k", ("model", "mode", "k"), _IOUS, rounds, "pairs", "k"),
        Scoreboard("Table 4: models, on all pairs", ("model",), _IOUS, models, "pairs", "model"),
        _overall(methods),
    )
    return {stem: board for stem, board in zip(TABLE_STEMS, boards, strict=True) if board.rows}


def figures(methods: Sequence[MethodScores]) -> dict[str, float]:
    """Flatten the scores under keys such as `intent.k1.giou`. With several methods, a name comes first."""
    flat: dict[str, float] = {}
    for method in methods:
        own: dict[str, float] = {}
        for mode in (each for each in (ALL, *method.modes) if method.count(each)):
            group = "" if mode == ALL else f"{mode}."
            own[f"{group}pairs"] = method.count(mode)
            own |= _values(group, _scores(method, mode, method.last), [*_METRIC, "failed"])
            for k in range(1, (method.rounds or 0) + 1):
                own |= _values(f"{group}k{k}.", _scores(method, mode, k), (metric.key for metric in _IOUS))
        if method.rounds:
            own |= {"no_object": method.endings["no_object"], "calls": method.calls}
        prefix = f"{method.name}." if len(methods) > 1 else ""
        flat |= {prefix + key: value for key, value in own.items()}
    return flat


def describe_endings(method: MethodScores) -> str:
    """Say how a method's answers ended, in a sentence or two."""

    def counted(counts: Iterable[tuple[str, int]]) -> str:
        return ", ".join(f"{count:,} {spaced(name)}" for name, count in counts)

    line = f"{method.name}: {method.pairs:,} pairs"
    if method.rounds:
        line += f" ({counted(method.endings.most_common())}), {method.calls:,} new model calls"
    if method.reasons:
        line += f". Failures, scored as misses: {counted(method.reasons.most_common())}"
    return f"{line}."


def _overall(methods: Sequence[MethodScores]) -> Scoreboard:
    rows = [_row(method, ALL, method.last, method.name) for method in methods]
    metrics = [metric for metric in _OVERALL if any(metric.key in row.scores for row in rows)]
    board = Scoreboard("All pairs", ("method",), metrics, rows, "pairs", "method")
    resampled_rows = [ResampledRow(each.name, each.pairs, each.resampled(ALL, each.last)) for each in methods]
    return replace(board, differences=paired_differences(board, {(): resampled_rows}))


def _scores(method: MethodScores, mode: str, k: int) -> dict[str, Statistic]:
    return statistics_of(method.resampled(mode, k)) | {"failed": Statistic(method.failed[mode, k])}


def _row(method: MethodScores, mode: str, k: int, *names: str) -> ScoreRow:
    return ScoreRow(names, method.count(mode), _scores(method, mode, k))


def _values(prefix: str, scores: dict[str, Statistic], keys: Iterable[str]) -> dict[str, float]:
    # Pairs finish in any order, which moves a sum's last digits.
    return {prefix + key: round(scores[key].value, 10) for key in keys if key in scores}
