"""The public side of a hidden test split: its photos and instructions, and nothing that leads to a mask.

Leaving columns out is not enough:

- A pair's id is a hash over its mask, so it would confirm a guess from the source's annotations.
- The rows of one target follow each other, so their order would tell which instructions share a mask.
- A row's source may tell a part from a whole object, where two sources label one photo.
- A config may be an answer itself, as that of observers with no target is.

So each question gets an id and a place from what it shows, and the questions of all configs are mixed.
"""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from operator import itemgetter

import msgspec

from ocsod.core.images.files import PackedFile
from ocsod.dataset.reading import Release, Row, RowGroup
from ocsod.schemas.hashing import digest
from ocsod.schemas.modes import MODES
from ocsod.schemas.release import PAIRS

_CACHED_GROUPS = 8
"""Each config is in the order of its photos' ids, so only a few row groups are in use at a time."""


class HiddenTest:
    def __init__(self, release: Release) -> None:
        shard = release.groups(PAIRS, "test")[0].shard
        self.schema, self.withheld = shard.schema, shard.withheld
        self._photos = release.photos()
        self._images = lru_cache(_CACHED_GROUPS)(_images_of)
        self._group_of: dict[str, RowGroup] = {}
        rows = []
        for group in (group for config in release.stored for group in release.groups(config, "test")):
            if "instruction" in group.shard.columns:
                rows += (read := group.read(["id", "image_id", "instruction", "mode", "text"]))
                self._group_of.update((row["image_id"], group) for row in read)

        seen: Counter[tuple[str, str]] = Counter()
        self._public_ids = {}
        for row in sorted(rows, key=itemgetter("id")):
            seen[question := (row["image_id"], row["instruction"])] += 1
            self._public_ids[row["id"]] = digest("question", *question, seen[question])
        self._questions = sorted(map(self.with_public_id, rows), key=itemgetter("image_id", "id"))
        self.modes = [mode for mode in MODES if any(row["mode"] == mode for row in rows)]

    def with_public_id(self, row: Row) -> Row:
        return row | {"id": self._public_ids[row["id"]]} if "id" in row else row

    def questions(self, mode: str) -> Iterator[Row]:
        for row in self._questions:
            if row["mode"] == mode:
                image = self._images(self._group_of[photo := row["image_id"]])[photo]
                yield row | msgspec.structs.asdict(self._photos[photo]) | {"image": image}


def _images_of(group: RowGroup) -> dict[str, PackedFile | None]:
    return {row["image_id"]: row["image"] for row in group.read_with_nulls(["image_id", "image"])}
