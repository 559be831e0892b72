"""What decisions do to the queue and the release."""

import shutil
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from ocsod.prompts import BUILT_IN
from ocsod.schemas.geometry import Mask
from tests.support import datasets
from tests.support.answers import answer
from tests.support.command import ocsod
from tests.support.endpoint import FindsNothing
from tests.support.project import scenes


@pytest.fixture
def built(project):
    project.tables["review"] = {"policy": "everything"}
    project.add_lvis(scenes(6)).build()
    project.endpoint.take()
    return project


def by_target(project):
    pairs = sorted((waiting.pair for waiting in project.queue()), key=lambda pair: pair.target.id)
    return [list(siblings) for _, siblings in groupby(pairs, key=lambda pair: pair.target.id)]


def test_decisions_reach_the_next_release_at_no_model_cost(built):
    (kept, *_), (refused, *_), (rewritten, *_), (tied, *_), *_ = by_target(built)
    before = built.rows()
    answer(built.workspace, kept)
    answer(built.workspace, refused, fault="safety")
    answer(built.workspace, rewritten, text="Where is my drink?")
    answer(built.workspace, tied)
    answer(built.workspace, tied, "second", fault="context")
    built.build(include_unreviewed=True)

    rows = built.rows()
    assert built.endpoint.calls == []
    assert before.keys() - rows.keys() == {refused.id, tied.id}
    assert {id for id, row in rows.items() if row["status"] == "curated"} == {kept.id, rewritten.id}
    assert ": Where is my drink? Identify" in rows[rewritten.id]["instruction"]
    assert (rows[rewritten.id]["verdict"], rows[rewritten.id]["verifier_reasoning"]) == (None, "")
    assert (rows[rewritten.id]["text_origin"], rows[kept.id]["text_origin"]) == ("reviewer", "writer")
    waiting = [each.pair.id for each in built.queue()]
    assert tied.id in waiting
    assert not {kept.id, refused.id, rewritten.id} & set(waiting)
    assert refused.text not in built.workspace.report.read_text(), "unsafe text is not published"
    shards = [pq.read_table(path, columns=["id"]) for path in built.workspace.release.glob("data/*")]
    assert not any(refused.id in shard["id"].to_pylist() for shard in shards), "not in an old shard either"


def test_a_rejected_or_disputed_mask_holds_back_all_its_pairs(built):
    rejected, disputed, *_ = by_target(built)
    before = built.rows()
    answer(built.workspace, rejected[0], mask="bad")
    answer(built.workspace, disputed[0], mask="bad")
    answer(built.workspace, disputed[0], "second")
    built.build(include_unreviewed=True)
    assert before.keys() - built.rows().keys() == {pair.id for pair in (*rejected, *disputed)}
    assert len(built.outcomes("pair", reason="bad_mask")) == len(rejected) > 1


@pytest.mark.parametrize("only_labels", [False, True])
def test_an_unsafe_photo_leaves_every_config_the_report_and_the_contact_sheet(project, tmp_path, only_labels):
    project.tables["review"] = {"policy": "everything"}
    project.add("masks", datasets.write_masks(tmp_path / "set", 6)).build()
    unsafe = project.queue()[0].pair
    others = sum(each.pair.photo != unsafe.photo for each in project.queue())
    sheet = project.workspace.contact_sheet.read_bytes()
    photo = Path(unsafe.photo.path).read_bytes()

    def published():
        return b"".join(path.read_bytes() for path in project.workspace.release.rglob("*.*"))

    assert photo in published()
    answer(project.workspace, unsafe, photo="unsafe")
    summary = project.build(include_unreviewed=True, pseudo_labels_only=only_labels)

    for config in None, "pseudo_labels":
        photos = {row["image_id"] for row in project.rows(config).values()}
        assert (len(photos), unsafe.photo.id in photos) == (5, False)
    assert photo not in published()
    report = project.workspace.report.read_text()
    assert (f"has {others} of the {others} released pairs" in report, unsafe.photo.id in report) == (
        True,
        False,
    )
    assert project.workspace.contact_sheet.read_bytes() != sheet
    assert summary.count("pseudo_label", "accepted") == 5
    assert {each.reason for each in project.outcomes(photo=unsafe.photo.id)} == {"unsafe_photo"}
    assert unsafe.photo not in [each.pair.photo for each in project.queue()]


