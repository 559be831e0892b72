"""Markdown in which text from users and models stays text."""

import re

from ocsod.tasks.report.findings import Table

_SPECIAL = re.compile(r"[\\`*\[\]<>&|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")


def escaped(text: object) -> str:
    """On one line, with each character that could start markup or a link as a character reference."""
    return _SPECIAL.sub(lambda found: f"&#{ord(found[0])};", " ".join(str(text).split()))


def markdown_table(table: Table) -> str:
    rule = ["--:" if isinstance(cell, int) else "---" for cell in (table.rows or [table.header])[0]]
    cells = [[f"{cell:,}" if isinstance(cell, int) else escaped(cell) for cell in row] for row in table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [list(table.header), rule, *cells])
