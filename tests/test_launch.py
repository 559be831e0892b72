"""`ocsod.build`, as a script or a notebook calls it."""

import asyncio
import os
import signal
import subprocess
import sys
import threading

import pytest

import ocsod
from tests.support.command import free_port
from tests.support.endpoint import Script
from tests.support.project import scenes

NOTEBOOK = """
import asyncio, logging, os, sys

def state():
    root = logging.getLogger()
    return dict(os.environ), os.getcwd(), root.handlers[:], root.level, logging.raiseExceptions, sys.path[:]

logging.basicConfig(filename="mine.log", filemode="w", level=logging.INFO)
before = state()
import ocsod
assert not {"numpy", "pydantic", "prefect", "torch"} & set(sys.modules)

async def cell():
    return ocsod.build(limit=5, workspace="mine")

print(asyncio.run(cell()).photos)
assert state() == before
assert not {"prefect", "torch", "cv2"} & set(sys.modules)
logging.info("still open")
"""
TELEMETRY_PROBE = """
import atexit, os, sys

@atexit.register
def record():
    if "prefect" in sys.modules:
        from huggingface_hub.constants import HF_HUB_DISABLE_TELEMETRY
        from prefect.settings import get_current_settings

        on = get_current_settings().server.analytics_enabled or not HF_HUB_DISABLE_TELEMETRY
        open("telemetry", "w").write(f"{on} {os.environ['DO_NOT_TRACK']}")
"""


def test_a_build_in_a_running_loop_leaves_the_caller_as_it_was_and_telemetry_off(
    project, tmp_path, prefect_api
):
    project.add_lvis(scenes(8))
    for package in ("tasks", "datasets"):
        (tmp_path / f"{package}.py").write_text("raise SystemExit('a module of the user was imported')")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(TELEMETRY_PROBE)
    switches = "DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "PREFECT_SERVER_ANALYTICS_ENABLED"
    environment = {name: value for name, value in os.environ.items() if name not in switches}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, ["site", os.environ.get("PYTHONPATH")]))
    result = subprocess.run(
        [sys.executable, "-c", NOTEBOOK], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, "5\n"), result.stderr
    assert "Annotating" in result.stderr
    assert (tmp_path / "mine/release/README.md").is_file()
    assert (tmp_path / "mine.log").read_text() == "INFO:root:still open\n"
    assert (tmp_path / "telemetry").read_text() == "False 1"


def test_an_error_is_raised_in_the_caller(project):
    project.add_lvis(scenes(1))
    with pytest.raises(ocsod.OcsodError, match="did you mean 'limit'"):
        ocsod.build(project.config, limt=5)
    with pytest.raises(ocsod.OcsodError, match="Cannot reach http"):
        ocsod.build(project.config, endpoint=f"http://127.0.0.1:{free_port()}/v1")


def test_an_interrupt_stops_the_build_and_frees_the_workspace(project, capsys):
    class Interrupting(Script):
        async def reply(self, call):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            await asyncio.sleep(600)

    project.add_lvis(scenes(1)).endpoint.script = Interrupting()
    with pytest.raises(KeyboardInterrupt):
        ocsod.build(project.config)
    assert "Stopped. Every reply so far is saved" in capsys.readouterr().err
    with project.workspace.locked():
        assert not project.workspace.release.exists()
