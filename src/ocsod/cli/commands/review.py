"""`ocsod review`."""

from typing import Annotated

import typer

from ocsod.cli.commands.options import ConfigArgument, WorkspaceOption, config_for


def review(
    config: ConfigArgument = None,
    workspace: WorkspaceOption = None,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on; 0.0.0.0 lets your network in.")
    ] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="The config's, or else 8080.")] = None,
) -> None:
    """Review the waiting pairs in Label Studio. Answers come back until you press Ctrl+C."""
    from ocsod.core.configuration import find_config
    from ocsod.core.workspace import Workspace
    from ocsod.curation.session import run_review
    from ocsod.schemas.config.review import ReviewConfig
    from ocsod.schemas.errors import OcsodError
    from ocsod.tasks.ledger import open_ledger

    settings = config_for(config, workspace)
    folder = Workspace(settings.workspace)
    with open_ledger(folder) as ledger:
        chosen = (
            settings.review
            if find_config(config)
            else ReviewConfig.model_validate(ledger.note("review_config", dict))
        )
    if chosen.url and (host or port):
        raise OcsodError(f"--host and --port are for ocsod's own server, but review.url names {chosen.url}.")
    run_review(folder, chosen, host or "127.0.0.1", port or chosen.port)
