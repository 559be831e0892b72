"""`ocsod agent`."""

from pathlib import Path
from typing import Annotated, Any

import typer

ConfigOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A TOML file; ./ocsod.toml if there is one.")
]
SegmenterOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="A SAM 2 model's name or folder; Hiera-Large by default.")
]
RoundsOption = Annotated[
    int | None,
    typer.Option("--rounds", "-k", metavar="K", help="The most rounds; 3 by default. 1 skips reflection."),
]

_ENDINGS = {
    "finished": "The model accepted the mask.",
    "unchanged": "The model left its boxes as they were.",
    "out_of_rounds": "That was the last round.",
    "no_object": "The model says that the photo shows no such object, so the mask is empty.",
}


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


def given(**flags: object) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def model_table(name: str | None, endpoints: list[str]) -> dict[str, Any]:
    return given(name=name) | ({"backend": "endpoint", "endpoints": endpoints} if endpoints else {})
