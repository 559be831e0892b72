"""Progress bars and log lines, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.text import Text

Progress = Callable[[str, int, int], None]
"""Takes a stage's name, the items done and their total. It may raise, to stop the work."""


class _Log(Console):
    _listener: Callable[[str], None] | None = None

    def print(self, *objects: Any, **options: Any) -> None:
        super().print(*objects, **options)
        if self._listener and objects and all(isinstance(each, str) for each in objects):
            self._listener(" ".join(objects))

    @contextmanager
    def forwarded(self, listener: Callable[[str], None], *, only: bool) -> Iterator[None]:
        """Give each line of text to `listener` too. With `only`, nothing goes to standard error."""
        before = self._listener, self.quiet
        self._listener, self.quiet = listener, only or self.quiet
        try:
            yield
        finally:
            self._listener, self.quiet = before


log = _Log(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
"""Standard error. Text from users and models is printed as it is."""


def silent(stage: str, done: int, total: int) -> None:
    """A `Progress` that shows nothing."""


class _SpeedColumn(bars.ProgressColumn):
    def render(self, task: bars.Task) -> Text:
        rate = f"{task.speed:,.2f}/s" if task.speed and not task.finished else ""
        return Text(rate, style="progress.data.speed")


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    """Show one bar for each stage, with its rate and time left. A log file gets a line every half minute."""
    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        _SpeedColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        console=log,
        auto_refresh=log.is_terminal,
        refresh_per_second=4,
        speed_estimate_period=300,
        redirect_stdout=False,
    )
    stages: dict[str, bars.TaskID] = {}
    logged_at = display.get_time()

    def advance(stage: str, done: int, total: int) -> None:
        nonlocal logged_at
        if stage not in stages:
            stages[stage] = display.add_task(stage, total=total)
        display.update(stages[stage], completed=done, total=total)
        if not log.is_terminal and display.get_time() - logged_at > 30:
            logged_at = display.get_time()
            log.print(display.make_tasks_table(task for task in display.tasks if not task.finished))

    with display:
        yield advance
