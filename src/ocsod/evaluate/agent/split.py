"""The pairs to score, photo by photo."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice
from operator import itemgetter

from ocsod.dataset.reading import Release, Row
from ocsod.schemas.config.agent import AgentEvaluation
from ocsod.schemas.modes import MODES
from ocsod.schemas.release import PAIRS

_PHOTO = itemgetter("image_id")
_COLUMNS = "id", "image_id", "image", "mask", "mode", "instruction", "text", "object_name", "target_id"


@dataclass(frozen=True)
class Selection:
    release: Release
    config: AgentEvaluation

    def __post_init__(self) -> None:
        for part in self.config.modes or (PAIRS,):
            self.release.require(part, self.config.split)

    @cached_property
    def count(self) -> int:
        return sum(map(len, self.photos(("image_id",))))

    def photos(self, columns: Sequence[str] = _COLUMNS) -> Iterator[list[Row]]:
        """Each photo's pairs, of all modes. Ids are hashes, so the first photos are a random sample."""
        modes = [mode for mode in MODES if mode in (self.config.modes or (mode,))]
        # Each mode has its own shards, and lists its photos in the order of their ids.
        rows = heapq.merge(*(self.release.rows(m, self.config.split, columns) for m in modes), key=_PHOTO)
        return (list(pairs) for _, pairs in islice(groupby(rows, _PHOTO), self.config.limit))
