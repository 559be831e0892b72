"""The order in which a trainer is given a release's examples."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np


class Window(NamedTuple):
    """The shuffled examples of the row groups that are in memory together."""

    epoch: int
    examples: list[tuple[int, int]]
    """Each example's group, and its index in that group."""


def windows(sizes: Sequence[int], width: int, seed: int) -> Iterator[Window]:
    """Yield windows of `width` groups, epoch after epoch. `sizes` counts the examples of every group.

    Shards are sorted by a hash, so a few groups are a fair sample to mix.
    """
    for epoch in count():
        random = np.random.default_rng([seed, epoch])
        groups = random.permutation(len(sizes)).tolist()
        for start in range(0, len(groups), width):
            examples = [(group, at) for group in groups[start : start + width] for at in range(sizes[group])]
            yield Window(epoch, [examples[index] for index in random.permutation(len(examples))])
