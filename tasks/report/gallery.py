"""The report's gallery: a random sample of photos, each with all its pairs, and some pseudo-labels."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import get_args

from ocsod.core.concurrency import Threads
from ocsod.core.pages import jpeg_url
from ocsod.core.text import spaced
from ocsod.schemas.records import Outcome, Pair, Status
from ocsod.schemas.summary import Summary
from ocsod.tasks.ledger import Ledger
from ocsod.tasks.report.explanation import opinions
from ocsod.tasks.report.pictures import Overlay, Pictures, overlay

MAX_PHOTOS = 48
MAX_PAIRS = 240
MAX_PSEUDO_LABELS = 12
SIDE = 720
_OPENING = 3


@dataclass(frozen=True)
class Tile:
    """One mask on one photo."""

    id: str
    photo: str
    photo_name: str
    overlay: Overlay
    target: str
    text: str
    mode: str
    source: str
    split: str
    status: str
    """The row's status in the release. A pair that is not released has its outcome here."""
    notes: Sequence[str]
    area: float = 0


@dataclass(frozen=True)
class Gallery:
    pairs: list[Tile]
    pseudo_labels: list[Tile]
    photos: dict[str, tuple[str, int, int]]
    """The data URL, width and height of each photo that the page holds, by id."""

    @property
    def opening(self) -> list[Tile]:
        """Choose the first pictures: if possible, observers who look at different things in one photo."""
        released = [tile for tile in self.pairs if tile.status in get_args(Status)]
        clearest = sorted(released, key=lambda tile: (0.01 < tile.area < 0.5, tile.status != "unreviewed"))
        by_photo: dict[str, dict[str, Tile]] = {}
        for tile in reversed(clearest):
            by_photo.setdefault(tile.photo, {}).setdefault(tile.target, tile)
        ranked = sorted(
            by_photo.values(), key=lambda tiles: -min(_OPENING, sum(t.area > 0.01 for t in tiles.values()))
        )
        return [*chain.from_iterable(tiles.values() for tiles in ranked), *self.pseudo_labels][:_OPENING]


def sample_gallery(
    ledger: Ledger, summary: Summary, pictures: Pictures, *, private: bool, photos: bool, test: bool
) -> Gallery:
    """The keywords are those of `write_report`."""
    shown = " AND ".join(["1" if private else "status NOTNULL", "1" if test else "split != 'test'"])
    pairs: list[Tile] = []
    for photo in islice(_sampled_photos(ledger, summary, shown), MAX_PHOTOS):
        outcomes = {each.id: each for each in ledger.outcomes("+level = 'pair' AND photo = ?", photo)}
        found = ledger.pairs(f"id IN (SELECT id FROM outcomes WHERE photo = ?) AND {shown}", photo)
        room = islice(found, MAX_PAIRS - len(pairs))
        pairs += [_pair_tile(pair, status, outcomes[pair.id], private) for pair, status in room]

    labelled = (id for id in pictures.pseudo_labelled() if test or pictures.splits[id] != "test")
    labels = list(filter(None, (_label_tile(id, pictures) for id in islice(labelled, MAX_PSEUDO_LABELS))))

    sizes = {tile.photo: (tile.overlay.width, tile.overlay.height) for tile in (*pairs, *labels) if photos}
    sources = [(id, ledger.photo(id)) for id in sizes]
    decoded = Threads(4, lookahead=1).map(lambda each: pictures.photo(*each, SIDE), sources)
    held = {
        id: (jpeg_url(pixels, 70), *size)
        for (id, size), pixels in zip(sizes.items(), decoded, strict=True)
        if pixels is not None
    }
    return Gallery(pairs, labels, held)


def file_name(name: str) -> str:
    """A source may name a photo by its path."""
    return re.split(r"[/\\]", name)[-1]


def _sampled_photos(ledger: Ledger, summary: Summary, shown: str) -> Iterator[str]:
    """Take the photos of the pairs with the lowest ids, from each outcome in turn. Ids are hashes."""
    where = (
        "level = 'pair' AND state = ? AND stage = ? AND reason = ? AND "
        f"EXISTS (SELECT 1 FROM pairs WHERE id = outcomes.id AND {shown}) ORDER BY id LIMIT {4 * MAX_PHOTOS}"
    )
    rows = sorted((row for row in summary.funnel if row.level == "pair"), key=lambda row: -row.count)
    samples = [list(ledger.outcomes(where, row.state, row.stage, row.reason)) for row in rows]
    return iter(dict.fromkeys(each.photo for turn in zip_longest(*samples) for each in turn if each))


def _pair_tile(pair: Pair, status: Status | None, outcome: Outcome, private: bool) -> Tile:
    target = pair.target
    ended = [f"{spaced(outcome.state).capitalize()}: {spaced(outcome.reason)}."] if private else []
    return Tile(
        id=pair.id,
        photo=pair.photo.id,
        photo_name=file_name(target.origin.image_id),
        overlay=overlay(target.mask, SIDE),
        target=target.name,
        text=pair.text,
        mode=pair.mode,
        source=target.origin.source,
        split=pair.split,
        status=status or outcome.state,
        notes=[*ended, *opinions(pair, private=private)],
        area=target.mask.area_ratio,
    )


def _label_tile(photo: str, pictures: Pictures) -> Tile | None:
    if not (found := pictures.pseudo_label(photo, SIDE)):
        return None
    row, marks = found
    return Tile(
        id=photo,
        photo=photo,
        photo_name=file_name(row["source_image_id"]),
        overlay=marks,
        target=row["method"],
        text=f"A pseudo-label with a confidence of {row['confidence']:.2f}",
        mode="pseudo_label",
        source=row["source"],
        split=pictures.splits[photo],
        status="flagged" if row["flags"] else "labelled",
        notes=["The mask was made from the dashed boxes alone.", *map(spaced, row["flags"])],
    )
