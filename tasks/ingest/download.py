"""Downloading the official files of a source, and the photos that a build will sample.

A file that is already there is left as it is.
"""

import asyncio
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import aiohttp

from ocsod.core.concurrency import gather
from ocsod.core.files import exclusively, sha256_of
from ocsod.core.images.files import probe_photo
from ocsod.core.progress import Progress
from ocsod.schemas.config.sources import SourceConfig, SourceKind
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.tasks.ingest.listing import ListedPhoto
from ocsod.tasks.ingest.opening import sample_source
from ocsod.tasks.ingest.sources import list_source
from ocsod.tasks.ingest.transfer import fetch, mirrored, open_session

COCO_HOST = "http://images.cocodataset.org"
CONNECTIONS = 16
_MAX_FIRST_FAILURES = 100
"""The download stops if this many photos fail before any has arrived."""
_SCRATCH = ".download"
_COCO_PHOTO = re.compile(r"(?:train|val|test)2017/\d{12}\.jpg")


class Archive(NamedTuple):
    url: str
    contents: tuple[str, ...]
    """The files or folders to take from it, as they are to lie under the source's root."""
    sha256: str | None = None
    """The checksum, if the authors publish one."""

    @property
    def name(self) -> str:
        return PurePosixPath(self.url).name


ARCHIVES: dict[SourceKind, tuple[Archive, ...]] = {
    "duts": tuple(
        Archive(
            f"http://saliencydetection.net/duts/download/{half}.zip",
            (f"{half}/{half}-Image", f"{half}/{half}-Mask"),
        )
        for half in ("DUTS-TR", "DUTS-TE")
    ),
    "lvis": tuple(
        Archive(f"https://dl.fbaipublicfiles.com/LVIS/{name}.zip", (name,))
        for name in ("lvis_v1_train.json", "lvis_v1_val.json")
    ),
    "paco": (
        Archive(
            "https://dl.fbaipublicfiles.com/paco/annotations/paco_lvis_v1.zip",
            tuple(f"paco_lvis_v1_{split}.json" for split in ("train", "val", "test")),
            "02ac4edb22c251e07853e6231d69aec3fad0a180f03de2f8c880650322debc80",
        ),
    ),
    "coco": (
        Archive(
            f"{COCO_HOST}/annotations/annotations_trainval2017.zip",
            ("annotations/instances_train2017.json", "annotations/instances_val2017.json"),
        ),
    ),
}


def downloadable_kind(name: str) -> SourceKind:
    if name.lower() == "egoobjects":
        raise OcsodError(
            "The download links of EgoObjects expire. Get the images and the three JSON files from "
            "https://ai.meta.com/datasets/egoobjects-downloads, and unpack them in one folder."
        )
    for kind in ARCHIVES:
        if kind == name.lower():
            return kind
    raise OcsodError(f"'{name}' cannot be downloaded. Choose from: {', '.join(ARCHIVES)}.")


@dataclass(frozen=True)
class Downloaded:
    photos: int
    """The number of photos that the build will sample."""
    faults: list[str]
    """One message for each photo that could not be downloaded."""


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
            sampled = sample_source(list_source(self.source), seed, limit)
            missing = [photo for photo in sampled if photo.find_file() is None]
            return Downloaded(len(sampled), await self._get_photos(session, missing))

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
        _unpack(archive, path, self.root)

    async def _get_photos(self, session: aiohttp.ClientSession, photos: list[ListedPhoto]) -> list[str]:
        faults: list[str] = []
        done = 0

        async def work(queue: Iterator[ListedPhoto]) -> None:
            nonlocal done
            for photo in queue:
                try:
                    await self._get_photo(session, photo)
                except ItemError as error:
                    faults.append(f"{photo.id}: {error}")
                done += 1
                if done == len(faults) == _MAX_FIRST_FAILURES:
                    raise OcsodError(
                        f"None of the first {done} photos could be downloaded. The last was {faults[-1]}"
                    )
                self.progress(f"Getting photos for {self.source.name}", done, len(photos))

        queue = iter(photos)
        await gather(work(queue) for _ in range(CONNECTIONS))
        return sorted(faults)

    async def _get_photo(self, session: aiohttp.ClientSession, photo: ListedPhoto) -> None:
        # Only the name is taken from the annotation file. It chooses neither the host nor the folder.
        name = next(filter(_COCO_PHOTO.fullmatch, photo.file_names), None)
        if name is None:
            raise ItemError(
                "no_address", f"{photo.file_names[0]} is missing, and is not a photo of COCO 2017."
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


def _unpack(archive: Archive, path: Path, root: Path) -> None:
    """Check the file at `path`, and move its contents under `root`, each whole or not at all.

    The file is deleted if it is damaged, or once it is unpacked.
    """
    scratch = path.with_suffix(".unpacked")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        _check_sum(archive, path)
        _extract(archive, path, scratch)
        for content in archive.contents:
            target = root / content
            if (found := next(scratch.rglob(target.name), None)) is None:
                raise OcsodError(
                    f"{archive.name} holds no {target.name}. It is kept at {path}, to unpack by hand."
                )
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                found.rename(target)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        path.unlink()
        raise OcsodError(
            f"{archive.name} arrived damaged, and was deleted: {error}. Run the command again."
        ) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    path.unlink()


def _check_sum(archive: Archive, path: Path) -> None:
    if archive.sha256 and (found := sha256_of(path)) != archive.sha256:
        raise zipfile.BadZipFile(f"its SHA-256 is {found}, but its authors publish {archive.sha256}")


def _extract(archive: Archive, path: Path, folder: Path) -> None:
    """`zipfile` checks each member's CRC, and writes no member outside the folder."""
    names = {PurePosixPath(content).name for content in archive.contents}
    with zipfile.ZipFile(path) as file:
        members = [
            member
            for member in file.infolist()
            if names & set(PurePosixPath(member.filename).parts)
            and not member.filename.startswith("__MACOSX")
        ]
        size = sum(member.file_size for member in members)
        if size > shutil.disk_usage(path.parent).free:
            raise OcsodError(f"{path} unpacks to {size / 1e6:,.0f} MB, and its disk has less free space.")
        file.extractall(folder, members)
