"""The report: one HTML file that loads nothing.

Its examples and its gallery are samples of a fixed size, so it stays small at any scale. A release's report
is published with it. So it quotes a model only in pairs that are in the release, and names no path, server or
reviewer. The private report is for the person who builds, and leaves nothing out.
"""

import re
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


@dataclass(frozen=True)
class Tile:
    pair: Pair
    status: Status | None
    outcome: Outcome
    picture: str
    """A data URL."""


def write_report(ledger: Ledger, path: Path, *, private: bool = False) -> None:
    summary = ledger.note("summary", Summary)
    write_page(
        Path(__file__).with_name("report.html.jinja"),
        path,
        summary=summary,
        findings=findings,
        examples=_examples(ledger, summary.funnel, private),
        statistics=statistics(pair for pair, _ in ledger.pairs("status NOTNULL")),
        tiles=_gallery(ledger, private),
    )


def _examples(
    ledger: Ledger, funnel: tuple[FunnelRow, ...], private: bool
) -> dict[FunnelRow, list[tuple[str, str]]]:
    """Return the label and the detail of a few items, for each reason that items were lost."""
    found = {}
    for row in funnel:
        if row.state in ("rejected", "failed"):
            where = "level = ? AND state = ? AND stage = ? AND reason = ? ORDER BY id"
            outcomes = islice(ledger.outcomes(where, row.level, row.state, row.stage, row.reason), EXAMPLES)
            found[row] = list(map(_in_full if private else _public, outcomes))
    return found


def _in_full(outcome: Outcome) -> tuple[str, str]:
    return outcome.label or outcome.id, outcome.detail


def _public(outcome: Outcome) -> tuple[str, str]:
    """Up to the filter, labels come from the sources. After it, they and the details may quote a model."""
    if outcome.level == "pair" or (outcome.level == "target" and outcome.stage != "filter"):
        return outcome.id, ""
    label = outcome.label or outcome.id
    if outcome.level != "target":
        label = re.split(r"[/\\]", label)[-1]  # A source may name a photo by its path.
    is_measurement = (outcome.state, outcome.stage) == ("rejected", "filter")
    return label, outcome.detail if is_measurement and not re.search(r"[/\\]", outcome.detail) else ""


def _gallery(ledger: Ledger, private: bool) -> list[Tile]:
    """Take the pairs with the lowest ids. Ids are hashes, so these are a random sample."""
    shown = "1" if private else "status NOTNULL"
    is_shown = f"EXISTS (SELECT 1 FROM pairs WHERE id = outcomes.id AND {shown})"
    where = f"level = 'pair' AND state = ? AND {is_shown}"
    sampled = []
    for state, size in _TILES.items():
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
