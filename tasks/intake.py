"""The first step of a build: from the sources to the scenes that both branches read."""

import msgspec

from schemas.config import BuildConfig
from schemas.credits import Credit
from schemas.records import Outcome, Record
from tasks.concurrency import Cluster
from tasks.progress import Progress
from tasks.scenes import open_sources, prepare_scenes
from tasks.workspace import Workspace
from tasks.workspace.files import write_records
from tasks.workspace.receipts import Receipt


class Intake(Record, frozen=True):
    outcomes: list[Outcome]
    """The photos and targets that did not become part of a scene."""
    credits: list[Credit]


def take_in(config: BuildConfig, progress: Progress, cluster: Cluster | None = None) -> None:
    workspace, sources = Workspace(config.workspace), open_sources(config, progress)
    outputs = workspace.scenes, workspace.intake, workspace.splits
    receipt = Receipt("intake", bool, config, sources.state, outputs)
    if receipt.result():
        return
    prepared = prepare_scenes(sources, config, progress, cluster)
    write_records(workspace.scenes, prepared.scenes)
    write_records(workspace.intake, [Intake(prepared.outcomes, prepared.credits)])
    if all((outcome.state, outcome.stage) != ("failed", "pseudo_label") for outcome in prepared.outcomes):
        receipt.write(True)


def read_intake(workspace: Workspace) -> Intake:
    return msgspec.json.decode(workspace.intake.read_bytes(), type=Intake)
