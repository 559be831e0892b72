"""The report: one HTML file that loads nothing.

Its examples and its gallery are samples of a fixed size, so it stays small at any scale. A release's report
is published with it. So it quotes a model only in pairs that are in the release, and names no path, server or
reviewer. The private report is for the person who builds, and leaves nothing out.
"""

import re
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import ocsod
from ocsod.core.pages import write_page
from ocsod.dataset.card import VALIDITY_NOTE, read_description, validity_table
from ocsod.dataset.reading import Release
from ocsod.schemas.records import Outcome
from ocsod.schemas.review import UNSAFE_PHOTO
from ocsod.schemas.summary import FunnelRow, Summary
from ocsod.tasks.filtering.permissions import EXCLUDED
from ocsod.tasks.ledger import Ledger
from ocsod.tasks.report import findings
from ocsod.tasks.report.gallery import Gallery, file_name, sample_gallery
from ocsod.tasks.report.pictures import Pictures
from ocsod.tasks.report.statistics import statistics

EXAMPLES = 3
_NEVER_NAMED = EXCLUDED, UNSAFE_PHOTO
"""A public report must not point to a photo that was taken down."""


def write_report(
    ledger: Ledger, path: Path, *, private: bool = False, photos: bool = True, test: bool = True
) -> None:
    """Write the report of a build.

    The release in the folder of `path` gives the pseudo-labels, and the photos whose sources have moved.

    Args:
        private: Also show the pairs that are not released, and all details of failures.
        photos: If false, no photo is decoded, and each mask stands on grey.
        test: If false, the report tells nothing about the test split but its counts.
    """
    summary = ledger.note("summary", Summary)
    release = Release(path.parent, missing_ok=True)
    pictures = Pictures(release)
    gallery = sample_gallery(ledger, summary, pictures, private=private, photos=photos, test=test)
    released = ledger.pairs("status NOTNULL AND (? OR split != 'test')", test)
    write_page(
        Path(__file__).with_name("report.html.jinja"),
        path,
        summary=summary,
        private=private,
        test=test,
        date=datetime.fromtimestamp(ledger.written_at, UTC).date(),
        version=ocsod.__version__,
        models=_models(summary, gallery),
        findings=findings,
        examples={row: _examples(ledger, row, private, test) for row in summary.funnel},
        statistics=statistics(pair for pair, _ in released),
        validity=validity_table(read_description(release)),
        validity_note=VALIDITY_NOTE,
        gallery=gallery,
    )


def _models(summary: Summary, gallery: Gallery) -> dict[str, str]:
    proof = summary.proof
    roles = {
        "Writer": summary.writer,
        "Blind reader": proof and proof.reader and proof.reader.model,
        "Verifier": proof and proof.verifier and proof.verifier.model,
        "Pseudo-labels": ", ".join(sorted({tile.target for tile in gallery.pseudo_labels})),
    }
    return {role: model for role, model in roles.items() if model}


def _examples(ledger: Ledger, row: FunnelRow, private: bool, test: bool) -> list[tuple[str, str]]:
    """Return the label and the detail of a few items that were lost for one reason."""
    is_hidden = (row.reason in _NEVER_NAMED and not private) or (row.level in ("target", "pair") and not test)
    if is_hidden or row.state not in ("rejected", "failed"):
        return []
    where = "level = ? AND state = ? AND stage = ? AND reason = ? ORDER BY id"
    outcomes = islice(ledger.outcomes(where, row.level, row.state, row.stage, row.reason), EXAMPLES)
    return list(map(_in_full if private else _public, outcomes))


def _in_full(outcome: Outcome) -> tuple[str, str]:
    return outcome.label or outcome.id, outcome.detail


def _public(outcome: Outcome) -> tuple[str, str]:
    """Up to the filter, labels come from the sources. After it, they and the details may quote a model."""
    if outcome.level == "pair" or (outcome.level == "target" and outcome.stage != "filter"):
        return outcome.id, ""
    label = outcome.label or outcome.id
    is_measurement = (outcome.state, outcome.stage) == ("rejected", "filter")
    detail = outcome.detail if is_measurement and not re.search(r"[/\\]", outcome.detail) else ""
    return label if outcome.level == "target" else file_name(label), detail
