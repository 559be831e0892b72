"""Downloading one file over HTTP, and resuming where the last try stopped."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp

from ocsod.schemas.errors import ItemError, OcsodError

RETRY_WAITS = 0.5, 1, 2, 4
"""The seconds to wait before each retry. A try that gains any bytes starts the list again."""


def open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # A range counts the bytes as they are sent, so nothing may be compressed on the way.
        headers={"Accept-Encoding": "identity"},
        timeout=aiohttp.ClientTimeout(sock_connect=20, sock_read=60),
        trust_env=True,
    )


def mirrored(url: str, mirror: str | None) -> str:
    """A mirror keeps `scheme://host/path` at `MIRROR/host/path`."""
    if not mirror:
        return url
    parts = urlsplit(mirror)
    if parts.scheme not in ("http", "https") or not parts.netloc or "@" in parts.netloc or parts.query:
        raise OcsodError("A mirror is an http:// or https:// URL, with no password or query.")
    return f"{mirror.rstrip('/')}/{url.partition('://')[2]}"


async def fetch(
    session: aiohttp.ClientSession, url: str, path: Path, report: Callable[[int, int], None] | None = None
) -> None:
    """Complete the file at `path`.

    Raise `ItemError` if the server refuses it, and `OcsodError` if the server is down.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    failures, most = 0, path.stat().st_size
    while True:
        try:
            return await _continue(session, url, path, report)
        except (aiohttp.ClientError, TimeoutError) as error:
            if (size := path.stat().st_size) > most:
                failures, most = 0, size
            if failures == len(RETRY_WAITS):
                raise OcsodError(
                    f"Cannot get {url}: {str(error) or 'timed out'}. "
                    "What has arrived is kept; run the command again to resume."
                ) from None
            await asyncio.sleep(RETRY_WAITS[failures])
            failures += 1


async def _continue(
    session: aiohttp.ClientSession, url: str, path: Path, report: Callable[[int, int], None] | None
) -> None:
    held = path.stat().st_size
    async with session.get(url, headers={"Range": f"bytes={held}-"} if held else {}) as response:
        if held and response.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # All of it is here already. The caller checks it.
        if 400 <= response.status < 500 and response.status not in (408, 429):
            raise ItemError("refused", f"{url} answered {response.status} {response.reason}.")
        response.raise_for_status()
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            held = 0
        total = held + (response.content_length or 0)
        with path.open("ab" if held else "wb") as file:
            async for chunk in response.content.iter_any():
                held += file.write(chunk)
                if report:
                    report(held, max(held, total))
