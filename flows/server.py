"""Running or joining a Prefect server, and serving the flows on it as deployments."""

import logging
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from contextvars import copy_context
from pathlib import Path
from typing import Any

from httpx import HTTPStatusError
from prefect import Flow, serve
from prefect.client.orchestration import get_client
from prefect.deployments.runner import RunnerDeployment
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.logging.handlers import APILogWorker
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_SERVER_CORS_ALLOWED_ORIGINS,
    PREFECT_SERVER_DATABASE_CONNECTION_URL,
    PREFECT_UI_API_URL,
    get_current_settings,
    temporary_settings,
)
from prefect.types.entrypoint import EntrypointType

from ocsod.core.disk_space import require_disk_space
from ocsod.flows.build import build
from ocsod.flows.downstream import evaluate_agent, sync_reviews, train_saliency
from ocsod.schemas.config import BuildConfig, PrefectConfig
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.hashing import digest


def named_server(config: PrefectConfig) -> str | None:
    """Return the URL of the API that the config, the environment or Prefect's profile names."""
    return config.api_url or get_current_settings().api.url


@contextmanager
def prefect_server(config: PrefectConfig, *, lasting: bool) -> Iterator[str]:
    """Join the named server, or run one on loopback. Yields the URL of its API.

    A `lasting` server has the UI and the scheduler, on the configured port.
    """
    with ExitStack() as stack:
        url = named_server(config) or stack.enter_context(_own_server(config.port if lasting else 0, lasting))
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
    origin, home = f"http://127.0.0.1:{listener.getsockname()[1]}", get_current_settings().home
    with listener:
        # The UI finds the API beside itself, on a forwarded port too. No other site's page may call the API.
        with temporary_settings({PREFECT_UI_API_URL: "/api", PREFECT_SERVER_CORS_ALLOWED_ORIGINS: origin}):
            app, context = create_app(ephemeral=not lasting, final=True), copy_context()
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, lifespan="on", timeout_graceful_shutdown=2)
        )
        thread = threading.Thread(
            target=context.run, args=(server.run, [listener]), name="prefect-server", daemon=True
        )
        thread.start()
        while not server.started:
            if not thread.is_alive():
                require_disk_space(home)
                raise OcsodError(f"Prefect could not open its database in {home}. Try another PREFECT_HOME.")
            time.sleep(0.02)
        try:
            yield f"{origin}/api"
        except HTTPStatusError:
            require_disk_space(home)
            raise
        finally:
            # Left to the interpreter's exit, these would retry for minutes against a server that is gone.
            APILogWorker.drain_all(timeout=5)
            EventsWorker.drain_all(timeout=5)
            # The server cancels its own queries as it stops, and would log each as a traceback.
            logging.disable(logging.ERROR)
            server.should_exit = True
            thread.join(3)


def serve_deployments(path: Path, config: BuildConfig, announce: Callable[[str, str], None]) -> None:
    """Serve until the process is stopped. `announce` gets the API's URL and the deployments' name."""

    def deployment(flow: Flow[..., Any], **options: Any) -> RunnerDeployment:
        made = RunnerDeployment.from_flow(
            flow,
            name,
            parameters={"config": str(path)},
            entrypoint_type=EntrypointType.MODULE_PATH,
            **options,
        )
        made.apply()
        return made

    # Prefect puts the working folder first on the import path, where a user's own `datasets` package would
    # hide the library. The root folder is also the one that nobody deletes while the server runs.
    with _own_database(path), prefect_server(config.prefect, lasting=True) as url, chdir(path.anchor):
        os.environ["PREFECT_API_URL"] = url
        name = _deployment_name(path)
        deployments = (
            deployment(build),
            deployment(sync_reviews, cron=config.prefect.sync_reviews),
            deployment(train_saliency),
            deployment(evaluate_agent),
        )
        announce(url, name)
        serve(*deployments, print_starting_message=False, query_seconds=2)


@contextmanager
def _own_database(path: Path) -> Iterator[None]:
    """Give each config file a database, unless the user has set one. Two servers must not share one."""
    settings = get_current_settings()
    database, home = settings.server.database, settings.home.resolve()
    if database.model_fields_set & {"connection_url", "driver", "name"}:
        yield
        return
    url = f"sqlite+aiosqlite:///{home}/ocsod-{_project_name(path)}.db"
    with temporary_settings({PREFECT_SERVER_DATABASE_CONNECTION_URL: url}):
        yield


def _deployment_name(path: Path) -> str:
    """On a shared server, the name `default` stays with the config file that took it first."""
    with get_client(sync_client=True) as client:
        try:
            taken = client.read_deployment_by_name(f"{build.name}/default").parameters.get("config")
        except ObjectNotFound:
            return "default"
    return "default" if taken == str(path) else _project_name(path)


def _project_name(path: Path) -> str:
    return "-".join([*re.findall("[a-z0-9]+", path.parent.name.lower())[:5], digest(str(path), length=8)])
