"""The commands that start a build: `ocsod demo`, `init`, `preview`, `build` and `serve`."""

import shlex
import shutil
import sysconfig
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ocsod.cli.commands.options import ConfigArgument, ForegroundOption, WorkspaceOption
from ocsod.schemas.errors import OcsodError

EXIT_NOT_PUBLISHED = 3
"""The exit status of a build that did not change the release, because rows would have been lost."""


def _flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help)


_SourceOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KIND=PATH",
        help="A source, such as duts=data/DUTS or coco=instances.json. Repeat it for more. It replaces the "
        "config's sources.",
    ),
]
_EndpointOption = Annotated[
    list[str] | None,
    typer.Option(metavar="URL", help="An OpenAI-style base URL ending in /v1. Repeat it for replicas."),
]
_ModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The writer and the verifier. With no endpoint, it runs in this process."
    ),
]
_LimitOption = Annotated[
    int | None, typer.Option(metavar="N", help="The build takes at most N photos from each source.")
]
_RetryOption = Annotated[bool, _flag("--retry-failed", "Ask again where replies were unusable.")]
_UntilOption = Annotated[
    Literal["generate"] | None, typer.Option(metavar="generate", help="Stop before the verifier is needed.")
]


def build(
    config: ConfigArgument = None,
    source: _SourceOption = None,
    foreground: ForegroundOption = None,
    endpoint: _EndpointOption = None,
    model: _ModelOption = None,
    workspace: WorkspaceOption = None,
    limit: _LimitOption = None,
    max_tokens: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Pay for at most N tokens, and publish the finished photos."),
    ] = None,
    include_unreviewed: Annotated[
        bool, _flag("--include-unreviewed", "Release pairs that await review.")
    ] = False,
    dry_run: Annotated[bool, _flag("--dry-run", "Show the filter's funnel and the expected cost.")] = False,
    until: _UntilOption = None,
    retry_failed: _RetryOption = False,
    pseudo_labels_only: Annotated[bool, _flag("--pseudo-labels-only", "Only make masks from boxes.")] = False,
    replace: Annotated[bool, _flag("--replace", "Publish even if the release would lose rows.")] = False,
    drop_curated: Annotated[bool, _flag("--drop-curated", "As --replace, if curated rows are lost.")] = False,
    move_splits: Annotated[
        bool, _flag("--move-splits", "Move photos to the splits that their sources now state.")
    ] = False,
) -> None:
    """Build a release. Run it again to resume, to apply an edit, or to publish after review."""
    from ocsod.core.configuration import find_config, flag_settings, load_config, overrides

    path = find_config(config)
    flags = flag_settings(
        sources=_sources(source or [], foreground) or None,
        workspace=workspace,
        limit=limit,
        max_tokens=max_tokens,
        until=until,
        include_unreviewed=include_unreviewed,
        retry_failed=retry_failed,
        pseudo_labels_only=pseudo_labels_only,
        replace=replace,
        drop_curated=drop_curated,
        move_splits=move_splits,
    )
    settings = overrides(path, flags, endpoint, model)
    loaded = load_config(path, settings)
    if dry_run:
        from ocsod.cli.dryrun import print_dry_run

        print_dry_run(loaded)
        return

    from ocsod.cli.summary import print_summary
    from ocsod.core.workspace import Workspace
    from ocsod.launch import run_build

    summary = run_build(path, settings)
    print_summary(summary, Workspace(loaded.workspace))
    if summary.withheld and loaded.until is None:
        raise typer.Exit(EXIT_NOT_PUBLISHED)


