"""`ocsod publish` and `ocsod hydrate`, on one real build."""

import base64
import json
import re
import shutil
import subprocess
from collections import Counter
from contextlib import chdir
from io import BytesIO
from pathlib import Path

import mlcroissant
import numpy as np
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset
from PIL import Image
from typer.testing import CliRunner

from ocsod.cli.main import app
from ocsod.core.workspace import Workspace
from ocsod.dataset.card import read_description, write_card
from ocsod.dataset.publishing.folder import parts_of
from ocsod.dataset.publishing.hidden_test import as_questions
from ocsod.dataset.reading import Release
from ocsod.dataset.writing import write_shards
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.release import ReleasedPhoto
from ocsod.tasks.ledger import open_ledger
from tests.support import answers, datasets
from tests.support.command import OCSOD
from tests.support.endpoint import Endpoint
from tests.support.hub import mock_hub
from tests.support.project import DOG, LAMP, MUG, Project, scenes
from tests.support.releases import stored_rows

pytestmark = pytest.mark.filterwarnings("ignore:::(mlcroissant|rdflib|httpx2)")

SHOWN = {"id", "image_id", "image", "instruction", "mode", "text"}
SHOWN |= {"source", "source_image_id", "file_name", "url", "license"}
TEST_ONLY = "zebra"


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split())


