"""Running a build from the terminal."""

import logging
import os
from pathlib import Path
from typing import Any

from ocsod.cli.printing import print_summary
from ocsod.core.configuration import load_config
from ocsod.core.progress import log
from ocsod.core.workspace import Workspace
from ocsod.schemas.summary import Summary
from ocsod.tasks.preflight import preflight


def run_build(config_file: Path | None, settings: dict[str, Any]) -> Summary:
    """Run the flow and print its summary. `settings` must be plain JSON, as Prefect stores it."""
    config = load_config(config_file, settings)
    # Prefect's log still goes to its UI. The terminal has the progress bars, and an error as one message.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    logging.raiseExceptions = False
    try:
        with preflight(config):  # The flow does so too, but Prefect takes seconds to start.
            from ocsod.flows.build import build
            from ocsod.flows.server import prefect_server

            with prefect_server(config.prefect, lasting=False):
                summary = build(config_file, settings)
    except KeyboardInterrupt:
        log.print("Stopped. Every reply so far is saved, and the same command goes on from here.")
        raise
    print_summary(summary, Workspace(config.workspace))
    return summary
