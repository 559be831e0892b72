"""What a build does to the release that is already there."""

import hashlib
import shutil

import pytest
from datasets import load_dataset

from ocsod.dataset.reading import Release
from ocsod.prompts import BUILT_IN
from ocsod.schemas.release import FORMAT_VERSION
from tests.support import datasets
from tests.support.answers import answer
from tests.support.command import ocsod
from tests.support.private import SECRET, private_photo
from tests.support.project import scenes


@pytest.fixture
def built(project):
    project.tables["review"] = {"policy": "everything"}
    project.add_lvis(scenes(12)).build()
    return project


def files(project):
    return {path: path.read_bytes() for path in project.workspace.release.rglob("*") if path.is_file()}


def test_a_trial_leaves_the_release_alone_until_it_is_told_to_replace_it(built):
    before, pairs = files(built), len(built.rows())
    trial = ocsod("build", "--limit", 5, cwd=built.folder, check=False)
    assert trial.returncode == 3
    assert f"of its {pairs} pairs" in trial.stdout
    assert "photos of lvis that this build lacks" in trial.stdout
    assert "--replace" in trial.stdout
    assert built.build(limit=5, drop_curated=True).withheld, "no curated row is at stake"
    assert files(built) == before

    assert not built.build(limit=11).withheld, "under a tenth is lost"
    assert not built.build(limit=5, replace=True).withheld
    assert len({row["image_id"] for row in built.rows().values()}) == 5


def test_as_many_rows_of_other_photos_are_no_substitute(built):
    built.sources.clear()
    assert "that this build lacks" in built.add_lvis(scenes(14, first=100)).build().withheld


def test_forgetting_to_include_unreviewed_pairs_drops_none(project):
    project.tables["proof"] = {"min_plants": 1000}
    pairs = project.add_lvis(scenes(3)).build(include_unreviewed=True).released
    assert f"{pairs} are unreviewed, and need --include-unreviewed" in project.build().withheld


def test_reviewers_may_remove_any_number_of_rows(built):
    before = built.rows()
    for waiting in built.queue()[::2]:
        answer(built.workspace, waiting.pair, fault="safety")
    assert not built.build().withheld
    assert len(built.rows()) < 0.7 * len(before)


def test_pairs_that_are_written_again_are_lost_only_if_fewer_take_their_place(built):
    before = built.rows()
    prompts = shutil.copytree(BUILT_IN / "full", built.folder / "prompts")
    for name in "intent", "preference":
        template = prompts / f"{name}.jinja"
        template.write_text(template.read_text().replace("{% endblock %}", "Be brief.{% endblock %}", 1))

    built.tables["annotation"] = {"prompts": str(prompts)}
    assert f"replaces {len(before)} pairs with" in built.build(filter={"targets_per_photo": 1}).withheld
    assert not built.build().withheld
    assert not before.keys() & built.rows().keys()


def test_pseudo_labels_count_and_those_of_another_method_are_no_loss(project):
    folder = datasets.write_boxes(project.folder / "boxes", 6)
    project.add("boxes", folder / "boxes.csv").build(pseudo_labels_only=True)
    project.tables["pseudo_labels"]["method"] = "grabcut"
    assert not project.build(pseudo_labels_only=True).withheld
    (folder / "images/7000.jpg").unlink()
    assert "1 of its 6 pseudo-labels" in project.build(pseudo_labels_only=True).withheld


def test_a_streaming_reader_outlives_one_publish(built):
    release, ids = built.workspace.release, built.rows().keys()
    stream = load_dataset(str(release), streaming=True)
    built.build(limit=5, replace=True)
    assert {row["id"] for split in stream.values() for row in split} == ids
    built.build(limit=5)
    assert set(release.glob("data/*")) == set(Release(release).shards())


def test_a_release_of_an_older_format_loses_its_metadata_in_the_next_build(project):
    folder = datasets.write_boxes(project.folder / "boxes", 2)
    photo = folder / "images/7000.jpg"
    photo.write_bytes(private_photo(datasets.photo(7000, [datasets.BOX]), "JPEG"))
    with pytest.MonkeyPatch.context() as older:
        older.setattr("ocsod.dataset.writing.without_metadata", lambda file: file)
        older.setattr("ocsod.tasks.release.shards.FORMAT_VERSION", 1)
        project.add("boxes", folder / "boxes.csv").build(pseudo_labels_only=True)
    card = project.workspace.release / "README.md"
    card.write_text(card.read_text().replace(f"ocsod_format: {FORMAT_VERSION}", "ocsod_format: 1"))
    assert any(SECRET in content for content in files(project).values())

    project.build(pseudo_labels_only=True)
    assert not any(SECRET in content for content in files(project).values())
    assert hashlib.sha256(photo.read_bytes()).hexdigest()[:16] in project.rows("pseudo_labels")
