"""The CPU time of each command on a release, with its start-up.

    python -m benchmarks.release_commands DATA SCRATCH [--photos 30 400] [--runs 3]

Each release is built as in `benchmarks.build`, and stays in SCRATCH for the next run.
"""

import argparse
import shutil
import statistics
import sys
from pathlib import Path

from benchmarks.build import build
from benchmarks.commands import cost_of
from benchmarks.copies import paper_sources
from benchmarks.stub import stub_endpoint
from ocsod.core.workspace import Workspace
from ocsod.dataset.export import FORMATS
from ocsod.dataset.reading import Release
from tests.support.command import OCSOD

OPEN = "import ocsod; pairs = ocsod.Release('../workspace').pairs(); pairs[0]"
COMMANDS = {
    "--version": [OCSOD, "--version"],
    "--help": [OCSOD, "--help"],
    "init": [OCSOD, "init"],
    **{f"export {form}": [OCSOD, "export", "../workspace", "--format", form] for form in FORMATS},
    "publish": [OCSOD, "publish", "../workspace", "--out", "out"],
    "publish --without-photos": [OCSOD, "publish", "../workspace", "--out", "out", "--without-photos"],
    "publish --hide-test": [OCSOD, "publish", "../workspace", "--out", "out", "--hide-test"],
    "hydrate": [OCSOD, "hydrate", "../bare", "--photos", "../../copies", "--out", "out"],
    "pairs(), first row": [sys.executable, "-c", OPEN],
    "pairs(), all decoded": [sys.executable, "-c", f"{OPEN}\nfor row in pairs: row['image'].load()"],
}


def built(data: Path, scratch: Path, photos: int) -> Path:
    folder = scratch / str(photos)
    if not (folder / "bare").is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        sources = paper_sources(data, scratch / "copies", photos, 0)
        with stub_endpoint(Workspace(folder / "workspace").scenes, None, 0, "") as stub:
            build(folder, sources, stub)
        cost_of([OCSOD, "publish", "workspace", "--out", "bare", "--without-photos"], folder)
    return folder


def cpu_seconds(command: list[object], folder: Path) -> float:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return cost_of(command, folder).cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--photos", type=int, nargs="+", default=[30, 400])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default="", help="time only the commands with this in their name")
    options = parser.parse_args()
    folders = [built(options.data, options.scratch.resolve(), photos) for photos in options.photos]
    print(f"{'pairs':26}", *(f"{Release(folder / 'workspace').count():7,}" for folder in folders))
    for name, command in COMMANDS.items():
        if options.only in name:
            runs = ([cpu_seconds(command, folder / "run") for _ in range(options.runs)] for folder in folders)
            print(f"{name:26}", *(f"{statistics.median(each):7.2f}" for each in runs), flush=True)


if __name__ == "__main__":
    main()
