"""Printing results on standard output."""

from collections.abc import Sequence
from pathlib import Path

import rich.table
from rich import box
from rich.console import Console

from ocsod.core.progress import log
from ocsod.core.tables import Table
from ocsod.core.text import printable

_SKIPS_SHOWN = 10

out = Console(markup=False, highlight=False, emoji=False)


def say(text: str = "", style: str | None = None) -> None:
    """Print one line. Control characters in text from users and models do not reach the terminal."""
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
