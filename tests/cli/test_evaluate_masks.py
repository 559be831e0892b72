import csv
import io
import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from ocsod.cli.main import app
from ocsod.schemas.errors import ItemError, OcsodError
from tests.support.command import ocsod
from tests.support.releases import pair_of, write_release
from tests.support.sodmetrics import read_grey, reference_scores, soft_map

KEYS = [
    *("mae", "s_measure", "mean_f", "max_f", "adaptive_f", "weighted_f"),
    *("mean_e", "max_e", "adaptive_e", "giou", "ciou"),
]


def square(side):
    bitmap = np.zeros((40, 50), bool)
    bitmap[5 : 5 + side, 8 : 8 + side] = True
    return bitmap


def save(path, greys):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(greys).save(path)


def evaluate(*arguments):
    command = ["evaluate", "masks", *map(str, arguments)]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def table(*arguments, columns=("dataset", "method")):
    rows = json.loads(evaluate(*arguments, "--format", "json").stdout)["rows"]
    return [tuple(row[column] for column in columns) for row in rows]


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """Two methods on two datasets, of which one is laid out as its download is."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    (tmp_path / "truth/B/images").mkdir(parents=True)
    for dataset, masks in [("A", "A"), ("B", "B/ground_truth_mask")]:
        for side in range(10, 15):
            name, truth = f"{dataset}{side}.png", square(side) * np.uint8(255)
            save(tmp_path / "truth" / masks / name, truth)
            save(tmp_path / "maps/exact" / dataset / name, truth)
            save(tmp_path / "maps/soft" / dataset / name, soft_map(truth, side))


def test_json_is_flat_and_equals_the_reference(tmp_path):
    pytest.importorskip("py_sod_metrics", reason="needs PySODMetrics (see CONTRIBUTING.md)")
    scores = json.loads(ocsod("evaluate", "masks", "maps/soft/A", "truth/A", "--json", "--workers", 2).stdout)
    assert list(scores) == KEYS
    files = sorted((tmp_path / "truth/A").iterdir())
    expected = reference_scores((read_grey(f"maps/soft/A/{file.name}"), read_grey(file)) for file in files)
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-6)


def test_no_heavy_library_is_imported():
    command = [sys.executable, "-X", "importtime", "-m", "ocsod", "evaluate", "masks", "maps", "truth"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "cv2" in imported
    assert not imported & {"torch", "prefect", "numba", "pyarrow", "matplotlib"}


def test_workers_change_nothing():
    one, many = (evaluate("maps", "truth", "--format", "csv", "--workers", count).stdout for count in (1, 5))
    assert one == many


@pytest.mark.parametrize(
    ("arguments", "rows"),
    [
        ("maps truth", "A exact, A soft, B exact, B soft"),
        ("maps/soft maps/exact truth", "A soft, A exact, B soft, B exact"),
        ("maps truth --dataset b", "B exact, B soft"),
        ("maps truth/B", "B exact, B soft"),
        ("maps/soft truth/B/ground_truth_mask", "B soft"),
        ("maps/soft/A maps/exact/A truth/A", "A soft, A exact"),
    ],
)
def test_layouts(arguments, rows):
    assert table(*arguments.split()) == [tuple(row.split()) for row in rows.split(", ")]


def test_methods_of_one_name_are_told_apart():
    shutil.copytree("maps/exact", "other/soft")
    assert table("maps/soft", "other/soft", "truth/A") == [("A", "maps/soft"), ("A", "other/soft")]


def test_json_of_several_stays_flat():
    scores = json.loads(evaluate("maps", "truth", "--json").stdout)
    assert len(scores) == 4 * len(KEYS)
    assert scores["B/exact/mae"] == 0 < scores["B/soft/mae"]


def test_a_missing_prediction_is_named_before_any_is_read(tmp_path):
    (tmp_path / "maps/soft/B/B12.png").unlink()
    (tmp_path / "maps/exact/A/A10.png").write_bytes(b"broken")
    with pytest.raises(OcsodError, match="maps/soft/B has no prediction for B12"):
        evaluate("maps", "truth")
    with pytest.raises(ItemError, match=r"maps/exact/A/A10\.png is empty, or is not an image"):
        evaluate("maps", "truth/A", "--out", "out")
    assert not list((tmp_path / "out").iterdir())


def test_a_method_without_a_dataset_is_refused_unless_gaps_are_allowed():
    shutil.rmtree("maps/soft/B")
    with pytest.raises(OcsodError, match="soft has no folder of maps for B"):
        evaluate("maps", "truth")
    assert table("maps", "truth", "--allow-gaps", columns=["images", "giou"])[2:] == [(5, 1), (0, None)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere truth", "Cannot list nowhere"),
        ("maps truth/B/images", "truth/B/images holds no masks"),
        ("truth/B/images truth", "holds no maps for A, B"),
        ("maps truth --dataset C", "no dataset C. It has A, B"),
        ("maps truth --split train", "truth is not a release"),
        ("maps truth --out truth/A", "also an input"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(OcsodError, match=message):
        evaluate(*arguments.split())


def test_a_truth_of_class_ids_and_an_ambiguous_one(tmp_path):
    (tmp_path / "arrays").mkdir()
    np.save(tmp_path / "arrays/a.npy", square(10) * 1.01)
    save(tmp_path / "ids/a.png", np.select([square(10), square(12)], [15, 255]).astype(np.uint8))
    save(tmp_path / "graded/a.png", square(10) * np.uint8(85))
    assert table("arrays", "ids", columns=["giou", "mae"]) == [(1, 0)]
    with pytest.raises(OcsodError, match=r"values 0, 85.*--foreground"):
        evaluate("arrays", "graded")
    assert table("arrays", "graded", "--foreground", "Bright", columns=["giou", "mae"]) == [(0, 0.05)]
    assert table("arrays", "graded", "--foreground", "85", columns=["giou", "mae"]) == [(1, 0)]


def test_two_formats_are_refused():
    result = CliRunner().invoke(app, ["evaluate", "masks", "maps", "truth", "--json", "--format", "csv"])
    assert result.exit_code
    assert "either" in result.output


def test_resized_and_unscored_predictions_are_counted(tmp_path):
    for name in ("A10.png", "A11.png", "extra.png"):
        save(tmp_path / "maps/soft/A" / name, cv2.resize(read_grey("truth/A/A10.png"), (16, 16)))
    shown = " ".join(evaluate("maps/soft/A", "truth/A").stdout.split())
    for said in (shown, evaluate("maps/soft/A", "truth/A", "--json").stderr):
        assert "2 of 5 predictions were resized" in said
        assert "1 of 6 predictions have no truth" in said


def test_out_gets_tables_image_scores_and_curves(tmp_path):
    (tmp_path / "maps/soft").rename(tmp_path / r"maps/_$\oops$")
    printed = evaluate("maps", "truth", "--out", "out", "--format", "csv").stdout
    files = {path.name: path for path in (tmp_path / "out").iterdir()}
    tables = {f"scores.{suffix}" for suffix in ("md", "tex", "csv", "json", "differences.csv")}
    assert set(files) == {"curves.png", "curves.pdf", "images.csv", *tables}
    assert files["scores.csv"].read_text() == printed
    first = next(csv.DictReader(io.StringIO(printed)))
    images = list(csv.DictReader(io.StringIO(files["images.csv"].read_text())))
    assert len(images) == 20
    for key in ("mae", "weighted_f", "giou"):
        assert np.mean([float(row[key]) for row in images[:5]]) == pytest.approx(float(first[key]))
        assert float(first[f"{key}_low"]) < float(first[key]) < float(first[f"{key}_high"])


@pytest.fixture
def pairs(tmp_path):
    """Of the test split's three, the prediction for the small one is wrong."""
    pairs = []
    for number, (side, mode, source, split) in enumerate(
        [
            (3, "intent", "lvis", "test"),
            (10, "intent", "paco", "test"),
            (30, "free_viewing", "lvis", "test"),
            (10, "intent", "lvis", "train"),
        ]
    ):
        save(photo := tmp_path / f"photos/{number}.png", np.full((40, 50, 3), number, np.uint8))
        pairs.append(pair_of(photo, square(side), mode, split=split, source=source))
        if split == "test":
            save(tmp_path / f"answers/{pairs[-1].id}.png", square(side if number else 0))
    write_release(tmp_path / "workspace/release", pairs)
    return pairs


def test_a_release_is_scored_by_mode_source_and_size(pairs):
    assert table("answers", "workspace", columns=["subset", "pairs", "giou"]) == [
        ("all", 3, pytest.approx(2 / 3)),
        ("mode: free_viewing", 1, 1),
        ("mode: intent", 2, 0.5),
        ("source: lvis", 2, 0.5),
        ("source: paco", 1, 1),
        ("size: small", 1, 0),
        ("size: medium", 1, 1),
        ("size: large", 1, 1),
    ]
    scores = json.loads(evaluate("answers", "workspace/release", "--mode", "intent", "--json").stdout)
    assert (list(scores), scores["giou"]) == (KEYS, 0.5)


def test_other_splits_of_a_release(pairs):
    for split in ("train", "all"):
        with pytest.raises(OcsodError, match=f"no prediction for {pairs[-1].id}"):
            evaluate("answers", "workspace", "--split", split)
    with pytest.raises(OcsodError, match="no pairs in its validation split"):
        evaluate("answers", "workspace", "--split", "validation")
