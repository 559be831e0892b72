import json
import sqlite3
import subprocess
import time
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from ocsod.core.images.masks import read_mask
from ocsod.segment.boxes import boxes_from_mask
from tests.support.command import OCSOD, ocsod
from tests.support.silhouettes import iou, write_silhouettes


@pytest.fixture
def truths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_silhouettes(tmp_path, 3)


def write_csv(path, boxes):
    rows = [f"{stem}.png,{','.join(map(str, box))}" for stem, box in boxes.items()]
    path.write_text("\n".join(["image,xmin,ymin,xmax,ymax", *rows]))


def index(out):
    return {row["mask"]: row for row in map(json.loads, (out / "labels.jsonl").read_text().splitlines())}


def test_masks_give_boxes_and_score_the_labels(truths, tmp_path):
    (tmp_path / "images/0002.png").write_bytes(b"no photo")
    result = ocsod("pseudolabel", "images", "--boxes-from-masks", "masks", "--out", "out", "--json")
    masks = sorted((tmp_path / "out").glob("*.png"))
    assert [path.name for path in masks] == ["0000.png", "0001.png"] == list(index(tmp_path / "out"))
    assert np.unique(Image.open(masks[0])).tolist() == [0, 255]
    figures = json.loads(result.stdout)
    ious = [iou(read_mask(path), truth) for path, truth in zip(masks, truths, strict=False)]
    assert figures["mean_iou"] == pytest.approx(np.mean(ious))
    assert (figures["labelled"], figures["skipped"], min(ious) > 0.95) == (2, 1, True)
    assert "0002.png" in result.stderr
    assert (tmp_path / "out/report/contact-sheet.jpg").exists()


def test_a_second_run_follows_the_edited_boxes_and_touches_nothing_else(truths, tmp_path):
    out, boxes = tmp_path / "out", {f"{n:04}": boxes_from_mask(truth)[0] for n, truth in enumerate(truths)}
    write_csv(tmp_path / "boxes.csv", boxes)
    ocsod("pseudolabel", "images", "--boxes", "boxes.csv", "--out", out)
    written = (out / "0000.png").stat().st_mtime_ns
    write_csv(tmp_path / "boxes.csv", {"0000": boxes["0000"], "0001": (5, 5, 7, 7), "gone": (1, 1, 9, 9)})
    result = ocsod("pseudolabel", "images", "--boxes", "boxes.csv", "--out", out)
    assert (out / "0000.png").stat().st_mtime_ns == written
    assert read_mask(out / "0001.png").sum() == 4
    assert {name: row["flags"] for name, row in index(out).items()} == {
        "0000.png": [],
        "0001.png": ["tiny_box"],
    }
    assert "1 tiny_box" in result.stdout
    assert "gone.png" in result.stderr
    assert ((out / "0002.png").exists(), (out / "report/stale/0002.png").exists()) == (False, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("images --out out", "either --boxes"),
        ("images --boxes-from-masks masks --out images", "also an input"),
        ("images --boxes boxes.csv --out masks", "could be overwritten"),
        ("images --boxes masks --out out", "use --boxes-from-masks"),
        ("images --boxes none.csv --out out", "none.csv does not exist"),
    ],
)
def test_a_wrong_command_says_why_and_changes_nothing(truths, tmp_path, arguments, cause):
    write_csv(tmp_path / "boxes.csv", {"0000": (1, 1, 9, 9)})
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    result = ocsod("pseudolabel", *arguments.split(), check=False)
    assert (result.returncode, cause in result.stderr) == (1, True)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_a_killed_run_resumes(tmp_path):
    write_silhouettes(tmp_path, 16)
    arguments = ["pseudolabel", "images", "--boxes-from-masks", "masks", "--out", "out", "--method", "opencv"]

    def cached():
        with closing(sqlite3.connect(tmp_path / "out/.cache/pseudo-labels.sqlite")) as database:
            return database.execute("SELECT rowid, key FROM entries ORDER BY rowid").fetchall()

    with subprocess.Popen([OCSOD, *arguments], cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "out/0001.png").exists():
            time.sleep(0.005)
        process.kill()
    kept = cached()
    ocsod(*arguments, cwd=tmp_path)
    assert 2 <= len(kept) < 16
    assert cached()[: len(kept)] == kept
    assert len(list((tmp_path / "out").glob("*.png"))) == len(index(tmp_path / "out")) == 16
