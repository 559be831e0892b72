"""The ledger says what a build made of every photo, target and pair.

Each build writes a draft, which becomes the ledger when the release is published. So a trial that
leaves the release alone leaves the review queue alone too.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import starmap
from pathlib import PurePath
from typing import Any, TypeVar

import msgspec

from ocsod.core.files import replacing
from ocsod.core.workspace import Workspace
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.modes import MODES, Mode, ModeSpec, in_order
from ocsod.schemas.records import Level, NoTarget, Outcome, Pair, Photo, Split, Stage, State, Status
from ocsod.schemas.review import UNSAFE_PHOTO, UNSAFE_TEXT_OR_PHOTO, QueuedPair
from ocsod.schemas.summary import ReleasedRows

T = TypeVar("T")

VERSION = 2
"""Version 2 changed the summary's proof and audit."""
_TABLES = f"""
PRAGMA journal_mode = OFF; PRAGMA cache_size = -131072; PRAGMA page_size = 16384;
PRAGMA user_version = {VERSION};
CREATE TABLE outcomes (level, id, photo, source, state, stage, reason, detail, label);
CREATE TABLE photos (id PRIMARY KEY, record);
CREATE TABLE pairs (id PRIMARY KEY, photo, split, mode, source, status, record);
CREATE TABLE queue (pair, why);
CREATE TABLE notes (name PRIMARY KEY, record);
"""
_LATER_PARTS = """
CREATE TABLE IF NOT EXISTS no_targets (
    photo PRIMARY KEY, split, donor, donor_photo, record, UNIQUE (donor_photo, photo)
);
CREATE INDEX IF NOT EXISTS pairs_by_photo ON pairs (photo);
"""
"""The ledger of an earlier release of ocsod may lack these."""
_INDEXES = """
CREATE INDEX outcomes_by_id ON outcomes (id);
CREATE INDEX outcomes_by_photo ON outcomes (photo);
CREATE INDEX outcomes_by_reason ON outcomes (level, state, stage, reason, id);
CREATE INDEX pairs_by_shard ON pairs (mode, split, photo);
"""
_PHOTO = msgspec.json.Decoder(Photo)
_PAIR = msgspec.json.Decoder(Pair)


