"""Everything that commit 60e73a4 stored must open whole in every later version.

That commit wrote `format-1.tar.xz`, in /srv/project, from photos that `tests.support.datasets` paints and the
scripted server's replies. Its two models have repeating weights, so that they compress. Never write the
archive again with newer code. A new format gets an archive of its own.
"""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from datasets import load_dataset
from PIL import Image
from typer.testing import CliRunner

from ocsod.agent.opening import agent_config
from ocsod.cli.main import app
from ocsod.core.workspace import Workspace
from ocsod.curation.decisions import load_reviews
from ocsod.dataset.reading import Release
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.splits.store import read_splits
from ocsod.vlm.store import Call, ReplyStore
from tests.support import datasets, releases
from tests.support.answers import agenda_of
from tests.support.tiny_qwen import WHOLE, request

MODEL = "/srv/models/scripted"
REDRAWN = datasets.bitmap((1, 2, 30, 40))


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def decided(old, tmp_path):
    """The ids of the pairs that reviewers answered, by what they did."""
    return json.loads((tmp_path / "expected.json").read_text())["decided"]


def stored(database, query):
    """Reads a file as it was written. Call it before ocsod opens the file."""
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(query).fetchall()


def stored_rows(workspace, pattern):
    return [row for shard in workspace.release.glob(pattern) for row in pq.read_table(shard).to_pylist()]


def test_replies(old):
    replies = stored(old.replies, "SELECT key, model, prompt, photo, text, completion_tokens FROM replies")
    ((failed_photo,),) = stored(old.replies, "SELECT photo FROM failures")
    with closing(ReplyStore(old.replies)) as store:
        assert len(store) == len(replies) > 30
        for *call, text, tokens in replies:
            reply = store.reply(Call(*call))
            assert (reply.text, reply.completion_tokens) == (text, tokens)
        (failure,) = store.open_failures(failed_photo)
    assert (failure.reason, failure.text) == ("cut_off", '{"judg')


def test_reviews(old, decided):
    reviews = load_reviews(old)
    texts = {text.pair.id: text for photo in reviews.photos.values() for text in photo.texts.values()}
    found = {what: texts.get(id) for what, id in decided.items()}
    assert {what: each and (each.state, each.reason, each.reviewers) for what, each in found.items()} == {
        "kept": ("accepted", "", ("first",)),
        "refused": ("rejected", "safety", ("first",)),
        "rewritten": ("accepted", "", ("first",)),
        "tied": ("disputed", "tie", ("first", "second")),
        "redrawn": ("accepted", "", ("first",)),
        "withdrawn": None,
    }
    assert (found["rewritten"].rewrites, found["kept"].rewrites) == (("I want something else",), ())
    redrawn = found["redrawn"].pair
    assert np.array_equal(reviews.of(redrawn.photo).mask_of(redrawn.target)[0].mask.bitmap(), REDRAWN)
    assert reviews.removed_photos.keys() == {found["refused"].pair.photo.id}, "it may be the unsafe part"
    assert load_reviews(old) == reviews


def test_ledger(old):
    """Reviewers can go on before anyone has built again."""
    status = CliRunner().invoke(app, ["status", "--workspace", str(old.root)], catch_exceptions=False)
    assert "is proven: it caught 100" in " ".join(status.output.split())
    assert "Released 38 pairs" in status.output
    agenda = agenda_of(old)
    assert len({screen.target.id for screen in agenda.queued}) == len(agenda.queued) > 10


def test_a_build_of_pseudo_labels_alone_keeps_the_old_pairs(old, project):
    before = {row["id"] for row in stored_rows(old, "data/[fip][nr]*") if row["status"] == "curated"}
    with closing(sqlite3.connect(old.ledger)) as ledger, ledger:
        moved = "CAST(replace(record, '/srv/project', ?) AS BLOB)"
        for table in "photos", "pairs":
            ledger.execute(f"UPDATE {table} SET record = {moved}", (str(project.folder),))
    summary = project.add("masks", "masks").build(pseudo_labels_only=True)
    assert summary.proof.verifier.caught().total == 6
    assert before <= project.rows().keys()
    assert stored(old.ledger, "PRAGMA user_version") == [(2,)]


