"""The `ocsod` command."""

import gc
import sqlite3
import sys

import typer

from ocsod.cli.commands import (
    agent,
    build,
    demo,
    download,
    evaluate_agent,
    evaluate_fixations,
    evaluate_masks,
    export,
    init,
    inspect,
    predict,
    pseudolabel,
    report,
    review,
    serve,
    train_agent,
    train_saliency,
)
from ocsod.core.environment import turn_telemetry_off
from ocsod.schemas.errors import ItemError, OcsodError

app = typer.Typer(
    help="Turn segmentation datasets into observer-centric saliency data.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    demo.demo,
    init.init,
    download.download,
    build.build,
    serve.serve,
    review.review,
    inspect.status,
    inspect.explain,
    report.report,
    pseudolabel.pseudolabel,
    predict.predict,
    agent.agent,
    export.export,
):
    app.command()(command)

train = typer.Typer(help="Train a model on a release.", no_args_is_help=True)
evaluate = typer.Typer(help="Score masks, fixation maps or the agent.", no_args_is_help=True)
train.command("saliency")(train_saliency.train_saliency)
train.command("agent")(train_agent.train_agent)
evaluate.command("masks")(evaluate_masks.evaluate_masks)
evaluate.command("fixations")(evaluate_fixations.evaluate_fixations)
evaluate.command("gaze")(evaluate_fixations.evaluate_gaze)
evaluate.command("agent")(evaluate_agent.evaluate_agent)
app.add_typer(train, name="train")
app.add_typer(evaluate, name="evaluate")


def main() -> None:
    turn_telemetry_off()
    gc.set_threshold(50_000)  # At the usual 700, collecting takes a fifth of the time of importing Prefect.
    try:
        app()
    except (OcsodError, ItemError, OSError, sqlite3.DatabaseError) as error:
        sys.exit(f"error: {error}")
