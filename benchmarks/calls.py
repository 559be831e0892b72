"""Image requests a second against an instant endpoint, beside Bespoke Curator.

    python -m benchmarks.calls DATA SCRATCH [--curator PYTHON]

Each request is one structured call with a DUTS photo of its own, with 64 in flight and every reply stored.
The rate is that of each further request between two sizes, so that start-up is left out.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

from benchmarks import curator_peer
from benchmarks.copies import paper_sources
from benchmarks.stub import MODEL, stub_endpoint
from ocsod.core.concurrency import gather
from ocsod.core.configuration import load_config
from ocsod.core.files import read_records
from ocsod.core.progress import silent
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.records import Scene
from ocsod.tasks.annotation.categorize import categorize
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.tasks.intake import ingest
from ocsod.vlm.roles import open_models


async def ours(config: BuildConfig) -> float:
    start = time.perf_counter()
    scenes = (scene for scene in read_records(Workspace(config.workspace).scenes, Scene) if scene.targets)
    async with open_models(config) as models:

        async def work() -> None:
            for scene in scenes:
                await categorize(Worksheet(scene), models.writer, config)

        await gather(work() for _ in range(config.writer.concurrency))
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--curator", metavar="PYTHON")
    parser.add_argument("--photos", type=int, default=33000, help="of all sources; 21%% are DUTS photos")
    arguments = parser.parse_args()
    duts, _ = paper_sources(arguments.data, arguments.scratch, arguments.photos)

    runs: dict[str, list[tuple[float, float]]] = {}
    with stub_endpoint() as stub:
        for limit in (arguments.photos // 100, arguments.photos):
            with tempfile.TemporaryDirectory() as folder:
                writer = {"name": MODEL, "endpoints": [stub.url]}
                config = load_config(
                    None, {"workspace": folder, "limit": limit, "sources": [duts], "writer": writer}
                )
                ingest(config, silent)
                seconds = asyncio.run(ours(config))
                runs.setdefault("ocsod", []).append((stub.take_counts()["categorize"], seconds))
                if arguments.curator:
                    cost = curator_peer.run(arguments.curator, "requests", Workspace(Path(folder)), stub.url)
                    runs.setdefault("Curator", []).append((stub.take_counts()["categorize"], cost.seconds))

    rates = {name: (large[0] - small[0]) / (large[1] - small[1]) for name, (small, large) in runs.items()}
    for name, rate in rates.items():
        print(f"{name:8} {rate:6.0f} requests a second")
    if arguments.curator:
        print(f"{rates['ocsod'] / rates['Curator']:.1f} times Curator's rate; the target is 3")


if __name__ == "__main__":
    main()
