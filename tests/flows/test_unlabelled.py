"""Photos with no labels: the writer lists their objects, and a labeller masks them."""

import pytest

from ocsod.schemas.errors import OcsodError
from ocsod.tasks.report.findings import headline
from tests.support.datasets import BOX, bitmap, photo, save
from tests.support.endpoint import Script
from tests.support.preparing import prepare, reasons, splits, targets

__all__ = ["prepare"]


def writer(endpoint, **keys):
    return {"writer": {"name": "scripted", "endpoints": [endpoint.url], **keys}}


def test_bare_photos_become_rows_that_say_where_their_masks_came_from(project):
    for seed, name in enumerate(["train/a.jpg", "train/b.jpg", "test/c.jpg"]):
        save(photo(seed, [BOX]), project.folder / "own" / name)
    project.add("photos", project.folder / "own", labeller="opencv")
    summary = project.build(include_unreviewed=True)
    assert summary.usage["list_objects"].calls == 3
    rows = project.rows().values()
    assert {row["source_image_id"] for row in rows} == {"train/a", "train/b", "test/c"}
    for row in rows:
        assert (row["mask_origin"], row["source_annotation_ids"]) == ("opencv", ["writer:1"])
        assert row["box"] == pytest.approx(BOX, abs=3)
        assert row["split"] == "train" or row["status"] == "unreviewed"
    assert "objects listed by the writer" in (project.workspace.release / "README.md").read_text()

    again = project.build(include_unreviewed=True).usage["list_objects"]
    assert (again.calls, again.replies) == (0, 3)


def test_a_small_cap_lists_some_photos_or_says_why_it_cannot(project, endpoint):
    for seed in range(2):
        save(photo(seed, [BOX]), project.folder / f"own/{seed}.jpg")
    project.add("photos", project.folder / "own", labeller="opencv")
    with pytest.raises(OcsodError, match=r"cannot list and annotate one photo.*Nothing was paid"):
        project.build(max_tokens=10_000)
    assert not endpoint.calls
    assert "with a larger max_tokens" in headline(project.build(max_tokens=0))
    # An eighth of this cap is less than one listing reserves.
    assert project.build(max_tokens=30_000, include_unreviewed=True).released


def test_a_kind_that_is_not_all_boxed_is_no_target_and_a_bad_reply_costs_its_photo(
    prepare, tmp_path, endpoint
):
    class Lister(Script):
        def list_objects(self, call):
            if not call.bright:
                return {"objects": [{"label": "dot", "bbox_2d": [5, 5, 5, 5]}], "incomplete": []}
            others = [{"label": "chair", "bbox_2d": [0, 0, 150, 150]}]
            return {"objects": super().list_objects(call)["objects"] + others, "incomplete": ["Chair"]}

    endpoint.script = Lister()
    save(photo(1, [BOX]), tmp_path / "own/a.jpg")
    save(photo(2), tmp_path / "own/b.jpg")
    prepared = prepare(("photos", tmp_path / "own", {"labeller": "opencv"}), **writer(endpoint))
    assert list(targets(prepared)) == ["block"]
    assert reasons(prepared, "target") == {"chair": "not_exhaustive"}
    assert reasons(prepared, "photo") == {"b": "unparsable"}


def test_a_photo_is_what_pillow_can_open_and_masks_and_outputs_are_not_photos(prepare, tmp_path):
    root = tmp_path / "own"
    formats = {"a.jfif": "JPEG", "b": "JPEG", "c.tga": "TGA", "d.JPG_large": "JPEG", "e.gif": "GIF"}
    for seed, (name, kind) in enumerate(formats.items()):
        save(photo(seed), root / "images" / name, format=kind)
    save(bitmap(BOX), root / "masks/a.png")
    save(photo(9), root / "workspace/pseudo-labels.jpg")
    for name in "workspace/build.lock", "images/notes.pdf", "images/Thumbs.db":
        (root / name).write_text("no photo")
    prepared = prepare(("photos", root), dry_run=True)
    assert (sorted(splits(prepared)), prepared.outcomes) == ([f"images/{stem}" for stem in "abcde"], [])


def test_a_writer_that_cannot_give_boxes_is_refused(prepare, tmp_path, endpoint):
    save(photo(1), tmp_path / "own/a.jpg")
    with pytest.raises(OcsodError, match="too small to give boxes"):
        prepare(("photos", tmp_path / "own"), **writer(endpoint, prompt_set="compact"))
