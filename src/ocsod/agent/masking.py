"""SAM 2 behind a store of its masks. It is loaded for the first box that it has not seen."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec

from ocsod.agent.weights import weights_in
from ocsod.core.environment import require_extra
from ocsod.core.files import open_database
from ocsod.core.progress import log
from ocsod.schemas.geometry import Box, Mask
from ocsod.schemas.hashing import digest
from ocsod.vlm.background import in_background
from ocsod.vlm.roles import find_checkpoint

if TYPE_CHECKING:
    from ocsod.segment.sam2.segmenter import Segmenter

T = TypeVar("T")

VERSION = 1
THREADS = 8
"""Enough to fill the GPU's next batch while it encodes one."""
_TABLES = (
    "CREATE TABLE IF NOT EXISTS masks (segmenter TEXT, key TEXT, mask BLOB, PRIMARY KEY (segmenter, key))"
)


class Masker:
    def __init__(self, name: str, store: Path) -> None:
        self._name, self._identity = name, name + weights_in(name)
        self._database = open_database(store, _TABLES, VERSION)
        # Threads that wait for SAM 2 would otherwise hold up the pictures that the model waits for.
        self._threads = ThreadPoolExecutor(THREADS, "masker")
        self._loaded: asyncio.Task[Segmenter] | None = None

    def check(self) -> None:
        """Refuse a wrong name before a model call is paid for. With stored masks, it may not be needed."""
        if not self._database.execute(
            "SELECT 1 FROM masks WHERE segmenter = ?", (self._identity,)
        ).fetchone():
            require_extra("sam2", "The agent")
            find_checkpoint(self._name)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._database.close()

    def stored(self, photo: str, box: Box) -> Mask | None:
        query = "SELECT mask FROM masks WHERE segmenter = ? AND key = ?"
        row = self._database.execute(query, (self._identity, digest(photo, box, length=32))).fetchone()
        return msgspec.json.decode(row[0], type=Mask) if row else None

    def store(self, photo: str, boxes: Sequence[Box], masks: Sequence[Mask]) -> None:
        rows = [
            (self._identity, digest(photo, box, length=32), msgspec.json.encode(mask))
            for box, mask in zip(boxes, masks, strict=True)
        ]
        self._database.executemany("INSERT OR REPLACE INTO masks VALUES (?, ?, ?)", rows)

    async def run(self, work: Callable[["Segmenter"], T]) -> T:
        """Off the event loop."""
        self._loaded = self._loaded or asyncio.create_task(in_background(self._load))
        segmenter = await asyncio.shield(self._loaded)
        return await asyncio.wrap_future(self._threads.submit(work, segmenter))

    def _load(self) -> "Segmenter":
        require_extra("sam2", "The agent")
        log.print(f"Loading {self._name}. A model from the Hub is downloaded the first time.")
        from ocsod.segment.sam2.segmenter import Segmenter

        return Segmenter(self._name)
