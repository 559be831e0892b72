"""What a build added to the release, changed in it and removed from it."""

import csv
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from ocsod.core.files import replacing
from ocsod.dataset.reading import Release, readable_rows
from ocsod.schemas.release import PAIRS, is_mode
from ocsod.schemas.summary import Changes

_COMPARED = (
    *("instruction", "status", "object_name", "referring", "reasoning", "mask_origin", "verdict"),
    *("method", "license", "source"),
)
"""With the split and the mask, these columns make a row a changed one."""


class _HashedRow(NamedTuple):
    image_id: str
    instruction: str
    values: tuple[int, ...]
    """A hash of the split, of the mask and of each compared column."""


def record_changes(before: Release, after: Release, path: Path) -> tuple[Changes, ...]:
    """Write each changed row to a CSV file, and return the counts. Shards that both share are not read."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(("change", "config", "id", "image_id", "columns"))
        for config in dict.fromkeys([*after.listed, *before.listed]):
            if is_mode(config):
                continue
            if not before.shards(config):
                counts[config]["added"] = after.count(config)
                continue
            shared = set(before.shards(config)) & set(after.shards(config))
            old, new = (_rows(release, config, shared) for release in (before, after))
            for change, id, row, columns in _differences(old, new):
                counts[config][change] += 1
                table.writerow((change, "pairs" if config == PAIRS else config, id, row.image_id, columns))
    return tuple(Changes(config, **each) for config, each in counts.items() if each.total())


def _differences(
    old: dict[str, _HashedRow], new: dict[str, _HashedRow]
) -> Iterator[tuple[str, str, _HashedRow, str]]:
    """A corrected mask may give a pair a new id, so a row is also known by its photo and its instruction."""
    gone = {(row.image_id, row.instruction): id for id, row in old.items() if id not in new}
    for id, row in new.items():
        earlier = old.pop(id if id in old else gone.pop((row.image_id, row.instruction), ""), None)
        if earlier is None:
            yield "added", id, row, ""
        elif earlier != row:
            both = zip(("split", "mask", *_COMPARED), earlier.values, row.values, strict=True)
            yield "changed", id, row, " ".join(name for name, then, now in both if then != now)
    yield from (("removed", id, row, "") for id, row in old.items())


def _rows(release: Release, config: str, skipped: Collection[Path]) -> dict[str, _HashedRow]:
    rows: dict[str, _HashedRow] = {}
    for split in release.listed.get(config, ()):
        shards = [shard for shard in release.shards(config, split) if shard not in skipped]
        # A mask's file is named by the digest of its pixels.
        for id, image_id, *values in readable_rows(shards, ("id", "image_id", "mask.path", *_COMPARED)):
            instruction, hashes = values[1], (hash(split), *map(hash, values))
            rows[id or image_id] = _HashedRow(image_id, instruction, hashes)
    return rows
