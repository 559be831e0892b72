"""The commands that run a model on photos: `ocsod predict` and `ocsod agent`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from ocsod.cli.commands.options import (
    ConfigOption,
    JsonOption,
    RoundsOption,
    SegmenterOption,
)
from ocsod.schemas.errors import OcsodError

_ENDINGS = {
    "finished": "The model accepted the mask.",
    "unchanged": "The model left its boxes as they were.",
    "out_of_rounds": "That was the last round.",
    "no_object": "The model says that the photo shows no such object, so the mask is empty.",
}


def predict(
    checkpoint: Annotated[
        Path, typer.Argument(metavar="CHECKPOINT", help="A run of `ocsod train saliency`, or its model.")
    ],
    images: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder of photos, or one photo.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the maps, one STEM.png a photo.")],
    as_json: JsonOption = False,
) -> None:
    """Write a full-size saliency map for each photo."""
    from ocsod.cli.printing import print_skipped, say
    from ocsod.core.images.folders import SKIPPED, list_images
    from ocsod.core.progress import terminal_progress
    from ocsod.training.saliency.prediction import SaliencyModel

    photos = [images] if images.is_file() else list_images(images)
    if not photos:
        raise OcsodError(f"{images} holds no photos. Name the folder that directly holds them.")
    if out.resolve() == photos[0].parent.resolve():
        raise OcsodError(
            f"{out} holds the photos, and the maps could overwrite them. Name a new folder with --out."
        )
    with terminal_progress() as progress:
        run = SaliencyModel(checkpoint).predict_folder(photos, out, progress)
    print_skipped([(each.name, each.detail) for each in run.skipped], out / SKIPPED)
    if not run.maps:
        raise OcsodError(f"No photo in {images} could be used.")
    rate = run.maps / run.seconds
    if as_json:
        print(json.dumps({"maps": run.maps, "skipped": len(run.skipped), "images_per_second": rate}))
    else:
        say(f"Maps: {run.maps:,} in {out}, at {rate:,.1f} images a second.")


def agent(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="A photo.")],
    out: Annotated[
        Path,
        typer.Option(
            metavar="MASK.png", help="The mask. An explanation and each round's picture go beside it."
        ),
    ],
    intent: Annotated[str | None, typer.Option(metavar="TEXT", help="What the observer wants to do.")] = None,
    portrait: Annotated[str | None, typer.Option(metavar="TEXT", help="Who the observer is.")] = None,
    endpoint: Annotated[
        str | None,
        typer.Option(metavar="URL", help="A base URL ending in /v1. Without one, the model runs here."),
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="A name or folder; Qwen3-VL-8B-Instruct by default.")
    ] = None,
    segmenter: SegmenterOption = None,
    rounds: RoundsOption = None,
    config: ConfigOption = None,
) -> None:
    """Segment what an observer would look at. With no intent or portrait, the observer views freely."""
    from ocsod.agent.api import Agent, explanation_file, files_to_replace, instruction_of, round_file
    from ocsod.cli.printing import say
    from ocsod.core.configuration import find_config
    from ocsod.core.images.files import probe_photo

    mode, instruction = instruction_of(intent=intent, portrait=portrait)
    probe_photo(image)
    earlier = files_to_replace(out, image)
    with Agent(endpoint, model=model, segmenter=segmenter, rounds=rounds, config=find_config(config)) as run:
        # A run that is stopped must not leave an earlier mask to be taken for its own.
        out.parent.mkdir(parents=True, exist_ok=True)
        for path in earlier:
            path.unlink(missing_ok=True)
        result = run.attempt(image, mode, instruction)
    result.save(out)
    for number, each in enumerate(result.trace.rounds, 1):
        say(f"Round {number}: {round_file(out, number)}", "bold")
        say(f"  {each.reasoning}")
        for found in each.objects:
            say(f"  - {found.label} {list(found.box)}")
    result.require_mask()
    say(f"{_ENDINGS[result.ending]} {result.trace.remark}".strip())
    say(f"Mask:         {out}", "bold")
    say(f"Explanation:  {explanation_file(out)}")
