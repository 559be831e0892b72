"""Modes of a config's own, the mix of modes, and texts in another language."""

import json
from collections import Counter
from pathlib import Path

import pytest
import yaml
from msgspec.structs import replace
from typer.testing import CliRunner

import ocsod
from ocsod.cli.main import app
from ocsod.core.configuration import load_config
from ocsod.curation.screen import task
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.languages import LANGUAGES
from ocsod.schemas.records import Origin, Target
from ocsod.tasks.annotation.targets import mode_of
from tests.support.answers import answer, screen_of
from tests.support.endpoint import Script
from tests.support.project import scenes

EXAMPLE = Path(__file__).parents[2] / "configs/robot/ocsod.toml"
ROBOT = load_config(EXAMPLE, {}).modes["robot"].model_dump(mode="json", exclude_none=True)


def header(project):
    return next(yaml.safe_load_all((project.workspace.release / "README.md").read_text()))


def test_the_example_mode_reaches_the_release_and_its_readers(project, endpoint, tmp_path):
    project.tables["modes.robot"] = ROBOT | {"text_name": "task"}
    project.tables["modes.free_viewing"] = {"weight": 0}
    summary = project.add_lvis(scenes(8)).build()
    calls = endpoint.take()
    assert "categorize" not in {call.kind for call in calls}
    assert any("The observer's task: " in call.question for call in calls if call.kind == "read")
    rows = project.rows("robot").values()
    assert {(row["mode"], row["status"]) for row in rows} == {("robot", "verified")}
    assert all(row["instruction"] == ROBOT["instruction"].format(row["text"]) for row in rows)
    assert "robot" in {audit.mode for audit in summary.audit}
    assert "robot" in {each.pair.mode for each in project.queue()}

    release = ocsod.Release(project.workspace.release)
    assert release.modes[-1] == "robot"
    assert len(release.pairs(mode="robot")) == len(rows) < len(release.pairs()) == summary.released
    described = json.loads((release.folder / "ocsod-release.json").read_text())["modes"]
    assert described[-1]["instruction"] == ROBOT["instruction"]
    assert "Here is a robot's task: TEXT." in release.card.decode()
    recipe = load_config(release.folder / "recipe/ocsod.toml", {})
    assert recipe.modes["robot"].template.read_text() == Path(ROBOT["template"]).read_text()

    def run(*arguments):
        result = CliRunner().invoke(app, [*map(str, arguments)])
        assert result.exit_code == 0, result.exception
        return result.stdout

    run("export", release.folder, "--format", "qwen-vl", "--mode", "Robot", "--out", tmp_path / "chats")
    assert any("Here is a robot's task" in path.read_text() for path in (tmp_path / "chats").glob("*.json*"))
    (answers := tmp_path / "answers").mkdir()
    for row in release.pairs(mode="robot"):
        row["mask"].save(answers / f"{row['id']}.png")
    scored = run("evaluate", "masks", answers, release.folder, "--mode", "robot", "--split", "all", "--json")
    assert json.loads(scored)["mae"] == 0

    # A curated pair follows an edit of its mode's sentence, and outlives its mode.
    kept = next(each.pair for each in project.queue() if each.pair.mode == "robot")
    assert "Robot. " in str(task(screen_of(kept), "1", "photo.jpg"))
    answer(project.workspace, kept)
    project.tables["modes.robot"]["instruction"] = "Do this: {}."
    project.build()
    assert not endpoint.calls
    curated = {row["id"]: row for row in ocsod.Release(release.folder).pairs(mode="robot")}[kept.id]
    assert (curated["status"], curated["instruction"]) == ("curated", f"Do this: {kept.text}.")
    del project.tables["modes.robot"]
    project.build(replace=True)
    assert [row["id"] for row in ocsod.Release(release.folder).pairs(mode="robot")] == [kept.id]


class Chinese(Script):
    """Each target gets one good text, one in English, and one that names it."""

    def texts(self, call, count):
        good = f"我想看看 {super().texts(call, count)[0].split(maxsplit=4)[-1]}"
        return [good, "I want to build a small tower with my friends", "我想搭积木"][:count]

    def generate(self, call):
        reply = super().generate(call)
        reply["answer"]["local_names"] = ["积木"]
        return reply

    def reading(self, call, text):
        return super().reading(call, text.replace("，", ", "))  # noqa: RUF001