def files_of(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    with Endpoint() as endpoint:
        project = Project(folder, endpoint)
        project.tables["dataset"] = {"title": "Mugs", "authors": ["A. Author"], "biases": "Mostly mugs."}
        project.add_lvis(scenes(3), split="train", name="lvis")
        held_out = scenes(2, (MUG, DOG, (TEST_ONLY, LAMP[1])), first=11)
        project.add("lvis", datasets.write_lvis(folder / "held", held_out), split="test", name="held")
        project.add("duts", datasets.write_duts(folder / "duts")).build()
    (project.workspace.release / "data/intent-train-stale.parquet").write_bytes(b"rejected since")
    (project.workspace.release / "teaser.jpg").write_bytes(b"a photo")
    (project.workspace.release / "LICENSE").write_text("Ours")
    return project


@pytest.fixture(scope="module")
def bare(built):
    run("publish", built.workspace.root, "--out", built.folder / "bare", "--without-photos")
    return built.folder / "bare"


@pytest.fixture(scope="module")
def blind(built):
    run("publish", built.workspace.root, "--out", built.folder / "blind", "--hide-test")
    return built.folder / "blind"


def sources(built):
    return [built.folder / name for name in ("lvis", "held", "duts")]


def test_a_published_folder_has_the_listed_rows_and_nothing_else(built, tmp_path):
    printed = run("publish", built.workspace.root, "--out", tmp_path)
    assert stored_rows(tmp_path) == stored_rows(built.workspace.release)
    others = {name.partition("/")[0] for name in files_of(tmp_path)} - {"data", "recipe"}
    assert others == {"README.md", "ocsod-release.json", "croissant.json", "report.html", "LICENSE"}
    assert not list(tmp_path.glob("data/*stale*"))
    assert "may limit or forbid sharing them" in printed
    assert "table: description, license, homepage, citation, use_cases, limitations, sensitive_" in printed


def test_a_release_goes_through_publish_without_photos_and_hydrate(built, bare, tmp_path):
    assert {row["image"] for row in load_dataset(str(bare), split="train")} == {None}
    assert Release(bare).pairs("train")[0]["image"] is None
    with pytest.raises(OcsodError, match="Restore them first: ocsod hydrate"):
        run("export", bare, "--format", "coco", "--out", tmp_path / "coco")

    copies = tmp_path / "copies"
    shutil.copytree(built.folder / "held", copies / "deep/down")
    next(copies.rglob("*.jpg")).rename(copies / "renamed.JPEG")
    (copies / "deep/loop").symlink_to(copies)
    run(
        "hydrate",
        bare,
        "--photos",
        built.folder / "lvis",
        copies,
        built.folder / "duts",
        "--out",
        tmp_path / "whole",
    )
    assert stored_rows(tmp_path / "whole") == stored_rows(built.workspace.release)
    for config in "default", "pseudo_labels":
        then, now = (
            load_dataset(str(each), config) for each in (built.workspace.release, tmp_path / "whole")
        )
        assert {split: list(rows) for split, rows in now.items()} == {
            s: list(rows) for s, rows in then.items()
        }
    assert "ocsod hydrate" not in (tmp_path / "whole/README.md").read_text()


def test_no_pixel_of_a_photo_is_in_a_folder_without_photos(bare):
    files = files_of(bare)
    for shard in bare.glob("data/*"):
        assert pq.read_table(shard)["image"].null_count == pq.read_metadata(shard).num_rows
    assert not [name for name, content in files.items() if b"JFIF" in content]
    # Every photo is in colour, so a picture in grey is made from a mask alone.
    for encoded in re.findall(rb"base64,([\w+/=]+)", files["report.html"]):
        pixels = np.asarray(Image.open(BytesIO(base64.b64decode(encoded))).convert("RGB"))
        assert np.ptp(pixels, axis=2).max() == 0
    assert b"<figure" in files["report.html"]


def test_hydrate_names_the_missing_photos(built, bare, tmp_path):
    held = shutil.copytree(built.folder / "held", tmp_path / "held")
    (held / "train2017/000000000011.jpg").unlink()
    Image.open(held / "train2017/000000000012.jpg").save(held / "train2017/000000000012.jpg", quality=50)
    command = (
        "hydrate",
        bare,
        "--photos",
        built.folder / "lvis",
        held,
        built.folder / "duts",
        "--out",
        tmp_path / "out",
    )
    result = CliRunner().invoke(app, [*map(str, command)])
    assert re.match(r"2 of \d+ photos are missing \(2 of held\)", str(result.exception))
    gone, changed = result.stdout.splitlines()
    assert gone.endswith("http://images.cocodataset.org/train2017/000000000011.jpg")
    assert changed.endswith("000000000012.jpg has this name, but other bytes)")
    assert not (tmp_path / "out").exists()

    run(*command, "--skip-missing")
    rows = stored_rows(built.workspace.release).items()
    kept = {part: rest for part, each in rows if (rest := [row for row in each if row["source"] != "held"])}
    assert stored_rows(tmp_path / "out") == kept


def test_nothing_public_leads_to_a_hidden_mask(built, blind):
    before, public = stored_rows(built.workspace.release), stored_rows(blind)
    assert {part: rows for part, rows in public.items() if part[1] != "test"} == {
        part: rows for part, rows in before.items() if part[1] != "test"
    }
    assert ("pseudo_labels", "test") in before.keys() - public.keys()
    questions, answers = public["default", "test"], before["default", "test"]
    assert {name for row in questions for name, value in row.items() if value is not None} == SHOWN
    assert Counter((row["image"]["bytes"], row["instruction"]) for row in questions) == Counter(
        (row["image"]["bytes"], row["instruction"]) for row in answers
    )
    order = [(row["image_id"], row["id"]) for row in public["intent", "test"]]
    assert order == sorted(order)

    secrets = {TEST_ONLY} | {row[name] for row in answers for name in ("id", "target_id")}
    everything = repr(public) + "".join(map(repr, files_of(blind).values()))
    assert TEST_ONLY in built.workspace.report.read_text()
    assert not [secret for secret in secrets if secret in everything]
    assert "seed" not in (blind / "recipe/ocsod.toml").read_text()
    assert (
        load_dataset(str(blind), split="test")[0]["mask"] is Release(blind).pairs("test")[0]["mask"] is None
    )


def test_the_hidden_folder_scores_predictions_that_are_named_by_the_public_ids(built, blind, tmp_path):
    masks = {
        (row["image_id"], row["instruction"]): row["mask"]
        for row in Release(built.workspace.root).pairs("test")
    }
    for row in Release(blind).pairs("test"):
        masks[row["image_id"], row["instruction"]].save(tmp_path / f"{row['id']}.png")
    scores = json.loads(run("evaluate", "masks", tmp_path, f"{blind}-hidden", "--json"))
    assert scores["giou"] == 1
    with pytest.raises(OcsodError, match="published with --hide-test"):
        run("evaluate", "masks", tmp_path, blind)


def test_an_own_mode_is_asked_and_no_target_is_hidden_whole(built, tmp_path):
    release = Release(shutil.copytree(built.workspace.release, tmp_path / "more"))
    files = {name: release.listed[name] for name in release.stored} | {"robot": {}, "no_target": {}}
    for config in "robot", "no_target":
        for part in (part for part in parts_of(release) if part.config == "intent"):
            rows = (row | {"instruction": f"{config} {row['text']}"} for row in part.rows)
            files[config][part.split] = write_shards(release.folder, config, part.split, part.schema, rows)
    write_card(Release.draft(release.folder, files), read_description(release), {})

    run("publish", release.folder, "--out", tmp_path / "out", "--hide-test", "--without-photos")
    run("hydrate", tmp_path / "out", "--photos", *sources(built), "--out", tmp_path / "whole")
    before, public, hidden = (stored_rows(tmp_path / name) for name in ("more", "whole", "out-hidden"))
    assert public["no_target", "train"] == before["no_target", "train"]
    assert hidden["no_target", "test"] == before["no_target", "test"]
    assert {("no_target", "test"), ("robot", "test")} & public.keys() == {("robot", "test")}
    for question, answer in zip(public["default", "test"], hidden["default", "test"], strict=True):
        assert (question["id"], question["image"], question["mask"]) == (answer["id"], answer["image"], None)


def test_the_questions_on_a_photo_do_not_tell_which_share_a_target_or_a_source():
    rows = [
        {"id": f"{n}", "image_id": "a", "instruction": f"text {n}", "source": "lvis" if n < 3 else "paco"}
        for n in range(6)
    ]
    photos = {"a": ReleasedPhoto("a", "lvis", "1", "CC0")}
    renamed = [row | {"id": f"other {row['id']}"} for row in reversed(rows)]
    assert list(as_questions(rows, photos)) == list(as_questions(renamed, photos))
    assert {row["source"] for row in as_questions(rows, photos)} == {"lvis"}
    assert len({row["id"] for row in as_questions(rows + rows, photos)}) == 12


def test_the_config_of_the_release_is_read_again_and_its_exclusions_hold(built, tmp_path):
    workspace = f"workspace = '{built.workspace.root}'\n"
    with chdir(tmp_path):
        Path("ocsod.toml").write_text("[dataset]\ntitle = 'Another project'")
        run("publish", built.workspace.root, "--out", "a")
        Path("ocsod.toml").write_text(f"{workspace}[dataset]\ntitle = 'Anonymous'")
        run("publish", built.workspace.root, "--out", "b")
        Path("ocsod.toml").write_text(f"{workspace}[filter]\nexclude = ['lvis:2']")
        with pytest.raises(OcsodError, match="still holds excluded photos"):
            run("publish", built.workspace.root, "--out", "c")
        Path("ocsod.toml").write_text(f"{workspace}[filter]\nlicenses = ['CC BY']")
        with pytest.raises(OcsodError, match="does not keep: not stated"):
            run("publish", built.workspace.root, "--out", "c")
    assert "# Mugs" in (tmp_path / "a/README.md").read_text()
    assert not [name for name, content in files_of(tmp_path / "b").items() if b"A. Author" in content]


@pytest.mark.parametrize("given", [{"photo": "unsafe"}, {"fault": "safety"}])
def test_what_a_reviewer_has_called_unsafe_since_the_build_is_not_published(built, tmp_path, given):
    workspace = Workspace(shutil.copytree(built.workspace.root, tmp_path / "workspace"))
    with open_ledger(workspace) as ledger:
        pair = next(pair for pair, status in ledger.pairs() if status and pair.text)
    answers.answer(workspace, pair, **given)
    with pytest.raises(OcsodError, match=f"called unsafe: ({pair.id}|{pair.photo.id})"):
        run("publish", workspace.root, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_damaged_shard_leaves_neither_folder_with_files(built, tmp_path):
    release = Release(shutil.copytree(built.workspace.release, tmp_path / "damaged"))
    shard = release.shards("pseudo_labels", "train")[0]
    content = bytearray(shard.read_bytes())
    content[2000] ^= 255
    shard.write_bytes(content)
    with pytest.raises(OcsodError, match="missing or damaged"):
        run("publish", release.folder, "--out", tmp_path / "out", "--hide-test")
    assert files_of(tmp_path / "out") == files_of(tmp_path / "out-hidden") == {}


def test_croissant_is_valid_has_the_required_fields_and_reads_the_rows(built, bare, blind):
    validate = [Path(OCSOD).with_name("mlcroissant"), "validate", "--jsonld", bare / "croissant.json"]
    subprocess.run(validate, check=True, capture_output=True)
    document = json.loads((blind / "croissant.json").read_text())
    required = (
        "dataLimitations",
        "dataBiases",
        "personalSensitiveInformation",
        "dataUseCases",
        "dataSocialImpact",
    )
    assert all(document[f"rai:{name}"] for name in (*required, "hasSyntheticData"))
    assert document["rai:dataBiases"].startswith("Mostly mugs.")
    assert [each["name"] for each in document["prov:wasDerivedFrom"]] == ["LVIS", "LVIS", "DUTS"]
    assert "scripted" in json.dumps(document["prov:wasGeneratedBy"])

    dataset, rows = mlcroissant.Dataset(blind / "croissant.json"), stored_rows(blind)
    expected = {row["id"]: row for row in rows["default", "train"]}
    for record in dataset.records("pairs-train"):
        row = expected.pop(record["pairs-train/id"].decode())
        assert record["pairs-train/mask"].tobytes() == Image.open(BytesIO(row["mask"]["bytes"])).tobytes()
        assert np.array_equal(record["pairs-train/boxes"], row["boxes"])
    assert not expected
    assert len(list(dataset.records("pairs-test"))) == len(rows["default", "test"])


@pytest.fixture
def hub():
    with mock_hub() as hub:
        yield hub


def upload(built, out, *flags):
    return run("publish", built.workspace.root, "--out", out, "--hub", "lab/mugs", *flags)


def test_an_upload_is_private_and_has_the_public_folder_alone(built, hub, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/.env").write_text("a secret")
    hub.files |= {"data/old.parquet": b"", "NOTES.md": b"theirs"}
    assert "which is private" in upload(built, tmp_path / "out", "--hide-test")
    written = files_of(tmp_path / "out")
    del written[".env"]
    assert (hub.private, hub.files) == (True, written | {"NOTES.md": b"theirs"})
    shard = mlcroissant.Dataset(tmp_path / "out/croissant.json").metadata.file_objects[-1]
    assert shard.content_url == f"{hub.url}/datasets/lab/mugs/resolve/main/data/{shard.name}"

    with pytest.raises(OcsodError, match="has the photos, and its history would keep them"):
        upload(built, tmp_path / "refused", "--without-photos")
    hub.private = False
    with pytest.raises(OcsodError, match="exists and is public"):
        upload(built, tmp_path / "refused")
    assert not (tmp_path / "refused").exists()
    assert "which is public" in upload(built, tmp_path / "open", "--public")


def test_a_failed_upload_says_why_and_what_to_do(built, hub, tmp_path, monkeypatch):
    hub.is_full = True
    with pytest.raises(OcsodError, match=r"quota exceeded.*hf upload lab/mugs"):
        upload(built, tmp_path / "out")
    assert Release(tmp_path / "out").count() == Release(built.workspace.root).count()
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(OcsodError, match=r"Invalid credentials.*hf auth login"):
        upload(built, tmp_path / "refused")
