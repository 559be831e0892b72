"""One photo is one async function, and many run at once."""

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import Annotation, Pair, Scene
from ocsod.tasks.annotation.categorize import categorize
from ocsod.tasks.annotation.generate import generate
from ocsod.tasks.annotation.no_target import find_no_target
from ocsod.tasks.annotation.reading import BlindReader
from ocsod.tasks.annotation.verify import verify
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.vlm.model import Model
from ocsod.vlm.roles import Models


async def annotate(scene: Scene, models: Models, reader: BlindReader, config: BuildConfig) -> Annotation:
    """Turn one photo's targets into checked pairs of an instruction and a mask."""
    sheet = Worksheet(scene)
    pairs = await write(sheet, models.writer, config)
    pairs = await reader.read_if_proven(sheet, pairs)
    no_target = await find_no_target(sheet, pairs, reader)
    if config.until != "generate":
        pairs = await verify(sheet, pairs, models.verifier, config)
    return sheet.finished(pairs, no_target)


async def write(sheet: Worksheet, writer: Model, config: BuildConfig) -> list[Pair]:
    """Return the one pair of a simple scene, or the portraits and intents of a complex one."""
    try:
        category = await categorize(sheet, writer, config)
    except ItemError as error:
        for target in sheet.scene.targets:
            sheet.fail(target, "categorize", error)
        return []
    return (
        [category.free_viewing] if category.free_viewing else await generate(sheet, category, writer, config)
    )
