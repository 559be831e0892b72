"""What every flow shows in Prefect's UI: its tasks, its log, its progress and how it ended."""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, ParamSpec, TypeVar, cast
from uuid import UUID

from httpx import HTTPError
from prefect import State, get_run_logger, task
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogWorker
from prefect.states import Cancelled, Failed

from ocsod.core.environment import USER_ERRORS
from ocsod.core.progress import Progress, log, terminal_progress
from ocsod.core.tables import escaped
from ocsod.core.text import duration
from ocsod.flows.stages import Supervisor
from ocsod.schemas.config import BuildConfig

P = ParamSpec("P")
R = TypeVar("R")

POST_EVERY_SECONDS = 2
LOG_EVERY_SECONDS = 15
RATE_SECONDS = 300
"""A stage's rate is its mean over this long."""

_WARNING = "warning: "
_FLAG = re.compile(r"`[^`]*`|(?<![\w/-])--([a-z-]+)(?: [A-Z=]{3,}\b| generate\b)?")
_SETTING_OF_FLAG = {"source": "sources"} | {key: key for key in BuildConfig.model_fields}


class FlowSupervisor(Supervisor):
    """Runs each stage as a Prefect task, and stops the work when somebody pauses the run."""

    def __init__(self, show: Progress, run: FlowRunContext) -> None:
        super().__init__(show)
        self._pause = run.flow_run_suspension_request

    def task(self, stage: Callable[P, R]) -> Callable[P, R]:
        return cast(Callable[P, R], task(cache_policy=NO_CACHE, persist_result=False)(stage))

    def check(self) -> None:
        # Prefect itself would raise its signal only between two tasks, and one task can take days.
        if self._pause.is_requested():
            raise _PausedError
        super().check()


class _PausedError(Exception):
    """Unlike Prefect's own signal, this passes through task groups and thread pools as any error does."""


def supervised(work: Callable[[Supervisor], R]) -> R | State[Any]:
    """Do a flow's work. An error that a user can mend is logged once, and gives a failed state."""
    run = FlowRunContext.get()
    assert run
    assert run.flow_run
    logger, parameters = get_run_logger(), _parameters()

    def forward(line: str) -> None:
        level = logging.WARNING if line.startswith(_WARNING) else logging.INFO
        logger.log(level, "%s", in_prefects_words(line.removeprefix(_WARNING), parameters))

    _repeats.runs.add(str(run.flow_run.id))
    # A deployment's process prints Prefect's log, so its terminal needs no second copy and no bars.
    is_deployed = run.flow_run.deployment_id is not None
    with log.forwarded(forward, only=is_deployed):
        try:
            with _shown_progress(logger.info) as show:
                return work(FlowSupervisor(show, run))
        except USER_ERRORS as error:
            return failed(str(error), error)
        except KeyboardInterrupt:
            if not is_deployed:
                raise
            logger.warning(message := "Ctrl+C stopped the run. A new run repeats no finished work.")
            return Cancelled(message=message)
        finally:
            if (pause := run.flow_run_suspension_request).is_requested():
                logger.info("The run was paused. Resuming it, or a new run, repeats no finished work.")
                pause.raise_if_requested()


def failed(message: str, error: BaseException, name: str = "Failed") -> State[Any]:
    """Log the message, and return the state that a flow ends in. A caller of the flow gets `error`."""
    message = in_prefects_words(message)
    log_last([message], logging.ERROR)
    return Failed(name=name, message=message, data=error)


def log_last(lines: Iterable[str], level: int = logging.INFO) -> None:
    """Send the lines at once, since the UI stops reading a log when its run has ended."""
    for line in lines:
        get_run_logger().log(level, "%s", line)
    APILogWorker.drain_all(timeout=5)


def _parameters() -> Collection[str]:
    run = FlowRunContext.get()
    return run.flow.parameters.properties if run and run.flow else ()


