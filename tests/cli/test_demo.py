import json
import re
import shlex

import pytest
from datasets import concatenate_datasets, load_dataset

from ocsod.cli.demo import write_project
from ocsod.core.configuration import load_config
from ocsod.core.progress import silent
from ocsod.core.workspace import Workspace
from ocsod.curation.rebuild import build_command
from ocsod.schemas.credits import NOT_STATED
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.intake import SceneMaker
from tests.support.command import ocsod


def released(folder, name=None):
    return concatenate_datasets(list(load_dataset(str(folder / "release"), name).values()))


def test_the_demo_is_an_ordinary_project_with_credited_photos_and_model_made_masks(tmp_path):
    config = load_config(write_project(tmp_path), {})
    scenes, intake = SceneMaker(config, silent).make()
    targets = [target for scene in scenes for target in scene.targets]
    assert (config.workspace, len(scenes), intake.outcomes) == (tmp_path, 5, [])
    assert {target.kind for target in targets} == {"object", "part", "saliency"}
    assert all(target.model_made for target in targets)
    assert all(target.origin.license != NOT_STATED for target in targets)


def test_a_second_demo_keeps_the_users_edits_and_mends_what_is_missing(tmp_path):
    config = write_project(tmp_path)
    config.write_text("seed = 7")
    photo = next(tmp_path.rglob("coffee.png"))
    photo.unlink()
    assert write_project(tmp_path).read_text() == "seed = 7"
    assert photo.is_file()


def test_a_folder_of_other_work_is_left_alone(tmp_path):
    (tmp_path / "replies.sqlite").touch()
    with pytest.raises(OcsodError, match="other files than a demo's"):
        write_project(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["replies.sqlite"]


def test_the_demo_shows_rows_and_ends_with_what_to_do_next(tmp_path, endpoint):
    config = write_project(tmp_path / "my demo")
    served = f'name = "scripted"\nendpoints = ["{endpoint.url}"]'
    config.write_text(re.sub(r'name = "HuggingFaceTB.*\nbackend = "embedded"', served, config.read_text()))
    said = ocsod("demo", "--workspace", "my demo", cwd=tmp_path).stdout
    shown, _, ending = said.partition("This text is a draft")
    assert "spoon" in shown
    assert f"load_dataset({str(config.parent / 'release')!r})" in ending
    assert ending.endswith("ocsod review --workspace 'my demo'\n")
    after_review = shlex.split(build_command(Workspace(config.parent)))
    assert after_review == ["ocsod", "build", str(config), "--workspace", str(config.parent)]


@pytest.mark.slow
def test_the_real_demo_releases_every_mode_and_is_not_asked_twice(tmp_path):
    ocsod("demo", cwd=tmp_path)
    folder = tmp_path / "ocsod-demo"
    rows = released(folder).remove_columns(["image", "mask"]).to_list()
    assert {row["mode"] for row in rows} == {"free_viewing", "preference", "intent"}
    assert {(row["status"], row["mask_origin"]) for row in rows} == {("unreviewed", "sam2")}
    assert len({row["image_id"] for row in rows}) == 5
    assert len(rows) >= 15
    assert any("head" in row["text"] for row in rows if row["object_name"] == "helmet")
    assert len(released(folder, "pseudo_labels")) == 2

    ocsod("build", "ocsod-demo/ocsod.toml", cwd=tmp_path)
    assert json.loads(ocsod("status", "--json", "--workspace", folder).stdout)["calls"] == 0
