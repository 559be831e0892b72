"""Everything that can be refused in a moment, before a build takes its hours."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from schemas.config import BuildConfig
from schemas.errors import OcsodError
from tasks.environment import require_extra
from tasks.metrics.fixations.recording import Recording
from tasks.models.roles import check_models
from tasks.pseudolabels.labelling import require_method
from tasks.release.reading import published
from tasks.scenes import check_sources
from tasks.workspace import Workspace


@contextmanager
def preflight(config: BuildConfig) -> Iterator[None]:
    """The workspace is this build's alone until the block ends."""
    check_sources(config)
    if config.review.fixations:
        Recording.read(config.review.fixations)
    if config.saliency.after_build:
        require_extra("train", "saliency.after_build")
    if config.ray.address:
        _check_ray(config.ray.address)
    workspace = Workspace(config.workspace)
    with workspace.locked():
        published(workspace.release)
        if config.pseudo_labels.enabled or config.pseudo_labels_only:
            require_method(config.pseudo_labels.method)
        if not config.pseudo_labels_only:
            asyncio.run(check_models(config))
        yield


def _check_ray(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    require_extra("ray", "ray.address")
    host, _, port = address.partition(":")
    try:
        socket.create_connection((host, int(port)), timeout=5).close()
    except (OSError, OverflowError) as error:
        raise OcsodError(f"Cannot reach Ray at {address}: {error}. Start it, or unset ray.address.") from None
