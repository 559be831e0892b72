"""The workspace's record of what was shown and answered, and its mirror of the server's project.

Screens and answers are kept permanently. The mirror can be filled again from the server.
"""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager

import msgspec
from msgspec.structs import replace

from ocsod.core.files import open_database, transaction
from ocsod.core.workspace import Workspace
from ocsod.curation.format1 import PairAnswer, answer_from, screen_of
from ocsod.schemas.records import Pair, Record
from ocsod.schemas.review import Answer, Screen

VERSION = 2
_TABLES = """
CREATE TABLE IF NOT EXISTS screens (id PRIMARY KEY, record);
CREATE TABLE IF NOT EXISTS answers (
    task, annotation, reviewer, screen, record, withdrawn, PRIMARY KEY (task, annotation, reviewer)
);
CREATE TABLE IF NOT EXISTS tasks (id INTEGER PRIMARY KEY, record);
CREATE TABLE IF NOT EXISTS pictures (name PRIMARY KEY, url);
CREATE TABLE IF NOT EXISTS notes (name PRIMARY KEY, value)
"""
_ONE_ANSWER = "task = ? AND annotation = ? AND reviewer = ?"

AnswerKey = tuple[int, str]
"""An annotation's id, and the reviewer who made or edited it."""


class ReviewTask(Record, frozen=True):
    """A task of the project, as it was last seen."""

    id: int
    screen: str | None
    """It is None for a task that ocsod did not send, or whose photo it has hidden."""
    updated_at: str = ""
    overlap: int = 1
    """The server gives the task to this many people."""
    closed: bool = False
    """The server gives a closed task to nobody, but still takes an answer from a page that is open."""
    closed_at: float = 0
    answers: int = 0
    skips: int = 0


_SCREEN = msgspec.json.Decoder(Screen)
_ANSWER = msgspec.json.Decoder(Answer)
_TASK = msgspec.json.Decoder(ReviewTask)


class ReviewStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def note(self, name: str) -> str | None:
        row = self.database.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def set_note(self, name: str, value: str | None) -> None:
        self.database.execute("REPLACE INTO notes VALUES (?, ?)", (name, value))

    def add_screens(self, screens: Iterable[Screen]) -> None:
        """A screen that has been answered stays as its reviewers saw it."""
        rows = {screen.id: msgspec.json.encode(screen) for screen in screens}
        for (answered,) in self.database.execute("SELECT screen FROM answers WHERE withdrawn IS NULL"):
            rows.pop(answered, None)
        self.database.executemany("REPLACE INTO screens VALUES (?, ?)", rows.items())

    def screen(self, id: str) -> Screen | None:
        row = self.database.execute("SELECT record FROM screens WHERE id = ?", (id,)).fetchone()
        return _SCREEN.decode(row[0]) if row else None

    def set_answers(self, task: str, screen: str, answers: Mapping[AnswerKey, Answer | None]) -> int:
        """Store a task's answers, and return how many changed. None stands for a skip or an invalid answer.

        An answer is withdrawn if it is now None, or if its annotation is gone. So it stays when a colleague
        edits its annotation.
        """
        query = "SELECT annotation, reviewer, record FROM answers WHERE task = ? AND withdrawn IS NULL"
        before = {(id, reviewer): record for id, reviewer, record in self.database.execute(query, (task,))}
        annotations = {id for id, _ in answers}
        now = {key: record for key, record in before.items() if key[0] in annotations}
        now |= {key: answer and msgspec.json.encode(answer) for key, answer in answers.items()}
        new = [(task, *key, screen, each) for key, each in now.items() if each and each != before.get(key)]
        gone = [(time.time(), task, *key) for key in before if not now.get(key)]
        self.database.executemany("REPLACE INTO answers VALUES (?, ?, ?, ?, ?, NULL)", new)
        self.database.executemany(f"UPDATE answers SET withdrawn = ? WHERE {_ONE_ANSWER}", gone)
        return len(new) + len(gone)

    def has_answer(self, task: str, key: AnswerKey) -> bool:
        query = f"SELECT 1 FROM answers WHERE {_ONE_ANSWER}"
        return self.database.execute(query, (task, *key)).fetchone() is not None

    def answered(self) -> list[tuple[Screen, Answer]]:
        """Return each answer that was not withdrawn, with its screen.

        Of several answers in one annotation, all but the earliest are marked as edits.
        """
        query = (
            "SELECT task, annotation, screens.record, answers.record FROM answers JOIN screens ON screen = id"
        )
        by_annotation: defaultdict[tuple[str, int], list[tuple[Screen, Answer]]] = defaultdict(list)
        for task, annotation, screen, answer in self.database.execute(f"{query} WHERE withdrawn IS NULL"):
            by_annotation[task, annotation].append((_SCREEN.decode(screen), _ANSWER.decode(answer)))
        return [
            (screen, replace(answer, is_edit=True) if place else answer)
            for versions in by_annotation.values()
            for place, (screen, answer) in enumerate(sorted(versions, key=lambda each: each[1].at))
        ]

    def withdrawn_since(self, moment: float) -> list[Screen]:
        query = "SELECT record FROM screens WHERE id IN (SELECT screen FROM answers WHERE withdrawn > ?)"
        return [_SCREEN.decode(record) for (record,) in self.database.execute(query, (moment,))]

    def tasks(self) -> dict[int, ReviewTask]:
        return {id: _TASK.decode(record) for id, record in self.database.execute("SELECT * FROM tasks")}

    def task(self, id: int) -> ReviewTask | None:
        row = self.database.execute("SELECT record FROM tasks WHERE id = ?", (id,)).fetchone()
        return _TASK.decode(row[0]) if row else None

    def count_tasks(self) -> int:
        return int(self.database.execute("SELECT count(*) FROM tasks").fetchone()[0])

    def set_task(self, task: ReviewTask) -> None:
        self.database.execute("REPLACE INTO tasks VALUES (?, ?)", (task.id, msgspec.json.encode(task)))

    def drop_tasks(self, ids: Iterable[int]) -> None:
        self.database.executemany("DELETE FROM tasks WHERE id = ?", ((id,) for id in ids))

    def pictures(self) -> dict[str, str]:
        """Return the address on the server of each picture, by the picture's name."""
        return dict(self.database.execute("SELECT * FROM pictures"))

    def add_pictures(self, urls: Mapping[str, str]) -> None:
        self.database.executemany("REPLACE INTO pictures VALUES (?, ?)", urls.items())

    def drop_pictures(self, urls: Collection[str]) -> None:
        names = [(name,) for name, url in self.pictures().items() if url in urls]
        self.database.executemany("DELETE FROM pictures WHERE name = ?", names)

    def forget_project(self) -> None:
        """Empty the mirror. The answers stay."""
        self.database.execute("DELETE FROM tasks")
        self.database.execute("DELETE FROM pictures")
        self.set_note("seen_until", None)


@contextmanager
def open_store(workspace: Workspace) -> Iterator[ReviewStore]:
    with closing(open_database(workspace.reviews, _TABLES, VERSION)) as database:
        if _has_format_1(database):
            with transaction(database):
                if _has_format_1(database):  # Another process may have been first.
                    _migrate(ReviewStore(database))
        yield ReviewStore(database)


def _has_format_1(database: sqlite3.Connection) -> bool:
    return bool(database.execute("PRAGMA user_version").fetchone() == (1,))


def _migrate(store: ReviewStore) -> None:
    """Each pair that was shown becomes a screen with one text. Its project becomes the `pair_project`."""
    database = store.database
    shown = database.execute("SELECT pair, record FROM shown").fetchall()
    pairs = {id: msgspec.json.decode(record, type=Pair) for id, record in shown}
    answers = database.execute("SELECT task, annotation, pair, record, withdrawn FROM answers").fetchall()
    for table in "shown", "answers", "tasks", "pictures":
        database.execute(f"DROP TABLE {table}")
    for statement in _TABLES.split(";"):
        database.execute(statement)

    store.add_screens(map(screen_of, pairs.values()))
    for task, annotation, pair, record, withdrawn in answers:
        answer = answer_from(msgspec.json.decode(record, type=PairAnswer), pairs[pair])
        row = task, annotation, answer.reviewer, pair, msgspec.json.encode(answer), withdrawn
        database.execute("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?)", row)
    database.execute("UPDATE notes SET name = 'pair_' || name WHERE name IN ('project', 'seen_until')")
    database.execute("DELETE FROM notes WHERE name IN ('tag', 'findings')")
    database.execute(f"PRAGMA user_version = {VERSION}")
