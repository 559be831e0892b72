"""One split of a release's pseudo-labels, in any order and in bounded memory."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ocsod.dataset.reading import Release, Row
from ocsod.schemas.records import Split
from ocsod.schemas.release import PSEUDO_LABELS
from ocsod.training.order import windows
from ocsod.training.saliency.batches import COLUMNS

WINDOW = 16
"""Row groups in memory at once. A group has up to 100 photos or 32 MB."""


class Place(NamedTuple):
    group: int
    row: int
    image_id: str


class Labels:
    def __init__(self, release: Release, split: Split) -> None:
        groups = release.groups(PSEUDO_LABELS, split)
        self._groups = [
            [Place(index, at, row["image_id"]) for at, row in enumerate(group.read(["image_id"]))]
            for index, group in enumerate(groups)
        ]
        self._rows = lru_cache(WINDOW)(lambda index: groups[index].read(COLUMNS))
        self.places = [place for group in self._groups for place in group]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, place: Place) -> Row:
        return self._rows(place.group)[place.row]

    def shuffled(self, seed: int) -> Iterator[Place]:
        """Epoch after epoch."""
        for window in windows([len(group) for group in self._groups], WINDOW, seed):
            yield from (self._groups[group][at] for group, at in window.examples)
