"""Making a source ready to build from. What is already there is left as it is."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from ocsod.core.concurrency import gather
from ocsod.core.files import exclusively
from ocsod.core.images.files import probe_photo
from ocsod.core.progress import Progress
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.tasks.ingest.catalogue import locate
from ocsod.tasks.ingest.download.archives import ARCHIVES, COCO_HOST, Archive, unpack
from ocsod.tasks.ingest.download.transfer import fetch, mirrored, open_session
from ocsod.tasks.ingest.listing import Entry
from ocsod.tasks.ingest.sampling import drawn_entries

CONNECTIONS = 16
_HOPELESS = 100
_SCRATCH = ".download"
_COCO_PHOTO = re.compile(r"(?:train|val|test)2017/\d{12}\.jpg")


@dataclass(frozen=True)
class Downloaded:
    photos: int
    """How many the build will draw."""
    faults: list[str]
    """A line on each of those that could not be had."""


def download_source(
    source: SourceConfig, seed: int, limit: int | None, mirror: str | None, progress: Progress
) -> Downloaded:
    """`source.path` is the root, or one of the files or folders that the official download has."""
    mirrored(COCO_HOST, mirror)
    root, archives = _missing_archives(source)
    with exclusively(
        root / _SCRATCH / "lock", f"Another download is running in {root}. Wait for it, or stop it."
    ):
        return asyncio.run(_Download(source, root, mirror, progress).run(archives, seed, limit))


def _missing_archives(source: SourceConfig) -> tuple[Path, list[Archive]]:
    path, archives = source.path, ARCHIVES[source.kind]
    is_file = path.suffix.lower() == ".json"
    for archive in archives:
        for content in map(Path, archive.contents):
            named = content if is_file else content.parent
            if named.name and path.match(str(named)):
                root = path.parents[len(named.parts) - 1]
                return root, [] if path.is_file() or _unpacked(archive, root) else [archive]
    if not is_file:
        return path, [archive for archive in archives if not _unpacked(archive, path)]
    if not path.is_file():
        names = ", ".join(content for archive in archives for content in archive.contents)
        raise OcsodError(f"{path} does not exist, and is none of the files to download: {names}.")
    return path.parent, []


def _unpacked(archive: Archive, root: Path) -> bool:
    """Annotations are often moved to `annotations/`."""
    return all((root / name).exists() or (root / "annotations" / name).exists() for name in archive.contents)


@dataclass(frozen=True)
class _Download:
    source: SourceConfig
    root: Path
    mirror: str | None
    progress: Progress

    async def run(self, archives: list[Archive], seed: int, limit: int | None) -> Downloaded:
        async with open_session() as session:
            for archive in archives:
                await self._get_archive(session, archive)
            if self.source.photos:
                self.source.photos.mkdir(parents=True, exist_ok=True)
            drawn = drawn_entries(locate(self.source)(), seed, limit)
            missing = [entry for entry in drawn if entry.path() is None]
            return Downloaded(len(drawn), await self._get_photos(session, missing))

    async def _get_archive(self, session: aiohttp.ClientSession, archive: Archive) -> None:
        def report(held: int, total: int) -> None:
            self.progress(f"Getting {archive.name} (MB)", -(-held // 10**6), -(-total // 10**6))

        path = self.root / _SCRATCH / archive.name
        try:
            await fetch(session, mirrored(archive.url, self.mirror), path, report)
        except ItemError as error:
            raise OcsodError(
                f"{error} Get {archive.name} another way, and unpack it in {self.root}."
            ) from None
        unpack(archive, path, self.root)

    async def _get_photos(self, session: aiohttp.ClientSession, entries: list[Entry]) -> list[str]:
        faults: list[str] = []
        done = 0

        async def work(queue: Iterator[Entry]) -> None:
            nonlocal done
            for entry in queue:
                try:
                    await self._get_photo(session, entry)
                except ItemError as error:
                    faults.append(f"{entry.id}: {error}")
                done += 1
                if done == len(faults) == _HOPELESS:
                    raise OcsodError(
                        f"None of the first {done} photos could be had. The last was {faults[-1]}"
                    )
                self.progress(f"Getting photos for {self.source.name}", done, len(entries))

        queue = iter(entries)
        await gather(work(queue) for _ in range(CONNECTIONS))
        return sorted(faults)

    async def _get_photo(self, session: aiohttp.ClientSession, entry: Entry) -> None:
        # Only the name is taken from the annotation file. It chooses neither the host nor the folder.
        name = next(filter(_COCO_PHOTO.fullmatch, entry.file_names), None)
        if name is None:
            raise ItemError(
                "no_address", f"{entry.file_names[0]} is missing, and is not a photo of COCO 2017."
            )
        path = (self.source.photos or self.root) / name
        partial = path.with_name(f".{path.name}.partial")
        url = mirrored(f"{COCO_HOST}/{name}", self.mirror)
        try:
            await fetch(session, url, partial)
            await asyncio.to_thread(_check_photo, partial, url)
        except ItemError:
            partial.unlink()
            raise
        partial.replace(path)


def _check_photo(path: Path, url: str) -> None:
    try:
        probe_photo(path)
    except ItemError as error:
        raise ItemError(error.reason, f"{url} sent a damaged photo.") from None
