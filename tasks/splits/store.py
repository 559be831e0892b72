"""The file that keeps each photo's split from one build to the next."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from ocsod.core.files import open_database, transaction
from ocsod.schemas.records import Split

_VERSION = 1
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


def write_splits(path: Path, photos: Iterable[StoredPhoto]) -> None:
    rows = ((*photo[:3], msgspec.json.encode(sorted(photo.groups))) for photo in photos)
    with closing(open_database(path, _TABLES, _VERSION)) as database, transaction(database):
        database.executemany("REPLACE INTO photos VALUES (?, ?, ?, ?)", rows)
