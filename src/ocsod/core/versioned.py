"""JSON records that carry the version of their format in the key `format`."""

from pathlib import Path
from typing import TypeVar

import msgspec

from ocsod.core.files import replacing
from ocsod.schemas.errors import OcsodError

T = TypeVar("T")


class _Version(msgspec.Struct):
    format: int = 1


def decode_versioned(content: bytes | str, kind: type[T], newest: int, path: Path) -> T:
    """`newest` is the highest version that this code reads. `path` names the file in an error."""
    try:
        if msgspec.json.decode(content, type=_Version).format > newest:
            raise OcsodError(f"{path} was written by a newer ocsod. Upgrade ocsod.")
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise OcsodError(f"{path} is damaged, or is another kind of file: {error}.") from None


def write_json(path: Path, record: object) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
