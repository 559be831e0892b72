"""Time the searches of `ocsod browse` on a made-up ledger. The target is half a second at 200,000 pairs.

    python -m benchmarks.browse SCRATCH [--pairs N]

For every six pairs the ledger has one photo, ten targets and three photos that the build did not take, much
as a build from LVIS has. Each time is that of one request for a whole page of results, without its photos.
"""

import argparse
import random
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import httpx
import numpy as np
import psutil

from ocsod.core.workspace import Workspace
from ocsod.schemas.geometry import Mask
from ocsod.schemas.hashing import digest
from ocsod.schemas.records import Origin, Outcome, Pair, Photo, Target
from ocsod.schemas.review import Agreement
from ocsod.schemas.summary import Summary
from ocsod.tasks.ledger import new_ledger
from tests.support.command import OCSOD

RUNS = 5
SEARCHES = [
    "",
    "object=object17",
    "text=word1",
    "text=word1+word2+word3999",
    "text=absent",
    "photo=000000020000.jpg",
    f"photo={digest('pair', 20000, 3)}",
    "mode=intent&source=lvis&split=train&status=verified",
    "reason=invalid&start=15000",
    "reason=too_small&object=object3",
]


def write_ledger(workspace: Workspace, pairs: int) -> None:
    chance = random.Random(0)
    words = [f"word{n}" for n in range(4000)]
    masks = [
        Mask.from_bitmap(cv2.ellipse(np.zeros((480, 640), np.uint8), (320, 240), (n, 100), n, 0, 360, 1, -1))
        for n in range(20, 300)
    ]
    with new_ledger(workspace) as ledger:
        for n in range(pairs // 6 + 1):
            photo = Photo(digest(n), f"/data/coco/train2017/{n:012}.jpg", 640, 480)
            origin, split = Origin("lvis", str(n), ""), "test" if n % 10 == 0 else "train"
            ledger.add_photo(photo)
            outcomes = [
                Outcome(
                    "photo", photo.id, photo.id, "lvis", "accepted", "verify", "verified", "", f"lvis:{n}"
                )
            ]
            for name in (f"lvis:{n}-{more}" for more in range(3)):
                outcomes.append(Outcome("photo", name, name, "lvis", "rejected", "read", "over_quota"))
            for place in range(10):
                name = f"object{chance.randrange(1200)}"
                target = Target(digest(n, place), "object", name, chance.choice(masks), origin)
                outcomes.append(Outcome.of(target, photo, "rejected", "filter", "too_small"))
                if place < 6:
                    text, reasoning = (" ".join(chance.choices(words, k=count)) for count in (20, 40))
                    id, is_valid = digest("pair", n, place), chance.random() < 0.9
                    pair = Pair(id, photo, split, target, "intent", text, name, reasoning, "writer", ())
                    ledger.add_pair(pair, "verified" if is_valid else None)
                    state, reason = ("accepted", "verified") if is_valid else ("rejected", "invalid")
                    outcomes.append(Outcome.of(pair, photo, state, "verify", reason, reasoning))
            ledger.add_outcomes(outcomes)
        ledger.set_note("summary", Summary(Agreement(0, 0, None)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--pairs", type=int, default=200_000)
    arguments = parser.parse_args()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as folder:
        write_ledger(Workspace(Path(folder)), arguments.pairs)
        command = [OCSOD, "browse", "--workspace", folder, "--port", "0"]
        with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                _time_searches(server)
            finally:
                server.terminate()


def _time_searches(server: psutil.Popen) -> None:
    def clocks() -> np.ndarray:
        return np.array([time.perf_counter(), sum(server.cpu_times()[:2])])

    start = clocks()
    url = re.search(r"http\S+/", server.stdout.readline())[0]
    print("start: {:.1f} s, {:.1f} s of CPU".format(*clocks() - start))
    with httpx.Client(trust_env=False, timeout=60) as client:
        for search in SEARCHES:
            costs = []
            for _ in range(RUNS):
                start = clocks()
                page = client.get(f"{url}?{search}").raise_for_status().text
                costs.append(clocks() - start)
            wall, cpu = map(statistics.median, zip(*costs, strict=True))
            matches = re.search(r"aria-current=page>(.*?)<", page)[1]
            print(f"{wall:.2f} s, {cpu:.2f} s of CPU  {matches:>16}  {search or '(everything)'}")
    print(f"memory: {server.memory_info().rss / 2**20:.0f} MB")


if __name__ == "__main__":
    main()
