"""`ocsod report`."""

from typing import Annotated

import typer

from ocsod.cli.commands.options import WorkspaceOption, workspace_at


def report(
    workspace: WorkspaceOption = None,
    show: Annotated[bool, typer.Option("--open", help="Open it in the browser.")] = False,
) -> None:
    """Write the release's HTML report again, and print where it is."""
    from ocsod.tasks.ledger import open_ledger
    from ocsod.tasks.report.page import write_report

    folder = workspace_at(workspace)
    with open_ledger(folder) as ledger:
        write_report(ledger, folder.report)
    print(folder.report)
    if show:
        typer.launch(folder.report.as_uri())
