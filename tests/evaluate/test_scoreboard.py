import csv
import io
import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ocsod.cli.printing import out
from ocsod.cli.scoreboards import print_scoreboard
from ocsod.core.text import one_line
from ocsod.evaluate.scoreboard import Metric, Scoreboard, ScoreRow, render
from ocsod.metrics.bootstrap import Statistic

BOARD = Scoreboard(
    "Scores",
    ("dataset", "method"),
    [Metric("mae", "MAE", "an error", lower_is_better=True), Metric("ig", "IG", "in bits")],
    [
        ScoreRow(
            ("A", "ours"), 1200, {"mae": Statistic(0.1, (0.05, 0.15)), "ig": Statistic(-0.2, (-0.3, 0.1))}
        ),
        ScoreRow(("A", "theirs"), 1200, {"mae": Statistic(0.2), "ig": Statistic(1.5)}),
        ScoreRow(("B", "ours"), 7, {"mae": Statistic(0.01)}),
    ],
    compared="method",
    notes=["One was resized."],
)
NAMES = st.text("a1 \t\r\n\x1b\udcff=+-@,\"'|*_`[]<>&%$#{}~^\\é", min_size=1)


def named(name):
    return replace(BOARD, rows=[BOARD.rows[0]._replace(names=(name, "ours"))])


def test_markdown_sets_the_best_of_each_dataset_in_bold():
    assert render(BOARD, "markdown").splitlines()[2:] == [
        "| A | ours | 1,200 | **0.100** (.050\N{EN DASH}.150) | -0.200 (-.300 to .100) |",
        "| A | theirs | 1,200 | 0.200 | **1.500** |",
        "| B | ours | 7 | 0.010 | - |",
        "",
        "MAE: an error. IG: in bits. Ranges are 95% bootstrap intervals. One was resized.",
    ]


def test_csv_and_json_hold_whole_numbers():
    assert render(BOARD, "csv").splitlines()[:2] == [
        "dataset,method,images,mae,mae_low,mae_high,ig,ig_low,ig_high",
        "A,ours,1200,0.1,0.05,0.15,-0.2,-0.3,0.1",
    ]
    content = json.loads(render(BOARD, "json"))
    assert content["metrics"] == {"mae": "an error", "ig": "in bits"}
    assert [(row["ig"], row["ig_low"]) for row in content["rows"]] == [
        (-0.2, -0.3),
        (1.5, None),
        (None, None),
    ]


def test_latex_escapes_names():
    text = render(named(r"[a_b] & 5% \input{x}"), "latex")
    assert r"{[}a\_b] \& 5\% \textbackslash{}input\{x\} & ours & 1,200" in text


@given(NAMES)
def test_a_name_stays_text(name):
    board = named(name)
    tokens = MarkdownIt().enable("table").parse(render(board, "markdown"))
    cell = tokens[[token.type for token in tokens].index("td_open") + 1]
    assert {child.type for child in cell.children} <= {"text"}
    assert "".join(child.content for child in cell.children).split() == one_line(name).split()

    _, (cell, *_) = csv.reader(io.StringIO(render(board, "csv")))
    assert not cell.startswith(tuple("=+-@\t\r "))
    assert cell in (one_line(name), f"'{one_line(name)}")
    assert json.loads(render(board, "json"))["rows"][0]["dataset"] == name


@pytest.mark.parametrize("width", [45, 60, 200])
def test_no_number_is_folded_in_a_narrow_terminal(capsys, monkeypatch, width):
    monkeypatch.setattr(out, "_width", width)
    print_scoreboard(BOARD)
    shown = capsys.readouterr().out
    assert all(cell in shown for cell in (".050\N{EN DASH}.150", "-.300 to .100", "theirs"))
