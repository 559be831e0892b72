"""The back end that runs a transformers model in this process, on a CPU or GPU."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from ocsod.core.concurrency import in_background
from ocsod.core.environment import let_torch_threads_sleep, quiet_transformers, require_extra
from ocsod.core.progress import log
from ocsod.schemas.config.models import ModelConfig
from ocsod.vlm.backend import Completion, Request

if TYPE_CHECKING:
    from ocsod.vlm.decoder import Decoder


class EmbeddedBackend:
    root = ""
    context = None
    capacity = 1
    """Calls run one at a time. In a batch, rounding would make a reply depend on the other calls."""

    _decoder: "Decoder | None" = None
    _thread: ThreadPoolExecutor

    def __init__(self, config: ModelConfig) -> None:
        self._config = config

    async def start(self) -> None:
        require_extra("embedded", f"Running {self._config.name} in this process")
        log.print(f"Loading {self._config.name}. A model from the Hub is downloaded the first time.")
        self._decoder = await in_background(self._load)
        self._thread = ThreadPoolExecutor(1)

    async def complete(self, request: Request) -> Completion:
        assert self._decoder, "start comes first"
        abandoned = threading.Event()
        try:
            return await asyncio.wrap_future(self._thread.submit(self._decoder.complete, request, abandoned))
        finally:
            abandoned.set()

    async def close(self) -> None:
        if decoder := self._decoder:
            self._decoder = None
            await asyncio.wrap_future(self._thread.submit(decoder.unload))
            self._thread.shutdown()

    def _load(self) -> "Decoder":
        let_torch_threads_sleep()
        from ocsod.vlm.decoder import Decoder

        with quiet_transformers():
            return Decoder(self._config)
