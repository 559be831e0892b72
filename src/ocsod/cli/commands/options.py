"""The arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ocsod.schemas.foreground import FOREGROUND_HELP, parse_foreground

if TYPE_CHECKING:
    from ocsod.core.workspace import Workspace
    from ocsod.schemas.config import BuildConfig


def _foreground(setting: str) -> str:
    try:
        return parse_foreground(setting)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


ForegroundOption = Annotated[
    str | None, typer.Option(metavar="RULE", parser=_foreground, help=FOREGROUND_HELP)
]
ConfigArgument = Annotated[
    Path | None,
    typer.Argument(metavar="CONFIG", help="A TOML file. The default is ./ocsod.toml, if there is one."),
]
WorkspaceOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The build's folder. The default is the config's, or else ./workspace."),
]
ReleaseArgument = Annotated[Path, typer.Argument(metavar="RELEASE", help="A release, or its workspace.")]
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
JsonOption = Annotated[bool, typer.Option("--json", help="Print one flat JSON object.")]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        metavar="N",
        min=1,
        max=1024,
        help="How many images to work on at once. The default is one for each core.",
    ),
]
FormatOption = Annotated[
    Literal["markdown", "latex", "csv", "json"] | None,
    typer.Option("--format", case_sensitive=False, help="Print the whole table in this format."),
]


def given(**flags: object) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}


def model_table(name: str | None, endpoints: list[str]) -> dict[str, Any]:
    return given(name=name) | ({"backend": "endpoint", "endpoints": endpoints} if endpoints else {})


def refuse_two_formats(as_json: bool, form: str | None) -> None:
    if as_json and form:
        raise typer.BadParameter("give either --json or --format")


def workspace_at(folder: Path | None) -> "Workspace":
    from ocsod.core.workspace import Workspace

    return Workspace(folder.resolve() if folder else config_for(None, None).workspace)


def config_for(config: Path | None, workspace: Path | None) -> "BuildConfig":
    """Load the config of a command that works on an existing workspace."""
    from ocsod.core.configuration import find_config, load_config

    return load_config(find_config(config), {"workspace": workspace.resolve()} if workspace else {})
