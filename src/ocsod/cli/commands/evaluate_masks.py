"""`ocsod evaluate masks`."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ocsod.cli.commands.options import FormatOption, JsonOption, WorkersOption, refuse_two_formats
from ocsod.core.environment import keep_libraries_to_one_thread
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.modes import Mode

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
        Path, typer.Argument(metavar="TRUTH", help="A folder of masks, a release, or a folder of those.")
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
        Mode | None,
        typer.Option(case_sensitive=False, help="Score only a release's pairs of this mode."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Write the table in each format, each image's scores and the curves here."
        ),
    ] = None,
    workers: WorkersOption = None,
    form: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score saliency maps or masks: MAE, S, F, E, weighted F, gIoU and cIoU."""
    keep_libraries_to_one_thread()

    from ocsod.cli.scoreboards import print_scoreboard
    from ocsod.core.progress import log, terminal_progress
    from ocsod.core.text import one_line
    from ocsod.evaluate.masks import evaluation, layout
    from ocsod.evaluate.masks.truth import ReleaseTruth, open_truth
    from ocsod.evaluate.scoreboard import write_tables

    refuse_two_formats(as_json, form)
    datasets = layout.find_datasets(truth, dataset or ())
    truths = {
        name: open_truth(path, None if split == "all" else split or "test", mode) for name, path in datasets
    }
    of_release = [isinstance(each, ReleaseTruth) for each in truths.values()]
    if (split or mode) and not any(of_release):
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

    board = evaluation.scoreboard(results, methods, "pairs" if all(of_release) else "images")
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
        f"{result.dataset}/{result.method}/{key}" if named else key: statistic.value
        for result in results
        for key, statistic in result.subsets[ALL][1].items()
    }
