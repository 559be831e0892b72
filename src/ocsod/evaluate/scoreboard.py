"""Scores in rows and columns, before they take any format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ocsod.metrics.bootstrap import Estimate


class Metric(NamedTuple):
    key: str
    """Its name in JSON and CSV."""
    label: str
    """Its heading for people."""
    variant: str = ""
    """Which of the definitions in use this is."""
    lower_is_better: bool = False
    digits: int = 3


class Row(NamedTuple):
    names: tuple[str, ...]
    """One for each of the board's `headings`."""
    items: int
    scores: Mapping[str, Estimate]
    """By metric key. A metric that does not apply to this row is left out."""


@dataclass(frozen=True)
class Scoreboard:
    title: str
    headings: tuple[str, ...]
    """Of the columns that name a row, such as `dataset` and `method`."""
    metrics: Sequence[Metric]
    rows: Sequence[Row]
    counted: str = "images"
    """The heading of the rows' `items`."""
    compared: str | None = None
    """A heading. Rows that differ in it alone compete, and Markdown and LaTeX set the best in bold."""
    notes: Sequence[str] = ()
    """Sentences that belong under the table."""

    def is_best(self, row: Row, metric: Metric) -> bool:
        rivals = [
            other.scores[metric.key].value
            for other in self.rows
            if metric.key in other.scores and self._contest(other) == self._contest(row)
        ]
        best = min if metric.lower_is_better else max
        return len(rivals) > 1 and row.scores[metric.key].value == best(rivals)

    def _contest(self, row: Row) -> list[str]:
        return [name for head, name in zip(self.headings, row.names, strict=True) if head != self.compared]
