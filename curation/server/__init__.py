"""The workspace's own Label Studio server."""

import os
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from ocsod.core.files import exclusively, replacing
from ocsod.core.workspace import Workspace
from ocsod.curation.server.install import DATABASE, installed, launch
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Record


class Credentials(Record, frozen=True):
    email: str
    password: str
    token: str


@dataclass(frozen=True)
class OwnServer:
    url: str
    """This machine reaches the server here."""
    credentials: Credentials
    process: subprocess.Popen[bytes]
    log: Path


def review_folder(workspace: Workspace) -> Path:
    return workspace.root / "review"


def unsynced_marker(workspace: Workspace) -> Path:
    """This file exists while the server's files may hold answers that the workspace lacks."""
    return review_folder(workspace) / "unsynced"


def running_server(workspace: Workspace) -> tuple[str, str] | None:
    """Return the address and token of the server that an `ocsod review` runs on this workspace right now."""
    folder = review_folder(workspace)
    try:
        url = (folder / "address").read_text()
        with FileLock(folder / "server.lock", timeout=0):
            return None  # A killed server left the file, and another program may have its port by now.
    except FileNotFoundError:
        return None
    except Timeout:
        return url, _credentials(folder).token


@contextmanager
def own_server(workspace: Workspace, host: str, port: int) -> Iterator[OwnServer]:
    """Run the server until the block ends or this process dies."""
    folder = review_folder(workspace)
    folder.mkdir(parents=True, exist_ok=True)
    folder.chmod(0o700)
    address, data, log = folder / "address", folder / "label-studio", folder / "server.log"
    with ExitStack() as stack:
        busy = f"`ocsod review` already runs on {workspace.root}. Use it, or stop it."
        stack.enter_context(exclusively(folder / "server.lock", busy, wait=1))
        address.unlink(missing_ok=True)
        environment = installed()
        if not (data / DATABASE).exists():
            with replacing(data / DATABASE) as scratch:
                shutil.copyfile(environment / "blank" / DATABASE, scratch)
        credentials = _credentials(folder)
        process = stack.enter_context(launch(environment, data, log, host, str(port)))
        stack.callback(process.terminate)
        assert process.stdin is not None
        assert process.stdout is not None
        process.stdin.write(msgspec.json.encode(credentials) + b"\n")
        process.stdin.flush()
        word, _, rest = process.stdout.readline().decode().strip().partition(" ")
        if word == "refused":
            raise OcsodError(f"Cannot listen on {host}:{port}: {rest}. Choose another --port or --host.")
        if word != "serving":
            raise OcsodError(f"Label Studio did not start. {log} says why.")
        with replacing(address) as scratch:
            scratch.write_text(rest)
        stack.callback(address.unlink, missing_ok=True)
        yield OwnServer(rest, credentials, process, log)


def _credentials(folder: Path) -> Credentials:
    path = folder / "credentials.json"
    if not path.exists():
        made = Credentials("owner@ocsod.localhost", secrets.token_urlsafe(15), secrets.token_hex(20))
        with (
            replacing(path) as scratch,
            os.fdopen(os.open(scratch, os.O_CREAT | os.O_WRONLY, 0o600), "wb") as file,
        ):
            file.write(msgspec.json.encode(made))
    try:
        return msgspec.json.decode(path.read_bytes(), type=Credentials)
    except msgspec.DecodeError as error:
        raise OcsodError(
            f"{path} is damaged: {error}. Delete it, and `ocsod review` makes a new one."
        ) from None
