"""A table for people to read, and Markdown in which text from users and models stays text."""

import re
from dataclasses import dataclass

_SPECIAL = re.compile(r"[\\`*\[\]<>&|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: list[tuple[str | int, ...]]


def escaped(text: object) -> str:
    """Put the text on one line, and escape each character that could start Markdown or a link."""
    return _SPECIAL.sub(lambda found: f"&#{ord(found[0])};", " ".join(str(text).split()))


def markdown_table(table: Table) -> str:
    rule = ["--:" if isinstance(cell, int) else "---" for cell in (table.rows or [table.header])[0]]
    cells = [[f"{cell:,}" if isinstance(cell, int) else escaped(cell) for cell in row] for row in table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [list(table.header), rule, *cells])
