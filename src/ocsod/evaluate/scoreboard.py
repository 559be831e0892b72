"""A table of scores, and its forms in Markdown, LaTeX, CSV and JSON. Names stay text in each."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from ocsod.core.files import replacing
from ocsod.core.tables import escaped
from ocsod.core.text import one_line
from ocsod.metrics.bootstrap import Resampled, Statistic

TableFormat = Literal["markdown", "latex", "csv", "json"]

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


class Metric(NamedTuple):
    key: str
    """Its name in JSON and CSV."""
    label: str
    """Its heading for people."""
    variant: str = ""
    """Which of the definitions in use this is."""
    lower_is_better: bool = False
    digits: int = 3


class ScoreRow(NamedTuple):
    names: tuple[str, ...]
    """One name for each of the board's `headings`."""
    items: int
    scores: Mapping[str, Statistic]
    """The scores by metric key. A metric that does not apply to this row is left out."""


@dataclass(frozen=True)
class Scoreboard:
    title: str
    headings: tuple[str, ...]
    """The headings of the columns that name a row, such as `dataset` and `method`."""
    metrics: Sequence[Metric]
    rows: Sequence[ScoreRow]
    counted: str = "images"
    """The heading of the rows' `items`."""
    compared: str | None = None
    """Rows that differ only under this heading compete. Markdown and LaTeX set the best of them in bold."""
    notes: Sequence[str] = ()
    """Sentences that belong under the table."""
    main: Sequence[str] = ()
    """The keys of the metrics that a terminal shows first. Six fit into one table at 80 columns."""
    differences: "Scoreboard | None" = None
    """The paired differences between the rows' methods."""

    def is_best(self, row: ScoreRow, metric: Metric) -> bool:
        rivals = self._competing_scores[metric.key, *self._shared_names(row)]
        best = min if metric.lower_is_better else max
        return len(rivals) > 1 and row.scores[metric.key].value == best(rivals)

    @cached_property
    def _competing_scores(self) -> Mapping[tuple[str, ...], list[float]]:
        groups = defaultdict(list)
        for row in self.rows:
            for key, score in row.scores.items():
                groups[key, *self._shared_names(row)].append(score.value)
        return groups

    def _shared_names(self, row: ScoreRow) -> list[str]:
        return [name for head, name in zip(self.headings, row.names, strict=True) if head != self.compared]


class ResampledRow(NamedTuple):
    """One method's scores, in the form from which differences are taken."""

    name: str
    items: int
    scores: Mapping[str, Resampled]


def paired_differences(
    like: Scoreboard, groups: Mapping[tuple[str, ...], Sequence[ResampledRow]]
) -> Scoreboard | None:
    """Subtract each group's first method from its others. A group's key is its rows' first names."""
    rows = [
        ScoreRow(
            (*names, f"{other.name} - {first.name}"),
            other.items,
            {
                key: score.minus(first.scores[key]).statistic()
                for key, score in other.scores.items()
                if key in first.scores
            },
        )
        for names, (first, *others) in groups.items()
        for other in others
    ]
    metrics = [
        metric._replace(variant="")
        for metric in like.metrics
        if any(metric.key in row.scores for row in rows)
    ]
    note = (
        "Both methods get the same resamples of the photos. A range that holds 0 shows no clear difference."
    )
    board = Scoreboard(
        "Paired differences", like.headings, metrics, rows, like.counted, notes=[note], main=like.main
    )
    return board if rows else None


def render(board: Scoreboard, form: TableFormat) -> str:
    """The differences follow as a second table. CSV holds only one, so it leaves them out."""
    as_text = _FORMATS[form][1]
    if board.differences and form in ("markdown", "latex"):
        return f"{as_text(board)}\n{as_text(board.differences)}"
    return as_text(board)


def write_tables(board: Scoreboard, folder: Path, stem: str = "scores") -> None:
    """Write one file in each format, and the differences as a CSV file of their own."""
    texts = {f"{stem}{suffix}": render(board, form) for form, (suffix, _) in _FORMATS.items()}
    if board.differences:
        texts[f"{stem}.differences.csv"] = _csv(board.differences)
    else:
        (folder / f"{stem}.differences.csv").unlink(missing_ok=True)
    for name, text in texts.items():
        with replacing(folder / name) as scratch:
            scratch.write_text(text, encoding="utf-8")


def legend(board: Scoreboard) -> str:
    """Say what the columns mean, in one paragraph."""
    sentences = [f"{metric.label}: {metric.variant}." for metric in board.metrics if metric.variant]
    ranged = any(score.interval for row in board.rows for score in row.scores.values())
    return " ".join([*sentences, *([_INTERVALS] if ranged else []), *board.notes])


def csv_line(cells: Iterable[str | float | None]) -> str:
    def as_text(cell: str) -> str:
        """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
        return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell

    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(
        as_text(one_line(cell)) if isinstance(cell, str) else cell for cell in cells
    )
    return line.getvalue()


def score_texts(score: Statistic | None, metric: Metric) -> tuple[str, str]:
    """Format a score and its interval. An end such as 0.250 is written .250, and 1.000 is written 1."""
    if score is None:
        return "-", ""
    ends = [f"{end:z.{metric.digits}f}" for end in score.interval or ()]
    separator = " to " if any(end.startswith("-") for end in ends) else "\N{EN DASH}"
    short = (re.sub(r"\b0(?=\.)|(?<=\b1)\.0+$", "", end) for end in ends)
    return f"{score.value:z.{metric.digits}f}", separator.join(short)


def _grid(board: Scoreboard, text: Callable[[str], str], bold: str, small: str) -> list[list[str]]:
    """Return the header and the rows. `bold` wraps a best score, and `small` adds its interval."""

    def cell(row: ScoreRow, metric: Metric) -> str:
        value, interval = score_texts(row.scores.get(metric.key), metric)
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
        return escaped(one_line(words))

    header, *rows = _grid(board, text, "**%s**", "%s (%s)")
    rule = ["---"] * len(board.headings) + ["--:"] * (1 + len(board.metrics))
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([*lines, "", text(legend(board)), ""])


def _latex(board: Scoreboard) -> str:
    def text(words: str) -> str:
        return one_line(words).translate(_LATEX)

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
    if board.differences:
        content["differences"] = _records(board.differences)
    return json.dumps(content, indent=2) + "\n"


_FORMATS: dict[TableFormat, tuple[str, Callable[[Scoreboard], str]]] = {
    "markdown": (".md", _markdown),
    "latex": (".tex", _latex),
    "csv": (".csv", _csv),
    "json": (".json", _json),
}
