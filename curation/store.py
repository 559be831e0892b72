"""What was shown and what was answered, kept for good, beside a mirror of the project that can be rebuilt."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

import msgspec

from ocsod.core.files import open_database
from ocsod.core.workspace import Workspace
from ocsod.schemas.records import Pair, Record
from ocsod.schemas.review import Answer

VERSION = 1
_TABLES = """
CREATE TABLE IF NOT EXISTS shown (pair PRIMARY KEY, record);
CREATE TABLE IF NOT EXISTS answers (
    task, annotation, pair, record, withdrawn, PRIMARY KEY (task, annotation)
);
CREATE TABLE IF NOT EXISTS tasks (id INTEGER PRIMARY KEY, record);
CREATE TABLE IF NOT EXISTS pictures (mask PRIMARY KEY, url);
CREATE TABLE IF NOT EXISTS notes (name PRIMARY KEY, value)
"""


class ReviewTask(Record, frozen=True):
    """A task of the project, as last seen."""

    id: int
    pair: str | None
    """None for a task that ocsod did not send."""
    updated_at: str = ""
    overlap: int = 1
    """How many people the server gives it to."""
    taken: int = 0
    """How many have submitted it."""
    skipped: bool = False
    hint: str = ""


_PAIR = msgspec.json.Decoder(Pair)
_ANSWER = msgspec.json.Decoder(Answer)
_TASK = msgspec.json.Decoder(ReviewTask)


class Store:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def note(self, name: str) -> str | None:
        row = self.database.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def set_note(self, name: str, value: str | None) -> None:
        self.database.execute("REPLACE INTO notes VALUES (?, ?)", (name, value))

    def findings(self) -> dict[str, str]:
        """What the last build has to tell a pair's reviewer, by the pair's id."""
        return msgspec.json.decode(self.note("findings") or "{}", type=dict[str, str])

    def set_findings(self, findings: Mapping[str, str]) -> None:
        self.set_note("findings", msgspec.json.encode(findings).decode())

    def add_shown(self, pairs: Iterable[Pair]) -> None:
        rows = ((pair.id, msgspec.json.encode(pair)) for pair in pairs)
        self.database.executemany("REPLACE INTO shown VALUES (?, ?)", rows)

    def shown(self, pair: str) -> Pair | None:
        row = self.database.execute("SELECT record FROM shown WHERE pair = ?", (pair,)).fetchone()
        return _PAIR.decode(row[0]) if row else None

    def set_answers(self, task: str, pair: str, answers: Mapping[int, Answer]) -> int:
        """Take a task's answers by annotation, and withdraw its others. Returns how many changed."""
        query = "SELECT annotation, record FROM answers WHERE task = ? AND withdrawn IS NULL"
        before = dict(self.database.execute(query, (task,)))
        now = {annotation: msgspec.json.encode(answer) for annotation, answer in answers.items()}
        new = [(task, key, pair, record) for key, record in now.items() if before.get(key) != record]
        gone = [(time.time(), task, key) for key in before.keys() - now.keys()]
        self.database.executemany("REPLACE INTO answers VALUES (?, ?, ?, ?, NULL)", new)
        self.database.executemany("UPDATE answers SET withdrawn = ? WHERE task = ? AND annotation = ?", gone)
        return len(new) + len(gone)

    def answered(self) -> Iterator[tuple[Pair, list[Answer]]]:
        """Each pair that has answers which were not withdrawn."""
        answers = defaultdict(list)
        for pair, record in self.database.execute("SELECT pair, record FROM answers WHERE withdrawn IS NULL"):
            answers[pair].append(_ANSWER.decode(record))
        for pair, record in self.database.execute("SELECT pair, record FROM shown"):
            if pair in answers:
                yield _PAIR.decode(record), answers[pair]

    def withdrawn_since(self, moment: float) -> list[Pair]:
        query = "SELECT record FROM shown WHERE pair IN (SELECT pair FROM answers WHERE withdrawn > ?)"
        return [_PAIR.decode(record) for (record,) in self.database.execute(query, (moment,))]

    def tasks(self) -> dict[int, ReviewTask]:
        return {id: _TASK.decode(record) for id, record in self.database.execute("SELECT * FROM tasks")}

    def seen_at(self, task: int) -> str | None:
        row = self.database.execute("SELECT record FROM tasks WHERE id = ?", (task,)).fetchone()
        return _TASK.decode(row[0]).updated_at if row else None

    def count_tasks(self) -> int:
        return int(self.database.execute("SELECT count(*) FROM tasks").fetchone()[0])

    def set_task(self, offer: ReviewTask) -> None:
        self.database.execute("REPLACE INTO tasks VALUES (?, ?)", (offer.id, msgspec.json.encode(offer)))

    def drop_tasks(self, ids: Iterable[int]) -> None:
        self.database.executemany("DELETE FROM tasks WHERE id = ?", ((id,) for id in ids))

    def pictures(self) -> dict[str, str]:
        """Where the project keeps each outlined photo, by `mask_key`."""
        return dict(self.database.execute("SELECT * FROM pictures"))

    def add_pictures(self, urls: Mapping[str, str]) -> None:
        self.database.executemany("REPLACE INTO pictures VALUES (?, ?)", urls.items())

    def forget_project(self) -> None:
        """Empty the mirror. Answers stay."""
        self.database.execute("DELETE FROM tasks")
        self.database.execute("DELETE FROM pictures")
        self.set_note("seen_until", None)


@contextmanager
def open_store(workspace: Workspace) -> Iterator[Store]:
    with closing(open_database(workspace.reviews, _TABLES, VERSION)) as database:
        yield Store(database)
