"""Printing a table of scores, so that no number is folded in a narrow terminal."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ocsod.cli.printing import out, print_table, say
from ocsod.core.tables import Table
from ocsod.core.text import one_line
from ocsod.evaluate.scoreboard import Metric, Scoreboard, ScoreRow, TableFormat, legend, render, score_texts

_NAME_WIDTH = 16
"""A longer name gets a line of its own."""


def print_scoreboard(board: Scoreboard, form: TableFormat | None = None) -> None:
    """Print tables for the terminal, unless a format is named."""
    if form:
        print(render(board, form), end="")
        return
    if len(board.rows) == 1:
        print_table(_transposed(board))
    else:
        _print_columns(board)
    # A lone row has each metric's variant beside it.
    if under := legend(board) if len(board.rows) > 1 else " ".join(board.notes):
        out.print(one_line(under))
    if board.differences:
        say()
        if len(board.differences.rows) == 1:
            say(board.differences.title, "bold")
        print_scoreboard(board.differences)


def _transposed(board: Scoreboard) -> Table:
    (row,) = board.rows
    lines: list[tuple[str | int, ...]] = [
        (metric.label, *score_texts(row.scores[metric.key], metric), metric.variant)
        for metric in board.metrics
        if metric.key in row.scores
    ]
    header = "metric", "score", "95% interval", "variant" if any(line[-1] for line in lines) else ""
    return Table(one_line(f"{', '.join(row.names)}: {_count(board, row)}"), header, lines)


def _print_columns(board: Scoreboard) -> None:
    """The main metrics come first, and the others fill as many more tables as the terminal's width needs."""
    varying = [at for at in range(len(board.headings)) if len({row.names[at] for row in board.rows}) > 1]
    shared = [
        f"{head} {board.rows[0].names[at]}" for at, head in enumerate(board.headings) if at not in varying
    ]
    say(one_line(", ".join([board.title, *shared])), "bold")
    by_key = {metric.key: metric for metric in board.metrics}
    tables: list[list[Metric]] = [[]]
    for key in dict.fromkeys(key for key in (*board.main, *by_key) if key in by_key):
        if (
            tables[-1]
            and _NAME_WIDTH + sum(_width(board, each) for each in (*tables[-1], by_key[key])) > out.width
        ):
            tables.append([])
        tables[-1].append(by_key[key])
    for metrics in tables:
        for line in _lines(board, metrics, varying):
            say(line.rstrip())
        say()


def _lines(board: Scoreboard, metrics: Sequence[Metric], varying: Sequence[int]) -> Iterator[str]:
    """A row's last name stands beside its scores, and its other names head a group of rows."""
    widths = [_width(board, metric) for metric in metrics]

    def line(name: str, cells: Sequence[str]) -> str:
        return name.ljust(_NAME_WIDTH) + "".join(map(str.rjust, cells, widths))

    def group_of(row: ScoreRow) -> str:
        return one_line(", ".join(row.names[at] for at in varying[:-1]))

    yield line(board.headings[varying[-1]] if varying else "", [metric.label for metric in metrics])
    yield "\N{BOX DRAWINGS LIGHT HORIZONTAL}" * (_NAME_WIDTH + sum(widths))
    for group, rows in groupby(board.rows, group_of):
        if group:
            yield f"[{group}]"
        for row in rows:
            name = one_line(row.names[varying[-1]]) if varying else ""
            if len(name) > _NAME_WIDTH:
                yield name
            values, intervals = zip(
                *(score_texts(row.scores.get(each.key), each) for each in metrics), strict=True
            )
            yield line(name if len(name) <= _NAME_WIDTH else "", values)
            yield line(f"  {_count(board, row)}", intervals)


def _count(board: Scoreboard, row: ScoreRow) -> str:
    return f"{row.items:,} {board.counted.removesuffix('s') if row.items == 1 else board.counted}"


def _width(board: Scoreboard, metric: Metric) -> int:
    cells = (text for row in board.rows for text in score_texts(row.scores.get(metric.key), metric))
    return 1 + max(map(len, (metric.label, *cells)))
