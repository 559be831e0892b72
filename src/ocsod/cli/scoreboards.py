"""Printing a table of scores, so that no number is folded in a narrow terminal."""

from ocsod.cli.printing import out, print_table
from ocsod.core.tables import Table
from ocsod.core.text import one_line
from ocsod.evaluate.scoreboard import Scoreboard, TableFormat, legend, render, score_texts


def print_scoreboard(board: Scoreboard, form: TableFormat | None = None) -> None:
    """Print tables for the terminal, unless a format is named."""
    if form:
        print(render(board, form), end="")
        return
    for table in _terminal_tables(board, out.width):
        print_table(table)
    # A lone row has each metric's variant beside it.
    if under := legend(board) if len(board.rows) > 1 else " ".join(board.notes):
        out.print(one_line(under))


def _terminal_tables(board: Scoreboard, width: int) -> list[Table]:
    """A lone row is turned on its side. Otherwise the metrics fill as many tables as `width` calls for."""
    if len(board.rows) == 1:
        (row,) = board.rows
        lines: list[tuple[str | int, ...]] = [
            (metric.label, *score_texts(row.scores[metric.key], metric), metric.variant)
            for metric in board.metrics
            if metric.key in row.scores
        ]
        title = one_line(f"{', '.join(row.names)}: {row.items:,} {board.counted}")
        return [Table(title, ("metric", "score", "95% interval", "variant"), lines)]

    def column(heading: str, cells: list[tuple[str, str]]) -> list[str]:
        return [heading, *(line for cell in cells for line in cell)]

    def width_of(columns: list[list[str]]) -> int:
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
        scores = column(metric.label, [score_texts(row.scores.get(metric.key), metric) for row in board.rows])
        if width_of([*blocks[-1], scores]) > width:
            blocks.append([*names])
        blocks[-1].append(scores)
    tables: list[Table] = []
    title = one_line(", ".join([board.title, *shared]))
    for block in blocks:
        header, *rows = zip(*block, strict=True)
        tables.append(Table("" if tables else title, header, [row for row in rows if any(row)]))
    return tables