def test_splits(old):
    splits = dict(stored(old.splits, "SELECT id, split FROM photos"))
    assert (len(splits), set(splits.values())) == (10, {"train", "validation", "test"})
    assert {id: photo.split for id, photo in read_splits(old.splits).items()} == splits


@pytest.mark.parametrize(
    ("config", "shards", "count"), [("default", "data/[fip][nr]*", 38), ("pseudo_labels", "data/pseudo*", 4)]
)
def test_release(old, config, shards, count):
    def name(row):
        return row.get("id", row["image_id"])

    expected = {name(row): row for row in stored_rows(old, shards)}
    rows = list(Release(old.root).rows(config))
    assert len(rows) == len(expected) == count
    for row in rows:
        for column, value in expected[name(row)].items():
            if column in ("image", "mask"):
                assert row[column].content == value["bytes"]
            else:
                assert row[column] == value
    assert sum(map(len, load_dataset(str(old.release), config).values())) == count


def test_a_release_is_published_and_hydrated_whole(old, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    card = old.release / "README.md"
    card.write_text(card.read_text() + "\n## Ethics\n\nWe asked.\n")
    old.report.write_text("Rejected text, and a path.")
    with pytest.raises(OcsodError, match="reviewers have called unsafe"):
        CliRunner().invoke(app, "publish workspace --out unsafe", catch_exceptions=False)
    old.reviews.unlink()
    for command in (
        "publish workspace --out bare --without-photos",
        "hydrate bare --photos lvis masks --out whole",
        "publish workspace --out blind --hide-test",
    ):
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0

    def without_paths(row):
        return {name: "scripted" if value == MODEL else value for name, value in row.items()}

    before = releases.stored_rows(old.release)
    assert releases.stored_rows("whole") == {
        part: [*map(without_paths, rows)] for part, rows in before.items()
    }
    assert len(load_dataset("blind", split="test")) == len(Release("blind-hidden").pairs()) == 20
    text = Path("whole/README.md").read_text()
    for kept in (
        "We asked.",
        "Gupta, Dollár",
        "| lvis | LVIS |",
        "The verifier, scripted, is proven",
        "one model",
    ):
        assert kept in text
    assert not [path for path in Path("blind").glob("*.*") if "/srv" in path.read_text()]
    assert not Path("blind/report.html").exists()


def test_a_rebuild_in_another_folder_keeps_the_decisions_and_the_splits(old, decided, project):
    before = project.rows()
    project.endpoint.models = (MODEL,)
    project.tables["writer"]["name"] = project.tables["verifier"]["name"] = MODEL
    project.add("lvis", "lvis").add("masks", "masks").build()

    after = project.rows()
    curated = {id for id, row in after.items() if row["status"] == "curated"}
    assert curated == {decided[what] for what in ("kept", "rewritten", "redrawn")}
    for column in ("instruction", "image_id", "target_id", "split", "text_origin", "mask_origin"):
        assert [after[id][column] for id in curated] == [before[id][column] for id in curated]
    assert decided["refused"] not in after
    (redrawn,) = (row for row in project.dataset() if row["id"] == decided["redrawn"])
    assert np.array_equal(np.asarray(redrawn["mask"]) > 0, REDRAWN)
    splits = [{(row["image_id"], row["split"]) for row in rows.values()} for rows in (before, after)]
    assert splits[1] <= splits[0]
    assert {photo for photo, _ in splits[0] - splits[1]} == load_reviews(
        project.workspace
    ).removed_photos.keys()


def test_saliency_checkpoint(old, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        CliRunner().invoke(app, "predict saliency masks/images --out new", catch_exceptions=False).exit_code
        == 0
    )
    for name in ("0000", "0001", "0002", "0003"):
        then, now = (np.asarray(Image.open(f"{folder}/{name}.png"), int) for folder in ("maps", "new"))
        assert np.abs(then - now).mean() < 0.1 < 1 < then.std()


def test_fine_tuned_folder(old, tmp_path):
    from threading import Event

    from ocsod.vlm.decoder import Decoder

    config = agent_config(None, {}, {"name": str(tmp_path / "finetuned")})
    assert (config.model.prompt_set, config.model.image_side) == ("compact", 96)
    assert config.prompts == tmp_path / "finetuned/prompts"
    assert WHOLE.fullmatch(Decoder(config.model).complete(request(), Event()).text)
