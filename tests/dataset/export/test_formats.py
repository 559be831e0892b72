"""Each format, read back as the trainer that it is for reads it."""

import json
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from typer.testing import CliRunner

from ocsod.cli.main import app
from ocsod.core.concurrency import Threads
from ocsod.core.progress import silent
from ocsod.dataset.export import FORMATS, export
from ocsod.dataset.reading import Release, samples
from ocsod.schemas.agent import Prediction, Reflection, in_pixels
from ocsod.schemas.errors import OcsodError
from tests.support.agent import write_finetuned
from tests.support.command import ocsod
from tests.support.lisa import painted
from tests.support.private import PROFILE, SECRET, private_photo
from tests.support.releases import label_of, pair_of, write_release
from tests.support.still_lifes import (
    HOSTILE,
    SIZE,
    builder_with,
    still_life,
    still_life_pairs,
    write_still_lifes,
)

OF_PAIRS = [form for form in FORMATS if form != "pseudo-labels"]


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    return write_still_lifes(tmp_path_factory.mktemp("still-lifes"))


def exported(release, form, out, *, modes=(), splits=(), workers=2, progress=silent):
    chosen = {"modes": modes, "splits": splits, "threads": Threads(workers)}
    export(Release(release), form, out, open_builder=builder_with, progress=progress, **chosen)
    return out


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def same_pixels(one, other):
    return np.array_equal(Image.open(one), Image.open(other))


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_pycocotools_reads_each_pairs_mask_and_scores_the_truth_as_perfect(made, tmp_path):
    release, pairs = made
    out = exported(release, "coco", tmp_path)
    read = {split: COCO(out / "annotations" / f"{split}.json") for split in ("train", "validation", "test")}
    for pair in pairs:
        coco = read[pair.split]
        (listed,) = [each for each in coco.dataset["pairs"] if each["id"] == pair.id]
        annotation, image = coco.anns[listed["annotation_id"]], coco.imgs[listed["image_id"]]
        assert listed["instruction"] == pair.instruction
        assert np.array_equal(coco.annToMask(annotation), pair.target.mask.bitmap())
        assert tuple(annotation["bbox"]) == cv2.boundingRect(coco.annToMask(annotation))
        assert coco.cats[annotation["category_id"]]["name"] == pair.target.name
        assert same_pixels(out / pair.split / image["file_name"], pair.photo.path)
    train = read["train"]
    assert (len(train.imgs), len(train.anns), len(train.dataset["pairs"])) == (4, 8, 12)
    scoring = COCOeval(train, train.loadRes([each | {"score": 1} for each in train.anns.values()]), "segm")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)


def test_masks_are_named_by_pair_beside_each_photo_once(made, tmp_path):
    release, pairs = made
    out = exported(release, "masks", tmp_path)
    for pair in pairs:
        (entry,) = [each for each in lines(out / pair.split / "index.jsonl") if each["id"] == pair.id]
        assert (entry["mask"], entry["instruction"]) == (f"masks/{pair.id}.png", pair.instruction)
        mask = cv2.imread(str(out / pair.split / entry["mask"]), cv2.IMREAD_UNCHANGED)
        assert np.array_equal(mask, pair.target.mask.bitmap() * 255)
        assert same_pixels(out / pair.split / entry["image"], pair.photo.path)
    assert len(list(out.rglob("*.jpg"))) == 6


def test_a_pseudo_label_shares_its_photos_stem(made, tmp_path):
    pair = made[1][0]
    release = write_release(
        tmp_path / "r", labels=[label_of(Path(pair.photo.path), pair.target.mask.bitmap())]
    )
    out = exported(release, "pseudo-labels", tmp_path / "out") / "train"
    assert (out / "images" / f"{pair.photo.id}.jpg").is_file()
    assert np.array_equal(Image.open(out / "masks" / f"{pair.photo.id}.png"), pair.target.mask.bitmap() * 255)
    assert lines(out / "index.jsonl")[0]["confidence"] == pytest.approx(0.9)


