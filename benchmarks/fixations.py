"""`ocsod evaluate fixations` beside pysaliency, on one thread each, and the leaderboard of OSIE.

    python -m benchmarks.fixations OSIE [--pysaliency PYTHON] [--photos N] [--only PART...]

OSIE holds `stimuli/` and `fixations.csv`. ocsod's CPU seconds are those of the whole command, with start-up,
fitting and intervals. pysaliency's clock starts when it has the photos and the fitted values.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.commands import cost_of
from ocsod.core.concurrency import cores
from ocsod.evaluate.fixations.evaluation import FixationOptions, evaluate
from tests.support.command import OCSOD
from tests.support.gaze import contrast_map

PARTS = "maps", "densities", "baselines", "scale", "leaderboard"
BASELINE_PHOTOS = 6
"""pysaliency blurs a whole map for each subject of each photo."""
BASELINES = {
    "centre_bias": "Centre bias",
    "gold_joint": "Gold standard, joint",
    "gold_held_out": "Gold standard, leave one subject out",
}


class Bench:
    def __init__(self, osie: Path, count: int, folder: Path, peer: Path | None) -> None:
        self.photos, self.folder, self.peer_python = osie / "stimuli", folder, peer
        self.header, *self.rows = (osie / "fixations.csv").read_text().splitlines()
        self.header, self.rows = f"{self.header},width,height", [f"{row},800,600" for row in self.rows]
        self.names = sorted({row.partition(",")[0] for row in self.rows})[:count]
        self.fixations = self.fixations_of(self.names)
        self.contrast, self.logs = folder / "Grey contrast", folder / "Grey contrast as a density"
        self.contrast.mkdir()
        self.logs.mkdir()
        for name in self.names:
            saliency, stem = contrast_map(self.photos / name), Path(name).stem
            np.save(self.contrast / stem, saliency)
            np.save(self.logs / stem, np.log(saliency / saliency.sum()))

    def maps(self) -> None:
        self.race("Plain maps", self.contrast, "plain", {})

    def densities(self) -> None:
        fitted = evaluate({"": self.logs}, self.fixations, FixationOptions())
        self.race("Densities", self.logs, "density", {"centre_bias": fitted.centre_bias})

    def baselines(self) -> None:
        fixations = self.fixations_of(self.names[:BASELINE_PHOTOS])
        ours = evaluate({"": self.contrast}, fixations, FixationOptions(baselines=True))
        fitted = {"centre_bias": ours.centre_bias, "gold": ours.gold}
        found = {row.names[0]: {key: score.value for key, score in row.scores.items()} for row in ours.rows}
        for model, scores in self.peer(list(BASELINES), fixations, self.contrast, fitted)["scores"].items():
            print(f"{BASELINES[model]}: {difference(scores, found[BASELINES[model]])}")

    def scale(self) -> None:
        for copies, workers in (1, 1), (10, 1), (10, cores()):
            root = self.folder / f"{copies}-{workers}"
            (root / "maps").mkdir(parents=True)
            rows = self.fixations.read_text().splitlines()[1:]
            lines = [self.header, *(f"{copy}-{row}" for copy in range(copies) for row in rows)]
            (root / "fixations.csv").write_text("\n".join(lines))
            for copy in range(copies):
                for file in self.contrast.iterdir():
                    (root / "maps" / f"{copy}-{file.name}").symlink_to(file)
            cost = cost_of(
                [OCSOD, "evaluate", "fixations", "maps", "fixations.csv", "--workers", workers], root
            )
            print(f"ocsod on {copies * len(self.names):5,} plain maps, --workers {workers}: {cost}")

    def leaderboard(self) -> None:
        options = "--baselines", "--photos", self.photos, "--format", "markdown"
        print(run(OCSOD, "evaluate", "fixations", self.contrast, self.logs, self.fixations, *options)[0])

    def race(self, title: str, maps: Path, model: str, fitted: dict) -> None:
        printed, seconds = run(OCSOD, "evaluate", "fixations", maps, self.fixations, "--json", "--workers", 1)
        theirs = self.peer([model], self.fixations, maps, fitted)
        print(
            f"{title}: pysaliency {theirs['seconds']:.1f} s, ocsod {seconds:.2f} s, "
            f"{theirs['seconds'] / seconds:.1f} times as fast; "
            f"{difference(theirs['scores'][model], json.loads(printed))}"
        )

    def peer(self, models: list[str], fixations: Path, maps: Path, fitted: dict) -> dict:
        job = {"models": models, "fixations": fixations, "photos": self.photos, "maps": maps, "sigma": 24}
        script = Path(__file__).with_name("pysaliency_peer.py")
        # Isolated, or this folder's modules would hide those of the same name.
        return json.loads(run(self.peer_python, "-I", script, json.dumps(job | fitted, default=str))[0])

    def fixations_of(self, names: list[str]) -> Path:
        path = self.folder / str(len(names)) / "fixations.csv"
        path.parent.mkdir(exist_ok=True)
        path.write_text(
            "\n".join([self.header, *(row for row in self.rows if row.partition(",")[0] in names)])
        )
        return path


def run(*command: object) -> tuple[str, float]:
    """What it prints, and its CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=one_thread)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def difference(expected: dict, found: dict) -> str:
    gap, metric = max((abs(found[metric] - value), metric) for metric, value in expected.items())
    return f"{len(expected)} metrics differ by at most {gap:.0e} ({metric})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("osie", type=Path)
    parser.add_argument("--pysaliency", type=Path, help="a Python that has it; without, only ocsod runs")
    parser.add_argument("--photos", type=int, default=100)
    parser.add_argument("--only", nargs="+", choices=PARTS)
    options = parser.parse_args()
    parts = options.only or (PARTS if options.pysaliency else PARTS[3:])
    if not options.pysaliency and set(parts) & set(PARTS[:3]):
        parser.error("those parts need --pysaliency")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.osie.resolve(), options.photos, Path(scratch), options.pysaliency)
        print(f"{len(bench.names)} photos")
        for part in parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
