"""A cache on disk for results that are slow to compute and can be computed again."""

from pathlib import Path
from threading import Lock
from typing import Generic, Self, TypeVar

import msgspec

from ocsod.core.files import open_database

T = TypeVar("T")


class DiskCache(Generic[T]):
    """Maps keys to values of type `kind`, in one SQLite file. Threads and processes may share it.

    A key must cover everything that its value depends on, including the version of the code. Make one with
    `digest(..., length=32)`.
    """

    def __init__(self, path: Path, kind: type[T]) -> None:
        self._database = open_database(path, "SELECT 1", version=1)
        self._database.execute("CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB)")
        self._decoder = msgspec.msgpack.Decoder(kind)
        self._lock = Lock()

    def __contains__(self, key: str) -> bool:
        with self._lock:
            return bool(self._database.execute("SELECT 1 FROM entries WHERE key = ?", (key,)).fetchone())

    def __getitem__(self, key: str) -> T:
        if (value := self.get(key)) is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: str, value: T) -> None:
        encoded = msgspec.msgpack.encode(value)
        with self._lock:
            self._database.execute("REPLACE INTO entries VALUES (?, ?)", (key, encoded))

    def get(self, key: str) -> T | None:
        with self._lock:
            row = self._database.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone()
        return self._decoder.decode(row[0]) if row else None

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