@pytest.mark.parametrize("links", [True, False])
def test_lisa_paints_each_mask_back_with_its_holes(made, tmp_path, monkeypatch, links):
    def refuse(*_):
        raise PermissionError

    if not links:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    release, pairs = made
    root = exported(release, "reasonseg", tmp_path) / "reason_seg" / "ReasonSeg"
    for pair in pairs:
        photo = root / pair.split.replace("validation", "val") / f"{pair.id}.jpg"
        sample = json.loads(photo.with_suffix(".json").read_text(encoding="ascii"))
        mask = painted([shape["points"] for shape in sample["shapes"]], cv2.imread(str(photo)).shape)
        assert np.array_equal(mask, pair.target.mask.bitmap())
        assert {shape["label"] for shape in sample["shapes"]} == {"target"}
        assert sample["is_sentence"]
        assert sample["text"] == [pair.instruction] or (pair.text == HOSTILE and "東京" in sample["text"][0])
    explained = json.loads((root / "explanatory" / "train.json").read_text(encoding="ascii"))
    assert {each["image"] for each in explained} == {path.name for path in (root / "train").glob("*.jpg")}
    assert not any(re.search(rb"<image>|\[SEG\]", path.read_bytes()) for path in root.rglob("*.json"))
    assert len({path.stat().st_ino for path in tmp_path.rglob("*.jpg")}) == (6 if links else 18)


def test_qwen_gets_the_trainers_own_examples_with_one_picture_each(made, tmp_path):
    release, pairs = made
    out, by_id = exported(release, "qwen-vl", tmp_path), {pair.id: pair for pair in pairs}
    examples = [
        builder_with().example(sample, turn)
        for sample in samples(list(Release(release).rows(split="train")))
        for turn in (0, 1)
    ]
    entries = lines(out / "train.jsonl")
    assert len(entries) == len(examples) == 24
    for entry, example in zip(entries, examples, strict=True):
        human, gpt = entry["conversations"]
        assert (human["from"], gpt["from"], gpt["value"]) == ("human", "gpt", example.answer)
        assert re.findall(r"<image>|<video>|<\|\w+\|>", human["value"] + gpt["value"]) == ["<image>"]
        assert (out / entry["image"]).read_bytes() == example.image
        if entry["stage"] == "reflect":
            Reflection.model_validate_json(gpt["value"])
        elif (target := by_id[entry["id"]].target).name == "ring":
            (found,) = Prediction.model_validate_json(gpt["value"]).objects
            assert in_pixels(found.box, *SIZE) == target.mask.box
    assert len({entry["image"] for entry in entries if entry["stage"] == "predict"}) == 4


@pytest.mark.parametrize("form", OF_PAIRS)
@pytest.mark.parametrize(("name", "orientation"), [("p{}.jpg", 6), ("p{}.jpg", 3), ("p{}.webp", 1)])
def test_a_photo_is_an_upright_jpeg_whether_or_not_its_reader_obeys_exif(tmp_path, form, name, orientation):
    pairs = still_life_pairs(tmp_path, 0, "train", name, orientation=orientation)
    out = exported(write_release(tmp_path / "release", pairs), form, tmp_path / "out")
    photos = list(out.rglob("*.jpg"))
    if form == "qwen-vl":
        photos = [out / entry["image"] for entry in lines(out / "train.jsonl") if entry["stage"] == "predict"]
    assert photos
    for path in photos:
        with Image.open(path, formats=["JPEG"]) as ignoring:
            for pixels in np.asarray(ignoring), cv2.imread(str(path)):
                assert ((pixels.min(axis=2) > 190) == still_life(0)[1]).mean() > 0.99


@pytest.mark.parametrize("form", OF_PAIRS)
def test_the_number_of_workers_changes_nothing(made, tmp_path, form):
    one, many = (exported(made[0], form, tmp_path / str(count), workers=count) for count in (1, 4))
    assert files(one) == files(many)


