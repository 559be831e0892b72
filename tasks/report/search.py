"""Searching a ledger's items.

The index is a temporary table of short, plain rows, and a search reads through it. That is quick enough for
any build, and leaves nothing in the workspace that could go stale.
"""

import re
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import NamedTuple

from ocsod.tasks.ledger import Ledger
from ocsod.tasks.report.findings import NOT_TAKEN

WORD_FIELDS = "object", "text", "photo"
"""In these fields, each term of a query must match the start of a word. `photo` also holds the ids."""
CHOICE_FIELDS = "mode", "source", "split", "status", "outcome", "reason"
"""These fields must match whole."""
KINDS = {
    "pair": "pair",
    "photo": "photo",
    "target": "target",
    "pseudo_label": "pseudo-label",
    "not_taken": "unused photo",
}
"""The kinds of item, each with its noun. The photos that the build never opened are a kind of their own."""
NOT_RELEASED = "not_released"

_FIELDS = *CHOICE_FIELDS, *WORD_FIELDS
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""Thai, Japanese and Chinese have no spaces between words, so each of their characters starts a word."""
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+")


class SearchResult(NamedTuple):
    counts: dict[str, int]
    """The number of matches of each kind."""
    kind: str
    outcomes: list[int]
    """The ledger's `rowid` of each outcome on the page."""


class SearchIndex:
    """Threads can share it."""

    def __init__(self, ledger: Ledger, splits: Mapping[str, str]) -> None:
        """`splits` adds the split of photos that have no pair."""
        self._lock = threading.Lock()
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA cache_size = -262144;"
            f"CREATE TABLE items (kind, place, outcome_row, {', '.join(_FIELDS)}, "
            "PRIMARY KEY (kind, place)) WITHOUT ROWID"
        )
        with self._database:
            slots = ", ".join("?" * (3 + len(_FIELDS)))
            self._database.executemany(f"INSERT INTO items VALUES ({slots})", _rows(ledger, splits))
        rows = self._database.execute(f"SELECT DISTINCT {', '.join(CHOICE_FIELDS)} FROM items").fetchall()
        self.choices = {name: {row[at] for row in rows} - {""} for at, name in enumerate(CHOICE_FIELDS)}
        """The values that occur in each of `CHOICE_FIELDS`."""

    def search(self, query: Mapping[str, str], kind: str, start: int, size: int) -> SearchResult:
        """If `kind` is none of `KINDS`, the page shows the first kind that has a match."""
        tests = [(f"{name} = ?", query[name]) for name in CHOICE_FIELDS if query.get(name)]
        for name in WORD_FIELDS:
            # A term with no letter or digit is kept as it is, and so matches nothing.
            tests += [(f"instr({name}, ?)", _words(term) or term) for term in query.get(name, "").split()]
        where = " AND ".join(["kind = ?", *(test for test, _ in tests)])
        values = [value for _, value in tests]
        with self._lock:
            count = f"SELECT count(*) FROM items WHERE {where}"
            counts = {each: self._database.execute(count, (each, *values)).fetchone()[0] for each in KINDS}
            kind = kind if kind in KINDS else next((each for each in KINDS if counts[each]), "pair")
            page = self._database.execute(
                f"SELECT outcome_row FROM items WHERE {where} ORDER BY place LIMIT ? OFFSET ?",
                (kind, *values, max(0, min(size, counts[kind] - start)), min(start, counts[kind])),
            )
            return SearchResult(counts, kind, [row for (row,) in page])


def _rows(ledger: Ledger, splits: Mapping[str, str]) -> Iterator[tuple[object, ...]]:
    """One photo's items stay together."""
    read = ledger.database.execute
    split_of = {**splits, **dict(read("SELECT DISTINCT photo, split FROM pairs"))}
    paths = dict(read("SELECT id, json_extract(CAST(record AS TEXT), '$.path') FROM photos"))
    labels = dict(read("SELECT photo, label FROM outcomes WHERE level = 'photo'"))
    names = {
        photo: _words(f"{photo} {label} {PurePath(paths.get(photo, '')).name}")
        for photo, label in labels.items()
    }
    items = read(
        "SELECT level, outcomes.rowid, outcomes.id, outcomes.photo, outcomes.source, state, reason, label, "
        "mode, status FROM outcomes LEFT JOIN pairs ON level = 'pair' AND pairs.id = outcomes.id "
        "ORDER BY outcomes.photo"
    )
    for place, (level, row, id, photo, source, state, reason, label, mode, status) in enumerate(items):
        name, _, text = label.partition(": ") if level in ("pair", "target") else ("", "", "")
        is_taken = reason not in NOT_TAKEN
        yield (
            level if is_taken else "not_taken",
            place,
            row,
            mode or "",
            source,
            split_of.get(photo, ""),
            status or (NOT_RELEASED if level == "pair" else ""),
            state if is_taken else "not_taken",
            reason,
            _words(name),
            _words(text),
            (names.get(photo) or _words(f"{photo} {label}")) + (_words(id) if id != photo else ""),
        )


def _words(text: str) -> str:
    """Put one space before each word, so that a plain comparison finds the start of a word."""
    return "".join([f" {word}" for word in _WORD.findall(text.casefold())])