def preview(
    config: ConfigArgument = None,
    photos: Annotated[int, typer.Option(metavar="N", min=1, max=100, help="How many photos to show.")] = 10,
    compare: Annotated[
        Path | None, typer.Option(metavar="CONFIG", help="Show this config's prompts and models beside them.")
    ] = None,
    source: _SourceOption = None,
    foreground: ForegroundOption = None,
    endpoint: _EndpointOption = None,
    model: _ModelOption = None,
    workspace: WorkspaceOption = None,
    limit: _LimitOption = None,
    until: _UntilOption = None,
    retry_failed: _RetryOption = False,
    show: Annotated[bool, _flag("--open", "Open the page in the browser.")] = False,
) -> None:
    """Try the models on a few photos. This also says what the whole build would cost."""
    from ocsod.cli.dryrun import print_cost
    from ocsod.cli.printing import print_table, say
    from ocsod.core.configuration import find_config, flag_settings, load_config, overrides
    from ocsod.core.progress import terminal_progress
    from ocsod.core.workspace import Workspace
    from ocsod.tasks.preview import run

    path = find_config(config)
    flags = flag_settings(
        sources=_sources(source or [], foreground) or None,
        workspace=workspace,
        limit=limit,
        until=until,
        retry_failed=retry_failed,
    )
    loaded = load_config(path, overrides(path, flags, endpoint, model))
    configs = {(name := str(config or (path.name if path else "the defaults"))): loaded}
    if compare:
        other = run.compared_with(loaded, compare.resolve())
        configs[str(compare) if str(compare) != name else f"{compare}, with no flags"] = other
    with terminal_progress() as progress:
        result = run.preview(configs, photos, progress)

    page = Workspace(loaded.workspace).preview.as_uri()
    for column in result.columns:
        if compare:
            say(column.name, "bold")
        print_table(column.outcomes)
        say(column.cost_sentence)
    say(f"Look at them:  {page}", "bold")
    for column in result.columns:
        title = f"The whole build of about {result.photos:,} photos"
        print_cost(f"{title}, with {column.name}" if compare else title, column.whole_build)
    if show:
        typer.launch(page)


def _sources(flags: list[str], foreground: str | None) -> list[dict[str, str]]:
    from ocsod.schemas.config.sources import MASK_FILE_KINDS

    sources = list(map(_source, flags))
    if foreground:
        if not (with_masks := [source for source in sources if source["kind"] in MASK_FILE_KINDS]):
            raise OcsodError(
                "--foreground goes with --source masks=PATH or duts=PATH. For a source in the config, set "
                "`foreground` in its [[sources]] table."
            )
        for source in with_masks:
            source["foreground"] = foreground
    return sources


def _source(flag: str) -> dict[str, str]:
    kind, _, path = flag.partition("=")
    if not path:
        raise OcsodError(f"--source takes KIND=PATH, such as duts=data/DUTS, not '{flag}'.")
    return {"kind": kind, "path": path}


def demo(
    workspace: Annotated[
        Path, typer.Option(metavar="DIR", help="A new or empty folder, or that of an earlier demo.")
    ] = Path("ocsod-demo"),
) -> None:
    """Build a small release from five real photos. A small model runs on this machine."""
    from ocsod.cli.demo import run_demo

    run_demo(workspace.expanduser())


def init(
    prompts: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Copy the prompt templates here instead, to edit them.")
    ] = None,
) -> None:
    """Write a commented ocsod.toml."""
    from ocsod.core.configuration import DEFAULT_CONFIG, starter_config
    from ocsod.prompts import BUILT_IN

    target = prompts or DEFAULT_CONFIG
    if target.exists():
        raise OcsodError(f"{target} is already there, and was left as it is. Move it away first.")
    if prompts:
        shutil.copytree(BUILT_IN / "full", prompts, copy_function=shutil.copyfile)
        print(f"Wrote the templates to {prompts}. Set `prompts` under [annotation] to that folder.")
    else:
        target.write_text(starter_config(), encoding="utf-8")
        print(f"Wrote {target}. Name your sources and servers in it, then run `ocsod preview`.")


def serve(config: ConfigArgument = None) -> None:
    """Serve the Prefect deployments. They build, sync reviews, train saliency and evaluate the agent."""
    from ocsod.core.configuration import DEFAULT_CONFIG, load_config
    from ocsod.tasks.intake import check_sources

    path = (config or DEFAULT_CONFIG).resolve()
    loaded = load_config(path, {})
    if loaded.sources:  # Training and evaluation need no source.
        check_sources(loaded)

    from ocsod.flows.server import serve_deployments

    serve_deployments(path, loaded, _announce)


def _announce(url: str, name: str) -> None:
    from ocsod.cli.printing import say

    # Installed as a tool, ocsod puts only its own command on the PATH.
    ours = str(Path(sysconfig.get_path("scripts"), "prefect"))
    prefect = "prefect" if shutil.which("prefect") == ours else shlex.quote(ours)
    say(f"Prefect is at {url.removesuffix('/api')}. In another terminal, start a build with:")
    say()
    variables = f"PREFECT_API_URL={shlex.quote(url)} DO_NOT_TRACK=1"
    say(f"  {variables} {prefect} deployment run build-ocsodbench/{name}")
    say()
    say("Add --watch to wait, or -p limit=100 to override the config. Ctrl+C stops the server.")
