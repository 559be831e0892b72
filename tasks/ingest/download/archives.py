"""The archives that each source's authors publish, and unpacking them."""

import hashlib
import shutil
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ocsod.schemas.config.sources import SourceKind
from ocsod.schemas.errors import OcsodError

COCO_HOST = "http://images.cocodataset.org"


class Archive(NamedTuple):
    url: str
    contents: tuple[str, ...]
    """The files or folders to take from it, as they are to lie under the source's root."""
    sha256: str | None = None
    """If its authors publish one."""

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
            "EgoObjects has no lasting links. Get the images and the three JSON files from "
            "https://ai.meta.com/datasets/egoobjects-downloads, and unpack them in one folder."
        )
    for kind in ARCHIVES:
        if kind == name.lower():
            return kind
    raise OcsodError(f"'{name}' cannot be downloaded. Choose from: {', '.join(ARCHIVES)}.")


def unpack(archive: Archive, path: Path, root: Path) -> None:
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
            f"{archive.name} came damaged, and was deleted: {error}. Run the command again."
        ) from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    path.unlink()


def _check_sum(archive: Archive, path: Path) -> None:
    if archive.sha256:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
        if found != archive.sha256:
            raise zipfile.BadZipFile(f"its SHA-256 is {found}, but its authors publish {archive.sha256}")


def _extract(archive: Archive, path: Path, folder: Path) -> None:
    """`zipfile` checks each member's CRC, and lets no member out of the folder."""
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
            raise OcsodError(f"{path} unpacks to {size / 1e6:,.0f} MB, which its disk has no room for.")
        file.extractall(folder, members)
