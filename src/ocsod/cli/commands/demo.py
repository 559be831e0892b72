"""`ocsod demo`."""

from pathlib import Path
from typing import Annotated

import typer


def demo(
    workspace: Annotated[
        Path, typer.Option(metavar="DIR", help="A new or empty folder, or that of an earlier demo.")
    ] = Path("ocsod-demo"),
) -> None:
    """Build a small release from five real photos, with a small model on this machine."""
    from ocsod.cli.demo.tour import run_demo

    run_demo(workspace.expanduser())
