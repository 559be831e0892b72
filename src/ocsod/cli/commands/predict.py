"""`ocsod predict`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ocsod.cli.commands.options import JsonOption
from ocsod.cli.commands.pseudolabel import SKIPS_SHOWN
from ocsod.schemas.errors import OcsodError


def predict(
    checkpoint: Annotated[
        Path, typer.Argument(metavar="CHECKPOINT", help="A run of `ocsod train saliency`, or its model.")
    ],
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder of photos, or one photo.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the maps, one STEM.png a photo.")],
    as_json: JsonOption = False,
) -> None:
    """Write a full-size saliency map for each photo."""
    from ocsod.cli.printing import say
    from ocsod.core.environment import let_torch_threads_sleep
    from ocsod.core.images.folders import list_images
    from ocsod.core.progress import log, terminal_progress
    from ocsod.core.text import printable
    from ocsod.tasks.pseudolabels.folder import SKIPPED
    from ocsod.training.saliency.prediction import SaliencyModel

    photos = [images] if images.is_file() else list_images(images)
    if not photos:
        raise OcsodError(f"{images} holds no photos. Name the folder that directly holds them.")
    if out.resolve() == photos[0].parent.resolve():
        raise OcsodError(
            f"{out} is also the input, which maps could overwrite. Name a new folder with --out."
        )
    let_torch_threads_sleep()
    with terminal_progress() as progress:
        run = SaliencyModel(checkpoint).predict_folder(photos, out, progress)
    for skipped in run.skipped[:SKIPS_SHOWN]:
        log.print(printable(f"Skipped: {skipped.detail}"))
    if run.skipped:
        log.print(f"{len(run.skipped):,} skipped in all: see {out / SKIPPED}")
    if not run.maps:
        raise OcsodError(f"No photo in {images} could be used.")
    rate = run.maps / run.seconds
    if as_json:
        print(json.dumps({"maps": run.maps, "skipped": len(run.skipped), "images_per_second": rate}))
    else:
        say(f"Maps: {run.maps:,} in {out}, at {rate:,.1f} images a second.")
