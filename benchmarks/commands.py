"""Timing a whole command, start-up included."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the resident memory of all its processes together, sampled ten times a second."""
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s {self.megabytes:6.0f} MB {self.cpu_seconds:7.2f} s of CPU"


def cost_of(command: list[object], folder: Path, environment: dict[str, str] | None = None) -> Cost:
    """Its output goes to `log` in the folder that it runs in."""
    start, cpu_before, peak = time.perf_counter(), _cpu_of_children(), 0
    with (folder / "log").open("w") as log:
        process = psutil.Popen([*map(str, command)], cwd=folder, env=environment, stdout=log, stderr=log)
        while process.returncode is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(True))))
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=0.1)
    if process.returncode:
        raise SystemExit((folder / "log").read_text()[-3000:])
    return Cost(time.perf_counter() - start, peak / 2**20, _cpu_of_children() - cpu_before)


def _cpu_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system
