"""Everything that can be refused in a moment, before a build takes its hours."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from ocsod.core.environment import require_extra
from ocsod.core.workspace import Workspace
from ocsod.dataset.reading import Release
from ocsod.evaluate.fixations.recording import Recording
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import OcsodError
from ocsod.segment.methods import require_method
from ocsod.tasks.intake import check_sources
from ocsod.vlm.roles import check_models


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
        Release(workspace.release, missing_ok=True)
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
