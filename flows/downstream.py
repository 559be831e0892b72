"""The flows that follow a build: `sync-reviews`, `train-saliency` and `evaluate-agent`."""

from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact

from ocsod.core.configuration import load_config
from ocsod.core.progress import log, silent
from ocsod.core.tables import escaped
from ocsod.core.workspace import Workspace
from ocsod.curation.exchange import pull_answers, send_queue
from ocsod.evaluate.agent.evaluation import evaluate
from ocsod.evaluate.agent.results import describe_endings
from ocsod.evaluate.scoreboard import render
from ocsod.flows.artifacts import watched
from ocsod.schemas.errors import OcsodError
from ocsod.training.saliency import job


@flow(name="sync-reviews", persist_result=False, log_prints=True)
def sync_reviews(config: Path) -> int:
    """Fetch new, edited and withdrawn answers into the workspace. The next build releases them.

    Args:
        config: The absolute path of a TOML file.
    """
    loaded = load_config(config, {})
    workspace = Workspace(loaded.workspace)
    changed = pull_answers(workspace, loaded.review)
    if changed is None:
        raise OcsodError(f"No Label Studio to sync with. Set review.url in {config}, or run `ocsod review`.")
    if workspace.ledger.is_file():
        send_queue(workspace, loaded.review, silent)  # This offers disputes and second opinions.
    print(f"{changed:,} answers changed.")
    return changed


@flow(name="train-saliency", persist_result=False)
def train_saliency(config: Path | None = None, settings: dict[str, Any] | None = None) -> Path | None:
    """Train a saliency model on the pseudo-labels of the workspace's release, or resume its training.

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


@flow(name="evaluate-agent", persist_result=False)
def evaluate_agent(config: Path | None = None, settings: dict[str, Any] | None = None) -> dict[str, float]:
    """Score the agent on a release, which is the workspace's unless agent.evaluation.release names another.

    Args:
        config: The absolute path of a TOML file, which each run reads afresh.
        settings: Keys that override the file's, such as {"agent": {"evaluation": {"limit": 100}}}.
    """
    with watched() as progress:
        evaluation = evaluate(config, settings or {}, progress)
    for method in evaluation.methods:
        get_run_logger().info("%s", describe_endings(method))
    get_run_logger().info("The tables and the worst cases are in %s.", evaluation.out)
    for stem, board in evaluation.boards.items():
        create_markdown_artifact(render(board, "markdown"), key=f"agent-{stem}", description=board.title)
    evaluation.require_answers()
    return dict(evaluation.figures)
