"""Reporting a full disk or quota as one message, whichever library met it and whatever failed next."""

import errno
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ocsod.schemas.errors import OcsodError

_NO_SPACE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_NO_SPACE_IN_SQLITE = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE
"""SQLite reports a quota, and a disk with no room for the index of its log, as failed writes."""


class _NoSpaceError(OcsodError):
    pass


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except _NoSpaceError:
        raise
    except Exception as error:
        if (cause := _lack_of_space(error)) is None:
            raise
        free = shutil.disk_usage(next(path for path in (folder, *folder.parents) if path.exists())).free
        raise _NoSpaceError(
            f"There is no room to write in {folder} ({cause}; its disk has {free / 1e6:,.0f} MB free). Make "
            "room, or raise your quota, and run the same command again. What was saved before is whole."
        ) from None


def require_disk_space(folder: Path) -> None:
    """Try a write, to find out whether a full disk is why a server failed without a message."""
    with writing_in(folder), tempfile.TemporaryFile(dir=folder) as file:
        file.write(os.urandom(1 << 20))


def _lack_of_space(error: BaseException | None) -> str | None:
    while error:
        if isinstance(error, OSError) and error.errno in _NO_SPACE:
            return os.strerror(error.errno)
        if getattr(error, "sqlite_errorcode", None) in _NO_SPACE_IN_SQLITE:
            return str(error)
        error = error.__cause__ or error.__context__
    return None
