"""The deployments, on a real server."""

import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from ocsod.core.images.masks import read_mask
from ocsod.dataset.reading import Release
from tests.support.command import OCSOD, free_port
from tests.support.datasets import save, write_duts
from tests.support.endpoint import Script
from tests.support.labelstudio import chromium, eventually
from tests.support.project import Project, scenes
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
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def no_server_set(project):
    (project.folder / "tasks.py").write_text("raise SystemExit('the wrong tasks')")
    (project.folder / "datasets.py").write_text("raise SystemExit('the wrong datasets')")
    return {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}


@contextmanager
def serving(project, environment):
    """Yield the server's address and the command that it prints. Ctrl+C must end it without a traceback."""
    port = free_port()
    project.tables["prefect"] = {"port": port, "sync_reviews": "0 0 1 1 *"}
    project.save()
    log = project.folder / "serve.log"
    with (
        log.open("w") as file,
        running(OCSOD, "serve", cwd=project.folder, env=environment, stderr=file) as server,
    ):
        yield (
            f"http://127.0.0.1:{port}",
            next(line for line in server.stdout if "deployment run" in line).strip(),
        )
        os.killpg(server.pid, signal.SIGINT)
        assert server.wait(60) == 0
    assert "Traceback" not in log.read_text()


class Gated(Script):
    """Answers at once if `open`, and otherwise slowly enough for a person to watch."""

    open = False

    async def reply(self, call):
        await asyncio.sleep(0 if self.open else 3)
        return await super().reply(call)


def test_a_user_starts_a_run_from_the_form_and_follows_pauses_and_resumes_it(project, no_server_set):
    project.tables["writer"]["concurrency"] = 2
    project.add_lvis(scenes(40))
    endpoint = project.endpoint
    endpoint.script = Gated()
    with serving(project, no_server_set) as (url, command), chromium() as browser:
        assert command.endswith("prefect deployment run build-ocsodbench/default")
        sync = httpx.get(f"{url}/api/deployments/name/sync-reviews/default").json()
        assert sync["schedules"][0]["schedule"]["cron"] == "0 0 1 1 *"
        address = f"{url}/api/deployments/name/build-ocsodbench/default"
        eventually(lambda: httpx.get(address, timeout=60).json()["status"] == "READY")
        deployment = httpx.get(address, timeout=60).json()["id"]

        # The UI renders only those lines of a log that are in view.
        page = browser.new_page(viewport={"width": 1366, "height": 3000})
        page.set_default_timeout(90_000)
        page.goto(f"{url}/deployments/deployment/{deployment}/run")
        page.get_by_role("tab", name="int").first.click()
        page.get_by_role("spinbutton").first.fill("30")
        # Prefect answers 503 while its database is busy. Its client then tries again, but its form does not.
        for _ in range(3):
            with page.expect_response("**/create_flow_run") as created:
                page.get_by_role("button", name="Submit").click()
            if created.value.status != 503:
                break
        assert created.value.ok, created.value.text()
        run = created.value.json()["id"]
        page.goto(f"{url}/runs/flow-run/{run}")

        def choose(action):
            page.get_by_role("button", name="Open menu").first.click()
            page.get_by_role("menuitem", name=action).click()
            page.get_by_role("dialog").get_by_role("button", name=action).click()

        page.get_by_text(re.compile(r"Writing a sample: \d+ of 30 \(\d+%\)")).first.wait_for()
        with endpoint.down():
            page.get_by_text(f"{endpoint.url} is out").wait_for()
        choose("Pause")
        asked = len(endpoint.calls)
        eventually(lambda: "The run was paused" in httpx.post(f"{url}/api/logs/filter", timeout=60).text)
        assert len(endpoint.calls) <= asked + 4

        shutil.rmtree(project.workspace.build)
        endpoint.script.open = True
        choose("Resume")
        eventually(
            lambda: httpx.get(f"{url}/api/flow_runs/{run}", timeout=60).json()["state_name"] == "Completed"
        )
        page.reload()
        page.get_by_text(f"The release is in {project.workspace.release}").wait_for()
    assert len({row["image_id"] for row in project.rows().values()}) == 30


@pytest.mark.slow
def test_each_served_project_keeps_its_own_command(project, no_server_set, tmp_path):
    def run(command):
        watched = f"""{command} --watch --watch-interval 1 -p 'settings={{"limit": 5}}'"""
        subprocess.run(watched, shell=True, check=True, cwd=project.folder, env=no_server_set, timeout=240)

    (tmp_path / "other").mkdir()
    other = Project(tmp_path / "other", project.endpoint).add_lvis(scenes(6))
    project.add_lvis(scenes(8))
    with serving(project, no_server_set) as (url, command):
        with serving(other, no_server_set):
            run(command)
        assert (project.workspace.report.is_file(), other.workspace.root.exists()) == (True, False)

        shutil.rmtree(project.workspace.root)
        with serving(other, no_server_set | {"PREFECT_API_URL": f"{url}/api"}) as (_, others):
            assert re.search(r"build-ocsodbench/other-\w{8}$", others)
            run(command)
            assert (project.workspace.report.is_file(), other.workspace.root.exists()) == (True, False)
            run(others)
        assert other.workspace.report.is_file()


@pytest.mark.slow
def test_a_served_run_logs_its_refusal_once_and_ctrl_c_stops_one_in_its_calls(project, no_server_set):
    project.add_lvis(scenes(8)).build()
    with serving(project, no_server_set) as (url, command):
        watched = f"{command} --watch --watch-interval 1 -p limit=1"
        assert subprocess.run(watched, shell=True, env=no_server_set, timeout=240).returncode == 1

        project.endpoint.script = Gated()
        project.endpoint.take()
        subprocess.run(f"{command} -p 'settings={{\"seed\": 1}}'", shell=True, check=True, env=no_server_set)
        eventually(lambda: project.endpoint.calls)
        log = httpx.post(f"{url}/api/logs/filter", timeout=60).json()
        (error,) = [each["message"] for each in log if each["level"] > 30]
        assert error.endswith("build again with the parameter 'replace'.")
    assert "Ctrl+C stopped the run" in (project.folder / "serve.log").read_text()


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
