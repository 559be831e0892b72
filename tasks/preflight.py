"""Everything that can be refused in a moment, before a build takes its hours."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from schemas.config import BuildConfig
from tasks.models.roles import check_models
from tasks.pseudolabels.labelling import require_method
from tasks.release.reading import published_shards
from tasks.scenes import check_sources
from tasks.workspace import Workspace


@contextmanager
def preflight(config: BuildConfig) -> Iterator[None]:
    """The workspace is this build's alone until the block ends."""
    check_sources(config)
    workspace = Workspace(config.workspace)
    with workspace.locked():
        published_shards(workspace.release)
        if config.pseudo_labels.enabled or config.pseudo_labels_only:
            require_method(config.pseudo_labels.method)
        if not config.pseudo_labels_only:
            asyncio.run(check_models(config))
        yield
