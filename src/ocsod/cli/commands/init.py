"""`ocsod init`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from ocsod.schemas.errors import OcsodError


def init(
    prompts: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Copy the prompt templates here instead, to edit them.")
    ] = None,
) -> None:
    """Write a commented ocsod.toml."""
    from ocsod.cli.starter import starter_config
    from ocsod.core.configuration import DEFAULT_CONFIG
    from ocsod.prompts import BUILT_IN

    target = prompts or DEFAULT_CONFIG
    if target.exists():
        raise OcsodError(f"{target} is already there, and was left as it is. Move it away first.")
    if prompts:
        shutil.copytree(BUILT_IN / "full", prompts, copy_function=shutil.copyfile)
        print(f"Wrote the templates to {prompts}. Set `prompts` under [annotation] to that folder.")
    else:
        target.write_text(starter_config(), encoding="utf-8")
        print(f"Wrote {target}. Name your sources and servers in it, then run `ocsod build --dry-run`.")
