"""The examples and the gallery: seeded samples of a fixed size, so a report stays small at any scale.

A report is published with its release. So it leaves out what may name a path, a server or a reviewer, and
what was rejected as unsafe.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ocsod.core.images.drawing import RED, fitted, outlined, shrunk
from ocsod.core.images.files import read_photo
from ocsod.core.pages import jpeg_url
from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import Outcome, Pair, Status
from ocsod.schemas.summary import FunnelRow
from ocsod.tasks.ledger import Ledger

EXAMPLES = 3
TILE_SIDE = 360
_TILES = {"accepted": 150, "awaiting_review": 50, "rejected": 40}
_QUOTABLE = ("filter", "split", "categorize", "generate", "rules", "verify")


@dataclass(frozen=True)
class Tile:
    pair: Pair
    status: Status | None
    outcome: Outcome
    picture: str
    """A data URL."""


def examples(ledger: Ledger, funnel: tuple[FunnelRow, ...]) -> dict[FunnelRow, list[tuple[str, str]]]:
    """The label and detail of a few items for each reason for a loss."""
    found = {}
    for row in funnel:
        if row.state in ("rejected", "failed") and row.reason != "safety":
            where = "level = ? AND state = ? AND stage = ? AND reason = ? ORDER BY id"
            outcomes = islice(ledger.outcomes(where, row.level, row.state, row.stage, row.reason), EXAMPLES)
            quotable = row.state == "rejected" and row.stage in _QUOTABLE
            found[row] = [(each.label or each.id, each.detail if quotable else "") for each in outcomes]
    return found


def gallery(ledger: Ledger) -> list[Tile]:
    """Ids are hashes, so the lowest are a random sample."""
    drawn = []
    for state, size in _TILES.items():
        where = "level = 'pair' AND state = ? AND stage IN ('verify', 'review') AND reason != 'safety'"
        for outcome in list(ledger.outcomes(f"{where} ORDER BY id LIMIT ?", state, size)):
            drawn += [(pair, status, outcome) for pair, status in ledger.pairs("id = ?", outcome.id)]
    with ThreadPoolExecutor(4) as pool:
        pictures = pool.map(_picture, [pair for pair, *_ in drawn])
        return [Tile(*each, picture) for each, picture in zip(drawn, pictures, strict=True) if picture]


def _picture(pair: Pair) -> str | None:
    try:
        pixels = shrunk(read_photo(pair.photo), TILE_SIDE)
    except ItemError:
        return None  # The sources may have moved since the build.
    inside = fitted(pair.target.mask, pixels) > 0
    pixels = outlined(pixels, pair.target.mask)
    pixels[inside] = pixels[inside] * 0.75 + np.multiply(RED, 0.25)
    return jpeg_url(pixels, 70)
