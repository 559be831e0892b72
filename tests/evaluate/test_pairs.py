"""The scores that need the text to be read, paired differences, and other labs' pairs."""

import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from typer.testing import CliRunner

from ocsod.cli.main import app
from ocsod.cli.printing import out
from ocsod.evaluate.pairs.records import PhotoPairs, TrueMask, TruePair
from ocsod.evaluate.pairs.scores import PairScores
from ocsod.metrics.bootstrap import Bootstrap
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Mask
from tests.support.agent import Oracle, bbox, segmenter  # noqa: F401
from tests.support.datasets import HEIGHT, WIDTH, bitmap, photo, save
from tests.support.lisa import painted
from tests.support.releases import pair_of, write_release

MUG, DOG = (5, 5, 35, 35), (45, 30, 105, 90)
NOTHING = bitmap()
TEXTS = {"I want a drink": MUG, "I am thirsty": MUG, "I want a walk": DOG}


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def flat(*words):
    return json.loads(run("evaluate", *words, "--json").stdout)


def predict(folder, pairs, answer):
    for pair in pairs:
        save(answer(pair), Path(folder, f"{pair.id}.png"))


def true_mask(pair):
    return pair.target.mask.bitmap()


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """Six photos have three pairs on two targets, and one observer with no target."""
    monkeypatch.chdir(tmp_path)
    files = [save(photo(seed), tmp_path / f"{seed}.jpg") for seed in range(6)]
    pairs = [
        pair_of(file, bitmap(box), "intent" if box == MUG else "preference", text)
        for file in files
        for text, box in TEXTS.items()
    ]
    empty = [pair_of(file, NOTHING, "intent", "I want to swim") for file in files]
    write_release(tmp_path / "release", pairs, no_target=empty)
    return pairs + empty


def switch_of(truths, predictions, instructions=None):
    pairs = [
        TruePair(str(n), instruction, lambda truth=truth: TrueMask(Mask.from_bitmap(truth)))
        for n, (truth, instruction) in enumerate(zip(truths, instructions or "abcdef", strict=False))
    ]
    scores, on = PairScores(0), PhotoPairs("photo", None, pairs)
    for pair, prediction in zip(pairs, predictions, strict=True):
        scores.add(on, pair, on.measure(pair, prediction, weighted=False))
    return found.values[0] if (found := scores.resampled().get("switch")) else None


@settings(max_examples=60)
@given(st.lists(arrays(bool, (3, 4)), min_size=2, max_size=4), arrays(np.uint8, (3, 4)))
def test_one_prediction_for_all_observers_never_switches(truths, prediction):
    different = len({truth.tobytes() for truth in truths if truth.any()}) > 1
    assert switch_of(truths, [prediction] * len(truths)) == (0 if different else None)
    assert switch_of(truths, truths) == (1 if different else None)


def test_a_switch_needs_both_predictions_to_be_nearer_their_own_masks():
    mug, dog, lamp = bitmap(MUG), bitmap(DOG), bitmap((110, 0, 120, 10))
    assert switch_of([mug, dog], [bitmap((0, 0, 8, 8)), mug | dog]) == 1
    assert switch_of([mug, dog], [mug, None]) == 0
    assert switch_of([mug, dog, lamp], [mug, dog, dog]) == pytest.approx(1 / 3)
    assert switch_of([mug, mug, dog], [mug, dog, dog]) == 0.5
    assert switch_of([mug, dog], [mug, dog], instructions="aa") is None


def test_a_text_blind_predictor_earns_giou_and_nothing_else(rows):
    predict("largest", rows, lambda pair: bitmap(DOG))
    predict("silent", rows, lambda pair: NOTHING)
    predict("right", rows, true_mask)
    keys = "giou", "switch", "no_target", "has_target"
    for method, expected in {
        "largest": [1 / 3, 0, 0, 1],
        "silent": [0, 0, 1, 0],
        "right": [1, 1, 1, 1],
    }.items():
        for found in flat("masks", method, "release"), flat("agent", "release", "--masks", method):
            assert [found[key] for key in keys] == pytest.approx(expected)


def test_the_rows_of_no_target_are_scored_all_or_not_at_all(rows):
    predict("maps", rows[:18], true_mask)
    result = run("evaluate", "masks", "maps", "release", "--json")
    assert "no_target" not in json.loads(result.stdout)
    assert "6 rows of no_target have no predictions" in " ".join(result.stderr.split())

    predict("maps", rows[18:21], true_mask)
    with pytest.raises(OcsodError, match="has no prediction for"):
        flat("masks", "maps", "release")
    found = flat("agent", "release", "--masks", "maps")
    assert (found["no_target"], found["pairs"], found["failed"]) == (0.5, 18, 0), "a failure is no refusal"


def test_a_paired_interval_shows_a_small_steady_gain_that_separate_intervals_hide():
    difficulty = np.random.default_rng(0).uniform(0, 0.9, 200)
    scores = []
    for gain, order in (0, 1), (0.01, -1):
        total = Bootstrap()
        for number, value in list(enumerate(difficulty))[::order]:
            total.add(str(number), (value + gain * 2 * (number % 2), 1))
        scores.append(total.ratios(["mean"])["mean"])
    worse, better = scores
    assert better.statistic().interval[0] < worse.statistic().value
    # The gains are 0 and 0.02 in turn, so their mean has a standard error of 0.01 over the root of 200.
    assert better.minus(worse).statistic().interval == pytest.approx((0.0086, 0.0114), abs=2e-4)


