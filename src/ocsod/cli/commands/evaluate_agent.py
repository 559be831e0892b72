"""`ocsod evaluate agent`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from ocsod.cli.commands.agent import ConfigOption, RoundsOption, SegmenterOption, given, model_table
from ocsod.cli.commands.options import FormatOption, JsonOption, refuse_two_formats
from ocsod.core.environment import keep_libraries_to_one_thread
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.modes import MODES


def _many(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def evaluate_agent(
    release: Annotated[Path, typer.Argument(metavar="RELEASE", help="A release, or its workspace.")],
    model: Annotated[
        list[str] | None, _many("NAME", "A model's name or folder. Repeat it to compare models.")
    ] = None,
    endpoint: Annotated[
        list[str] | None,
        _many("URL", "A base URL ending in /v1. Give one for each model, or replicas that serve all."),
    ] = None,
    masks: Annotated[
        list[Path] | None,
        _many("DIR", "A method's PAIR_ID.png files. Repeatable. Without a model, no agent runs."),
    ] = None,
    segmenter: SegmenterOption = None,
    rounds: RoundsOption = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="train, validation or test. The default is test.")
    ] = None,
    mode: Annotated[
        list[str] | None, _many("NAME", f"Score only this mode: {', '.join(MODES)}. Repeatable.")
    ] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="The most photos to score.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The folder for results and for resuming. The default is ./agent-scores."
        ),
    ] = None,
    save_masks: Annotated[bool, typer.Option("--save-masks", help="Write the agent's masks too.")] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Ask again where replies were unusable.")
    ] = False,
    config: ConfigOption = None,
    form: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score the agent, or other methods' masks, on a release. Run it again to resume."""
    keep_libraries_to_one_thread()

    from ocsod.cli.scoreboards import print_scoreboard
    from ocsod.core.configuration import find_config
    from ocsod.core.progress import log, terminal_progress
    from ocsod.evaluate.agent.evaluation import evaluate
    from ocsod.evaluate.agent.results import describe_endings

    refuse_two_formats(as_json, form)
    if form in ("csv", "json"):
        raise OcsodError(f"The tables differ in their columns, so each has its own .{form} file in --out.")
    evaluation = given(
        release=release.resolve(),
        split=split,
        modes=mode and [each.lower().replace("-", "_") for each in mode],
        limit=limit,
        models=_model_tables(model or [], endpoint or []) or None,
        masks=masks and [folder.resolve() for folder in masks],
        out=out and out.resolve(),
        save_masks=save_masks or None,
        retry_failed=retry_failed or None,
    )
    settings = {"agent": given(segmenter=segmenter, rounds=rounds, evaluation=evaluation)}
    with terminal_progress() as progress:
        result = evaluate(find_config(config), settings, progress)

    for method in result.methods:
        log.print(describe_endings(method))
    log.print(f"Tables:       {result.out / 'tables'}\nWorst cases:  {result.gallery.as_uri()}")
    if as_json:
        print(json.dumps(result.figures))
    else:
        for board in result.boards.values():
            # The other layouts have a title of their own.
            if form == "markdown" or (not form and len(board.rows) == 1):
                print(f"\n{board.title}\n")
            print_scoreboard(board, form)
    result.require_answers()


def _model_tables(names: list[str], endpoints: list[str]) -> list[dict[str, Any]]:
    if not names:
        return [model_table(None, endpoints)] if endpoints else []
    if len(names) == len(endpoints):
        return [model_table(name, [endpoint]) for name, endpoint in zip(names, endpoints, strict=True)]
    return [model_table(name, endpoints) for name in names]
