"""The `evaluate-agent` flow, on a real server."""

import json
import os
import subprocess

import httpx
import pytest

from ocsod.flows.downstream import evaluate_agent
from tests.flows.test_deployments import running
from tests.support.command import OCSOD, free_port
from tests.support.datasets import BOX, bitmap, photo, save
from tests.support.releases import pair_of, write_release


def release_and_masks(folder):
    """One of the two masks is right, and the other is missing."""
    pairs = [pair_of(save(photo(seed), folder / f"{seed}.jpg"), bitmap(BOX)) for seed in range(2)]
    write_release(folder / "workspace/release", pairs)
    save(bitmap(BOX), folder / "theirs" / f"{pairs[0].id}.png")


def test_the_flow_scores_the_workspaces_release_and_posts_its_tables(tmp_path, prefect_api):
    release_and_masks(tmp_path)
    (config := tmp_path / "ocsod.toml").write_text('[agent.evaluation]\nmasks = ["theirs"]')
    figures = evaluate_agent(config)
    assert (figures["giou"], figures["failed"]) == (0.5, 1)
    assert (
        "| 0.500" in httpx.get(f"{prefect_api}/artifacts/agent-intent-and-preference/latest").json()["data"]
    )
    assert (tmp_path / "agent-scores/gallery.html").is_file()


@pytest.mark.slow
def test_serve_deploys_it_with_no_source_named(project):
    release_and_masks(project.folder)
    project.tables["prefect"] = {"port": free_port()}
    project.save()
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    settings = json.dumps({"agent": {"evaluation": {"masks": ["theirs"]}}})
    with running(OCSOD, "serve", cwd=project.folder, env=environment) as server:
        command = next(line for line in server.stdout if "deployment run" in line).strip()
        command = command.replace("build-ocsodbench", "evaluate-agent")
        watched = f"{command} --watch --watch-interval 1 -p 'settings={settings}'"
        subprocess.run(watched, shell=True, check=True, env=environment, timeout=400)
    assert json.loads((project.folder / "agent-scores/figures.json").read_text())["giou"] == 0.5
