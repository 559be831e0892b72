"""The report: one HTML file that loads nothing."""

from pathlib import Path

from ocsod.core.pages import write_page
from ocsod.schemas.summary import Summary
from ocsod.tasks.ledger import Ledger
from ocsod.tasks.report import findings
from ocsod.tasks.report.samples import examples, gallery
from ocsod.tasks.report.statistics import statistics


def write_report(ledger: Ledger, path: Path) -> None:
    summary = ledger.note("summary", Summary)
    write_page(
        Path(__file__).with_name("report.html.jinja"),
        path,
        summary=summary,
        findings=findings,
        examples=examples(ledger, summary.funnel),
        statistics=statistics(pair for pair, _ in ledger.pairs("status NOTNULL")),
        tiles=gallery(ledger),
    )
