"""What `ocsod review` does: offer the queue, and keep the workspace in step until it is stopped."""

import signal
import socket
import time
from contextlib import nullcontext, suppress

from ocsod.core.progress import log, silent, terminal_progress
from ocsod.core.workspace import Workspace
from ocsod.curation.decisions import load_reviews
from ocsod.curation.exchange import pull_answers, review_paths, send_queue
from ocsod.curation.server import OwnServer, own_server
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ledger import open_ledger

_PAUSE = 3
"""The fewest seconds between two syncs."""


def hold_review(workspace: Workspace, config: ReviewConfig, host: str, port: int) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with nullcontext() if config.url else own_server(workspace, host, port) as server:
        with terminal_progress() as progress:
            sent = send_queue(workspace, config, progress)
        with suppress(KeyboardInterrupt):
            log.print(f"Sent {sent:,} new pairs.")
            _welcome(workspace, config, server, host, port)
            _keep_in_step(workspace, config, server)
        pull_answers(workspace, config)
    log.print(f"{_progress(workspace)} `ocsod build` puts the decisions in the release.")


def _welcome(
    workspace: Workspace, config: ReviewConfig, server: OwnServer | None, host: str, port: int
) -> None:
    work, invite = review_paths(workspace, config)
    base = server.url if server else config.url
    if host in ("0.0.0.0", "::"):
        base = f"http://{socket.gethostname()}:{port}"
    lines = [f"Review:   {base}{work}"]
    if server:
        lines += [f"Login:    {server.credentials.email}", f"Password: {server.credentials.password}"]
    print(*lines, f"Invite:   {base}{invite}", sep="\n", flush=True)
    log.print("Each reviewer needs an account of their own, from the invite link. Ctrl+C stops.")


def _keep_in_step(workspace: Workspace, config: ReviewConfig, server: OwnServer | None) -> None:
    said = ""
    while True:
        started = time.monotonic()
        try:
            send_queue(workspace, config, silent)
            news = _progress(workspace)
        except OcsodError as error:
            if server and server.process.poll() is not None:
                raise OcsodError(f"Label Studio has stopped. {server.log} says why.") from None
            news = f"warning: {error} Trying again."
        if news != said:
            log.print(said := news)
        # A large queue takes seconds to check, and most of the server's time belongs to the reviewers.
        time.sleep(min(60, max(_PAUSE, 4 * (time.monotonic() - started))))


def _progress(workspace: Workspace) -> str:
    decisions = load_reviews(workspace).decisions
    states = [decision.state for decision in decisions.values()]
    with open_ledger(workspace) as ledger:
        unanswered = sum(waiting.pair.id not in decisions for waiting in ledger.queue())
    counts = ", ".join(f"{states.count(state):,} {state}" for state in ("accepted", "rejected", "disputed"))
    return f"{counts}, {unanswered:,} unanswered."