def in_prefects_words(message: str, parameters: Collection[str] = ()) -> str:
    """Name a parameter of the running flow, or a setting, in place of each flag. Quoted commands stay."""
    known = parameters or _parameters()

    def renamed(flag: re.Match[str]) -> str:
        key = (flag[1] or "").replace("-", "_")
        if key in known:
            return f"the parameter '{key}'"
        return f"the setting '{_SETTING_OF_FLAG[key]}'" if key in _SETTING_OF_FLAG else flag[0]

    message = re.sub(r"\b([Rr])un the same command again", r"\1un the flow again", message)
    return _FLAG.sub(renamed, message)


class _Repeats(logging.Filter):
    """Prefect would log an error up to five times: for the task, the flow and the engine."""

    def __init__(self) -> None:
        self.runs: set[str] = set()
        for name in "prefect.flow_runs", "prefect.task_runs":
            logging.getLogger(name).addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        if str(getattr(record, "flow_run_id", "")) not in self.runs:
            return True
        is_from_task = record.name == "prefect.task_runs"
        is_an_ending = record.getMessage().startswith(("Finished in state", "Engine execution"))
        return not (is_an_ending or (is_from_task and record.exc_info))


_repeats = _Repeats()


@dataclass
class StageProgress:
    """One stage's counts over the last minutes."""

    name: str
    total: int = 0
    history: deque[tuple[float, int]] = field(default_factory=deque)
    """Each time at which the count was read, with that count."""

    def record(self, now: float, done: int, total: int) -> None:
        if self.history and done < self.done:  # The stage has started again.
            self.history.clear()
        self.total = total
        self.history.append((now, done))
        while self.history[0][0] < now - RATE_SECONDS:
            self.history.popleft()

    @property
    def done(self) -> int:
        return self.history[-1][1]

    @property
    def percent(self) -> int:
        return 100 * self.done // self.total if self.total else 100

    def __str__(self) -> str:
        counts = f"{self.name}: {self.done:,} of {self.total:,} ({self.percent}%)"
        (start, first), (end, last) = self.history[0], self.history[-1]
        if last == first or last >= self.total:
            return counts
        rate = (last - first) / (end - start)
        pace = f"{rate:,.1f} a second" if rate >= 1 else f"{60 * rate:.1f} a minute"
        return f"{counts}, {pace}, about {duration((self.total - last) / rate)} left"


@contextmanager
def _shown_progress(say: Callable[[str], None]) -> Iterator[Progress]:
    counts: dict[str, tuple[int, int]] = {}
    over = threading.Event()
    # A thread posts the progress, so that a slow Prefect server never holds up a model call.
    poster = threading.Thread(target=copy_context().run, args=(_post_progress, counts, over, say))
    with terminal_progress() as show:

        def progress(stage: str, done: int, total: int) -> None:
            counts[stage] = done, total
            show(stage, done, total)

        poster.start()
        try:
            yield progress
        finally:
            over.set()
            poster.join()


def _post_progress(
    counts: Mapping[str, tuple[int, int]], over: threading.Event, say: Callable[[str], None]
) -> None:
    """Log each stage when it starts, at a steady pace while it runs, and when it ends."""
    stages: dict[str, StageProgress] = {}
    logged_at: dict[str, float] = {}
    bars: dict[str, tuple[UUID, int]] = {}
    last = False
    while not last:
        last, now = over.wait(POST_EVERY_SECONDS), time.monotonic()
        for name, (done, total) in list(counts.items()):
            stage = stages.setdefault(name, StageProgress(name))
            has_moved = not stage.history or stage.done != done
            stage.record(now, done, total)
            is_due = name not in logged_at or now - logged_at[name] >= LOG_EVERY_SECONDS
            if has_moved if done >= total else is_due:
                logged_at[name] = now
                say(str(stage))
            with suppress(HTTPError):
                if name not in bars:
                    key = "-".join(re.findall("[a-z0-9]+", name.lower()))
                    made = create_progress_artifact(stage.percent, key, escaped(name))
                    bars[name] = cast(UUID, made), stage.percent
                elif bars[name][1] != stage.percent:
                    update_progress_artifact(bars[name][0], stage.percent)
                    bars[name] = bars[name][0], stage.percent
