"""Running or joining a Prefect server, and serving the flows on it as deployments."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any

from httpx import HTTPStatusError
from prefect import Flow, serve
from prefect.client.orchestration import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_UI_API_URL,
    get_current_settings,
    temporary_settings,
)
from prefect.types.entrypoint import EntrypointType

from ocsod.core.disk_space import require_disk_space
from ocsod.core.workspace import Workspace
from ocsod.flows.build import build
from ocsod.flows.downstream import evaluate_agent, sync_reviews, train_saliency
from ocsod.schemas.config import BuildConfig, PrefectConfig
from ocsod.schemas.errors import OcsodError


@contextmanager
def prefect_server(config: PrefectConfig, *, lasting: bool) -> Iterator[str]:
    """Join the configured server, or run one on loopback. Yields the URL of its API.

    A `lasting` server has the UI and the scheduler, on the configured port.
    """
    with ExitStack() as stack:
        url = config.api_url or get_current_settings().api.url
        url = url or stack.enter_context(_own_server(config.port if lasting else 0, lasting))
        stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
        with get_client(sync_client=True) as client:
            if error := client.api_healthcheck():
                raise OcsodError(
                    f"Cannot reach the Prefect server at {url}: {error}. Start it, or unset prefect.api_url "
                    "and PREFECT_API_URL to run without one."
                )
        yield url


@contextmanager
def _own_server(port: int, lasting: bool) -> Iterator[str]:
    """Run it in a thread. Prefect's temporary server would import everything twice, and can be orphaned."""
    import uvicorn
    from prefect.server.api.server import create_app

    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise OcsodError(
            f"Cannot listen on port {port}: {error.strerror}. Set prefect.port, or set prefect.api_url to "
            "join a Prefect server that is there."
        ) from None
    url, home = f"http://127.0.0.1:{listener.getsockname()[1]}/api", get_current_settings().home
    with listener:
        with temporary_settings({PREFECT_UI_API_URL: "/api"}):
            app = create_app(ephemeral=not lasting, final=True)
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, lifespan="on", timeout_graceful_shutdown=2)
        )
        thread = threading.Thread(target=server.run, args=([listener],), name="prefect-server", daemon=True)
        thread.start()
        while not server.started:
            if not thread.is_alive():
                require_disk_space(home)
                raise OcsodError(f"Prefect could not open its database in {home}. Try another PREFECT_HOME.")
            time.sleep(0.02)
        try:
            yield url
        except HTTPStatusError:
            require_disk_space(home)
            raise
        finally:
            # Left to the interpreter's exit, these would retry for minutes against a server that is gone.
            APILogWorker.drain_all(timeout=5)
            EventsWorker.drain_all(timeout=5)
            server.should_exit = True
            thread.join(10)


def serve_deployments(path: Path, config: BuildConfig, announce: Callable[[str], None]) -> None:
    """Serve until the process is stopped. `announce` gets the API's URL once the deployments can be run."""

    def deployment(flow: Flow[..., Any], **options: Any) -> RunnerDeployment:
        made = RunnerDeployment.from_flow(
            flow,
            "default",
            parameters={"config": str(path)},
            entrypoint_type=EntrypointType.MODULE_PATH,
            **options,
        )
        made.apply()
        return made

    # Prefect puts the working folder first on the import path. A user's own `datasets` package is common
    # there, and would hide the library.
    folder = Workspace(config.workspace).build
    folder.mkdir(parents=True, exist_ok=True)
    with prefect_server(config.prefect, lasting=True) as url, chdir(folder):
        os.environ["PREFECT_API_URL"] = url
        deployments = (
            deployment(build),
            deployment(sync_reviews, cron=config.prefect.sync_reviews),
            deployment(train_saliency),
            deployment(evaluate_agent),
        )
        announce(url)
        serve(*deployments, print_starting_message=False, query_seconds=2)
