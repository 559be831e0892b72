"""The dry run, which prints what a build would accept and what it would cost."""

from ocsod.cli.printing import print_table, say
from ocsod.core.progress import terminal_progress
from ocsod.core.tables import Table
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.records import Outcome
from ocsod.tasks.annotation.estimate import estimate
from ocsod.tasks.intake import SceneMaker
from ocsod.tasks.report.findings import count_outcomes, funnel_table


def print_dry_run(config: BuildConfig) -> None:
    with terminal_progress() as progress:
        scenes, intake = SceneMaker(config, progress, dry_run=True).make()
    outcomes = list(intake.outcomes)
    for scene in scenes:
        outcomes += [
            Outcome.of(target, scene.photo, "accepted", "filter", "passed") for target in scene.targets
        ]
        outcomes.append(
            Outcome.of(scene, scene.photo, "accepted", "filter", "passed")
            if scene.targets or config.pseudo_labels_only
            else Outcome.of(scene, scene.photo, "rejected", "filter", "no_target_left")
        )
    print_table(funnel_table(count_outcomes(outcomes)))
    if config.pseudo_labels.enabled or config.pseudo_labels_only:
        say(f"{sum(bool(scene.salient_boxes) for scene in scenes):,} photos would get a pseudo-label.")
    if config.pseudo_labels_only:
        return
    stages = estimate(scenes, config)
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
