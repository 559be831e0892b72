"""`ocsod evaluate masks`."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ocsod.cli.commands.options import FormatOption, JsonOption, WorkersOption
from ocsod.core.environment import keep_libraries_to_one_thread
from ocsod.schemas.errors import OcsodError

if TYPE_CHECKING:
    from ocsod.evaluate.masks.comparison import Result


def evaluate_masks(
    predictions: Annotated[
        list[Path],
        typer.Argument(
            metavar="PREDICTIONS...",
            help="A folder of maps named like their truth; or of METHOD/DATASET/ folders of them.",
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
        typer.Option(case_sensitive=False, help="Of a release; test by default."),
    ] = None,
    mode: Annotated[
        Literal["free_viewing", "preference", "intent"] | None,
        typer.Option(case_sensitive=False, help="Score only these pairs of a release."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Gets the table in each format, each image's scores and the curves."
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
    from ocsod.evaluate.masks import comparison, layout
    from ocsod.evaluate.masks.truth import ReleaseTruth, open_truth
    from ocsod.evaluate.tables import plain, write_tables

    if as_json and form:
        raise OcsodError("Give either --json or --format.")
    datasets = layout.find_datasets(truth, dataset or ())
    truths = {
        name: open_truth(path, None if split == "all" else split or "test", mode) for name, path in datasets
    }
    of_release = [isinstance(each, ReleaseTruth) for each in truths.values()]
    if (split or mode) and not any(of_release):
        raise OcsodError(f"--split and --mode choose pairs of a release, and {truth} is none.")
    methods = layout.find_methods(predictions, datasets)
    if not allow_gaps:
        comparison.refuse_gaps(methods, list(truths))
    inputs = [*(path for _, path in datasets), *(path for each in methods for path in each.maps.values())]
    if out and out.resolve() in {path.resolve() for path in inputs}:
        raise OcsodError(f"{out} is also an input. Name a new folder with --out.")

    with ExitStack() as stack:
        watch = None
        if out:
            from ocsod.evaluate.masks.outputs import draw_curves, recording_images

            watch = stack.enter_context(recording_images(out / "images.csv"))
        progress = stack.enter_context(terminal_progress())
        intervals = bool(out) or not as_json
        results = list(
            comparison.compare(
                methods, truths, workers=workers, intervals=intervals, progress=progress, watch=watch
            )
        )

    board = comparison.scoreboard(results, methods, "pairs" if all(of_release) else "images")
    if as_json:
        print(json.dumps(_figures(results, named=len(methods) * len(datasets) > 1)))
    else:
        print_scoreboard(board, form)
    if as_json or form == "csv":
        for note in (note for result in results for note in result.notes):
            log.print(plain(note))
    if out:
        write_tables(board, out)
        draw_curves(results, out)
        log.print(f"The tables, each image's scores and the curves are in {out}.")


def _figures(results: list["Result"], named: bool) -> dict[str, float]:
    from ocsod.metrics.masks.scores import ALL

    return {
        f"{result.dataset}/{result.method}/{key}" if named else key: estimate.value
        for result in results
        for key, estimate in result.groups[ALL][1].items()
    }
