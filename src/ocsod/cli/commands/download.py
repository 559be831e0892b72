"""The command `ocsod download`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from ocsod.schemas.errors import OcsodError

_FAULTS_SHOWN = 10


def download(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The dataset: duts, lvis, paco or coco.")],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The folder to fill. The default is the config's path, or data/SOURCE."
        ),
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", help="Get only the photos that `ocsod build --limit N` takes.")
    ] = None,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The config that gives the paths, quotas and seed. The default is ./ocsod.toml.",
        ),
    ] = None,
    mirror: Annotated[
        str | None,
        typer.Option(
            metavar="URL", envvar="OCSOD_MIRROR", help="A server that has each file at URL/HOST/PATH."
        ),
    ] = None,
) -> None:
    """Get what a build needs of a public source. Run it again to resume."""
    from ocsod.core.configuration import find_config, load_config
    from ocsod.core.progress import log, terminal_progress
    from ocsod.schemas.config.sources import SourceConfig
    from ocsod.tasks.ingest.download import download_source, downloadable_kind

    kind = downloadable_kind(source)
    build = load_config(find_config(config), {} if limit is None else {"limit": limit})
    configured = [] if out else [table for table in build.sources if table.kind == kind]
    root = out or Path("data", kind)
    faults = []
    with terminal_progress() as progress:
        for table in configured or [SourceConfig(kind=kind, path=root)]:
            named = table.model_copy(update={"name": table.name or kind})
            result = download_source(named, build.seed, build.limit, mirror, progress)
            log.print(f"{table.path}: {result.photos - len(result.faults):,} photos are ready.")
            faults += result.faults
    if faults:
        shown = "".join(f"\n  {fault}" for fault in faults[:_FAULTS_SHOWN])
        raise OcsodError(f"{len(faults):,} photos are missing. Run this again, or build without them.{shown}")
    words = [str(config)] if config else []
    words += [] if configured else ["--source", f"{kind}={root}"]
    words += ["--limit", str(limit)] if limit else []
    log.print(f"Next: {shlex.join(['ocsod', 'build', *words, '--dry-run'])}")
