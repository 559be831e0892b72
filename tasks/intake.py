"""The first step of a build: from the sources to the scenes that both branches read."""

import msgspec

from ocsod.core.concurrency import Cluster
from ocsod.core.files import write_records
from ocsod.core.progress import Progress
from ocsod.core.stage_cache import StageCache
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.credits import Credit
from ocsod.schemas.records import Outcome, Record
from ocsod.tasks.scenes import open_sources, prepare_scenes


class Intake(Record, frozen=True):
    outcomes: list[Outcome]
    """The photos and targets that did not become part of a scene."""
    credits: list[Credit]


def ingest(config: BuildConfig, progress: Progress, cluster: Cluster | None = None) -> None:
    workspace, sources = Workspace(config.workspace), open_sources(config, progress)
    outputs = workspace.scenes, workspace.intake, workspace.splits
    receipt = StageCache("intake", bool, config, sources.state, outputs)
    if receipt.result():
        return
    prepared = prepare_scenes(sources, config, progress, cluster)
    write_records(workspace.scenes, prepared.scenes)
    write_records(workspace.intake, [Intake(prepared.outcomes, prepared.credits)])
    if all((outcome.state, outcome.stage) != ("failed", "pseudo_label") for outcome in prepared.outcomes):
        receipt.write(True)


def read_intake(workspace: Workspace) -> Intake:
    return msgspec.json.decode(workspace.intake.read_bytes(), type=Intake)
