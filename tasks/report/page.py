"""The report: one HTML file that loads nothing."""

from pathlib import Path

import jinja2

from ocsod.core.files import replacing
from ocsod.schemas.summary import Summary
from ocsod.tasks.ledger import Ledger
from ocsod.tasks.report import findings
from ocsod.tasks.report.samples import examples, gallery
from ocsod.tasks.report.statistics import statistics


def write_report(ledger: Ledger, path: Path) -> None:
    summary = ledger.note("summary", Summary)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"spaced": findings.spaced, "number": "{:,}".format}
    page = environment.get_template("report.html.jinja").render(
        summary=summary,
        findings=findings,
        examples=examples(ledger, summary.funnel),
        statistics=statistics(pair for pair, _ in ledger.pairs("status NOTNULL")),
        tiles=gallery(ledger),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
