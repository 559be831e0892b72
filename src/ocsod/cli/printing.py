"""Printing results on standard output."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import rich.table
from rich import box
from rich.console import Console

from ocsod.core.progress import log
from ocsod.core.tables import Table
from ocsod.core.text import printable
from ocsod.core.workspace import Workspace
from ocsod.schemas.summary import Summary
from ocsod.tasks.report import findings

_SKIPS_SHOWN = 10

out = Console(markup=False, highlight=False, emoji=False)


def say(text: str = "", style: str | None = None) -> None:
    """Print one line. Text from users and models cannot command the terminal."""
    out.print(printable(text), style=style, soft_wrap=True)


def print_skipped(causes: Sequence[tuple[str, str]], full_list: Path) -> None:
    """Print the first few names and their causes on standard error, so that `--json` stays valid."""
    for name, cause in causes[:_SKIPS_SHOWN]:
        log.print(printable(f"Skipped {name}: {cause}"))
    if causes:
        log.print(f"Skipped in all: {len(causes):,}. The list is in {full_list}")


def print_table(table: Table) -> None:
    if not table.rows:
        return
    shown = rich.table.Table(title=table.title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)
    for name, cell in zip(table.header, table.rows[0], strict=True):
        shown.add_column(name, justify="right" if isinstance(cell, int) else "left", overflow="fold")
    for row in table.rows:
        shown.add_row(*(f"{cell:,}" if isinstance(cell, int) else printable(cell) for cell in row))
    out.print(shown)


def print_summary(summary: Summary, workspace: Workspace) -> None:
    print_table(findings.funnel_table(summary.funnel))
    print_table(findings.usage_table(summary))
    if not summary.withheld:
        print_table(findings.rows_table(summary, "mode"))
    for line in findings.quality(summary):
        say(line)
    option = f"--workspace {shlex.quote(str(workspace.root))}"
    if any(row.state == "failed" for row in summary.funnel):
        say(f"Some items failed. `ocsod status --reason REASON {option}` lists them.")
    say()
    say(findings.headline(summary), "bold")
    if summary.withheld:
        return
    if summary.changes is not None:
        listed = any(each.changed or each.removed for each in summary.changes)
        counts = " ".join(map(str, summary.changes)) or "None."
        say(f"Changes: {counts}{f' {workspace.changes} lists them.' if listed else ''}")
    if summary.released:
        say(f"Load:    load_dataset({str(workspace.release)!r})")
    elif summary.count("pseudo_label", "accepted"):
        say(f"Load:    load_dataset({str(workspace.release)!r}, 'pseudo_labels')")
    say(f"Report:  {workspace.report.as_uri()}")
    say(f"Browse:  ocsod browse {option}")
    if summary.pseudo_label_iou is not None:
        say(f"Best and worst pseudo-labels:  {workspace.contact_sheet.as_uri()}")
    if summary.queued:
        say(f"Review:  ocsod review {option}  ({summary.queued:,} pairs are due)")
