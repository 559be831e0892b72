"""How long a large queue takes to reach a real Label Studio server, and its decisions to come back.

    python -m benchmarks.review [--pairs 20000]

The photos and masks are synthetic, at COCO's size. The answers are written straight into the server's
database, as its browser page would leave them, because the API takes them one at a time.
"""

import argparse
import json
import math
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import psutil

from ocsod.core.images.encoding import jpeg_bytes
from ocsod.core.images.files import probe_photo
from ocsod.core.progress import silent
from ocsod.core.workspace import Workspace
from ocsod.curation.decisions import load_reviews
from ocsod.curation.exchange import pull_answers, send_queue
from ocsod.curation.server import own_server, review_folder
from ocsod.curation.server.install import DATABASE, installed
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Origin, Pair, Target
from tests.support.command import free_port
from tests.support.labelstudio import enqueue, result, stroke

WIDTH, HEIGHT = 640, 480
TEXT = "I have just come in from the rain and want something warm to drink while I read"
REASONING = "The outlined object suits the intent, and nothing else in the scene serves it as well. " * 4


def blob(random: np.random.Generator) -> Mask:
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    radii = random.uniform(20, 140) * random.uniform(0.8, 1.2, angles.size)
    corners = random.uniform((100, 100), (540, 380)) + (radii * [np.cos(angles), np.sin(angles)]).T
    return Mask.from_bitmap(cv2.fillPoly(np.zeros((HEIGHT, WIDTH), np.uint8), [corners.astype(int)], [1]) > 0)


def made_pairs(folder: Path, count: int) -> Iterator[Pair]:
    """Three targets a photo and two pairs a target. The photos take turns at twenty pictures."""
    random = np.random.default_rng(0)
    grains = random.integers(0, 256, (20, HEIGHT // 6, WIDTH // 6, 3), np.uint8)
    jpegs = [jpeg_bytes(np.asarray(cv2.resize(grain, (WIDTH, HEIGHT)))) for grain in grains]
    for number in range(count):
        if number % 6 == 0:
            (folder / f"{number}.jpg").write_bytes(jpegs[number // 6 % 20] + str(number).encode())
            photo = probe_photo(folder / f"{number}.jpg")
        if number % 2 == 0:
            target = Target(f"t{number}", "object", "mug", blob(random), Origin("made", photo.id, ""))
        mode: Any = ("intent", "preference")[number % 2]
        yield Pair(f"{number:016x}", photo, "test", target, mode, TEXT, "the mug", REASONING, "writer", (),
                   "uncertain", "verifier", REASONING)  # fmt: skip


def answer_all(database: Path) -> int:
    """Return how many tasks there were. Of fifty, five get a rejection, five a rewrite, and one strokes."""
    random = np.random.default_rng(1)
    with closing(sqlite3.connect(database, timeout=60)) as server, server:
        for task, project, prefill in server.execute("SELECT task_id, project_id, result FROM prediction"):
            given = json.loads(prefill) + result(
                None,
                fault="context" if task % 10 == 0 else None,
                text="I want tea" if task % 10 == 1 else None,
            )
            if task % 50 == 2:
                given.append(stroke("Add", blob(random).bitmap()))
            server.execute(
                "INSERT INTO task_completion (task_id, project_id, result, prediction, completed_by_id, "
                "was_cancelled, ground_truth, result_count, created_at, updated_at) "
                "VALUES (?, ?, ?, ?, 1, 0, 0, 5, datetime(), datetime())",
                (task, project, json.dumps(given), prefill),
            )
        changes = "updated_at = datetime(), updated_by_id = 1, total_annotations = 1, is_labeled = 1"
        return server.execute(f"UPDATE task SET {changes}").rowcount


def timed(name: str, work: Callable[[], int | None], expected: int, server: psutil.Process) -> None:
    def clocks() -> tuple[float, float, float]:
        return time.perf_counter(), time.process_time(), sum(server.cpu_times()[:2])

    before = clocks()
    count = work()
    seconds, own, servers = np.subtract(clocks(), before)
    assert count == expected, (name, count, expected)
    print(f"{name:<28}{seconds:7.1f} s   CPU: ocsod {own:5.1f} s, Label Studio {servers:5.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=20_000)
    count = parser.parse_args().pairs
    installed()
    with TemporaryDirectory() as folder:
        workspace, config = Workspace(Path(folder)), ReviewConfig()
        pairs = list(made_pairs(Path(folder), count))
        enqueue(workspace, pairs)
        started = time.perf_counter()
        with own_server(workspace, "127.0.0.1", free_port()) as server:
            print(f"{'start the server':<28}{time.perf_counter() - started:7.1f} s", flush=True)
            step = partial(timed, server=psutil.Process(server.process.pid))
            send = partial(send_queue, workspace, config, silent)
            pull = partial(pull_answers, workspace, config)
            screens = len({pair.target.id for pair in pairs})
            step(f"send {count:,} pairs", send, screens)
            step("send with nothing new", send, 0)
            enqueue(workspace, [*pairs[-2:], *pairs[:-2]])
            step("send in another order", send, 0)
            answered = answer_all(review_folder(workspace) / "label-studio" / DATABASE)
            time.sleep(1)  # The server tells its time to the second, and that second is read again.
            step(f"pull {answered:,} answers", pull, answered)
            step("pull with nothing new", pull, 0)
            step("load the decisions", lambda: len(load_reviews(workspace).photos), math.ceil(count / 6))


if __name__ == "__main__":
    main()
