"""The dry run, which shows what a build would accept and what it would cost."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from ocsod.cli.printing import print_table, say
from ocsod.core.progress import terminal_progress
from ocsod.core.tables import Table
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.records import Outcome, Scene
from ocsod.tasks.annotation.estimate import estimate
from ocsod.tasks.intake import Intake, SceneMaker
from ocsod.tasks.ledger import new_ledger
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
    stages = estimate(scenes, config, intake.unlisted)
    costs = [
        (each.fewest_calls, each.most_calls, each.prompt_tokens, each.completion_tokens) for each in stages
    ]
    rows: list[tuple[str | int, ...]] = [
        (each.stage, *cost) for each, cost in zip(stages, costs, strict=True)
    ]
    rows.append(("all", *map(sum, zip(*costs, strict=True))))
    say()
    header = "stage", "fewest calls", "most calls", "prompt tokens", "completion tokens"
    print_table(Table("Expected cost", header, rows))
    say(
        "Simple scenes need the fewest calls, and complex scenes the most. The tokens are for the most calls."
    )
    say("Stored replies cost nothing, and a target whose text the rules reject costs one call more.")
    say("The length of a reply is a guess. `ocsod build --limit 50` measures it for your models.")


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
