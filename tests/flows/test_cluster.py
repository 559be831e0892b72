"""A real Ray cluster of two nodes. docs/development.md has the command that runs these tests."""

import os
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.command import OCSOD, free_port, ocsod
from tests.support.project import scenes
from tests.support.silhouettes import write_silhouettes


class Node:
    def __init__(self, home, *options):
        ray = Path(sys.executable).with_name("ray")
        fixed = "--block", "--num-cpus=1", "--node-ip-address=127.0.0.1", "--object-store-memory=100000000"
        self.process = psutil.Popen(
            [ray, "start", *fixed, *options], cwd=home, stdout=subprocess.PIPE, text=True
        )
        assert any("--block" in line for line in self.process.stdout), "Ray did not start"

    def busy_worker(self):
        while True:
            for child in self.process.children(recursive=True):
                with suppress(psutil.Error):
                    if child.cmdline()[:1] == ["ray::shard_work"]:
                        return child
            time.sleep(0.01)

    def kill(self):
        with suppress(psutil.Error):
            for process in (self.process, *self.process.children(recursive=True)):
                with suppress(psutil.Error):
                    process.kill()


@pytest.fixture
def nodes(project, tmp_path_factory, monkeypatch):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("Ray asks cloud metadata addresses, so it needs a network namespace with loopback alone")
    home, port = tmp_path_factory.mktemp("home"), free_port()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    project.tables["ray"] = {"address": f"127.0.0.1:{port}", "batch": 4}
    started = []
    try:
        started.append(Node(home, "--head", f"--port={port}", "--include-dashboard=false"))
        started.append(Node(home, f"--address=127.0.0.1:{port}"))
        yield started
    finally:
        for node in started:
            node.kill()


def shards(workspace):
    return {path.name: path.read_bytes() for path in workspace.glob("release/data/*")}


@pytest.mark.ray
def test_a_cluster_that_loses_a_node_and_a_worker_gives_the_local_release(project, nodes, tmp_path):
    write_silhouettes(tmp_path / "salient", 60)
    project.add("masks", tmp_path / "salient").add_lvis(scenes(10))
    (tmp_path / "tasks.py").write_text("raise SystemExit('the user\\'s own module was imported')")
    head, second = nodes

    with subprocess.Popen([OCSOD, "build"], cwd=tmp_path, env=os.environ) as build:
        second.busy_worker()
        second.kill()
        while not shards(project.workspace.root):
            assert build.poll() is None
            time.sleep(0.01)
        head.busy_worker().kill()
    assert build.returncode == 0

    del project.tables["ray"]
    project.save()
    ocsod("build", "--workspace", "local", cwd=tmp_path)
    assert shards(project.workspace.root) == shards(tmp_path / "local")
    assert len(project.dataset("pseudo_labels")) == 60


def test_a_cluster_that_is_not_there_is_refused_at_once(project):
    project.tables["ray"] = {"address": f"127.0.0.1:{free_port()}"}
    project.add_lvis(scenes(1))
    assert "Cannot reach Ray at 127.0.0.1:" in ocsod("build", project.config, check=False).stderr
    assert not project.endpoint.take()
