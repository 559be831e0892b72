"""What a run's folder says of itself: how it was trained, and so how to ask the model in it."""

from pathlib import Path
from typing import Any

import msgspec

from ocsod.core.files import replacing, stamp
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.hashing import digest

STAMP = "ocsod-agent.json"
TEMPLATES = "prompts"
FORMAT_VERSION = 1


class _Versioned(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT_VERSION


class Stamp(_Versioned, frozen=True, kw_only=True):
    model: str
    """The model that training began from."""
    prompt_set: str
    templates: str
    """The digest of those in the folder."""
    image_side: int
    segmenter: str | None
    """None if the contours were simulated."""
    release: str
    """The release's digest."""
    processes: int
    finetune: dict[str, Any]
    finished: bool = False

    def write(self, folder: Path) -> None:
        with replacing(folder / STAMP) as scratch:
            scratch.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")


def read_stamp(folder: Path) -> Stamp | None:
    if not (path := folder / STAMP).is_file():
        return None
    try:
        if msgspec.json.decode(path.read_bytes(), type=_Versioned).format > FORMAT_VERSION:
            raise OcsodError(f"{folder} was trained by a newer ocsod. Upgrade ocsod.")
        return msgspec.json.decode(path.read_bytes(), type=Stamp)
    except msgspec.DecodeError as error:
        raise OcsodError(f"{path} is damaged: {error}. Copy it again.") from None


def trained_settings(name: str) -> dict[str, Any]:
    """The settings that the model `name` was trained with, if it is the folder of a run."""
    if not (info := read_stamp(Path(name))):
        return {}
    if not info.finished:
        raise OcsodError(f"{name} is not fully trained. Run its `ocsod train agent` command again to go on.")
    return {"prompt_set": info.prompt_set, "image_side": info.image_side}


def trained_prompts(name: str) -> Path | None:
    """The templates that the model `name` was trained on, if it is the folder of a run."""
    folder = Path(name, TEMPLATES)
    return folder if read_stamp(Path(name)) and folder.is_dir() else None


def weights_in(name: str) -> str:
    """Return a digest that changes with any file of the folder `name`. It is empty for a Hub name."""
    if not Path(name, "config.json").is_file():
        return ""
    return digest([stamp(path) for path in sorted(Path(name).resolve().glob("[!.]*")) if path.is_file()])
