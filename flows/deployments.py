"""Serving the flows as deployments."""

import os
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

from prefect import Flow, serve
from prefect.deployments.runner import RunnerDeployment
from prefect.types.entrypoint import EntrypointType

from ocsod.core.workspace import Workspace
from ocsod.flows.agent import evaluate_agent
from ocsod.flows.build import build
from ocsod.flows.reviews import sync_reviews
from ocsod.flows.server import prefect_server
from ocsod.flows.training import train_saliency
from ocsod.schemas.config import BuildConfig


def serve_deployments(path: Path, config: BuildConfig, announce: Callable[[str], None]) -> None:
    """Runs until it is stopped. `announce` gets the API's URL once the deployments can be run."""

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

    # Prefect puts the working folder first on the import path, where a user's tasks.py would hide ours.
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
