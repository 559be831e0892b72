"""Statistics of the released pairs: the paper's Figure 3, and how much the text repeats itself."""

import heapq
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

from ocsod.core.tables import Table
from ocsod.core.text import COMMON_WORDS, words_of
from ocsod.evaluate.dataset.texts import opening_of
from ocsod.schemas.modes import WRITTEN_MODES, Mode
from ocsod.schemas.records import Pair

TOP = 15
_AREA_EDGES = (0.01, 0.05, 0.1, 0.25, 0.5)
_AREA_LABELS = ("under 1%", "1 to 5%", "5 to 10%", "10 to 25%", "25 to 50%", "over 50%")


@dataclass(frozen=True)
class Chart:
    title: str
    bars: list[tuple[str, int]]
    total: int
    """The count that each bar is a share of."""


@dataclass(frozen=True)
class Statistics:
    charts: list[Chart]
    repetition: Table
    repeated: Table


def statistics(pairs: Iterable[Pair]) -> Statistics:
    objects: Counter[str] = Counter()
    areas: Counter[int] = Counter()
    targets: defaultdict[str, set[str]] = defaultdict(set)
    texts: defaultdict[Mode, Counter[str]] = defaultdict(Counter, {mode: Counter() for mode in WRITTEN_MODES})
    for pair in pairs:
        target, of_photo = pair.target, targets[pair.photo.id]
        if target.id not in of_photo:
            of_photo.add(target.id)
            objects[target.name.casefold()] += 1
            areas[bisect_right(_AREA_EDGES, target.mask.area_ratio)] += 1
        if pair.text:
            texts[pair.mode][pair.text.casefold()] += 1

    per_photo = Counter(map(len, targets.values()))
    mean = objects.total() / max(1, len(targets))
    charts = [
        Chart("Frequent targets", objects.most_common(TOP), objects.total()),
        *(
            Chart(f"Frequent words of {mode}s", _frequent_words(said), said.total())
            for mode, said in texts.items()
        ),
        Chart(
            f"Targets per photo (mean {mean:.2f})",
            [(str(n), per_photo[n]) for n in sorted(per_photo)],
            len(targets),
        ),
        Chart(
            "Area of a target, as a share of its photo",
            [(name, areas[n]) for n, name in enumerate(_AREA_LABELS)],
            areas.total(),
        ),
    ]
    repeated: list[tuple[str | int, ...]] = [
        (mode, text, count)
        for mode, said in texts.items()
        for text, count in said.most_common(5)
        if count > 1
    ]
    return Statistics(
        [chart for chart in charts if chart.total],
        Table(
            "Repetition",
            ("mode", "pairs", "distinct texts", "pairs whose text recurs", "commonest opening"),
            [_repetition(mode, said) for mode, said in texts.items() if said],
        ),
        Table("Most repeated", ("mode", "text", "pairs"), repeated),
    )


def _frequent_words(texts: Counter[str]) -> list[tuple[str, int]]:
    """Rank words by the number of pairs that use them. Ties are alphabetical, so reports are reproducible."""
    counts = Counter(chain.from_iterable(set(words_of(text)) - COMMON_WORDS for text in texts.elements()))
    return heapq.nsmallest(TOP, counts.items(), key=lambda item: (-item[1], item[0]))


def _repetition(mode: Mode, texts: Counter[str]) -> tuple[str | int, ...]:
    ((opening, count),) = Counter(map(opening_of, texts.elements())).most_common(1)
    recurring = sum(count for count in texts.values() if count > 1)
    return mode, texts.total(), len(texts), recurring, f"“{opening}” ({count / texts.total():.0%})"
