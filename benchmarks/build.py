"""A whole build at the paper's size, against a stand-in for vLLM, and beside Bespoke Curator.

    python -m benchmarks.build DATA SCRATCH [--photos 3300 33000] [--slots 64] [--curator PYTHON]
    python -m benchmarks.build DATA SCRATCH --photos 100 --megapixels 24

DATA holds the DUTS and LVIS samples. SCRATCH keeps the copies made of them, and needs 0.5 GB for each
1,000 photos. See `benchmarks.curator_peer` for PYTHON.
"""

import argparse
import hashlib
import json
import random
import re
import tempfile
from pathlib import Path
from urllib.request import urlopen

from benchmarks import curator_peer
from benchmarks.commands import Cost, cost_of
from benchmarks.copies import TARGETS, paper_sources
from benchmarks.stub import MODEL, Stub, stub_endpoint
from ocsod.core.workspace import Workspace
from ocsod.dataset.reading import Release
from ocsod.schemas.modes import MODES
from ocsod.schemas.summary import Summary
from ocsod.tasks.ledger import open_ledger
from tests.support.answers import answer
from tests.support.command import OCSOD

DECISIONS = 100


def build(folder: Path, sources: list[dict[str, str]], stub: Stub) -> Cost:
    (folder / "ocsod.toml").write_text(f"filter.targets_per_photo = {TARGETS}")
    flags = [f"--source={source['kind']}={source['path']}" for source in sources]
    return cost_of([OCSOD, "build", *flags, "--endpoint", stub.url, "--model", MODEL], folder)


def show(title: str, value: object, target: str = "") -> None:
    print(f"  {title:34} {value!s:48} {target and f'target: {target}'}".rstrip(), flush=True)


def show_calls(workspace: Workspace, counts: dict[str, float]) -> None:
    with open_ledger(workspace) as ledger:
        summary = ledger.note("summary", Summary)
    photos, pairs = summary.count("photo"), summary.count("pair")
    show("targets a photo, pairs", f"{counts['generate'] / photos:.2f}, {pairs:,}")
    show("verifier's calls a target", f"{counts['verify'] / counts['generate']:.3f}")
    show("completion tokens a pair", f"{counts['tokens'] / pairs:.0f}")
    assert not summary.proof.reader.fault, "the reader is unproven"
    assert not summary.proof.verifier.fault, "the verifier is unproven"
    if "busy" in counts:
        show("slots busy", f"{counts['busy']:.1%}", "95%")


def show_prefix_cache(url: str) -> None:
    with urlopen(f"{url.removesuffix('/v1')}/metrics") as reply:
        totals = dict(re.findall(r"^vllm:(\w+)_total\{.*\} (\S+)$", reply.read().decode(), re.MULTILINE))
    for cache in ("prefix_cache", "mm_cache"):
        hits, queries = float(totals[f"{cache}_hits"]), float(totals[f"{cache}_queries"])
        show(f"vLLM's {cache} hits", f"{hits / queries:.1%} of {queries:,.0f}")


def show_rebuilds(folder: Path, sources: list[dict[str, str]], stub: Stub, cold: Cost) -> None:
    workspace = Workspace(folder / "workspace")
    with open_ledger(workspace) as ledger:
        queue = [waiting.pair for waiting in ledger.queue()]
        ids = [id for (id,) in ledger.database.execute("SELECT id FROM pairs ORDER BY id")]
        drawn = random.Random(0).sample(ids, DECISIONS)
        anywhere = [pair for id in drawn for pair, _ in ledger.pairs("id = ?", id)]
    for title, pairs in (
        ("rebuild, nothing changed", []),
        (f"{DECISIONS} decisions, as queued", queue[:DECISIONS]),
        (f"{DECISIONS} decisions, at random", anywhere),
    ):
        for number, pair in enumerate(pairs):
            # More faults would fail the audit, which takes whole groups of pairs out of the release.
            answer(workspace, pair, fault="context" if number % 20 == 0 else None)
        before = _written(workspace)
        cost = build(folder, sources, stub)
        after = _written(workspace)
        share = (
            f"1/{cold.seconds / cost.seconds:.0f} of the first, {len(after - before)} of {len(after)} shards"
        )
        show(title, f"{cost} {share}", "1/30 at 33,000" if pairs else "1/20, and 1/60 at 33,000")
        assert not stub.take_counts(), "a rebuild called the model"


def show_sizes(workspace: Workspace) -> None:
    release = Release(workspace.root)
    for mode in filter(release.shards, MODES):
        rows = release.rows(mode, columns=["image", "mask"])
        sizes = {
            hashlib.md5(file.content).digest(): len(file.content) for row in rows for file in row.values()
        }
        stored = sum(shard.stat().st_size for shard in release.shards(mode))
        show(
            f"{mode}: shards / pictures",
            f"{stored / sum(sizes.values()):.3f} ({stored / 1e9:.2f} GB)",
            "1.15",
        )


def _written(workspace: Workspace) -> set[tuple[Path, int]]:
    return {(shard, shard.stat().st_mtime_ns) for shard in workspace.release.rglob("*.parquet")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--photos", type=int, nargs="+", default=[3300, 33000])
    parser.add_argument("--megapixels", type=int, default=0, help="enlarge the photos to this size")
    parser.add_argument("--slots", type=int, help="without it, the server answers at once")
    parser.add_argument("--token-seconds", type=float, default=0.002)
    parser.add_argument(
        "--vllm", default="", metavar="URL", help="a fresh vLLM that serves a model as `stub`"
    )
    parser.add_argument("--curator", metavar="PYTHON")
    arguments = parser.parse_args()
    for photos in arguments.photos:
        sources = paper_sources(arguments.data, arguments.scratch, photos, arguments.megapixels)
        with (
            tempfile.TemporaryDirectory(dir=arguments.scratch.resolve()) as name,
            stub_endpoint(
                Workspace(Path(name, "workspace")).scenes,
                arguments.slots,
                arguments.token_seconds,
                arguments.vllm,
            ) as stub,
        ):
            folder, workspace = Path(name), Workspace(Path(name, "workspace"))
            print(f"{photos:,} photos")
            cold = build(folder, sources, stub)
            show("cold build", cold, "1,000 MB" if arguments.megapixels else "1,500 MB")
            show("CPU-seconds a photo", f"{cold.cpu_seconds / photos:.4f}")
            show_calls(workspace, stub.take_counts())
            if arguments.vllm:
                show_prefix_cache(arguments.vllm)
            elif not (arguments.slots or arguments.megapixels):
                show_rebuilds(folder, sources, stub, cold)
                show_sizes(workspace)
                for command in (["status"], ["explain", "lvis:7"], ["report"]):
                    show(command[0], cost_of([OCSOD, *command], folder))
            if arguments.curator:
                peer = curator_peer.run(arguments.curator, "stages", workspace, stub.url)
                show(
                    "Curator",
                    f"{peer} {peer.seconds / cold.seconds:.2f} times as long",
                    "3" if arguments.slots else "4",
                )
                show(
                    "Curator's calls", json.dumps({k: v for k, v in stub.take_counts().items() if v % 1 == 0})
                )


if __name__ == "__main__":
    main()
