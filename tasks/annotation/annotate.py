"""One photo is one async function, and many run at once."""

import asyncio
from collections.abc import Callable, Sequence

from ocsod.core.concurrency import gather
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import Annotation, Scene
from ocsod.tasks.annotation.categorize import categorize
from ocsod.tasks.annotation.generate import generate
from ocsod.tasks.annotation.verify import verify
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.vlm.roles import Models


async def annotate(scene: Scene, models: Models, config: BuildConfig) -> Annotation:
    """Turn one photo's targets into verified instruction-mask pairs."""
    sheet = Worksheet(scene)
    try:
        category = await categorize(sheet, models.writer, config)
    except ItemError as error:
        for target in scene.targets:
            sheet.fail(target, "categorize", error)
        return sheet.finished([])
    simple = category.free_viewing
    pairs = [[simple]] if simple else await generate(sheet, category, models.writer, config)
    if config.until != "generate":
        pairs = await gather(verify(sheet, drafts, models.verifier, config) for drafts in pairs)
    return sheet.finished(pairs)


async def annotate_all(
    scenes: Sequence[Scene], models: Models, config: BuildConfig, keep: Callable[[Annotation], None]
) -> None:
    """Hand each finished annotation to `keep`. No photo waits for another, so the GPU never waits."""
    waiting = iter(scenes)

    async def work() -> None:
        for scene in waiting:
            keep(await annotate(scene, models, config))
            await asyncio.sleep(0)  # Stored replies never yield, and would starve the calls in flight.

    # Some photos more than the calls in flight, so that the next picture is drawn when a slot comes free.
    capacity = sum(backend.capacity for backend in {models.writer.backend, models.verifier.backend})
    await gather(work() for _ in range(capacity + capacity // 2 + 1))
