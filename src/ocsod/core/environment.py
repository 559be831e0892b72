"""Setting up the process that ocsod runs in: telemetry, threads, open files and extras."""

import ctypes
import os
import platform
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec

from ocsod.core.concurrency import cores
from ocsod.schemas.errors import ItemError, OcsodError

USER_ERRORS = OcsodError, ItemError, OSError, sqlite3.DatabaseError
"""The errors that end a process with one message, and no traceback."""

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "RAY_USAGE_STATS_ENABLED": "0",
    "VLLM_NO_USAGE_STATS": "1",
}

_M_ARENA_MAX = -8

_EXTRAS = {
    "sam2": ("torch", "torchvision", "transformers"),
    "embedded": ("torch", "torchvision", "transformers", "llguidance"),
    "demo": ("torch", "torchvision", "transformers", "llguidance", "skimage"),
    "train": ("torch", "torchvision", "transformers", "accelerate", "peft", "timm"),
    "ray": ("prefect_ray",),
    "vllm": ("vllm",),
}


def turn_telemetry_off() -> None:
    """Call this before any dependency is imported. A variable that the user has set wins."""
    for name, value in _NO_TELEMETRY.items():
        os.environ.setdefault(name, value)


def keep_libraries_to_one_thread() -> None:
    """Call this before NumPy is imported, in a command whose own workers already fill the cores."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import cv2

    cv2.setNumThreads(0)


def fit_libraries_to_a_build() -> None:
    """A build's own threads fill the cores, and take turns at large photos.

    So OpenCV needs no threads. And glibc gets few heaps, since each keeps the memory of its largest photo.
    """
    import cv2

    cv2.setNumThreads(0)
    if glibc := _glibc():
        glibc.mallopt(_M_ARENA_MAX, max(1, cores() // 2))


def return_freed_memory() -> None:
    """glibc keeps the memory of freed photos, and Arrow, which has its own allocator, cannot use that."""
    if glibc := _glibc():
        glibc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def let_torch_threads_sleep() -> None:
    """Import torch so that its idle threads sleep. On a busy machine, spinning threads are slower than one.

    This has no effect if torch is already imported, or if the user has set OMP_WAIT_POLICY.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        try:
            import_module("torch")
        finally:
            del os.environ["OMP_WAIT_POLICY"]


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide the notices and progress bars of transformers, and then restore the caller's settings."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def allow_open_files(count: int) -> None:
    """Allow `count` open files on top of the usual 1,024, as far as the system permits."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft < (wanted := min(count + 1024, hard)):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def require_extra(extra: str, needed_by: str) -> None:
    """Stop before any work starts if an extra is missing, and say what to install."""
    if missing := [module for module in _EXTRAS[extra] if find_spec(module) is None]:
        raise OcsodError(
            f"{needed_by} needs {', '.join(missing)}. In ocsod's checkout, run: pip install '.[{extra}]'"
        )
