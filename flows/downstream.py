"""The flows that follow a build: `sync-reviews`, `train-saliency` and `evaluate-agent`."""

from pathlib import Path
from typing import Any

from prefect import State, flow, get_run_logger
from prefect.artifacts import create_markdown_artifact

from ocsod.core.configuration import load_config, merged
from ocsod.core.progress import log
from ocsod.core.tables import escaped
from ocsod.core.workspace import Workspace
from ocsod.curation.exchange import pull_answers, send_queue
from ocsod.evaluate.agent.evaluation import evaluate
from ocsod.evaluate.agent.results import describe_endings
from ocsod.evaluate.scoreboard import render
from ocsod.flows.stages import Supervisor
from ocsod.flows.supervision import supervised
from ocsod.schemas.config.training import Preset
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Split
from ocsod.training.saliency import job


@flow(name="sync-reviews", description="Fetch the reviewers' answers.", persist_result=False)
def sync_reviews(config: Path) -> int | State[Any]:
    """Fetch new, edited and withdrawn answers into the workspace. The next build releases them.

    Args:
        config: The absolute path of a TOML file.
    """

    def work(supervisor: Supervisor) -> int:
        loaded = load_config(config, {})
        workspace = Workspace(loaded.workspace)
        changed = pull_answers(workspace, loaded.review)
        if changed is None:
            raise OcsodError(
                f"No Label Studio to sync with. Set review.url in {config}, or run `ocsod review`."
            )
        if workspace.ledger.is_file():  # This offers disputes and second opinions.
            send_queue(workspace, loaded.review, supervisor.progress)
        log.print(f"{changed:,} answers changed.")
        return changed

    return supervised(work)


@flow(name="train-saliency", description="Train a saliency model on the pseudo-labels.", persist_result=False)
def train_saliency(
    config: Path | None = None,
    settings: dict[str, Any] | None = None,
    preset: Preset | None = None,
    epochs: float | None = None,
) -> Path | State[Any] | None:
    """Train a saliency model on the pseudo-labels of the workspace's release, or resume its training.

    Args:
        config: The absolute path of a TOML file, which each run reads afresh.
        settings: Any keys that override the file's, such as {"saliency": {"batch_size": 4}}.
        preset: The recipe that fills in the keys that the file leaves out.
        epochs: The number of passes over the train split.
    """
    given = merged(settings or {}, {"saliency": _filled(preset=preset, epochs=epochs)})

    def work(supervisor: Supervisor) -> Path | None:
        if not (trained := job.train_saliency(load_config(config, given), None, supervisor.progress)):
            return None
        for line in trained.summary():
            log.print(line)
        lines = "\n".join(f"- {escaped(line)}" for line in trained.summary())
        create_markdown_artifact(lines, key="saliency")
        return trained.folder

    return supervised(work)


@flow(name="evaluate-agent", description="Score the agent on a release.", persist_result=False)
def evaluate_agent(
    config: Path | None = None,
    settings: dict[str, Any] | None = None,
    limit: int | None = None,
    split: Split | None = None,
    rounds: int | None = None,
) -> dict[str, float] | State[Any]:
    """Score the agent on a release, which is the workspace's unless agent.evaluation.release names another.

    Args:
        config: The absolute path of a TOML file, which each run reads afresh.
        settings: Any keys that override the file's, such as {"agent": {"evaluation": {"save_masks": true}}}.
        limit: Score at most this many photos, each with all its pairs.
        split: The split to score.
        rounds: The most rounds. 1 skips reflection.
    """
    fields = {**_filled(rounds=rounds), "evaluation": _filled(limit=limit, split=split)}
    given = merged(settings or {}, {"agent": fields})

    def work(supervisor: Supervisor) -> dict[str, float]:
        evaluation = evaluate(config, given, supervisor.progress)
        for method in evaluation.methods:
            get_run_logger().info("%s", describe_endings(method))
        get_run_logger().info("The tables and the worst cases are in %s.", evaluation.out)
        for stem, board in evaluation.boards.items():
            create_markdown_artifact(render(board, "markdown"), key=f"agent-{stem}", description=board.title)
        evaluation.require_answers()
        return dict(evaluation.figures)

    return supervised(work)


def _filled(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}
