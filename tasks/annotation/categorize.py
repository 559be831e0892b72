"""Whether a scene has one obvious answer, and if not, which mode each target gets."""

from dataclasses import dataclass

from msgspec.structs import replace

from ocsod.schemas.config import BuildConfig
from ocsod.schemas.geometry import Mask
from ocsod.schemas.hashing import digest, stable_random
from ocsod.schemas.modes import MODES, WRITTEN_MODES, Mode
from ocsod.schemas.records import Pair, Target, pair_id
from ocsod.schemas.replies import Analysis, analysis_of
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.vlm.model import Model


@dataclass(frozen=True)
class Category:
    free_viewing: Pair | None
    """The scene's one pair, if it is simple."""
    prompts: tuple[str, ...]


async def categorize(sheet: Worksheet, writer: Model, config: BuildConfig) -> Category:
    """A saliency mask is not drawn here: an outline would make any scene look simple."""
    scene, candidates = sheet.scene, sheet.candidates("object")
    if all(target.kind == "part" for target in scene.targets):
        return Category(None, ())
    prompt = writer.prompts.render("categorize", candidates=[target.name for target in candidates])
    reply = analysis_of(len(candidates))
    analysis = await writer.ask(prompt, sheet.numbering(candidates), reply, config.writer.categorize_sampling)
    target = _salient_target(sheet, analysis, candidates) if analysis.complexity == "low" else None
    if target is None:
        return Category(None, (prompt.tag,))
    pair = Pair(
        id=pair_id(scene.photo, target, "free_viewing", ""),
        photo=scene.photo,
        split=scene.split,
        target=target,
        mode="free_viewing",
        text="",
        referring=target.name,
        reasoning=" ".join([analysis.caption, *(sighting.reason for sighting in analysis.salient)]).strip(),
        writer=writer.config.name,
        prompts=(prompt.tag,),
    )
    for other in scene.targets:
        if other.id not in target.ids:
            sheet.reject(other, "categorize", "not_salient", f"a simple scene, dominated by: {target.name}")
    return Category(pair, pair.prompts)


def route(sheet: Worksheet, config: BuildConfig) -> list[tuple[Target, Mode]]:
    """The targets of a complex scene that the budget allows, each with its mode."""
    targets, budget = sheet.scene.targets, config.filter.targets_per_photo
    for target in targets[budget:]:
        sheet.reject(target, "categorize", "over_budget", f"filter.targets_per_photo is {budget}")
    return [(target, mode_of(target, config.seed)) for target in targets[:budget]]


def mode_of(target: Target, seed: int) -> Mode:
    suitable = sorted(mode for mode in WRITTEN_MODES if target.kind != "part" or MODES[mode].suits_parts)
    return suitable[int(stable_random(seed, "mode", target.id) * len(suitable))]


def _salient_target(sheet: Worksheet, analysis: Analysis, candidates: list[Target]) -> Target | None:
    for whole in sheet.candidates("saliency"):
        names = dict.fromkeys(sighting.name for sighting in analysis.salient)
        return replace(whole, name=" and ".join(names) or "salient object")
    numbers = sorted({sighting.number for sighting in analysis.salient})
    if not numbers or 0 in numbers:
        return None
    return _united([candidates[number - 1] for number in numbers])


def _united(targets: list[Target]) -> Target:
    if len(targets) == 1:
        return targets[0]
    members = tuple(sorted(target.id for target in targets))
    least_sure = min(targets, key=lambda target: (not target.model_made, target.mask_confidence or 0))
    return Target(
        id=digest(members),
        kind="object",
        name=" and ".join(target.name for target in targets),
        mask=Mask.union(target.mask for target in targets),
        origin=targets[0].origin,
        annotation_ids=tuple(each for target in targets for each in target.annotation_ids),
        mask_origin=least_sure.mask_origin,
        mask_confidence=least_sure.mask_confidence,
        members=members,
    )