def test_a_corrected_mask_reaches_all_pairs_of_its_target_and_can_be_corrected_again(built):
    first, second, *_ = siblings = max(by_target(built), key=len)
    answer(built.workspace, second, mask="bad")

    def masks_after(pair, box):
        answer(built.workspace, pair, mask=Mask.from_bitmap(datasets.bitmap(box)))
        built.build()
        rows = [row for row in built.dataset() if row["target_id"] == first.target.id]
        assert sorted(row["text"] for row in rows) == sorted(pair.text for pair in siblings)
        assert all(np.array_equal(np.asarray(row["mask"]) > 0, datasets.bitmap(box)) for row in rows)
        assert {row["mask_origin"] for row in rows} == {"reviewer"}
        return {row["id"] for row in rows if row["status"] == "curated"}

    assert masks_after(first, (1, 2, 30, 40)) == {first.id}
    (shown_again, *_) = (each.pair for each in built.queue() if each.pair.target.id == first.target.id)
    assert masks_after(shown_again, (3, 4, 50, 60)) == {first.id, shown_again.id}


def test_a_curated_pair_outlives_a_change_of_prompt_and_of_filter(built, tmp_path):
    (pair, *_), *_ = by_target(built)
    answer(built.workspace, pair)
    built.build()
    reviewed = built.rows()[pair.id]

    own = shutil.copytree(BUILT_IN / "full", tmp_path / "mine") / f"{pair.mode}.jinja"
    own.write_text(own.read_text().replace("one sentence of", "a single sentence of"))
    built.build(annotation={"prompts": "mine"})
    rows = built.rows()
    assert rows[pair.id] == reviewed
    assert [id for id, row in rows.items() if row["status"] == "curated"] == [pair.id]

    built.build(filter={"min_area": 0.9}, replace=True)
    assert built.rows() == {pair.id: reviewed}


def test_a_curated_free_viewing_pair_keeps_its_mask_when_the_source_changes(project, tmp_path):
    root = datasets.write_masks(tmp_path / "set", 5)
    project.endpoint.script.salient = lambda call: [0]
    project.tables["review"] = {"policy": "everything"}
    project.add("masks", root).build()
    pair = project.queue()[0].pair
    answer(project.workspace, pair)

    for path in (root / "masks").iterdir():
        datasets.save(datasets.bitmap((35, 25, 85, 65)), path)
    project.build()
    boxes = {row["image_id"]: row["box"] for row in project.rows().values()}
    assert len(project.rows()) == len(boxes) == 5
    assert boxes.pop(pair.photo.id) == list(datasets.BOX)
    assert all(box == [35, 25, 85, 65] for box in boxes.values())


def test_a_trial_that_would_drop_curated_rows_leaves_the_release_alone(built):
    for pair, *_ in by_target(built):
        answer(built.workspace, pair)
    built.build()
    rows, queue = built.rows(), built.queue()

    trial = ocsod("build", "--limit", 3, cwd=built.folder, check=False)
    assert trial.returncode == 3
    assert "would lose 6 curated rows" in trial.stdout
    assert (built.rows(), built.queue()) == (rows, queue)

    assert not built.build(limit=3, drop_curated=True).withheld
    assert len({row["image_id"] for row in built.rows().values()}) == 3
    built.build()
    assert built.rows() == rows

    built.workspace.reviews.unlink()
    assert "is gone" in built.build().withheld


def test_the_default_queue_is_the_audit_then_doubts_then_the_test_split(project):
    class Doubting(FindsNothing):
        def verdict(self, call, text):
            doubts = {"kettle": "uncertain", "vase": "invalid"}
            return next(
                (said for name, said in doubts.items() if name in call.question), super().verdict(call, text)
            )

    project.endpoint.script = Doubting()
    odd = {90: [("kettle", (5, 5, 35, 35))], 91: [("vase", (5, 5, 35, 35))]}
    project.add_lvis(scenes(24) | odd).build(
        review={"audit_valid": 2, "audit_rejected": 1}, splits={"test": 0.3}
    )

    queue, rows = project.queue(), project.rows()
    photos = [
        [each.why for each in pairs] for _, pairs in groupby(queue, key=lambda each: each.pair.photo.id)
    ]
    assert len(photos) == len({each.pair.photo.id for each in queue}), "one photo's pairs are together"
    order = ["audit", "uncertain", "test"]
    assert [why for why, _ in groupby(min(whys, key=order.index) for whys in photos)] == order
    assert sorted(each.pair.verdict for each in queue if each.why == "audit") == ["invalid"] + ["valid"] * 4
    assert {id for id, row in rows.items() if row["split"] == "test"} <= {each.pair.id for each in queue}
    assert all(each.pair.id in rows for each in queue if each.pair.verdict == "valid")


def test_a_test_pair_with_a_model_made_mask_waits_outside_the_release(project, tmp_path):
    project.add_lvis(scenes(4)).add("boxes", datasets.write_boxes(tmp_path / "boxes", 2), split="test")
    project.build()
    assert {row["source"] for row in project.rows().values()} == {"lvis"}

    pair = next(each.pair for each in project.queue() if each.pair.target.model_made)
    answer(project.workspace, pair)
    project.build()
    assert [id for id, row in project.rows().items() if row["source"] == "boxes"] == [pair.id]
