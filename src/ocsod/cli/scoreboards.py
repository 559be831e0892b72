"""Scoreboards, on standard output."""

from ocsod.cli.printing import out, print_table
from ocsod.evaluate.scoreboard import Scoreboard
from ocsod.evaluate.tables import Format, legend, plain, render, terminal_tables


def print_scoreboard(board: Scoreboard, form: Format | None = None) -> None:
    """For the terminal, unless a format is named."""
    if form:
        print(render(board, form), end="")
        return
    for table in terminal_tables(board, out.width):
        print_table(table)
    # A lone row has each metric's variant beside it.
    if under := legend(board) if len(board.rows) > 1 else " ".join(board.notes):
        out.print(plain(under))
