"""A split's examples in a shuffled order, any of which can be had without reading those before it."""

import math
from functools import cache
from typing import NamedTuple

from ocsod.dataset.answers import COLUMNS
from ocsod.dataset.examples import Case, cases
from ocsod.dataset.reading import Release
from ocsod.schemas.records import Split
from ocsod.training.order import windows

WINDOW_BYTES = 256 << 20


class Draw(NamedTuple):
    case: Case
    turn: int
    epoch: int


class Stream:
    """Only one window of row groups is in memory, so places should be asked for in rising order."""

    def __init__(self, release: Release, split: Split, turns: int, seed: int) -> None:
        self._groups = release.groups(split=split)
        self._turns, self._seed = turns, seed
        self.epoch_length = turns * sum(group.rows for group in self._groups)
        self._start = 0
        self._draws: list[Draw] = []

    def __getitem__(self, place: int) -> Draw:
        """Places past the first epoch are in the next ones."""
        if not 0 <= place - self._start < len(self._draws):
            self._draws = []  # Two windows would otherwise be in memory.
            self._start, self._draws = self._window_at(place)
        return self._draws[place - self._start]

    def _window_at(self, place: int) -> tuple[int, list[Draw]]:
        groups, turns, start = self._groups, self._turns, 0
        count = math.ceil(sum(group.size for group in groups) / WINDOW_BYTES)
        order = windows([turns * group.rows for group in groups], math.ceil(len(groups) / count), self._seed)
        while start + len((window := next(order)).examples) <= place:
            start += len(window.examples)
        read = cache(lambda group: list(cases(groups[group].read(COLUMNS))))
        return start, [
            Draw(read(group)[at // turns], at % turns, window.epoch) for group, at in window.examples
        ]