def test_the_main_scores_and_their_differences_fit_80_columns(rows, monkeypatch):
    monkeypatch.setattr(out, "_width", 80)
    long_name = "a-method-with-quite-a-long-name"
    predict("largest", rows, lambda pair: bitmap(DOG))
    predict(long_name, rows, lambda pair: true_mask(pair) if pair.photo.path[-5] < "3" else bitmap(DOG))
    lines = run("evaluate", "masks", "largest", long_name, "release", "--out", "out").stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert " ".join(lines[1].split()) == "method gIoU cIoU switch no target S max F"
    assert any(f"{long_name} - largest" in line for line in lines)

    (difference,) = json.loads(Path("out/scores.json").read_text())["differences"]
    assert (difference["method"], difference["switch"]) == (f"{long_name} - largest", 0.5)
    assert 0 <= difference["switch_low"] < 0.5 < difference["switch_high"] <= 1
    assert f"{long_name} - largest" in Path("out/scores.md").read_text()


def polygon(label, x0, y0, x1, y1):
    return {"label": label, "points": [[x0, y0], [x1, y0], [x1, y1], [x0, y1]]}


def test_a_reasonseg_export_scores_as_its_release(rows):
    predict("maps", rows[:18], lambda pair: bitmap(DOG) if pair.text == "I am thirsty" else true_mask(pair))
    run("export", "release", "--format", "reasonseg", "--out", "lisa")
    expected = flat("masks", "maps", "release")
    assert expected["switch"] == 0.5
    for truth in "lisa", "lisa/reason_seg/ReasonSeg/test":
        assert flat("masks", "maps", truth) == pytest.approx(expected)
    with pytest.raises(OcsodError, match="no validation split, only test"):
        flat("masks", "maps", "lisa", "--split", "validation")


def test_reasonseg_is_painted_and_ignored_as_lisa_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shapes = [
        polygon("ignore", 20, 20, 29, 59),
        polygon("target", 10.6, 10, 49, 49),
        polygon("flag", 0, 0, 90, 90),
    ]
    save(photo(1), Path("val/a.jpg"))
    content = {"text": ["the caf\xe9's sign", "another"], "is_sentence": False, "shapes": shapes}
    Path("val/a.json").write_bytes(json.dumps(content, ensure_ascii=False).encode("cp1252"))
    ignored, target = (painted([shape["points"]], (HEIGHT, WIDTH)) for shape in shapes[:2])
    save(target | ignored, Path("maps/a.png"))
    assert flat("masks", "maps", "val")["giou"] == 1
    save(bitmap((10, 10, 20, 50)) | ignored, Path("maps/a.png"))
    assert flat("masks", "maps", "val")["giou"] == pytest.approx(400 / 1300)

    save(photo(2), Path("val/b.jpg"))
    with pytest.raises(OcsodError, match=r"b\.jpg needs b\.json"):
        flat("masks", "maps", "val")


def encoded(image):
    Image.fromarray(np.asarray(image)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def write_parquet(path, **changes):
    """The rows of each photo lie apart, and the masks hold 0 and 1."""
    cases = [(seed, text, box) for text, box in (*TEXTS.items(), ("I want to swim", None)) for seed in (1, 2)]
    columns = {
        "image": [{"bytes": encoded(photo(seed)), "path": None} for seed, _, _ in cases],
        "Mask": [encoded((bitmap(box) if box else NOTHING).astype(np.uint8)) for _, _, box in cases],
        "instruction": [text for _, text, _ in cases],
    } | changes
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(
        pa.table({name: cells for name, cells in columns.items() if cells}), path, row_group_size=3
    )


def test_the_agent_and_its_masks_are_scored_on_parquet(tmp_path, monkeypatch, endpoint, segmenter):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    write_parquet("lab/data/test-00000-of-00001.parquet")
    write_parquet("lab/data/train-00000-of-00001.parquet", instruction=["never asked"] * 8)
    size = WIDTH, HEIGHT
    endpoint.script = Oracle({text: [bbox(box, size)] for text, box in TEXTS.items()} | {"swim": []})
    agent = "agent", "lab", "--endpoint", endpoint.url, "--model", "scripted"
    found = flat(*agent, "--save-masks")
    assert [found[key] for key in ("pairs", "giou", "switch", "no_target")] == [8, 1, 1, 1]
    assert "I want a walk" in Path("agent-scores/gallery.html").read_text()
    again = flat("masks", "agent-scores/agent-masks/scripted", "lab/data/test-00000-of-00001.parquet")
    assert (again["giou"], again["switch"]) == (1, 1)
    assert flat(*agent, "--limit", 1)["pairs"] == 4
    assert "All pairs" in run("evaluate", *agent).stdout


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"instruction": None}, "lacks the column instruction. It has image, Mask"),
        ({"instruction": [["a", "b"]] * 8}, "is not one text"),
        ({"image": ["/etc/photo.jpg"] * 8}, "does not hold an image file's bytes"),
        ({"id": ["a"] * 8}, "Several pairs .* are named a"),
        ({"Mask": [encoded(np.zeros((9, 9), np.uint8))] * 8}, "has 9x9 pixels"),
        ({"Mask": [encoded(bitmap(MUG) * np.uint8(85))] * 8}, "values 0, 85"),
    ],
)
def test_bad_parquet_is_refused_with_its_cause(tmp_path, changes, message):
    write_parquet(tmp_path / "pairs.parquet", **changes)
    for number in range(8):
        save(NOTHING, tmp_path / f"maps/{number}.png")
    with pytest.raises(OcsodError, match=message):
        flat("masks", tmp_path / "maps", tmp_path / "pairs.parquet")
