"""`ocsod evaluate fixations` and `ocsod evaluate gaze`, as a user runs them."""

import csv
import json
import os

import numpy as np
import pytest

from tests.support import datasets
from tests.support.command import ocsod
from tests.support.gaze import SIZE, smooth_maps, viewed, write_csv, write_freeview, write_maps
from tests.support.releases import pair_of, write_release

STEMS = ["p0", "p1", "p2", "p3"]


@pytest.fixture
def study(tmp_path):
    write_csv(tmp_path / "fixations.csv", viewed())
    maps = smooth_maps(STEMS)
    write_maps(tmp_path / "plain", maps)
    write_maps(tmp_path / "likely", {stem: np.log(each / each.sum()) for stem, each in maps.items()})
    return tmp_path


def test_json_is_one_flat_object_and_neither_torch_nor_prefect_loads(study):
    timed = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = ocsod(
        "evaluate", "fixations", "likely", "fixations.csv", "--sigma", 3, "--json", cwd=study, env=timed
    )
    assert list(json.loads(done.stdout)) == ["ig", "auc", "sauc", "nss", "cc", "kldiv", "sim"]
    assert "Sigma is 3 px" in done.stderr
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "prefect", "scipy", "pyarrow"}


def test_the_leaderboard_holds_the_baselines_and_sorts_by_any_metric(study):
    for seed, stem in enumerate(STEMS):
        datasets.save(datasets.photo(seed, size=SIZE), study / "stimuli" / f"{stem}.jpg")
    options = "--sigma", 3, "--baselines", "--sort", "KLDiv", "--out", "out"
    done = ocsod("evaluate", "fixations", "plain", "likely", "fixations.csv", *options, cwd=study)
    rows = list(csv.DictReader((study / "out" / "scores.csv").read_text().splitlines()))
    best, *middle, last = (row["model"] for row in rows)
    assert (best, last) == ("Gold standard, joint", "Gold standard, leave one subject out")
    assert set(middle) == {"plain", "likely", "Centre bias", "Image Signature", "Boolean Map Saliency"}
    divergences = [float(row["kldiv"]) for row in rows[:-1]]
    assert divergences == sorted(divergences)
    assert {row["model"] for row in rows if not row["ig"]} == {
        "plain",
        "Image Signature",
        "Boolean Map Saliency",
    }
    assert "Image Signature" in done.stdout


@pytest.mark.parametrize("option", [("--sigma", "nan"), ("--size", "800")])
def test_a_bad_option_is_refused(study, option):
    done = ocsod("evaluate", "fixations", "plain", "fixations.csv", *option, cwd=study, check=False)
    assert done.returncode == 1
    assert f"{option[0]} is" in done.stderr


def test_gaze_finds_the_mask_that_people_do_not_look_at(tmp_path):
    """The release knows COCO's photos by number. Photo 9 is too large to be one of them."""
    size, left, right = (128, 96), (0, 0, 64, 96), (64, 0, 128, 96)
    pairs = []
    for id, box, mode in (1, left, "free_viewing"), (2, right, "free_viewing"), (3, left, "intent"):
        photo = datasets.save(datasets.photo(id), tmp_path / f"{id}.jpg")
        pairs.append(pair_of(photo, datasets.bitmap(box), mode))
    large = datasets.save(datasets.photo(9, size=(800, 600)), tmp_path / "9.jpg")
    pairs.append(pair_of(large, datasets.bitmap(left, size=(800, 600)), "free_viewing"))
    release = write_release(tmp_path / "release", pairs)
    spots = {1: [10, 11, 12, 13], 2: [10, 11, 12, 110], 3: [10, 12, 110, 111], 9: [10]}
    rows = [(f"{id:012}", 101, x, 48) for id, xs in spots.items() for x in xs]
    recorded = write_freeview(tmp_path / "f.json", rows, {row[0]: size for row in rows})

    listed = ocsod("evaluate", "gaze", release, recorded, "--format", "csv").stdout
    found = [
        (row["pair"], int(row["fixations"]), *(float(row[key]) for key in ("share", "centre_bias", "margin")))
        for row in csv.DictReader(listed.splitlines())
    ]
    assert [row[:3] for row in found] == [(pairs[1].id, 4, 0.25), (pairs[0].id, 4, 1)]
    assert [row[3:] for row in found] == [
        pytest.approx((2 / 8, 0), abs=0.01),
        pytest.approx((5 / 8, 3 / 8), abs=0.01),
    ]
    figures = json.loads(ocsod("evaluate", "gaze", release, recorded, "--json").stdout)
    assert [figures[key] for key in ("pairs", "unmatched", "doubtful", "share")] == [2, 1, 1, 0.625]

    strangers = write_csv(tmp_path / "f.csv", viewed())
    assert "such as 'p0'" in ocsod("evaluate", "gaze", release, strangers, check=False).stderr
