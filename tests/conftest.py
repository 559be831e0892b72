import os
import tempfile
from pathlib import Path

import httpx
import pytest
from hypothesis import settings

from ocsod.core.environment import turn_telemetry_off
from tests.support.command import free_port
from tests.support.endpoint import Endpoint

# Prefect and `datasets` read these on import, and no test may touch the user's own server or caches.
_SCRATCH = tempfile.TemporaryDirectory(prefix="ocsod-tests-", ignore_cleanup_errors=True)
for name in [name for name in os.environ if name.startswith(("PREFECT_", "LABEL_STUDIO_", "OCSOD_API"))]:
    del os.environ[name]
os.environ |= {"PREFECT_HOME": f"{_SCRATCH.name}/prefect", "HF_DATASETS_CACHE": f"{_SCRATCH.name}/datasets"}
turn_telemetry_off()

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    if "OCSOD_TEST_DATA" not in os.environ:
        pytest.skip("set OCSOD_TEST_DATA to a folder of real data (see CONTRIBUTING.md)")
    return Path(os.environ["OCSOD_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def prefect_server_url():
    from ocsod.flows.server import prefect_server
    from ocsod.schemas.config import PrefectConfig

    with prefect_server(PrefectConfig(), lasting=False) as url:
        yield url


@pytest.fixture
def prefect_api(prefect_server_url, monkeypatch):
    """One real Prefect server, which flows in this process and commands in others all join."""
    monkeypatch.setenv("PREFECT_API_URL", prefect_server_url)
    return prefect_server_url


@pytest.fixture(scope="session")
def label_studio(tmp_path_factory):
    """A team's server: the tests' workspaces reach it by URL and token alone."""
    from ocsod.core.workspace import Workspace
    from ocsod.curation.server import own_server

    with own_server(Workspace(tmp_path_factory.mktemp("team")), "127.0.0.1", free_port()) as server:
        yield server


@pytest.fixture(scope="session")
def owner(label_studio):
    from tests.support.labelstudio import Reviewer

    headers = {"Authorization": f"Token {label_studio.credentials.token}"}
    return Reviewer(httpx.Client(base_url=label_studio.url, headers=headers, timeout=60, trust_env=False))


@pytest.fixture
def endpoint():
    with Endpoint() as server:
        yield server


@pytest.fixture
def project(tmp_path, endpoint):
    from tests.support.project import Project

    return Project(tmp_path, endpoint)
