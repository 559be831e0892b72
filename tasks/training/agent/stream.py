"""A split's examples in a shuffled order, any of which can be had without reading those before it."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from schemas.records import Split
from tasks.release.reading import Release, opened_shard, read_group
from tasks.training.agent.answers import COLUMNS
from tasks.training.agent.examples import Case, cases
from tasks.training.order import windows

WINDOW_BYTES = 256 << 20


class _Group(NamedTuple):
    shard: Path
    number: int
    rows: int
    size: int


class Draw(NamedTuple):
    case: Case
    turn: int
    epoch: int


class Stream:
    """Only one window of row groups is in memory, so places should be asked for in rising order."""

    def __init__(self, release: Release, split: Split, turns: int, seed: int) -> None:
        self._groups = [group for shard in release.shards(split=split) for group in _groups(shard)]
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
        read = cache(lambda group: list(_cases(groups[group])))
        return start, [
            Draw(read(group)[at // turns], at % turns, window.epoch) for group, at in window.examples
        ]


def _groups(shard: Path) -> list[_Group]:
    with opened_shard(shard) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        return [
            _Group(shard, number, each.num_rows, each.total_byte_size) for number, each in enumerate(groups)
        ]


def _cases(group: _Group) -> Iterator[Case]:
    with opened_shard(group.shard) as file:
        return cases(read_group(file, group.number, COLUMNS))
