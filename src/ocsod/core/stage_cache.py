"""Skipping a stage whose inputs have not changed since the last build."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec

from ocsod.core.files import stamp, write_records
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.hashing import digest

T = TypeVar("T")

_IGNORED_SETTINGS: dict[str, Any] = {
    "dataset": True,
    "review": True,
    "ray": True,
    "include_unreviewed": True,
    "max_tokens": True,
    "replace": True,
    "drop_curated": True,
    "writer": {"endpoints"},
    "verifier": {"endpoints"},
}
"""These often change between rebuilds, and affect no cached stage. Any other setting runs a stage again."""
_CODE = ".py", ".jinja", ".toml", ".css", ".html"


class StageCache(Generic[T]):
    """A stage's last result. It holds until the code, the config, `inputs` or `outputs` change."""

    def __init__(
        self, stage: str, kind: type[T], config: BuildConfig, inputs: object, outputs: Sequence[Path]
    ) -> None:
        self._path = Workspace(config.workspace).build / f"{stage}.receipt"
        self._decoder = msgspec.json.Decoder(tuple[str, kind])  # type: ignore[valid-type]
        self._inputs = digest(
            code_digest(), config.model_dump(mode="json", exclude=_IGNORED_SETTINGS), inputs
        )
        self._outputs = outputs

    def result(self) -> T | None:
        with suppress(OSError, msgspec.DecodeError):
            key, result = self._decoder.decode(self._path.read_bytes())
            if key == self._key():
                return result
        return None

    def write(self, result: T) -> None:
        """Cache the result. Call this only if nothing failed for a passing cause."""
        write_records(self._path, [(self._key(), result)])

    def _key(self) -> str:
        return digest(self._inputs, [stamp(path) for path in self._outputs])


@cache
def code_digest() -> str:
    # In a checkout, some of the packages are links, which `rglob` alone would not follow.
    files = (path for entry in Path(__file__).parents[1].iterdir() for path in (entry, *entry.rglob("*")))
    return digest([path.read_bytes() for path in sorted(files) if path.suffix in _CODE])
