"""A table for people to read, and Markdown in which text from users and models stays text."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from ocsod.schemas.records import Split

_SPECIAL = re.compile(r"[\\`*\[\]<>&|~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: list[tuple[str | int, ...]]


def pairs_by_split(by: str, counted: Iterable[tuple[str, Split, int]]) -> Table:
    """Add up numbers of pairs into a row for each name, and a column for each split."""
    counts: Counter[tuple[str, Split]] = Counter()
    for name, split, count in counted:
        counts[name, split] += count
    lines = {name: [counts[name, split] for split in get_args(Split)] for name, _ in sorted(counts)}
    rows: list[tuple[str | int, ...]] = [(name, *line, sum(line)) for name, line in lines.items()]
    return Table(f"Pairs by {by}", (by, *get_args(Split), "all"), rows)


def escaped(text: object) -> str:
    """Put the text on one line, and escape each character that could start Markdown or a link."""
    return _SPECIAL.sub(lambda found: f"&#{ord(found[0])};", " ".join(str(text).split()))


def markdown_table(table: Table) -> str:
    rule = ["--:" if isinstance(cell, int) else "---" for cell in (table.rows or [table.header])[0]]
    cells = [[f"{cell:,}" if isinstance(cell, int) else escaped(cell) for cell in row] for row in table.rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [list(table.header), rule, *cells])
