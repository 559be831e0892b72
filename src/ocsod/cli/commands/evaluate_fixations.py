"""`ocsod evaluate fixations` and `ocsod evaluate gaze`."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from ocsod.cli.commands.options import FormatOption, JsonOption, WorkersOption, refuse_two_formats
from ocsod.core.environment import keep_libraries_to_one_thread
from ocsod.schemas.errors import OcsodError

WORST_SHOWN = 10

FixationsArgument = Annotated[
    Path,
    typer.Argument(metavar="FIXATIONS", help="A CSV with image, subject, x and y, or a JSON of scanpaths."),
]
FirstOption = Annotated[
    bool | None,
    typer.Option(
        "--drop-first/--keep-first",
        help="Drop each subject's first fixation on a photo. By default a CSV keeps it, and JSON drops it.",
    ),
]


def evaluate_fixations(
    maps: Annotated[
        list[Path],
        typer.Argument(metavar="MAPS", help="A folder for each model, of images or .npy named by stem."),
    ],
    fixations: FixationsArgument,
    sigma: Annotated[
        float | None,
        typer.Option(metavar="PX", help="The fixations' blur, in their pixels: 24 for a CSV, 30 for JSON."),
    ] = None,
    kind: Annotated[
        Literal["map", "density", "log-density"] | None,
        typer.Option(case_sensitive=False, help="What the files hold. The default is found from their sums."),
    ] = None,
    photos: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The photos, for their sizes and for --baselines.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The size of all photos, in the fixations' pixels.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="Score this split; by default, those that have maps.")
    ] = None,
    subset: Annotated[bool, typer.Option("--subset", help="Score only the photos that have a map.")] = False,
    drop_first: FirstOption = None,
    baselines: Annotated[
        bool,
        typer.Option("--baselines", help="Add the centre bias, the gold standard and two bottom-up models."),
    ] = False,
    sort: Annotated[
        Literal["ig", "auc", "sauc", "nss", "cc", "kldiv", "sim"],
        typer.Option(case_sensitive=False, help="The metric that ranks the models."),
    ] = "auc",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the table here in each format.")
    ] = None,
    workers: WorkersOption = None,
    form: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score fixation maps as the MIT/Tuebingen benchmark does. It has seven metrics, such as NSS."""
    refuse_two_formats(as_json, form)
    keep_libraries_to_one_thread()
    from ocsod.cli.scoreboards import print_scoreboard
    from ocsod.core.progress import log, terminal_progress
    from ocsod.core.text import one_line
    from ocsod.evaluate.fixations.evaluation import FixationOptions, evaluate, leaderboard, model_names
    from ocsod.evaluate.fixations.recording import MAX_SIDE
    from ocsod.evaluate.scoreboard import write_tables
    from ocsod.metrics.fixation_scores import SIGMA_RANGE
    from ocsod.metrics.fixations import Size

    low, high = SIGMA_RANGE
    if sigma is not None and not low <= sigma <= high:
        raise OcsodError(f"--sigma is in pixels, from {low} to {high}, not {sigma:g}.")
    sides = [int(side) for side in re.findall(r"\d{1,9}", size or "")]
    if size is not None and not (len(sides) == 2 and 0 < min(sides) <= max(sides) <= MAX_SIDE):
        raise OcsodError(f"--size is a width and a height up to {MAX_SIDE}, such as 800x600, not {size!r}.")

    options = FixationOptions(
        sigma,
        kind,
        photos,
        Size(*sides) if size else None,
        split,
        subset,
        drop_first,
        baselines,
        workers,
        intervals=bool(out) or not as_json,
    )
    with terminal_progress() as progress:
        result = evaluate(model_names(maps), fixations, options, progress)
    board = leaderboard(f"Fixations of {fixations.name}", result.rows, sort, result.notes)
    if as_json:
        figures: dict[str, float] = {}
        for row in board.rows:
            model = f"{row.names[0]}/" if len(board.rows) > 1 else ""
            keys = (metric.key for metric in board.metrics if metric.key in row.scores)
            figures |= {model + key: row.scores[key].value for key in keys}
        print(json.dumps(figures))
    else:
        print_scoreboard(board, form)
    for note in result.notes if as_json or form == "csv" else ():
        log.print(one_line(note))
    if out:
        write_tables(board, out)


def evaluate_gaze(
    release: Annotated[Path, typer.Argument(metavar="RELEASE", help="A release, or its workspace.")],
    fixations: FixationsArgument,
    drop_first: FirstOption = None,
    form: FormatOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare free-viewing masks with recorded gaze. The baseline is the centre bias."""
    refuse_two_formats(as_json, form)
    keep_libraries_to_one_thread()
    from ocsod.cli.printing import say
    from ocsod.cli.scoreboards import print_scoreboard
    from ocsod.core.progress import terminal_progress
    from ocsod.dataset.reading import Release
    from ocsod.evaluate.fixations import coverage
    from ocsod.evaluate.fixations.recording import Recording
    from ocsod.schemas.config.review import ReviewConfig

    opened = Release(release)
    opened.require("free_viewing")
    recording = Recording.read(fixations, drop_first)
    with terminal_progress() as progress:
        coverages = coverage.fixation_coverage(recording, coverage.pairs_in_release(opened), progress)
    if not coverages:
        example = next(opened.rows("free_viewing", columns=["source_image_id"]))["source_image_id"]
        raise OcsodError(
            f"No free-viewing pair of {release} has fixations in {fixations}: the release has photos such "
            f"as {example!r}, and the file such as {min(recording.photos)!r}."
        )
    min_margin = ReviewConfig().min_gaze_margin
    doubtful, total = sum(each.margin < min_margin for each in coverages), opened.count("free_viewing")
    if as_json:
        means = {key: statistic.value for key, statistic in coverage.means(coverages).items()}
        print(
            json.dumps(
                {"pairs": len(coverages), "unmatched": total - len(coverages), "doubtful": doubtful, **means}
            )
        )
    elif form:
        print_scoreboard(coverage.by_pair("Gaze on each mask", coverages), form)
    else:
        print_scoreboard(coverage.overall(coverages))
        if len(coverages) > 1:
            print_scoreboard(
                coverage.by_pair("The smallest margins (--format csv lists all)", coverages[:WORST_SHOWN])
            )
        say(
            f"{len(coverages):,} of {total:,} free-viewing pairs have fixations. {doubtful:,} of those have "
            f"a margin under {min_margin:g}. If you set review.fixations, a build sends such pairs to review."
        )