class Ledger:
    def __init__(self, database: sqlite3.Connection, written_at: float = 0) -> None:
        self.database, self.written_at = database, written_at

    def add_outcomes(self, outcomes: Iterable[Outcome]) -> None:
        rows = map(msgspec.structs.astuple, outcomes)
        self.database.executemany("INSERT INTO outcomes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def add_photo(self, photo: Photo) -> None:
        self.database.execute("INSERT INTO photos VALUES (?, ?)", (photo.id, msgspec.json.encode(photo)))

    def add_pair(self, pair: Pair, status: Status | None) -> None:
        """A pair with no status stays out of the release."""
        row = pair.id, pair.photo.id, pair.split, pair.mode, pair.target.origin.source, status
        self.database.execute(
            "INSERT INTO pairs VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, msgspec.json.encode(pair))
        )

    def set_no_targets(self, found: Iterable[NoTarget]) -> None:
        self.database.execute("DELETE FROM no_targets")
        for pair, donor, donor_photo in map(msgspec.structs.astuple, found):
            row = pair.photo.id, pair.split, donor, donor_photo, msgspec.json.encode(pair)
            self.database.execute("INSERT INTO no_targets VALUES (?, ?, ?, ?, ?)", row)

    def forget(self, photos: Iterable[str]) -> None:
        """Delete these photos with their pairs and outcomes, so that they can be entered again."""
        for photo in photos:
            self.database.execute("DELETE FROM pairs WHERE photo = ?", (photo,))
            self.database.execute("DELETE FROM outcomes WHERE photo = ?", (photo,))
            self.database.execute("DELETE FROM photos WHERE id = ?", (photo,))

    def remove_photo(self, photo: str, state: State, stage: Stage, reason: str, detail: str) -> None:
        """End all of a photo's items alike, and forget their texts, so that nothing can publish them."""
        self.database.execute("DELETE FROM pairs WHERE photo = ?", (photo,))
        self.database.execute("DELETE FROM no_targets WHERE donor_photo = ?", (photo,))
        self.database.execute(
            "UPDATE outcomes SET state = ?, stage = ?, reason = ?, detail = ?, "
            "label = CASE level WHEN 'photo' THEN label ELSE '' END WHERE photo = ?",
            (state, stage, reason, detail, photo),
        )

    def set_queue(self, waiting: Iterable[tuple[str, str]]) -> None:
        """Take each pair's id and why it waits, in the order for review."""
        self.database.execute("DELETE FROM queue")
        self.database.executemany("INSERT INTO queue VALUES (?, ?)", waiting)

    def set_note(self, name: str, record: object) -> None:
        self.database.execute("REPLACE INTO notes VALUES (?, ?)", (name, msgspec.json.encode(record)))

    def note(self, name: str, kind: type[T]) -> T:
        (record,) = self.database.execute("SELECT record FROM notes WHERE name = ?", (name,)).fetchone()
        return msgspec.json.decode(record, type=kind)

    def copy_pairs_from(self, other: "Ledger") -> None:
        """Copy everything from another ledger, except its pseudo-labels."""
        other.database.backup(self.database)
        self.database.executescript(_LATER_PARTS)
        self.database.execute(f"PRAGMA user_version = {VERSION}")
        self.database.execute("DELETE FROM outcomes WHERE level = 'pseudo_label'")

    def counts(self) -> list[tuple[Level, State, Stage, str, int]]:
        query = "SELECT level, state, stage, reason, count(*) FROM outcomes GROUP BY 1, 2, 3, 4"
        return self.database.execute(query).fetchall()

    def released_rows(self) -> tuple[ReleasedRows, ...]:
        query = (
            "SELECT mode, split, source, status, count(*) FROM pairs WHERE status NOTNULL GROUP BY 1, 2, 3, 4"
        )
        return tuple(starmap(ReleasedRows, self.database.execute(query)))

    def released_modes(self) -> tuple[ModeSpec, ...]:
        """A name comes twice if some of its curated pairs are in an earlier language."""
        query = "SELECT DISTINCT mode, json_extract(CAST(record AS TEXT), '$.custom_mode') FROM pairs"
        specs = [
            msgspec.json.decode(custom, type=ModeSpec) if custom else MODES[mode]
            for mode, custom in self.database.execute(f"{query} WHERE status NOTNULL ORDER BY 2")
        ]
        names = in_order(spec.name for spec in specs)
        return tuple(sorted(specs, key=lambda spec: names.index(spec.name)))

    def released_photos(self) -> int:
        query = "SELECT count(DISTINCT photo) FROM pairs WHERE status NOTNULL"
        return int(self.database.execute(query).fetchone()[0])

    def released_pairs(self) -> dict[str, str]:
        """Return the photo of each pair that is released, by the pair's id."""
        return dict(self.database.execute("SELECT id, photo FROM pairs WHERE status NOTNULL"))

    def outcomes(self, where: str = "1", *values: object) -> Iterator[Outcome]:
        return starmap(Outcome, self.database.execute(f"SELECT * FROM outcomes WHERE {where}", values))

    def photo(self, id: str) -> Photo | None:
        row = self.database.execute("SELECT record FROM photos WHERE id = ?", (id,)).fetchone()
        return _PHOTO.decode(row[0]) if row else None

    def photos_named(self, stem: str) -> list[Photo]:
        rows = self.database.execute(
            "SELECT record FROM photos WHERE instr(CAST(record AS TEXT), ?)", (stem,)
        )
        photos = (_PHOTO.decode(record) for (record,) in rows)
        return [photo for photo in photos if PurePath(photo.path).stem == stem]

    def pairs(self, where: str = "1", *values: object) -> Iterator[tuple[Pair, Status | None]]:
        """One photo's pairs come together."""
        query = f"SELECT record, status FROM pairs WHERE {where} ORDER BY photo, rowid"
        return ((_PAIR.decode(record), status) for record, status in self.database.execute(query, values))

    def released(self, mode: Mode, split: Split) -> tuple[list[Photo], Iterator[tuple[Photo, bytes, Status]]]:
        """Return the photos, sorted by id, and each pair's photo, JSON and status in the same order."""
        pairs = "FROM pairs WHERE mode = ? AND split = ? AND status NOTNULL"
        query = f"SELECT id, record FROM photos WHERE id IN (SELECT photo {pairs}) ORDER BY id"
        photos = {id: _PHOTO.decode(record) for id, record in self.database.execute(query, (mode, split))}
        rows = self.database.execute(
            f"SELECT photo, record, status {pairs} ORDER BY photo, rowid", (mode, split)
        )
        return list(photos.values()), ((photos[id], record, status) for id, record, status in rows)

    def no_targets(self, split: Split) -> list[tuple[Photo, bytes]]:
        """Return the rows of `no_target`, sorted by photo.

        A row needs an accepted pair on its photo, and a text that was not rejected on the photo it came from.
        """
        query = """
            SELECT photos.record, own.record FROM no_targets AS own JOIN photos ON photos.id = own.photo
            WHERE split = ?
            AND EXISTS (
                SELECT 1 FROM outcomes INDEXED BY outcomes_by_photo
                WHERE photo = own.photo AND level = 'pair' AND state = 'accepted'
            )
            AND NOT EXISTS (
                SELECT 1 FROM outcomes WHERE id = donor AND (state = 'rejected' OR reason = 'disputed')
            )
            ORDER BY own.photo
        """
        return [(_PHOTO.decode(photo), pair) for photo, pair in self.database.execute(query, (split,))]

    def pairs_in_use(self, photo: str) -> Iterator[Pair]:
        """Yield the photo's pairs that have a text and were not rejected."""
        in_use = "id IN (SELECT id FROM outcomes WHERE photo = ? AND state != 'rejected')"
        return (pair for pair, _ in self.pairs(in_use, photo) if pair.text)

    def called_unsafe(self) -> set[str]:
        """Return the ids of the items that reviewers have called unsafe."""
        where = "reason IN ('safety', ?) OR reason = 'disputed' AND instr(detail, ?)"
        return {each.id for each in self.outcomes(where, UNSAFE_PHOTO, UNSAFE_TEXT_OR_PHOTO)}

    def queue(self) -> Iterator[QueuedPair]:
        """Yield, in order, the pairs that were due for review at the time of the build."""
        query = "SELECT record, why FROM queue JOIN pairs ON pairs.id = queue.pair ORDER BY queue.rowid"
        return (QueuedPair(_PAIR.decode(record), why) for record, why in self.database.execute(query))


@contextmanager
def new_ledger(workspace: Workspace, *, draft: bool = False) -> Iterator[Ledger]:
    path = workspace.draft_ledger if draft else workspace.ledger
    with replacing(path) as scratch, closing(sqlite3.connect(scratch)) as database:
        database.executescript(_TABLES + _LATER_PARTS + _INDEXES)
        with database:
            yield Ledger(database)


@contextmanager
def open_ledger(workspace: Workspace, *, latest: bool = False) -> Iterator[Ledger]:
    """The release's ledger, or with `latest` that of the last build, published or not."""
    path = workspace.draft_ledger if latest and workspace.draft_ledger.is_file() else workspace.ledger
    if not path.is_file():
        raise OcsodError(f"{workspace.root} has no finished build. Run `ocsod build`, or pass --workspace.")
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        ledger = Ledger(database, path.stat().st_mtime)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version == 1:
            _upgrade_summary(ledger)
        elif version != VERSION:
            raise OcsodError(f"Another version of ocsod wrote {path}. Run `ocsod build` again.")
        yield ledger


def _upgrade_summary(ledger: Ledger) -> None:
    """Version 1 tested only the verifier. Its audit was not blind, so that is left out.

    The file stays as it is, because a temporary table of the same name hides its notes.
    """
    ledger.database.executescript(
        "CREATE TEMP TABLE notes (name PRIMARY KEY, record); INSERT INTO temp.notes SELECT * FROM main.notes"
    )
    summary = ledger.note("summary", dict[str, Any])
    if old := summary.get("proof"):
        catches = [{"source": "", "kind": "wrong_object", "caught": old["wrong_object"]}]
        verifier = old | {"model": old["verifier"], "catches": catches, "sources": [""]}
        ledger.set_note("summary", summary | {"proof": {"reader": None, "verifier": verifier}})
    ledger.database.commit()