def test_texts_in_another_language_are_checked_proven_and_released_as_such(project, endpoint):
    endpoint.script = Chinese()
    summary = project.add_lvis(scenes(8)).build(language="Chinese")
    calls = endpoint.take()
    assert all("Simplified Chinese" in call.instructions for call in calls if call.kind != "categorize")
    reasons = {each.reason for each in project.outcomes("pair", state="rejected")}
    assert {"wrong_language", "names_object"} <= reasons <= {"wrong_language", "names_object", "repeats"}
    assert summary.proof.reader.fault is None
    asked = "\n".join(call.question for call in calls if call.kind == "read")
    for endings in LANGUAGES["zh"][2:]:
        assert any(ending.format("积木") in asked for ending in endings)
    rows = project.rows().values()
    assert rows
    assert all(row["status"] == "verified" and row["instruction"].startswith("这是观察者") for row in rows)
    assert header(project)["language"] == ["zh"]


def test_own_templates_that_write_another_language_must_say_so(project, endpoint):
    class Unasked(Script):
        def texts(self, call, count):
            return [f"我想在天黑之前给花园里的第{len(endpoint.calls)}排第{n}棵植物浇水" for n in range(count)]

    endpoint.script = Unasked()
    project.tables["modes.robot"] = ROBOT
    project.tables["writer"]["concurrency"] = project.tables["verifier"]["concurrency"] = 1
    with pytest.raises(OcsodError, match='Set `language = "zh"`'):
        project.add_lvis(scenes(20)).build()
    assert sum(call.kind == "categorize" for call in endpoint.calls) < 10


def targets(count):
    target = Target("", "object", "mug", Mask.from_boxes([], 4, 4), Origin("lvis", "1", ""))
    return [replace(target, id=str(number)) for number in range(count)]


def test_modes_get_targets_by_weight_and_a_new_mode_takes_only_its_own_share():
    plain, robot = load_config(None, {}), load_config(EXAMPLE, {})
    before, after = ([mode_of(each, config).name for each in targets(2000)] for config in (plain, robot))
    assert before == [("intent", "preference")[stable_random(0, "mode", str(n)) >= 0.5] for n in range(2000)]
    assert all(new in (old, "robot") for old, new in zip(before, after, strict=True))
    assert Counter(after) == pytest.approx({"robot": 1000, "intent": 500, "preference": 500}, abs=60)
    no_intent = load_config(None, {"modes": {"intent": {"weight": 0}}})
    assert mode_of(replace(targets(1)[0], kind="part"), no_intent) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"modes": {"intents": {"weight": 2}}}, "none of free_viewing, preference, intent"),
        ({"modes": {"default": ROBOT}}, "cannot name a mode"),
        ({"modes": {"../robot": ROBOT}}, "cannot name a mode"),
        ({"modes": {"robot": ROBOT | {"instruction": "Find it."}}}, "needs one {}"),
        ({"modes": {"robot": ROBOT | {"drafts": [3, 2]}}}, "fewest and then the most"),
        ({"modes": {"free_viewing": {"weight": 2}}}, "0 or 1"),
        (
            {"modes": {name: {"weight": 0} for name in ("free_viewing", "Intent", "preference")}},
            "weight of 0",
        ),
        ({"modes": [ROBOT]}, "under its name"),
        ({"language": "sw"}, "also needs name, unsafe, stereotype, gives_away"),
        ({"language": "pt-BR"}, "For a variant"),
        ({"language": {"code": "de", "gives_away": [", ja"]}}, "needs one {}"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(OcsodError, match=message):
        load_config(None, settings)


def test_a_missing_template_is_refused_before_any_call(project, endpoint):
    project.tables["modes.robot"] = ROBOT | {"template": "gone.jinja"}
    with pytest.raises(OcsodError, match=r"gone\.jinja"):
        project.add_lvis(scenes(1)).build()
    assert not endpoint.calls


def test_braces_in_an_instruction_stay_text():
    config = load_config(None, {"modes": {"robot": ROBOT | {"instruction": '{"task": "{}"} {0.__class__}'}}})
    assert config.mode("robot").instruction_for("Go {}") == '{"task": "Go {}"} {0.__class__}'


def test_a_language_without_its_own_instructions_also_says_english():
    clauses = {"unsafe": [", a"], "stereotype": [", b"], "gives_away": [", {}"]}
    config = load_config(None, {"language": {"code": "sw", "name": "Swahili", **clauses}})
    assert config.mode("intent").languages == {"sw", "en"}
