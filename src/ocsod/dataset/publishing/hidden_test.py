"""The public side of a hidden test split: its photos and instructions, and nothing that leads to a mask.

Leaving out the other columns is not enough:

- A pair's id is a hash over its mask, so it would confirm a guess from the source's annotations.
- The rows of one target follow each other, so their order would tell which instructions share a mask.
- A row's source may tell a part from a whole object, where two sources label one photo.

Only the pairs stay in the test. A pseudo-label is close to a true mask. A row of `no_target` would be known
by its text, which is also that of a pair on another photo.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from operator import itemgetter

from msgspec.structs import asdict

from ocsod.dataset.reading import Row
from ocsod.schemas.hashing import digest
from ocsod.schemas.release import ReleasedPhoto


def with_public_ids(pairs: Iterable[Row]) -> Iterator[Row]:
    """Give each pair an id, and a place among those of its photo, that depend on its public columns alone."""
    seen: Counter[tuple[str, str]] = Counter()
    for _, of_photo in groupby(pairs, itemgetter("image_id")):
        renamed = []
        for row in of_photo:
            seen[question := (row["image_id"], row["instruction"])] += 1
            renamed.append(row | {"id": digest("question", *question, seen[question])})
        yield from sorted(renamed, key=itemgetter("id"))


def as_questions(pairs: Iterable[Row], photos: Mapping[str, ReleasedPhoto]) -> Iterator[Row]:
    """All the questions on one photo credit the same source."""
    return (row | asdict(photos[row["image_id"]]) for row in with_public_ids(pairs))