@pytest.mark.parametrize("form", FORMATS)
def test_the_export_of_a_release_that_still_holds_metadata_has_none(tmp_path, monkeypatch, form):
    pixels, ring, _ = still_life(0)
    sources = {
        tmp_path / "a.jpg": ("JPEG", 1),
        tmp_path / "b.jpg": ("JPEG", 3),
        tmp_path / "c.png": ("PNG", 1),
    }
    for path, saved_as in sources.items():
        path.write_bytes(private_photo(Image.fromarray(pixels), *saved_as))
    monkeypatch.setattr("ocsod.dataset.writing.without_metadata", lambda file: file)
    pairs, labels = ([make(path, ring) for path in sources] for make in (pair_of, label_of))
    release = write_release(tmp_path / "release", pairs, labels)
    assert all(SECRET in shard.read_bytes() for shard in release.glob("data/*"))

    photos = list(exported(release, form, tmp_path / "out").rglob("*.jpg"))
    assert len(photos) >= 3
    assert not any(SECRET in path.read_bytes() for path in photos)
    if form != "qwen-vl":
        assert all(Image.open(path).info["icc_profile"] == PROFILE for path in photos)
        assert Image.open(tmp_path / "a.jpg").tobytes() in [Image.open(path).tobytes() for path in photos]


@pytest.mark.parametrize("form", ["coco", "qwen-vl"])
def test_an_unfinished_fine_tune_stops_no_export(made, tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    write_finetuned(Path("tuned"), finished=False)
    Path("ocsod.toml").write_text('[agent.model]\nname = "tuned"')
    result = CliRunner().invoke(app, ["export", str(made[0]), "--format", form], catch_exceptions=False)
    assert "12 train" in result.stdout


def test_a_folder_with_files_is_left_as_it_is(made, tmp_path):
    (tmp_path / "train").mkdir()
    (tmp_path / "train" / "index.jsonl").write_text("mine")
    with pytest.raises(OcsodError, match="not an empty folder"):
        exported(made[0], "masks", tmp_path)
    assert files(tmp_path) == {Path("train/index.jsonl"): b"mine"}


def test_an_export_that_stops_leaves_nothing_and_can_be_run_again(made, tmp_path):
    def interrupt(*_):
        with pytest.raises(OcsodError, match="Another command"):
            exported(made[0], "masks", tmp_path)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        exported(made[0], "masks", tmp_path, progress=interrupt)
    assert not files(tmp_path)
    (tmp_path / ".ocsod-partial" / "of-a-killed-run").mkdir(parents=True)
    names = {path.name for path in exported(made[0], "masks", tmp_path).iterdir()}
    assert names == {"train", "validation", "test", "RELEASE.md", "ocsod-export.json"}


def test_an_id_that_is_a_path_costs_its_row_alone(made, tmp_path):
    good, bad = made[1][:2]
    release = write_release(tmp_path / "release", [good, replace(bad, id="../../../../outside")])
    manifest = json.loads(
        (exported(release, "masks", tmp_path / "a" / "b") / "ocsod-export.json").read_text()
    )
    assert (manifest["rows"], list(manifest["skipped"])) == ({"train": 1}, ["../../../../outside"])
    assert [path.stem for path in tmp_path.rglob("*.png")] == [good.id]


@pytest.mark.parametrize(
    ("form", "modes", "message"),
    [
        ("coco", ["free_viewing"], "no free_viewing pairs"),
        ("pseudo-labels", [], "no pseudo-labels"),
        ("pseudo-labels", ["intent"], "have no modes"),
    ],
)
def test_rows_that_the_release_lacks_are_named(made, tmp_path, form, modes, message):
    with pytest.raises(OcsodError, match=message):
        exported(made[0], form, tmp_path / "out", modes=modes)
    assert not (tmp_path / "out").exists()


def test_the_command_takes_a_workspace_a_split_and_a_mode(made, tmp_path):
    release, pairs = made
    result = ocsod(
        "export", release.parent, "--format", "Masks", "--split", "TEST", "--mode", "intent", cwd=tmp_path
    )
    assert "2 test" in result.stdout
    wanted = {pair.id for pair in pairs if (pair.split, pair.mode) == ("test", "intent")}
    assert {path.stem for path in (tmp_path / "exports" / "masks").rglob("*.png")} == wanted
