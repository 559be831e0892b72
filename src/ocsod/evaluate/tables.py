"""A scoreboard for the terminal, and as Markdown, LaTeX, CSV and JSON. Names stay text in each."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from ocsod.core.files import replacing
from ocsod.core.tables import Table, escaped
from ocsod.evaluate.scoreboard import Metric, Row, Scoreboard
from ocsod.metrics.bootstrap import Estimate

Format = Literal["markdown", "latex", "csv", "json"]

_INTERVALS = "Ranges are 95% bootstrap intervals."
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    # After a row's end, `[` and `*` would be arguments of the line break.
    | {character: f"{{{character}}}" for character in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def render(board: Scoreboard, form: Format) -> str:
    return _FORMATS[form][1](board)


def write_tables(board: Scoreboard, folder: Path, stem: str = "scores") -> None:
    """One file in each format."""
    for suffix, as_text in _FORMATS.values():
        with replacing(folder / f"{stem}{suffix}") as scratch:
            scratch.write_text(as_text(board), encoding="utf-8")


def terminal_tables(board: Scoreboard, width: int) -> list[Table]:
    """A lone row is turned on its side. Otherwise the metrics fill as many tables as `width` calls for."""
    if len(board.rows) == 1:
        (row,) = board.rows
        lines: list[tuple[str | int, ...]] = [
            (metric.label, *_figures(row.scores[metric.key], metric), metric.variant)
            for metric in board.metrics
            if metric.key in row.scores
        ]
        title = plain(f"{', '.join(row.names)}: {row.items:,} {board.counted}")
        return [Table(title, ("metric", "score", "95% interval", "variant"), lines)]

    def column(heading: str, cells: list[tuple[str, str]]) -> list[str]:
        return [heading, *(line for cell in cells for line in cell)]

    def room(columns: list[list[str]]) -> int:
        return 1 + sum(max(map(len, each)) + 3 for each in columns)

    names, shared = [], []
    for index, heading in enumerate(board.headings):
        cells = [(row.names[index], "") for row in board.rows]
        if len(set(cells)) == 1:
            shared.append(f"{heading} {cells[0][0]}")
        else:
            names.append(column(heading, cells))
    blocks = [[*names, column(board.counted, [(f"{row.items:,}", "") for row in board.rows])]]
    for metric in board.metrics:
        scores = column(metric.label, [_figures(row.scores.get(metric.key), metric) for row in board.rows])
        if room([*blocks[-1], scores]) > width:
            blocks.append([*names])
        blocks[-1].append(scores)
    tables: list[Table] = []
    title = plain(", ".join([board.title, *shared]))
    for block in blocks:
        header, *rows = zip(*block, strict=True)
        tables.append(Table("" if tables else title, header, [row for row in rows if any(row)]))
    return tables


def legend(board: Scoreboard) -> str:
    """What the columns mean, as a paragraph."""
    sentences = [f"{metric.label}: {metric.variant}." for metric in board.metrics if metric.variant]
    ranged = any(score.interval for row in board.rows for score in row.scores.values())
    return " ".join([*sentences, *([_INTERVALS] if ranged else []), *board.notes])


def csv_line(cells: Iterable[str | float | None]) -> str:
    def inert(cell: str) -> str:
        """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
        return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell

    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(
        inert(plain(cell)) if isinstance(cell, str) else cell for cell in cells
    )
    return line.getvalue()


def plain(text: str) -> str:
    """On one line, and without the control characters that a file's name may hold."""
    return "".join(filter(str.isprintable, " ".join(text.split()))).strip()


def _figures(score: Estimate | None, metric: Metric) -> tuple[str, str]:
    if score is None:
        return "-", ""
    ends = [f"{end:z.{metric.digits}f}" for end in score.interval or ()]
    joint = " to " if any(end.startswith("-") for end in ends) else "\N{EN DASH}"
    return f"{score.value:z.{metric.digits}f}", joint.join(re.sub(r"\b0\.", ".", end) for end in ends)


def _grid(board: Scoreboard, text: Callable[[str], str], bold: str, small: str) -> list[list[str]]:
    """The header and the rows. `bold` wraps a best score, and `small` joins a score and its interval."""

    def cell(row: Row, metric: Metric) -> str:
        value, interval = _figures(row.scores.get(metric.key), metric)
        if metric.key in row.scores and board.is_best(row, metric):
            value = bold % value
        return small % (value, interval) if interval else value

    header = [*board.headings, board.counted, *(metric.label for metric in board.metrics)]
    rows = [
        [*map(text, row.names), f"{row.items:,}", *(cell(row, metric) for metric in board.metrics)]
        for row in board.rows
    ]
    return [list(map(text, header)), *rows]


def _markdown(board: Scoreboard) -> str:
    def text(words: str) -> str:
        return escaped(plain(words))

    header, *rows = _grid(board, text, "**%s**", "%s (%s)")
    rule = ["---"] * len(board.headings) + ["--:"] * (1 + len(board.metrics))
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([*lines, "", text(legend(board)), ""])


def _latex(board: Scoreboard) -> str:
    def text(words: str) -> str:
        return plain(words).translate(_LATEX)

    grid = _grid(board, text, r"\textbf{%s}", r"\begin{tabular}[t]{@{}c@{}}%s\\[-3pt]\tiny %s\end{tabular}")
    header, *rows = (" & ".join(row).replace("\N{EN DASH}", "--") + r" \\" for row in grid)
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        rf"\caption{{{text(f'{board.title}. {legend(board)}')}}}",
        r"\smallskip\centering",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(board.headings)}r{'c' * len(board.metrics)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join([*lines, ""])


def _records(board: Scoreboard) -> list[dict[str, str | float | None]]:
    records = []
    for row in board.rows:
        record: dict[str, str | float | None] = dict(zip(board.headings, row.names, strict=True))
        record[board.counted] = row.items
        for key in (metric.key for metric in board.metrics):
            value, interval = row.scores.get(key, (None, None))
            low, high = interval or (None, None)
            record |= {key: value, f"{key}_low": low, f"{key}_high": high}
        records.append(record)
    return records


def _csv(board: Scoreboard) -> str:
    records = _records(board)
    return "".join([*map(csv_line, records[:1]), *(csv_line(record.values()) for record in records)])


def _json(board: Scoreboard) -> str:
    variants = {metric.key: metric.variant for metric in board.metrics}
    content = {"format": 1, "metrics": variants, "notes": list(board.notes), "rows": _records(board)}
    return json.dumps(content, indent=2) + "\n"


_FORMATS: dict[Format, tuple[str, Callable[[Scoreboard], str]]] = {
    "markdown": (".md", _markdown),
    "latex": (".tex", _latex),
    "csv": (".csv", _csv),
    "json": (".json", _json),
}
