"""The tallies as the paper's Tables 1 to 4, and as one flat object."""

from collections.abc import Iterable, Sequence
from typing import get_args

from ocsod.core.text import spaced
from ocsod.evaluate.agent.tally import ALL, Tally
from ocsod.evaluate.scoreboard import Metric, Row, Scoreboard
from ocsod.metrics.bootstrap import Estimate
from ocsod.metrics.masks.scores import METRICS
from ocsod.schemas.modes import Mode

MODES: tuple[str, ...] = get_args(Mode)
STEMS = "free-viewing", "intent-and-preference", "rounds", "models"
"""Of each table's files."""

_METRIC = {metric.key: metric for metric in METRICS}
_FAILED = Metric("failed", "failed", "pairs with no answer, each scored as an empty mask", True, digits=0)
_IOUS = _METRIC["giou"], _METRIC["ciou"], _FAILED
_FULL = *_IOUS[:2], _METRIC["s_measure"], _METRIC["max_f"], _METRIC["max_e"], _FAILED


def scoreboards(tallies: Sequence[Tally]) -> dict[str, Scoreboard]:
    """By stem. A table with nothing to show or to compare is left out."""
    agents = [tally for tally in tallies if tally.rounds]
    scored = [mode for mode in MODES if (mode, 1) in tallies[0].totals]
    free = [_row(t, mode, t.last, t.method) for mode in scored if mode == "free_viewing" for t in tallies]
    driven = [
        _row(tally, mode, tally.last, mode, tally.method)
        for mode in ("intent", "preference")
        if mode in scored
        for tally in tallies
    ]
    rounds = [
        _row(tally, mode, k, tally.method, spaced(mode), str(k))
        for tally in agents
        if tally.last > 1
        for mode in scored
        for k in range(1, tally.last + 1)
    ]
    models = [_row(tally, ALL, tally.last, tally.method) for tally in agents if len(agents) > 1]
    boards = (
        Scoreboard("Table 1: free viewing", ("method",), _FULL, free, "pairs", "method"),
        Scoreboard("Table 2: intent and preference", ("mode", "method"), _FULL, driven, "pairs", "method"),
        Scoreboard("Table 3: the most rounds, k", ("model", "mode", "k"), _IOUS, rounds, "pairs", "k"),
        Scoreboard("Table 4: models, on all pairs", ("model",), _IOUS, models, "pairs", "model"),
    )
    return {stem: board for stem, board in zip(STEMS, boards, strict=True) if board.rows}


def figures(tallies: Sequence[Tally]) -> dict[str, float]:
    """Keys such as `giou`, `intent.giou` and `intent.k1.giou`. Of several methods, `METHOD.giou`."""
    flat: dict[str, float] = {}
    for tally in tallies:
        own: dict[str, float] = {}
        for mode in (each for each in (ALL, *MODES) if (each, 1) in tally.totals):
            group = "" if mode == ALL else f"{mode}."
            own[f"{group}pairs"] = tally.totals[mode, 1].count
            own |= _values(group, _scores(tally, mode, tally.last), [*_METRIC, "failed"])
            for k in range(1, (tally.rounds or 0) + 1):
                own |= _values(f"{group}k{k}.", _scores(tally, mode, k), (metric.key for metric in _IOUS))
        if tally.rounds:
            own |= {"no_object": tally.endings["no_object"], "calls": tally.calls}
        method = f"{tally.method}." if len(tallies) > 1 else ""
        flat |= {method + key: value for key, value in own.items()}
    return flat


def account(tally: Tally) -> str:
    """How a method's answers ended, in a sentence or two."""

    def counted(counts: Iterable[tuple[str, int]]) -> str:
        return ", ".join(f"{count:,} {spaced(name)}" for name, count in counts)

    line = f"{tally.method}: {tally.pairs:,} pairs"
    if tally.rounds:
        line += f" ({counted(tally.endings.most_common())}), {tally.calls:,} new model calls"
    if tally.reasons:
        line += f". Failures, scored as misses: {counted(tally.reasons.most_common())}"
    return f"{line}."


def _scores(tally: Tally, mode: str, k: int) -> dict[str, Estimate]:
    estimates = tally.totals[mode, k].estimates() | {"failed": Estimate(tally.failed[mode, k])}
    del estimates["weighted_f"]  # It is in none of the tables, and would take most of the time.
    return estimates


def _row(tally: Tally, mode: str, k: int, *names: str) -> Row:
    return Row(names, tally.totals[mode, k].count, _scores(tally, mode, k))


def _values(prefix: str, scores: dict[str, Estimate], keys: Iterable[str]) -> dict[str, float]:
    # Pairs finish in any order, which moves a sum's last digits.
    return {prefix + key: round(scores[key].value, 10) for key in keys if key in scores}
