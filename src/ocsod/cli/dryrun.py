"""The dry run, which shows what a build would accept and what it would cost."""

import asyncio
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from ocsod.cli.printing import print_table, say
from ocsod.core.files import read_records
from ocsod.core.progress import terminal_progress
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.records import Outcome, Scene
from ocsod.tasks.annotation.estimate import Estimate
from ocsod.tasks.annotation.stage import estimate_build
from ocsod.tasks.intake import Intake, SceneMaker
from ocsod.tasks.ledger import new_ledger
from ocsod.tasks.report import cost
from ocsod.tasks.report.contact_sheet import write_dry_run_sheet
from ocsod.tasks.report.findings import count_outcomes, funnel_table


def print_dry_run(config: BuildConfig) -> None:
    """Also write a contact sheet, and a ledger of its own for `ocsod status` and `ocsod explain`."""
    workspace = Workspace(config.workspace)
    with terminal_progress() as progress:
        scenes, intake = SceneMaker(config, progress, dry_run=True).make()
    outcomes = [*intake.outcomes, *_outcomes(scenes, intake, config)]
    with new_ledger(workspace.dry_run) as ledger:
        ledger.add_outcomes(outcomes)
        for scene in scenes:
            ledger.add_photo(scene.photo)
    write_dry_run_sheet(workspace.dry_run_sheet, scenes, outcomes)

    print_table(funnel_table(count_outcomes(outcomes)))
    say(f"Look at the targets:  {workspace.dry_run_sheet.as_uri()}")
    say(f"List a line's items:  ocsod status --reason REASON --workspace {shlex.quote(str(workspace.root))}")
    boxed = Counter(target.mask_origin for scene in scenes for target in scene.targets if target.boxed)
    for labeller, count in boxed.items():
        better = "" if labeller == "sam2" else ' The source\'s `labeller = "sam2"` is more accurate.'
        say(f"{count:,} targets have only boxes, and would get their masks from {labeller}.{better}")
    if config.pseudo_labels.enabled or config.pseudo_labels_only:
        say(f"{sum(bool(scene.salient_boxes) for scene in scenes):,} photos would get a pseudo-label.")
    if config.pseudo_labels_only:
        return
    earlier = _with_masks_of_last_build(scenes, intake, workspace)
    built = [earlier.get(scene.photo.id, scene) for scene in scenes]
    unlisted = [
        scene for scene in scenes if scene.photo.id in intake.unlisted and scene.photo.id not in earlier
    ]
    with terminal_progress() as progress:
        expected = asyncio.run(estimate_build(built, unlisted, config, progress))
    print_cost("Expected cost, without the stored replies", expected)


def print_cost(title: str, estimate: Estimate) -> None:
    say()
    print_table(cost.cost_table(title, estimate))
    for line in cost.cost_lines(estimate):
        say(line)


def _with_masks_of_last_build(
    scenes: Sequence[Scene], intake: Intake, workspace: Workspace
) -> dict[str, Scene]:
    """A dry run lists no objects and makes no mask from a box, but stored replies are about those masks."""
    unmade = {scene.photo.id for scene in scenes if any(target.boxed for target in scene.targets)}
    unmade |= intake.unlisted
    earlier = read_records(workspace.scenes, Scene) if unmade and workspace.scenes.is_file() else ()
    return {scene.photo.id: scene for scene in earlier if scene.photo.id in unmade}


def _outcomes(scenes: Sequence[Scene], intake: Intake, config: BuildConfig) -> Iterator[Outcome]:
    for scene in scenes:
        for target in scene.targets:
            detail = f"Its boxes are {[list(mask.box) for mask in target.masks]}."
            if not target.boxed:
                detail += f" Its mask has {target.mask.area:,} pixels."
            yield Outcome.of(target, scene.photo, "accepted", "filter", "passed", detail)
        if scene.photo.id in intake.unlisted:
            yield Outcome.of(scene, scene.photo, "accepted", "read", "objects_to_be_listed")
        elif scene.targets or config.pseudo_labels_only:
            yield Outcome.of(scene, scene.photo, "accepted", "filter", "passed")
        else:
            yield Outcome.of(scene, scene.photo, "rejected", "filter", "no_target_left")
