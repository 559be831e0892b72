"""The splits that earlier builds gave, kept for good."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from ocsod.core.files import open_database, transaction
from ocsod.schemas.records import Split

_VERSION = 1
_TABLES = "CREATE TABLE photos (id PRIMARY KEY, split, fingerprint, groups) WITHOUT ROWID"


class Placed(NamedTuple):
    """Enough of a photo to keep its copies and relatives with it, even after its file has gone."""

    photo: str
    split: Split
    fingerprint: bytes
    groups: frozenset[str]


def recall(path: Path) -> dict[str, Placed]:
    if not path.exists():
        return {}
    decode = msgspec.json.Decoder(frozenset[str]).decode
    with closing(open_database(path, _TABLES, _VERSION)) as database:
        rows = database.execute("SELECT * FROM photos")
        return {id: Placed(id, split, fingerprint, decode(groups)) for id, split, fingerprint, groups in rows}


def remember(path: Path, photos: Iterable[Placed]) -> None:
    rows = ((*placed[:3], msgspec.json.encode(sorted(placed.groups))) for placed in photos)
    with closing(open_database(path, _TABLES, _VERSION)) as database, transaction(database):
        database.executemany("REPLACE INTO photos VALUES (?, ?, ?, ?)", rows)
