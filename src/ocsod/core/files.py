"""Files that a crash cannot leave half written."""

import hashlib
import sqlite3
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock, Timeout

from ocsod.schemas.errors import OcsodError

T = TypeVar("T")

_PAGES_BETWEEN_CHECKPOINTS = 16_384


def stamp(path: Path) -> tuple[bytes, int, int, int] | None:
    """Return a value that changes when the file does. A program can restore `mtime`, but not `ctime`."""
    try:
        status = path.stat()
    except OSError:
        return None
    return bytes(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` when the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name[:32]}.{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def sweep(folder: Path, within: str = "") -> None:
    """Remove the scratch files that a crash left.

    `within` is a pattern of subfolders, such as `**/`, or a dot and the name of one finished file.
    """
    for scratch in folder.glob(f"{within}.*.partial"):
        scratch.unlink(missing_ok=True)


@contextmanager
def exclusively(path: Path, busy: str, wait: float = 0) -> Iterator[None]:
    """Hold a lock, or stop with the message `busy`. The system frees it if this process is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path).acquire(timeout=wait)
    except Timeout:
        raise OcsodError(busy) from None
    with held:
        yield


@contextmanager
def recording(path: Path) -> Iterator[Callable[[object], object]]:
    """Yield a function that adds one record to a new JSON Lines file."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        yield lambda record: file.write(msgspec.json.encode(record) + b"\n")


def write_records(path: Path, records: Iterable[object]) -> None:
    with recording(path) as add:
        for record in records:
            add(record)


def read_records(path: Path, kind: type[T]) -> Iterator[T]:
    with path.open("rb") as file:
        yield from map(msgspec.json.Decoder(kind).decode, file)


def open_database(path: Path, tables: str, version: int) -> sqlite3.Connection:
    """Open or create an SQLite file that is stamped with its format's version.

    Each statement commits by itself, unless the caller has begun a transaction.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        database = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found > version:
            raise OcsodError(f"{path} has format {found}, but this ocsod reads {version}. Upgrade ocsod.")
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        # A checkpoint waits for the disk, and by default one comes after about every 200 replies.
        database.execute(f"PRAGMA wal_autocheckpoint = {_PAGES_BETWEEN_CHECKPOINTS}")
        if found == 0:
            database.executescript(f"BEGIN IMMEDIATE; {tables}; PRAGMA user_version = {version}; COMMIT;")
    except sqlite3.DatabaseError as error:
        raise OcsodError(f"Cannot open {path}: {error}.") from error
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    with database:
        database.execute("BEGIN IMMEDIATE")
        yield


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
