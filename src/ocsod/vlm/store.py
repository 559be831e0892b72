"""The reply store, which keeps every raw reply under a hash of its request."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from ocsod.core.files import open_database
from ocsod.schemas.errors import ItemError
from ocsod.vlm.backend import Completion

VERSION = 2
_TABLES = """
CREATE TABLE IF NOT EXISTS replies (
    key TEXT PRIMARY KEY, model TEXT, prompt TEXT, photo TEXT, at TEXT,
    prompt_tokens INTEGER, completion_tokens INTEGER, text TEXT, thinking TEXT
);
CREATE INDEX IF NOT EXISTS replies_by_model ON replies (model);
CREATE INDEX IF NOT EXISTS replies_by_photo ON replies (photo);
CREATE TABLE IF NOT EXISTS failures (
    key TEXT, model TEXT, prompt TEXT, photo TEXT, at TEXT, reason TEXT, detail TEXT, text TEXT, thinking TEXT
);
CREATE INDEX IF NOT EXISTS failures_by_key ON failures (key)
"""
_ADDED_IN_2 = """
CREATE TABLE IF NOT EXISTS weights (role TEXT, model TEXT, history TEXT, PRIMARY KEY (role, model));
PRAGMA user_version = 2
"""


@dataclass(frozen=True)
class Call:
    """A call's key, with the columns that a person would search the store by."""

    key: str
    model: str
    prompt: str
    photo: str


@dataclass(frozen=True)
class Failure:
    prompt: str
    reason: str
    detail: str
    text: str | None
    """The unusable reply, or None if the server gave none."""


class Weights(msgspec.Struct, frozen=True):
    """One set of weights that a model's name has stood for. What is not known of it is empty."""

    suffix: str
    """What the keys of its replies add to the name."""
    revision: str
    files: str
    """The digest of its folder."""
    root: str
    """Where its server says that it loaded it from."""


class ReplyStore:
    """Each write is committed at once, so a killed build loses only the calls in flight."""

    def __init__(self, path: Path) -> None:
        self._database = open_database(path, f"{_TABLES}; {_ADDED_IN_2}", VERSION)
        if self._database.execute("PRAGMA user_version").fetchone() == (1,):
            self._database.executescript(_ADDED_IN_2)

    def close(self) -> None:
        self._database.close()

    def reply(self, call: Call) -> Completion | None:
        query = "SELECT text, 'stop', '', prompt_tokens, completion_tokens FROM replies WHERE key = ?"
        row = self._database.execute(query, (call.key,)).fetchone()
        return Completion(*row) if row else None

    def add_reply(self, call: Call, reply: Completion) -> None:
        self._add("replies", call, reply.prompt_tokens, reply.completion_tokens, reply.text, reply.thinking)

    def add_failure(self, call: Call, error: ItemError, reply: Completion | None = None) -> None:
        self._add(
            "failures", call, error.reason, error.detail, reply and reply.text, reply and reply.thinking
        )

    def failures(self, call: Call) -> list[Failure]:
        return self._failures("key = ?", call.key)

    def open_failures(self, photo: str) -> list[Failure]:
        """Return a photo's failed calls that have had no good reply since."""
        return self._failures("photo = ? AND key NOT IN (SELECT key FROM replies)", photo)

    def has_replies_from(self, model: str) -> bool:
        return bool(self._database.execute("SELECT 1 FROM replies WHERE model = ?", (model,)).fetchone())

    def has_thinking_from(self, model: str) -> bool:
        query = "SELECT 1 FROM replies WHERE model = ? AND thinking != ''"
        return bool(self._database.execute(query, (model,)).fetchone())

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM replies").fetchone()[0])

    def weights(self, role: str, model: str) -> list[Weights]:
        """Return the weights that the name `model` has stood for in this role. The latest used are last."""
        query = "SELECT history FROM weights WHERE role = ? AND model = ?"
        row = self._database.execute(query, (role, model)).fetchone()
        return msgspec.json.decode(row[0], type=list[Weights]) if row else []

    def set_weights(self, role: str, model: str, history: list[Weights]) -> None:
        self._database.execute(
            "REPLACE INTO weights VALUES (?, ?, ?)", (role, model, msgspec.json.encode(history))
        )
        # The stage cache watches the main file, and would not see a change that is only in SQLite's log.
        self._database.execute("PRAGMA wal_checkpoint(FULL)")

    def _failures(self, where: str, value: str) -> list[Failure]:
        query = f"SELECT prompt, reason, detail, text FROM failures WHERE {where} ORDER BY rowid"
        return [Failure(*row) for row in self._database.execute(query, (value,))]

    def _add(self, table: str, call: Call, *values: object) -> None:
        row = call.key, call.model, call.prompt, call.photo, datetime.now(UTC).isoformat(), *values
        self._database.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
