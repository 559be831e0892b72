"""What decoding a file has shown, kept so that a second build decodes none."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import TypeVar

import msgspec

from ocsod.core.files import open_database
from ocsod.schemas.errors import ItemError
from ocsod.schemas.hashing import digest

T = TypeVar("T")

_REVISION = 1
"""Part of every key. Raise it when the same file would be read differently."""
_TABLES = "CREATE TABLE probes (key TEXT PRIMARY KEY, fault TEXT, record BLOB)"


class Probes:
    """Many threads may share one."""

    def __init__(self, cache: Path) -> None:
        self._database: sqlite3.Connection = open_database(cache / "probes.sqlite", _TABLES, version=1)
        self._lock = Lock()

    def get(self, kind: type[T], probe: Callable[[], T], *inputs: object) -> T:
        """What `probe` gives or raises for these inputs. An input of None is a missing file."""
        if None in inputs:
            return probe()
        key = digest(_REVISION, kind.__name__, inputs, length=32)
        with self._lock:
            row = self._database.execute("SELECT fault, record FROM probes WHERE key = ?", (key,)).fetchone()
        if row and row[0]:
            raise ItemError(*row)
        if row:
            return msgspec.msgpack.decode(row[1], type=kind)
        try:
            record = probe()
        except ItemError as error:
            # Damage lasts. A denied permission or a failing mount, which have an errno, may not.
            if getattr(error.__cause__, "errno", None) is None:
                self._put(key, error.reason, error.detail)
            raise
        self._put(key, None, msgspec.msgpack.encode(record))
        return record

    def close(self) -> None:
        self._database.close()

    def _put(self, key: str, fault: str | None, record: bytes | str) -> None:
        with self._lock:
            self._database.execute("REPLACE INTO probes VALUES (?, ?, ?)", (key, fault, record))
