"""A rebuild skips the stages that nothing has changed for, and so must miss no change."""

import json
import sqlite3
from contextlib import closing

from PIL import Image

from ocsod.prompts import BUILT_IN
from ocsod.schemas.hashing import digest
from tests.support import datasets
from tests.support.endpoint import Always
from tests.support.project import scenes


def derived(project):
    files = project.workspace.scenes, project.workspace.annotations, project.workspace.pseudo_labels
    return [path.stat().st_mtime_ns for path in files]


def test_each_input_is_noticed_and_nothing_else_is_done_again(project, tmp_path):
    (tmp_path / "mine").mkdir()
    template = tmp_path / "mine/verify.jinja"
    template.write_text((BUILT_IN / "full/verify.jinja").read_text())
    project.tables["annotation"] = {"prompts": "mine"}
    project.add_lvis(scenes(2)).add("masks", datasets.write_masks(tmp_path / "salient", 1))
    first, before = project.build(), derived(project)
    again = project.build(include_unreviewed=True)
    assert derived(project) == before
    assert (again.proof, again.funnel) == (first.proof, first.funnel)

    file = tmp_path / "lvis/lvis_v1_train.json"
    lvis = json.loads(file.read_text())
    datasets.write_json(file, lvis | {"annotations": lvis["annotations"][1:]})
    assert project.build(replace=True).count("target") == first.count("target") - 1

    datasets.save(datasets.bitmap((40, 30, 80, 60)), tmp_path / "salient/masks/0000.png")
    project.build(replace=True)
    assert [row["boxes"] for row in project.rows("pseudo_labels").values()] == [[[40, 30, 80, 60]]]

    template.write_text(template.read_text().replace("You check", "You examine"))
    assert {prompt for prompt, usage in project.build().usage.items() if usage.calls} == {"verify"}

    project.workspace.replies.unlink()
    assert project.build().usage["categorize"].calls == 3


def test_a_release_that_is_up_to_date_stays_until_anything_in_it_is_touched(project):
    def contents():
        return {
            path: path.read_bytes() for path in workspace.release.rglob("*.*") if path != workspace.report
        }

    workspace = project.add_lvis(scenes(2)).workspace
    first, built, written = project.build(), contents(), workspace.ledger.stat().st_mtime_ns
    again = project.build()
    assert workspace.ledger.stat().st_mtime_ns == written
    assert (again.rows, again.changes) == (first.rows, ())
    assert not any(usage.calls for usage in again.usage.values())

    for path in workspace.report, workspace.ledger, workspace.release / "recipe/prompts/verify.jinja":
        path.unlink()
        project.build()
        assert path.is_file()
    assert contents() == built
    project.build(dataset={"title": "Kitchens"})
    assert "Kitchens" in (workspace.release / "README.md").read_text()


def test_a_plain_jpeg_is_sent_as_it_is_and_metadata_never_is(project, tmp_path):
    root = datasets.write_masks(tmp_path / "salient", 2)
    where = Image.Exif()
    where[0x010E] = "12 Secret Street"
    datasets.save(datasets.photo(1, [datasets.BOX]), root / "images/0001.jpg", exif=where)
    project.add("masks", root).build()
    sent = [call.jpeg for call in project.endpoint.take()]
    assert (root / "images/0000.jpg").read_bytes() in sent
    assert not any(b"Secret" in picture for picture in sent)


class Steady(Always):
    def texts(self, call, count):
        return [
            f"I want to run errand number {number}{'!' * number} today{number}" for number in range(count)
        ]

    def salient(self, call):
        return None


def test_stored_replies_keep_their_keys(project, tmp_path):
    """If this fails, users pay again for their stored replies. The changelog has to say so."""
    for shade in range(4):
        datasets.save(Image.new("RGB", (128, 96), (shade, 9, 9)), tmp_path / f"own/images/{shade}.bmp")
        datasets.save(datasets.bitmap(datasets.BOX), tmp_path / f"own/masks/{shade}.png")
    project.endpoint.script = Steady("valid")
    project.add("masks", tmp_path / "own").build()
    with closing(sqlite3.connect(project.workspace.replies)) as replies:
        stored = replies.execute("SELECT prompt, key FROM replies ORDER BY key").fetchall()
    assert {prompt for prompt, _ in stored} == {"categorize", "intent", "preference", "read", "verify"}
    assert digest(stored) == "05dbf63295e56987"
