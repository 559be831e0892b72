"""The `evaluate-agent` flow."""

from pathlib import Path
from typing import Any

from prefect import flow, get_run_logger
from prefect.artifacts import create_markdown_artifact

from ocsod.evaluate.agent.boards import account
from ocsod.evaluate.agent.evaluation import evaluate
from ocsod.evaluate.tables import render
from ocsod.flows.artifacts import watched


@flow(name="evaluate-agent", persist_result=False)
def evaluate_agent(config: Path | None = None, settings: dict[str, Any] | None = None) -> dict[str, float]:
    """Score the agent on a release, which is the workspace's unless agent.evaluation.release names another.

    Args:
        config: The absolute path of a TOML file, which each run reads afresh.
        settings: Keys that override the file's, such as {"agent": {"evaluation": {"limit": 100}}}.
    """
    with watched() as progress:
        evaluation = evaluate(config, settings or {}, progress)
    for tally in evaluation.tallies:
        get_run_logger().info("%s", account(tally))
    get_run_logger().info("The tables and the worst cases are in %s.", evaluation.out)
    for stem, board in evaluation.boards.items():
        create_markdown_artifact(render(board, "markdown"), key=f"agent-{stem}", description=board.title)
    evaluation.require_answers()
    return dict(evaluation.figures)
