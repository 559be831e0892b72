"""What a run shows in Prefect, on a real server."""

import json
import os

import httpx
import pytest

from ocsod.flows.supervision import StageProgress, in_prefects_words
from tests.support.command import free_port, ocsod
from tests.support.project import scenes


def log_of(api, state):
    wanted = {"logs": {"flow_run_id": {"any_": [str(state.state_details.flow_run_id)]}}}
    return [(each["level"], each["message"]) for each in httpx.post(f"{api}/logs/filter", json=wanted).json()]


def artifact(api, key):
    return httpx.get(f"{api}/artifacts/{key}/latest").json()["data"]


def test_a_run_ends_with_its_release_and_one_that_refuses_to_publish_fails(project, prefect_api):
    project.add_lvis(scenes(6))
    project.tables["review"] = {"url": f"http://127.0.0.1:{free_port()}"}
    state = project.run_flow(settings={"limit": 2, "seed": 1}, limit=5)
    summary, log = state.result(), log_of(prefect_api, state)
    assert summary.photos == 5
    assert (20, "Annotating: 5 of 5 (100%)") in log
    assert any(level == 30 and "uses the decisions that it already has" in line for level, line in log)
    workspace = project.workspace
    assert log[-1][1] == f"The release is in {workspace.release}, and its report is {workspace.report}"
    assert "accepted" in {row["outcome"] for row in json.loads(artifact(prefect_api, "funnel"))}
    assert f"Released {summary.released} pairs" in artifact(prefect_api, "summary")
    assert artifact(prefect_api, "annotating") == 100

    state = project.run_flow(limit=1)
    assert (state.name, state.is_failed()) == ("NotPublished", True)
    assert state.message.endswith("build again with the parameter 'replace'.")
    assert "--" not in state.message + artifact(prefect_api, "summary").partition("|")[0]
    assert project.run_flow(until="generate").is_completed()
    assert project.run_flow(limit=1, replace=True).result().count("photo", "awaiting_review") == 1


def test_an_error_in_a_stage_is_logged_once(project, prefect_api):
    async def nonsense(call):
        return {}

    project.add_lvis(scenes(2)).endpoint.script.reply = nonsense
    state = project.run_flow()
    errors = [line for level, line in log_of(prefect_api, state) if level > 30 or "calls failed" in line]
    assert errors == [state.message]
    assert "run the flow again; add the parameter 'retry_failed' if" in state.message
    assert "Traceback" not in state.message


def test_the_command_reports_to_the_server_in_a_profile_and_keeps_its_own_words(project, prefect_server_url):
    project.add_lvis(scenes(3)).build()
    profiles = project.folder / "profiles.toml"
    profiles.write_text(f'active = "team"\n[profiles.team]\nPREFECT_API_URL = "{prefect_server_url}"')
    environment = os.environ | {"PREFECT_PROFILES_PATH": str(profiles)}
    result = ocsod("build", "--limit", 1, cwd=project.folder, env=environment, check=False)
    assert (result.returncode, "build again with --replace" in result.stdout) == (3, True)
    newest = {"sort": "START_TIME_DESC", "limit": 1}
    (run,) = httpx.post(f"{prefect_server_url}/flow_runs/filter", json=newest).json()
    assert (run["state_name"], run["parameters"]["config"]) == ("NotPublished", str(project.config))


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Pass --source KIND=PATH, or not.", "Pass the setting 'sources', or not."),
        ("Start with --until generate.", "Start with the parameter 'until'."),
        ("Run `ocsod build --limit 5`.", "Run `ocsod build --limit 5`."),
        ("Serve it with --reasoning-parser.", "Serve it with --reasoning-parser."),
        ("/data/--limit/a--limit is missing.", "/data/--limit/a--limit is missing."),
    ],
)
def test_only_our_own_flags_are_renamed(message, expected):
    assert in_prefects_words(message, ["limit", "until"]) == expected


def test_the_rate_is_that_of_the_last_minutes():
    stage = StageProgress("Annotating")
    for now, done in (0, 0), (2, 9000), (400, 9100), (500, 9300):  # Stored replies come at once.
        stage.record(now, done, 29_000)
    assert str(stage) == "Annotating: 9,300 of 29,000 (32%), 2.0 a second, about 2.7 hours left"
    stage.record(900, 9300, 29_000)
    assert str(stage) == "Annotating: 9,300 of 29,000 (32%)"
