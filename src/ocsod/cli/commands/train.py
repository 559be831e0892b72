"""`ocsod train saliency` and `ocsod train agent`."""

import json
import shlex
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ocsod.cli.commands.options import ConfigOption, JsonOption, ReleaseArgument, WorkspaceOption, given
from ocsod.schemas.errors import OcsodError

if TYPE_CHECKING:
    from ocsod.dataset.examples import ExampleBuilder

EpochsOption = Annotated[float | None, typer.Option(metavar="N", help="Passes over the train split.")]
StepsOption = Annotated[
    int | None, typer.Option(metavar="N", help="The number of updates, in place of --epochs.")
]


def train_saliency(
    release: Annotated[
        Path | None,
        typer.Argument(metavar="[RELEASE]", help="A release, or its workspace; the config's by default."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run's folder; one in WORKSPACE/models by default.")
    ] = None,
    preset: Annotated[
        Literal["frozen", "finetuned", "paper", "fgcut", "gcut", "bndbox"] | None,
        typer.Option(
            case_sensitive=False,
            help="frozen, the default, suits a CPU; finetuned is the best and needs a GPU. "
            "The others are the box paper's model and its ablations.",
        ),
    ] = None,
    backbone: Annotated[
        str | None, typer.Option(metavar="NAME", help="A name in timm, or a folder such as ./resnet50.")
    ] = None,
    side: Annotated[
        int | None, typer.Option(metavar="PX", help="The side of the square that the model sees.")
    ] = None,
    epochs: EpochsOption = None,
    steps: StepsOption = None,
    batch_size: Annotated[
        int | None, typer.Option(metavar="N", help="Photos in one update, over all GPUs.")
    ] = None,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="RATE", help="The decoder's peak learning rate.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The seed for the weights, the order and augmentation.")
    ] = None,
    config: ConfigOption = None,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a saliency model on a release's pseudo-labels. Run it again to resume."""
    from msgspec.structs import asdict

    from ocsod.cli.printing import say
    from ocsod.core.configuration import find_config, load_config
    from ocsod.core.progress import terminal_progress
    from ocsod.training.saliency import job

    if backbone and "/" in backbone:
        backbone = str(Path(backbone).expanduser().resolve())
    flags = given(out=out and out.resolve(), preset=preset, backbone=backbone, side=side, seed=seed)
    flags |= given(batch_size=batch_size, learning_rate=learning_rate)
    settings: dict[str, object] = {"saliency": flags | _run_length(epochs, steps)}
    if folder := workspace or (release and _workspace_of(release)):
        settings["workspace"] = folder.resolve()

    with terminal_progress() as progress:
        trained = job.train_saliency(load_config(find_config(config), settings), release, progress)
    if not trained:
        return
    if as_json:
        print(json.dumps({"out": str(trained.folder), **asdict(trained.result)}))
        return
    for line in trained.summary():
        say(line)
    say(f"Use:  ocsod predict {shlex.quote(str(trained.folder))} PHOTOS --out MAPS")


def _run_length(epochs: float | None, steps: int | None) -> dict[str, Any]:
    """Return the settings for --epochs or --steps. --epochs must also win over the file's `steps`."""
    if epochs is not None and steps is not None:
        raise OcsodError("Give either --epochs or --steps.")
    return given(steps=steps) if epochs is None else {"epochs": epochs, "steps": None}


def _workspace_of(release: Path) -> Path | None:
    """Return the workspace that holds the release, or None if the release was moved out of it."""
    from ocsod.core.workspace import Workspace

    return next(
        (each for each in (release, release.resolve().parent) if Workspace(each).splits.exists()), None
    )


def train_agent(
    release: ReleaseArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the trained model.")] = Path(
        "models/agent"
    ),
    model: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The base model; Qwen3-VL-8B-Instruct by default."),
    ] = None,
    preset: Annotated[
        Literal["paper"] | None,
        typer.Option(case_sensitive=False, help="Use the paper's settings in place of LoRA."),
    ] = None,
    epochs: EpochsOption = None,
    steps: StepsOption = None,
    learning_rate: Annotated[
        float | None, typer.Option(metavar="RATE", help="The peak learning rate.")
    ] = None,
    batch_size: Annotated[int | None, typer.Option(metavar="N", help="Examples on each GPU.")] = None,
    accumulation: Annotated[int | None, typer.Option(metavar="N", help="Batches in one update.")] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The seed for the examples and their order.")
    ] = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Fine-tune the agent's model on a release's train split. Run it again to resume."""
    from ocsod.cli.printing import say
    from ocsod.core.environment import require_extra
    from ocsod.core.progress import silent, terminal_progress
    from ocsod.dataset.reading import Release
    from ocsod.training.agent.run import FinetuneRun
    from ocsod.training.run_folder import is_main_process

    flags = given(preset=preset, learning_rate=learning_rate, seed=seed)
    flags |= given(batch_size=batch_size, accumulation=accumulation)
    builder = example_builder(config, given(name=model), flags | _run_length(epochs, steps))
    run = FinetuneRun(out, Release(release), builder)
    require_extra("train", "Fine-tuning")
    with (
        run.claimed(),
        terminal_progress() if is_main_process() else nullcontext(silent) as progress,
    ):
        from ocsod.training.agent.trainer import train

        if not (trained := train(run, progress)):
            return
    if as_json:
        print(json.dumps(trained._asdict()))
        return
    validation = "" if trained.validation_loss is None else f", validation loss {trained.validation_loss:.4f}"
    say(f"{trained.examples:,} examples in {trained.steps:,} steps: loss {trained.loss:.4f}{validation}.")
    say(f"Use:    ocsod agent PHOTO --out MASK.png --model {shlex.quote(str(out))}")
    say(f"Score:  ocsod evaluate agent {shlex.quote(str(release))} --model {shlex.quote(str(out))}")


def example_builder(config: Path | None, model: dict[str, Any], finetune: dict[str, Any]) -> "ExampleBuilder":
    from ocsod.agent.opening import agent_config
    from ocsod.core.configuration import find_config, load_config
    from ocsod.dataset.examples import ExampleBuilder

    path = find_config(config)
    return ExampleBuilder(agent_config(path, {}, model), load_config(path, {"finetune": finetune}).finetune)
