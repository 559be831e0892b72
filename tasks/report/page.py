"""The report: one HTML file that loads nothing.

Its examples and its gallery are samples of a fixed size, so it stays small at any scale. It is published with
its release, so it leaves out what may name a path, a server or a reviewer, and what was rejected as unsafe.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from ocsod.core.images.drawing import RED, fitted, outlined, shrunk
from ocsod.core.images.files import read_photo
from ocsod.core.pages import jpeg_url, write_page
from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import Outcome, Pair, Status
from ocsod.schemas.summary import FunnelRow, Summary
from ocsod.tasks.ledger import Ledger
from ocsod.tasks.report import findings
from ocsod.tasks.report.statistics import statistics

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


def write_report(ledger: Ledger, path: Path) -> None:
    summary = ledger.note("summary", Summary)
    write_page(
        Path(__file__).with_name("report.html.jinja"),
        path,
        summary=summary,
        findings=findings,
        examples=_examples(ledger, summary.funnel),
        statistics=statistics(pair for pair, _ in ledger.pairs("status NOTNULL")),
        tiles=_gallery(ledger),
    )


def _examples(ledger: Ledger, funnel: tuple[FunnelRow, ...]) -> dict[FunnelRow, list[tuple[str, str]]]:
    """Return the label and the detail of a few items, for each reason that items were lost."""
    found = {}
    for row in funnel:
        if row.state in ("rejected", "failed") and row.reason != "safety":
            where = "level = ? AND state = ? AND stage = ? AND reason = ? ORDER BY id"
            outcomes = islice(ledger.outcomes(where, row.level, row.state, row.stage, row.reason), EXAMPLES)
            quotable = row.state == "rejected" and row.stage in _QUOTABLE
            found[row] = [(each.label or each.id, each.detail if quotable else "") for each in outcomes]
    return found


def _gallery(ledger: Ledger) -> list[Tile]:
    """Take the pairs with the lowest ids. Ids are hashes, so these are a random sample."""
    sampled = []
    for state, size in _TILES.items():
        where = "level = 'pair' AND state = ? AND stage IN ('verify', 'review') AND reason != 'safety'"
        for outcome in list(ledger.outcomes(f"{where} ORDER BY id LIMIT ?", state, size)):
            sampled += [(pair, status, outcome) for pair, status in ledger.pairs("id = ?", outcome.id)]
    with ThreadPoolExecutor(4) as pool:
        pictures = pool.map(_picture, [pair for pair, *_ in sampled])
        return [Tile(*each, picture) for each, picture in zip(sampled, pictures, strict=True) if picture]


def _picture(pair: Pair) -> str | None:
    try:
        pixels = shrunk(read_photo(pair.photo), TILE_SIDE)
    except ItemError:
        return None  # The sources may have moved since the build.
    inside = fitted(pair.target.mask, pixels) > 0
    pixels = outlined(pixels, pair.target.mask)
    pixels[inside] = pixels[inside] * 0.75 + np.multiply(RED, 0.25)
    return jpeg_url(pixels, 70)
