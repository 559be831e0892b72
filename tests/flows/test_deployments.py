"""The deployments, on a real server."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from ocsod.core.images.masks import read_mask
from ocsod.dataset.reading import Release
from tests.support.command import OCSOD, free_port
from tests.support.datasets import save, write_duts
from tests.support.project import scenes
from tests.support.saliency import write_backbone

PREFECT = str(Path(OCSOD).with_name("prefect"))


@contextmanager
def running(*command, **options):
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, start_new_session=True, **options
    ) as process:
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def no_server_set(project):
    (project.folder / "tasks.py").write_text("raise SystemExit('the wrong tasks')")
    (project.folder / "datasets.py").write_text("raise SystemExit('the wrong datasets')")
    return {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}


def test_the_command_that_serve_prints_builds_a_release(project, no_server_set):
    port = free_port()
    project.tables["prefect"] = {"port": port, "sync_reviews": "0 0 1 1 *"}
    project.add_lvis(scenes(8))
    with running(OCSOD, "serve", cwd=project.folder, env=no_server_set) as server:
        command = next(line for line in server.stdout if "deployment run" in line).strip()
        assert command.endswith("prefect deployment run build-ocsodbench/default")
        watched = f"""{command} --watch --watch-interval 1 -p 'settings={{"limit": 5}}'"""
        subprocess.run(watched, shell=True, check=True, cwd=project.folder, env=no_server_set, timeout=240)

        sync = httpx.get(f"http://127.0.0.1:{port}/api/deployments/name/sync-reviews/default").json()
        assert sync["schedules"][0]["schedule"]["cron"] == "0 0 1 1 *"
        assert "<html" in httpx.get(f"http://127.0.0.1:{port}/", follow_redirects=True).text
    assert len({row["image_id"] for row in project.rows().values()}) == 5


@pytest.mark.slow
def test_prefect_yaml_deploys_to_a_work_pool(project, no_server_set):
    port = free_port()
    project.tables["prefect"] = {"port": port}
    project.tables["saliency"] = {"backbone": "./vit", "side": 32, "steps": 2}
    project.tables["agent.evaluation"] = {"masks": ["theirs"], "split": "train"}
    write_backbone(project.folder / "vit", "test_vit")
    write_duts(project.folder / "DUTS")
    project.add_lvis(scenes(5)).add("duts", "DUTS")
    environment = no_server_set | {
        "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
        "PREFECT_HOME": str(project.folder / "prefect"),
        "OCSOD_CONFIG": str(project.config),
    }

    def prefect(*arguments):
        checkout = Path(__file__).parents[2]
        subprocess.run(
            [PREFECT, "--no-prompt", *arguments], check=True, cwd=checkout, env=environment, timeout=240
        )

    with running(PREFECT, "server", "start", "--port", str(port), env=environment):
        with httpx.Client(transport=httpx.HTTPTransport(retries=9)) as client:
            client.get(f"http://127.0.0.1:{port}/api/health").raise_for_status()
        prefect("work-pool", "create", "ocsod", "--type", "process")
        prefect("deploy", "--all")
        with running(PREFECT, "worker", "start", "--pool", "ocsod", cwd=project.folder, env=environment):
            prefect("deployment", "run", "build-ocsodbench/default", "--watch")
            for row in Release(project.workspace.root).rows(split="train"):
                save(read_mask(row["mask"]), project.folder / "theirs" / f"{row['id']}.png")
            for flow in ("train-saliency", "evaluate-agent"):
                prefect("deployment", "run", f"{flow}/default", "--watch")
    assert len({row["image_id"] for row in project.rows().values() if row["source"] == "lvis"}) == 5
    assert any(project.workspace.root.glob("models/*/model.safetensors"))
    assert json.loads((project.folder / "agent-scores/figures.json").read_text())["giou"] == 1
