"""A real Ray cluster of two nodes. CONTRIBUTING.md has the command that runs these tests."""

import secrets
import socket
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.command import OCSOD, free_port, ocsod
from tests.support.project import scenes
from tests.support.silhouettes import write_silhouettes


def busy_worker(node, build):
    (raylet,) = node.all_processes["raylet"]
    while build.poll() is None:
        for worker in psutil.Process(raylet.process.pid).children():
            with suppress(psutil.Error):
                if worker.cmdline()[:1] == ["ray::shard_work"]:
                    return worker
        time.sleep(0.02)
    pytest.fail("the node got no work")


@pytest.fixture
def cluster(project, tmp_path_factory, monkeypatch):
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("Ray asks cloud metadata addresses, so it needs a network namespace with loopback alone")
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # It keeps the nodes on loopback.
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    try:
        for _ in range(2):
            cluster.add_node(num_cpus=1, include_dashboard=False)
        project.tables["ray"] = {"address": cluster.address, "batch": 4}
        yield cluster
    finally:
        cluster.shutdown()


def shards(workspace):
    return {path.name: path.read_bytes() for path in workspace.glob("release/data/*")}


@pytest.mark.ray
def test_a_cluster_that_loses_a_node_and_a_worker_gives_the_local_release(project, cluster, tmp_path):
    write_silhouettes(tmp_path / "salient", 60)
    project.add("masks", tmp_path / "salient").add_lvis(scenes(10))
    for name in ("tasks.py", "datasets.py"):
        (tmp_path / name).write_text("raise SystemExit('the user\\'s own module was imported')")
    (second,) = cluster.worker_nodes

    with subprocess.Popen([OCSOD, "build"], cwd=tmp_path) as build:
        busy_worker(second, build)
        cluster.remove_node(second, allow_graceful=False)
        while not shards(project.workspace.root):
            assert build.poll() is None
            time.sleep(0.01)
        busy_worker(cluster.head_node, build).kill()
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
