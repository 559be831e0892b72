"""`ocsod evaluate masks`, `ocsod evaluate agent` and `ocsod evaluate dataset`."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ocsod.cli.commands.options import (
    ConfigOption,
    ForegroundOption,
    FormatOption,
    JsonOption,
    ReleaseArgument,
    RoundsOption,
    SegmenterOption,
    WorkersOption,
    given,
    model_table,
    refuse_two_formats,
)
from ocsod.core.environment import keep_libraries_to_one_thread
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.modes import mode_named

if TYPE_CHECKING:
    from ocsod.evaluate.masks.evaluation import MaskResult


def evaluate_masks(
    predictions: Annotated[
        list[Path],
        typer.Argument(
            metavar="PREDICTIONS...",
            help="A folder of maps that are named like their truth, or of METHOD/DATASET/ folders.",
        ),
    ],
    truth: Annotated[
        Path,
        typer.Argument(
            metavar="TRUTH",
            help="A folder of masks, a release, a ReasonSeg folder, Parquet, or a folder of those.",
        ),
    ],
    dataset: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Score only this dataset of TRUTH. Repeatable.")
    ] = None,
    allow_gaps: Annotated[
        bool, typer.Option("--allow-gaps", help="Let a method have no folder for some datasets.")
    ] = False,
    split: Annotated[
        Literal["train", "validation", "test", "all"] | None,
        typer.Option(case_sensitive=False, help="The split of a release to score. The default is test."),
    ] = None,
    mode: Annotated[
        str | None,
        typer.Option(metavar="NAME", parser=mode_named, help="Score only a release's pairs of this mode."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Write the table in each format, each image's scores and the curves here."
        ),
    ] = None,
    foreground: ForegroundOption = None,
    workers: WorkersOption = None,
    form: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score saliency maps or masks: MAE, S, F, E, gIoU, cIoU and more."""
    keep_libraries_to_one_thread()

    from ocsod.cli.scoreboards import print_scoreboard
    from ocsod.core.progress import log, terminal_progress
    from ocsod.core.text import one_line
    from ocsod.evaluate.masks import evaluation, layout
    from ocsod.evaluate.masks.truth import FolderTruth, open_truth
    from ocsod.evaluate.scoreboard import write_tables

    refuse_two_formats(as_json, form)
    datasets = layout.find_datasets(truth, dataset or ())
    truths = {
        name: open_truth(path, None if split == "all" else split or "test", mode, foreground or "auto")
        for name, path in datasets
    }
    of_pairs = [not isinstance(each, FolderTruth) for each in truths.values()]
    if (split or mode) and not any(of_pairs):
        raise OcsodError(f"--split and --mode choose pairs of a release, and {truth} is not a release.")
    methods = layout.find_methods(predictions, datasets)
    if not allow_gaps:
        evaluation.refuse_gaps(methods, list(truths))
    inputs = [*(path for _, path in datasets), *(path for each in methods for path in each.maps.values())]
    if out and out.resolve() in {path.resolve() for path in inputs}:
        raise OcsodError(f"{out} is also an input. Name a new folder with --out.")

    with ExitStack() as stack:
        record = None
        if out:
            from ocsod.evaluate.masks.outputs import plot_curves, recording_images

            record = stack.enter_context(recording_images(out / "images.csv"))
        progress = stack.enter_context(terminal_progress())
        intervals = bool(out) or not as_json
        results = list(
            evaluation.compare(
                methods, truths, workers=workers, intervals=intervals, progress=progress, record=record
            )
        )

    board = evaluation.scoreboard(results, methods, all(of_pairs))
    if as_json:
        print(json.dumps(_figures(results, named=len(methods) * len(datasets) > 1)))
    else:
        print_scoreboard(board, form)
    if as_json or form == "csv":
        for note in (note for result in results for note in result.notes):
            log.print(one_line(note))
    if out:
        write_tables(board, out)
        plot_curves(results, out)
        log.print(f"The tables, each image's scores and the curves are in {out}.")


def _figures(results: list["MaskResult"], named: bool) -> dict[str, float]:
    from ocsod.evaluate.masks.evaluation import ALL

    return {
        f"{result.dataset}/{result.method}/{key}" if named else key: score.statistic().value
        for result in results
        for key, score in result.subsets[ALL][1].items()
    }


def _repeatable(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def evaluate_agent(
    release: Annotated[
        Path,
        typer.Argument(metavar="RELEASE", help="A release, its workspace, a ReasonSeg folder, or Parquet."),
    ],
    model: Annotated[
        list[str] | None, _repeatable("NAME", "A model's name or folder. Repeat it to compare models.")
    ] = None,
    endpoint: Annotated[
        list[str] | None,
        _repeatable("URL", "A base URL ending in /v1. Give one for each model, or replicas that serve all."),
    ] = None,
    masks: Annotated[
        list[Path] | None,
        _repeatable("DIR", "A method's PAIR_ID.png files. Repeatable. Without a model, no agent runs."),
    ] = None,
    segmenter: SegmenterOption = None,
    rounds: RoundsOption = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="train, validation or test. The default is test.")
    ] = None,
    mode: Annotated[
        list[str] | None, _repeatable("NAME", "Score only this mode, such as intent. Repeatable.")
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
        raise OcsodError(
            f"--format {form} cannot print several tables. Leave it out, and read the .{form} file of each "
            "table in the --out folder."
        )
    evaluation = given(
        release=release.resolve(),
        split=split,
        modes=mode and list(map(mode_named, mode)),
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
            # The other forms print the title themselves.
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


def evaluate_dataset(
    release: ReleaseArgument,
    split: Annotated[
        Literal["train", "validation", "test"] | None,
        typer.Option(
            case_sensitive=False, help="The split to check for shortcuts and leaks. The default is test."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the table in each format here.")
    ] = None,
    form: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a release for shortcuts, leaked texts and stereotypes."""
    keep_libraries_to_one_thread()

    from ocsod.cli.printing import out as console
    from ocsod.cli.printing import print_table, say
    from ocsod.cli.scoreboards import print_scoreboard
    from ocsod.dataset.card import figures_table, read_description
    from ocsod.dataset.reading import Release
    from ocsod.evaluate.dataset.evaluation import QUESTIONS, dataset_figures, scoreboard
    from ocsod.evaluate.scoreboard import write_tables

    refuse_two_formats(as_json, form)
    opened = Release(release)
    description = read_description(opened)
    figures = dataset_figures(opened, description.modes, split)
    figures += (audit := [each for each in description.figures if each.key.startswith("audit.")])
    if out:
        write_tables(scoreboard(figures), out, "dataset")
    if as_json:
        print(json.dumps({figure.key: figure.value for figure in figures}))
    elif form:
        print_scoreboard(scoreboard(figures), form)
    else:
        for question, (heading, note) in QUESTIONS.items():
            if answers := [figure for figure in figures if figure.question == question]:
                print_table(figures_table(answers, heading))
                console.print(f"{note}\n")
        if not audit:
            say("The release records no audit by reviewers. `ocsod review` offers the random sample.")
