"""Ends vLLM's workers when their build is killed. They would hold the GPU for good, and block the next run.

vLLM's one hook in a worker is to import a class, so importing this module there starts the watch.
"""

import os
import threading
import time
from contextlib import suppress

BUILD_VARIABLE = "OCSOD_BUILD_PID"


class Watchdog:
    """The empty class that `worker_extension_cls` names, so that each worker imports this module."""


def _end_with(build: int) -> None:
    with suppress(OSError):
        while True:
            os.kill(build, 0)
            time.sleep(1)
    os._exit(1)


if BUILD_VARIABLE in os.environ:
    threading.Thread(target=_end_with, args=[int(os.environ[BUILD_VARIABLE])], daemon=True).start()
