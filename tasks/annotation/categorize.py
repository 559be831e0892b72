"""Whether a scene has one obvious answer, which then is its free-viewing pair."""

from dataclasses import dataclass

from msgspec.structs import replace

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.modes import if_custom
from ocsod.schemas.records import Pair, Scene, Target, pair_id
from ocsod.schemas.replies import Analysis, analysis_of
from ocsod.tasks.annotation.marks import without_marks
from ocsod.tasks.annotation.pictures import BarePhoto, NumberedPhoto
from ocsod.tasks.annotation.rules import is_child
from ocsod.tasks.annotation.targets import in_pieces, salient_union
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.vlm.model import Model

MAX_CANDIDATES = 30
"""More numbers would bury the photo."""


@dataclass(frozen=True)
class SceneCategory:
    free_viewing: Pair | None
    """The scene's one pair, if the scene is simple."""
    prompts: tuple[str, ...]


async def categorize(sheet: Worksheet, writer: Model, config: BuildConfig) -> SceneCategory:
    """A saliency mask is not shown here, because an outline would make any scene look simple."""
    scene = sheet.scene
    if "free_viewing" not in config.mode_weights or all(target.kind == "part" for target in scene.targets):
        return SceneCategory(None, ())
    objects = (target for target in scene.targets if target.kind == "object")
    candidates = sorted(objects, key=lambda target: (-target.mask.area, target.id))[:MAX_CANDIDATES]
    masks = tuple(target.masks for target in candidates)
    picture = NumberedPhoto(sheet.canvas, masks) if masks else BarePhoto(sheet.canvas)
    prompt = writer.prompts.render("categorize", candidates=[target.name for target in candidates])
    analysis = await writer.ask(prompt, picture, analysis_of(len(masks)), config.writer.categorize_sampling)
    target = _salient_target(scene, analysis, candidates) if analysis.complexity == "low" else None
    if target is None:
        return SceneCategory(None, (prompt.tag,))
    reasoning = " ".join([analysis.caption, *(sighting.reason for sighting in analysis.salient)])
    pair = Pair(
        id=pair_id(scene.photo, target, "free_viewing", ""),
        photo=scene.photo,
        split=scene.split,
        target=target,
        mode="free_viewing",
        text="",
        referring=target.name,
        reasoning=without_marks(reasoning, target.name),
        writer=writer.config.public_name,
        prompts=(prompt.tag,),
        custom_mode=if_custom(config.mode("free_viewing")),
    )
    for other in scene.targets:
        if other.id not in target.ids:
            sheet.reject(other, "categorize", "not_salient", f"a simple scene, dominated by: {target.name}")
    return SceneCategory(pair, pair.prompts)


def _salient_target(scene: Scene, analysis: Analysis, candidates: list[Target]) -> Target | None:
    """A child is never a target, so a scene that a child dominates is treated as a complex one."""
    if any(is_child(sighting.name) for sighting in analysis.salient):
        return None
    for whole in (target for target in scene.targets if target.kind == "saliency"):
        names = dict.fromkeys(sighting.name for sighting in analysis.salient)
        return replace(in_pieces(whole), name=" and ".join(names) or "salient object")
    numbers = sorted({sighting.number for sighting in analysis.salient})
    if not numbers or 0 in numbers:
        return None
    return salient_union([candidates[number - 1] for number in numbers])
