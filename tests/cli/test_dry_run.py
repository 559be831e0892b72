"""What a dry run shows, and what `status` and `explain` know after it."""

import re

from typer.testing import CliRunner

from ocsod.cli.main import app
from ocsod.core.workspace import Workspace
from ocsod.schemas.records import Outcome
from ocsod.tasks.ledger import new_ledger
from tests.support.datasets import BOX, photo, save, write_lvis

NAME = "<b>mug</b> 杯"


def run(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False).stdout


def test_a_dry_run_shows_its_targets_and_explains_its_losses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_lvis(tmp_path / "lvis", {7: [(NAME, BOX), ("pin", (0, 90, 2, 92))]})
    save(photo(1), tmp_path / "own/bare.jpg")
    printed = run("build", "--source", "lvis=lvis", "--source", "photos=own", "--dry-run")
    assert re.search(r"list objects +1 +1 ", printed)
    assert re.search(r"generate +0 +4 ", printed)

    page = (tmp_path / "workspace/dry-run.html").read_text()
    assert "&lt;b&gt;mug&lt;/b&gt; 杯</text>" in page
    assert "Dropped as too_small: pin" in page
    assert 'd="M30.5 20.5v49h59v-49z"' in page
    assert page.count("data:image/jpeg;base64,") == 2

    assert "pin" in run("status", "--reason", "too_small")
    assert re.search(r"too_small +1\b", run("status"))
    assert f"[{list(BOX)}]. Its mask has 3,000 pixels." in run("explain", "000000000007.jpg")


def test_a_dry_run_hides_only_what_it_has_read_again(tmp_path, monkeypatch):
    def build():
        with new_ledger(Workspace(tmp_path / "workspace")) as ledger:
            ledger.add_outcomes(
                [
                    Outcome("photo", "lvis:7", "lvis:7", "lvis", "failed", "read", "missing_photo"),
                    Outcome("pair", "p1", "lvis:7", "lvis", "rejected", "verify", "invalid"),
                ]
            )

    monkeypatch.chdir(tmp_path)
    build()
    write_lvis(tmp_path / "lvis", {7: [("mug", BOX)]})
    run("build", "--source", "lvis=lvis", "--dry-run")
    assert (run("status", "--reason", "missing_photo"), run("status", "--reason", "invalid")) == (
        "",
        "pair p1\n",
    )
    assert re.search(r"(?s)last dry run:.*passed.*last build:.*invalid", run("explain", "7"))
    build()
    assert "lvis:7" in run("status", "--reason", "missing_photo")
    assert "dry run" not in run("explain", "7")
