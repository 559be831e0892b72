"""The file that keeps each photo's split from one build to the next."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from ocsod.core.files import open_database, transaction
from ocsod.schemas.records import Split

_VERSION = 2
"""Version 1 has the same table, but its fingerprints hold no thumbnail."""
_TABLES = "CREATE TABLE photos (id PRIMARY KEY, split, fingerprint, groups) WITHOUT ROWID"


class StoredPhoto(NamedTuple):
    """What is needed to keep a photo's copies and related photos with it, even after its file is gone."""

    photo: str
    split: Split
    fingerprint: bytes
    groups: frozenset[str]


def read_splits(path: Path) -> dict[str, StoredPhoto]:
    if not path.exists():
        return {}
    decode = msgspec.json.Decoder(frozenset[str]).decode
    with closing(open_database(path, _TABLES, _VERSION)) as database:
        rows = database.execute("SELECT * FROM photos")
        return {
            id: StoredPhoto(id, split, fingerprint, decode(groups)) for id, split, fingerprint, groups in rows
        }


def write_splits(path: Path, before: Mapping[str, StoredPhoto], after: Mapping[str, StoredPhoto]) -> None:
    """Write only what has changed since `before` was read."""
    changed = (photo for id, photo in after.items() if photo != before.get(id))
    rows = ((*photo[:3], msgspec.json.encode(sorted(photo.groups))) for photo in changed)
    with closing(open_database(path, _TABLES, _VERSION)) as database, transaction(database):
        database.execute(f"PRAGMA user_version = {_VERSION}")
        database.executemany("DELETE FROM photos WHERE id = ?", ((id,) for id in before.keys() - after))
        database.executemany("REPLACE INTO photos VALUES (?, ?, ?, ?)", rows)
