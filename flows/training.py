"""The `train-saliency` flow."""

from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact

from ocsod.core.configuration import load_config
from ocsod.core.progress import log
from ocsod.core.tables import escaped
from ocsod.flows.artifacts import watched
from ocsod.training.saliency import job


@flow(name="train-saliency", persist_result=False)
def train_saliency(config: Path | None = None, settings: dict[str, Any] | None = None) -> Path | None:
    """Train a saliency model on the pseudo-labels of the workspace's release, or go on with its training.

    Args:
        config: The absolute path of a TOML file, which each run reads afresh.
        settings: Keys that override the file's, such as {"saliency": {"preset": "paper"}}.
    """
    with watched() as progress:
        trained = job.train_saliency(load_config(config, settings or {}), None, progress)
    if not trained:
        return None
    for line in trained.account():
        get_run_logger().info("%s", line)
        log.print(line)
    create_markdown_artifact("\n".join(f"- {escaped(line)}" for line in trained.account()), key="saliency")
    return trained.folder
