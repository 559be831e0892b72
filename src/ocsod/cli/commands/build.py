"""`ocsod build`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ocsod.cli.commands.options import ConfigArgument, WorkspaceOption
from ocsod.schemas.errors import OcsodError

LEFT_ALONE = 3
"""The exit status of a build that would have dropped curated rows."""


class Until(StrEnum):
    GENERATE = "generate"


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


def build(
    config: ConfigArgument = None,
    source: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND=PATH",
            help="duts, lvis, paco, egoobjects, coco, masks or boxes. Repeatable. Replaces the config's.",
        ),
    ] = None,
    endpoint: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="An OpenAI-style base URL ending in /v1. Repeat it for replicas."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The writer and verifier. With no endpoint, it runs in this process."
        ),
    ] = None,
    workspace: WorkspaceOption = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help="The most photos from each source.")] = None,
    include_unreviewed: Annotated[
        bool, _flag("--include-unreviewed", "Release pairs that await review.")
    ] = False,
    dry_run: Annotated[bool, _flag("--dry-run", "Show the filter's funnel and the expected cost.")] = False,
    until: Annotated[Until | None, typer.Option(help="Stop before the verifier is needed.")] = None,
    retry_failed: Annotated[bool, _flag("--retry-failed", "Ask again where replies were unusable.")] = False,
    pseudo_labels_only: Annotated[bool, _flag("--pseudo-labels-only", "Only make masks from boxes.")] = False,
    drop_curated: Annotated[bool, _flag("--drop-curated", "Publish even if curated rows are lost.")] = False,
) -> None:
    """Build a release. Run it again to resume, to take up an edit, or to publish after review."""
    from ocsod.core.configuration import find_config, load_config

    path = find_config(config)
    flags = {
        "sources": [_source(each) for each in source or ()] or None,
        "workspace": workspace and str(workspace.resolve()),
        "limit": limit,
        "until": until and until.value,
        "include_unreviewed": include_unreviewed or None,
        "retry_failed": retry_failed or None,
        "pseudo_labels_only": pseudo_labels_only or None,
        "drop_curated": drop_curated or None,
    }
    settings: dict[str, Any] = {name: value for name, value in flags.items() if value is not None}
    loaded = load_config(path, settings)
    for name, role in (("writer", loaded.writer), ("verifier", loaded.verifier)):
        settings[name] = {"name": model} if model is not None else {}
        if endpoint:
            settings[name] |= {"backend": "endpoint", "endpoints": endpoint}
        elif model and role.backend == "endpoint" and not role.endpoints:
            settings[name] |= {"backend": "embedded"}

    if dry_run:
        from ocsod.cli.dryrun import print_dry_run

        print_dry_run(load_config(path, settings))
        return

    from ocsod.cli.building import run_build

    if run_build(path, settings).withheld and loaded.until is None:
        raise typer.Exit(LEFT_ALONE)


def _source(flag: str) -> dict[str, str]:
    kind, _, path = flag.partition("=")
    if not path:
        raise OcsodError(f"--source takes KIND=PATH, such as duts=data/DUTS, not '{flag}'.")
    return {"kind": kind, "path": str(Path(path).expanduser().resolve())}
