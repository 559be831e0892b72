"""`ocsod export`."""

from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ocsod.cli.commands.options import ConfigOption, ReleaseArgument, WorkersOption
from ocsod.cli.commands.train import example_builder
from ocsod.schemas.modes import mode_named

# Typer takes no list of literals.
SplitChoice = StrEnum("SplitChoice", ["train", "validation", "test"])


def export(
    release: ReleaseArgument,
    form: Annotated[
        Literal["coco", "masks", "pseudo-labels", "reasonseg", "qwen-vl"],
        typer.Option(
            "--format",
            case_sensitive=False,
            help="The layout. masks and pseudo-labels are photos beside PNG files.",
        ),
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A new or empty folder; exports/FORMAT by default.")
    ] = None,
    split: Annotated[
        list[SplitChoice] | None, typer.Option(case_sensitive=False, help="Only this split; may be repeated.")
    ] = None,
    mode: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this mode, such as intent; may be repeated."),
    ] = None,
    config: ConfigOption = None,
    workers: WorkersOption = None,
) -> None:
    """Write a release in another trainer's format."""
    import cv2

    from ocsod.cli.printing import print_skipped, say
    from ocsod.core.concurrency import Threads, cores
    from ocsod.core.progress import terminal_progress
    from ocsod.dataset.export import MANIFEST, export
    from ocsod.dataset.reading import Release

    cv2.setNumThreads(0)  # The workers already fill the cores.
    out = out or Path("exports", form)
    chosen: dict[str, Any] = {"modes": [*map(mode_named, mode or ())], "splits": [*map(str, split or ())]}
    chosen["open_builder"] = partial(example_builder, config, {}, {})
    opened, threads = Release(release), Threads(workers or cores(), 2)
    with terminal_progress() as progress:
        job = export(opened, form, out, threads=threads, progress=progress, **chosen)
    print_skipped(list(job.skipped.items()), out / MANIFEST)
    say(f"Exported to {out}: {', '.join(f'{rows:,} {name}' for name, rows in job.written.items())}.")
