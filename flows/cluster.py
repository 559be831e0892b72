"""Shard work on a Ray cluster, through prefect-ray.

Workers read photos, and write shards into the shared workspace. All else comes back to the build's own
process, which stays the only writer of every database.
"""

import logging
import socket
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import chdir, contextmanager
from contextvars import Context, copy_context
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import ray
from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.settings import get_current_settings
from prefect_ray import RayTaskRunner
from prefect_ray.context import remote_options

from ocsod.core.concurrency import Threads, ahead
from ocsod.core.stage_cache import code_digest
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import OcsodError, first_line

T = TypeVar("T")
R = TypeVar("R")

RETRIES = 5
"""How often to run a task again after its worker or node has died."""
GPU_THREADS = 4
"""The threads of a GPU task. They read and finish photos while the GPU encodes others."""


@dataclass(frozen=True)
class RayCluster:
    runner: RayTaskRunner[Any]
    flow: Context
    """The context to submit tasks in. In a stage's context, Prefect would send the stage's arguments too."""
    shared: tuple[Path, ...]
    """The folders that each worker must see under the same path."""
    batch: int
    gpu: bool = False

    def workers(self, *, batch: int | None = None, gpu: bool = False) -> Self:
        # A task that asks for a GPU where there is none would wait for ever.
        return replace(self, batch=batch or self.batch, gpu=gpu and "GPU" in ray.cluster_resources())

    def map(self, work: Callable[[T], R], items: Iterable[T], /) -> Generator[R, None, None]:
        waiting = iter(items)
        batches = iter(lambda: list(islice(waiting, self.batch)), [])
        futures = (self.flow.copy().run(self._submit, work, batch) for batch in batches)
        for future in ahead(futures, 2 * int(ray.cluster_resources().get("GPU" if self.gpu else "CPU", 1))):
            try:
                yield from future.result()
            except ray.exceptions.RayError as error:
                raise OcsodError(
                    f"Ray could not finish a task: {first_line(error)}. Check that each node has this "
                    "version of ocsod, and run the same command again."
                ) from error

    def _submit(self, work: Callable[[T], R], items: list[T]) -> Any:
        # The batch goes as one object, since Prefect would inspect a list item by item.
        batch = partial(_work_on, work, items, GPU_THREADS if self.gpu else 1, code_digest(), self.shared)
        with remote_options(num_gpus=int(self.gpu), max_retries=RETRIES, max_calls=0):
            return self.runner.submit(shard_work, {"batch": batch})


@task(cache_policy=NO_CACHE, persist_result=False)
def shard_work(batch: Callable[[], list[Any]]) -> list[Any]:
    return batch()


def _work_on(
    work: Callable[[T], R], items: list[T], threads: int, code: str, shared: tuple[Path, ...]
) -> list[R]:
    """A worker with other code or other files would change the release, and nothing would show it."""
    node = f"The Ray node {socket.gethostname()}"
    if code_digest() != code:
        raise OcsodError(f"{node} has another version of ocsod. Install the same on every node.")
    if unseen := [path for path in shared if not path.exists()]:
        raise OcsodError(f"{node} cannot see {unseen[0]}. Mount it under the same path on every node.")
    return list(Threads(threads).map(work, items))


@contextmanager
def ray_cluster(config: BuildConfig) -> Iterator[RayCluster]:
    """Join the cluster at `ray.address`. This never starts one."""
    workspace = Workspace(config.workspace)
    workspace.build.mkdir(exist_ok=True)
    try:
        # Ray puts the working folder first on the workers' import path. A user's own `datasets` package is
        # common there, and would hide the library.
        with chdir(workspace.build):
            ray.init(config.ray.address, namespace="ocsod", logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ValueError) as error:
        raise OcsodError(f"Cannot join Ray at {config.ray.address}: {first_line(error)}.") from None
    try:
        _require_reachable_prefect()
        sources = (path for source in config.sources for path in (source.path, source.photos) if path)
        with RayTaskRunner[Any]() as runner:
            yield RayCluster(runner, copy_context(), (workspace.build, *sources), config.ray.batch)
    finally:
        ray.shutdown()


def _require_reachable_prefect() -> None:
    elsewhere = {node["NodeManagerHostname"] for node in ray.nodes() if node["Alive"]} - {
        socket.gethostname()
    }
    if elsewhere and urlsplit(get_current_settings().api.url or "").hostname in ("127.0.0.1", "localhost"):
        raise OcsodError(
            f"The Ray node {min(elsewhere)} cannot report to a Prefect server on this machine's loopback. "
            "Set prefect.api_url to one that every node can reach."
        )
