"""A release is published whole, so it holds no rejected text and no path of this machine."""

import pyarrow.parquet as pq
from typer.testing import CliRunner

from ocsod.cli.main import app
from ocsod.tasks.ledger import open_ledger
from ocsod.tasks.report.page import write_report
from tests.support import datasets
from tests.support.datasets import write_duts
from tests.support.endpoint import Always
from tests.support.project import scenes


def published(release):
    """All the text of the card, the report and the rows."""
    rows = [pq.read_table(shard).to_pylist() for shard in release.glob("data/*")]
    return "".join([*(path.read_text() for path in release.glob("*.*")), repr(rows)])


def test_a_release_names_no_path_of_a_model_a_source_or_a_failure(project, tmp_path):
    model = str(tmp_path / "runs/tuned")
    project.endpoint.models = (model,)
    project.tables["writer"]["name"] = project.tables["verifier"]["name"] = model
    masks = datasets.write_masks(tmp_path / "mine", 3)
    (masks / "images/0000.jpg").write_text("damaged")
    boxes = datasets.write_boxes(tmp_path / "boxed", 2) / "boxes.csv"
    boxes.write_text(f"{boxes.read_text()}\n{tmp_path}/a folder/lost.jpg,1,1,9,9")
    summary = (
        project.add("masks", masks).add("boxes", boxes).add_lvis(scenes(5)).build(include_unreviewed=True)
    )

    assert summary.count("photo", "failed") == 2
    assert {row["writer"] for row in project.rows().values()} == {"tuned"}
    text = published(project.workspace.release)
    assert "lost" in text
    assert not [part for part in (tmp_path.name, "runs/", "a folder") if part in text]


def test_only_the_private_report_shows_the_text_of_pairs_that_are_not_released(project):
    project.endpoint.script = Always("invalid")
    project.tables["annotation"] = {"blind_check": False}
    project.add_lvis(scenes(3))
    for min_valid_rate, state in (0, "rejected"), (0.3, "awaiting_review"):
        project.build(proof={"min_valid_rate": min_valid_rate})
        texts = [each.label.partition(": ")[2] for each in project.outcomes("pair", state=state)]
        printed = CliRunner().invoke(app, ["report", "--private", "--workspace", str(project.workspace.root)])
        private = project.workspace.root / "private-report.html"
        assert (printed.output.strip(), bool(texts)) == (str(private), True)
        assert all(text in private.read_text() for text in texts)
        assert not [text for text in (*texts, "It looks") if text in published(project.workspace.release)]


def test_a_report_can_leave_out_the_photos_and_the_test_split(project):
    project.add("duts", write_duts(project.folder / "DUTS")).add_lvis(scenes(5)).build()
    path = project.workspace.root / "other.html"
    with open_ledger(project.workspace) as ledger:
        hidden = [pair for pair, _ in ledger.pairs("split = 'test'")]
        secrets = {each for pair in hidden for each in (pair.id, pair.photo.id, pair.text) if each}
        write_report(ledger, path, photos=False)
        assert "data:image" not in path.read_text()
        assert secrets
        assert all(secret in path.read_text() for secret in secrets)
        write_report(ledger, path, test=False)
    assert "data:image" in path.read_text()
    assert not [secret for secret in secrets if secret in path.read_text()]
