"""`ocsod review`, which sends the queue to Label Studio and then syncs until it is stopped."""

import signal
import socket
import time
from collections import Counter
from contextlib import nullcontext, suppress

from ocsod.core.progress import log, silent, terminal_progress
from ocsod.core.workspace import Workspace
from ocsod.curation.agenda import read_agenda
from ocsod.curation.exchange import pull_answers, review_paths, send_queue
from ocsod.curation.rebuild import build_command
from ocsod.curation.server import OwnServer, own_server, unsynced_marker
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.errors import OcsodError
from ocsod.tasks.ledger import open_ledger

_PAUSE = 3
"""Two syncs are at least this many seconds apart."""


def run_review(workspace: Workspace, config: ReviewConfig, host: str, port: int) -> None:
    signal.signal(signal.SIGINT, _interrupt_once)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with nullcontext() if config.url else own_server(workspace, host, port) as server:
        if server:
            unsynced_marker(workspace).touch()
        with suppress(KeyboardInterrupt):
            with terminal_progress() as progress:
                sent = send_queue(workspace, config, progress)
            log.print(f"Sent {sent:,} new screens.")
            _print_links(workspace, config, server, host, port)
            _sync_until_stopped(workspace, config, server)
        log.print("Fetching the last answers.")
        pull_answers(workspace, config)
        if server:
            unsynced_marker(workspace).unlink(missing_ok=True)
    log.print(_counts(workspace))
    if command := build_command(workspace):
        log.print("This command puts the decisions in the release:")
        print(f"Build:    {command}")
    else:
        log.print("To put the decisions in the release, run the command of your last build again.")


def _interrupt_once(*_: object) -> None:
    """People often press Ctrl+C twice, and the second press must not stop the last sync."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    raise KeyboardInterrupt


def _print_links(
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
    start = "" if server else " They start with the button Label All Tasks."
    log.print(f"Each reviewer needs an account of their own, from the invite link.{start} Ctrl+C stops.")


def _sync_until_stopped(workspace: Workspace, config: ReviewConfig, server: OwnServer | None) -> None:
    last_message = ""
    while True:
        started = time.monotonic()
        try:
            send_queue(workspace, config, silent)
            message = _counts(workspace)
        except OcsodError as error:
            if server and server.process.poll() is not None:
                raise OcsodError(f"Label Studio has stopped. {server.log} says why.") from None
            message = f"warning: {error} Trying again."
        if message != last_message:
            log.print(last_message := message)
        # A large queue takes seconds to check, and the server must stay free for the reviewers.
        time.sleep(min(60, max(_PAUSE, 4 * (time.monotonic() - started))))


def _counts(workspace: Workspace) -> str:
    with open_ledger(workspace) as ledger:
        agenda = read_agenda(workspace, ledger)
    photos = agenda.reviews.photos.values()
    texts = Counter(text.state for photo in photos for text in photo.texts.values())
    masks = Counter(mask.state for photo in photos for mask in photo.masks.values())
    return (
        f"Texts: {texts['accepted']:,} accepted, {texts['rejected']:,} rejected, "
        f"{texts['disputed']:,} disputed. "
        f"Masks: {masks['rejected']:,} rejected, {masks['disputed']:,} disputed. "
        f"Photos removed: {len(agenda.reviews.removed_photos):,}. Screens left: {agenda.due_screens:,}."
    )
