"""`ocsod agent`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ocsod.schemas.errors import OcsodError

if TYPE_CHECKING:
    from ocsod.agent.method import Trace
    from ocsod.schemas.modes import Mode

MAX_TEXT = 4000
IMPATIENT = {"retries": 2, "patience": 10}
"""Somebody is waiting, so a server's errors are not sat out for minutes as in a long run."""

ConfigOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A TOML file; ./ocsod.toml if there is one.")
]
SegmenterOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="A SAM 2 model's name or folder; Hiera-Large by default.")
]
RoundsOption = Annotated[
    int | None, typer.Option("--rounds", "-k", metavar="K", help="The most rounds: 3. With 1, no reflection.")
]

_ENDINGS = {
    "finished": "The model is content with it.",
    "unchanged": "The model left its boxes as they were.",
    "out_of_rounds": "That was the last round.",
    "no_object": "The model says that the photo shows no such object, so the mask is empty.",
}


def agent(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="A photo.")],
    out: Annotated[
        Path, typer.Option(metavar="MASK.png", help="The explanation and each round's picture go beside it.")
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
    import asyncio

    from ocsod.agent.opening import agent_config
    from ocsod.agent.single import explanation_file, run_on_photo
    from ocsod.cli.printing import say
    from ocsod.core.configuration import find_config

    mode, text = _observer(intent, portrait)
    path, settings = find_config(config), {"agent": given(segmenter=segmenter, rounds=rounds)}
    table = model_table(model, [] if endpoint is None else [endpoint])
    loaded = agent_config(path, settings, table, **IMPATIENT)
    trace = asyncio.run(run_on_photo(image, mode, text, out, loaded))
    _print_rounds(trace, out)
    if failure := trace.failure:
        raise OcsodError(
            f"Round {len(trace.rounds) + 1} failed ({failure.reason}), so there is no mask: {failure.detail}"
        )
    say(f"{_ENDINGS[trace.ending]} {trace.remark}".strip())
    say(f"Mask:         {out}", "bold")
    say(f"Explanation:  {explanation_file(out)}")


def given(**flags: object) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def model_table(name: str | None, endpoints: list[str]) -> dict[str, Any]:
    return given(name=name) | ({"backend": "endpoint", "endpoints": endpoints} if endpoints else {})


def _observer(intent: str | None, portrait: str | None) -> tuple["Mode", str]:
    from ocsod.schemas.records import bare_text

    if intent is None and portrait is None:
        return "free_viewing", ""
    if intent is not None and portrait is not None:
        raise OcsodError("Give --intent or --portrait, not both.")
    if not 0 < len(text := bare_text(intent or portrait or "")) <= MAX_TEXT:
        raise OcsodError(
            f"An intent or portrait takes 1 to {MAX_TEXT:,} characters. For free viewing, give neither."
        )
    return "intent" if intent else "preference", text


def _print_rounds(trace: "Trace", out: Path) -> None:
    from ocsod.agent.single import round_file
    from ocsod.cli.printing import say

    for number, each in enumerate(trace.rounds, 1):
        say(f"Round {number}: {round_file(out, number)}", "bold")
        say(f"  {each.reasoning}")
        for found in each.objects:
            say(f"  - {found.label} {list(found.box)}")
