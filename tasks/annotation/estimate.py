"""An estimate of what a build would cost. It needs no model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ocsod.prompts import EXAMPLES, PromptName, Prompts
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.records import Scene
from ocsod.schemas.summary import TEXT_PLANTS
from ocsod.tasks.annotation.no_target import TRAIN_SHARE
from ocsod.tasks.annotation.plants import plant_counts
from ocsod.tasks.annotation.targets import targets_to_write

_PIXELS_PER_TOKEN = 32 * 32
"""This is Qwen3-VL's size."""
_CHARACTERS_PER_TOKEN = 4
_REPLY_TOKENS = {
    "list objects": 400,
    "categorize": 250,
    "generate": 350,
    "read blind": 400,
    "no target": 80,
    "verify": 1500,
}
"""These lengths are assumed. The verifier's includes its thinking."""


@dataclass(frozen=True)
class CostEstimate:
    """The fewest calls are made if every scene is simple and found blind, and the most if none is."""

    stage: str
    fewest_calls: int
    most_calls: int
    prompt_tokens: int
    """The tokens are those of the most calls."""
    completion_tokens: int


def estimate(
    scenes: Sequence[Scene], config: BuildConfig, unlisted: Collection[str] = ()
) -> list[CostEstimate]:
    """Assume that no reply is stored. Declined targets and second tries at refused text come on top.

    The writer has yet to list the objects of the `unlisted` photos, so each may get the most targets.
    """
    scenes = [scene for scene in scenes if scene.targets or scene.photo.id in unlisted]
    photos, blind = len(scenes), config.annotation.blind_check and config.writer.prompt_set == "full"
    targets = sum(
        min(len(targets_to_write(scene, config)), config.filter.targets_per_photo) for scene in scenes
    )
    targets += len(unlisted) * config.filter.targets_per_photo
    plants = {kind: min(count, photos) for kind, count in plant_counts(config.proof).items()}

    def cost(stage: str, fewest: int, most: int, role: ModelConfig, template: PromptName) -> CostEstimate:
        prompt = Prompts(role.prompt_set, config.annotation.prompts).render(template, **EXAMPLES[template])
        text = len(prompt.instructions + prompt.question) / _CHARACTERS_PER_TOKEN
        image = sum(_image_tokens(scene, role.image_side) for scene in scenes) / max(1, photos)
        return CostEstimate(stage, fewest, most, round(most * (text + image)), most * _REPLY_TOKENS[stage])

    stages = [
        cost("categorize", photos, photos, config.writer, "categorize"),
        cost("generate", 0, targets, config.writer, "intent"),
    ]
    if unlisted:
        stages.insert(0, cost("list objects", len(unlisted), len(unlisted), config.writer, "list_objects"))
    if blind:
        tests = sum(plants[kind] for kind in ("wrong_object", *TEXT_PLANTS))
        stages.append(cost("read blind", photos, photos + tests, config.writer, "read"))
    if blind and config.annotation.no_target:
        searched = sum(TRAIN_SHARE if scene.split == "train" else 1 for scene in scenes)
        stages.append(cost("no target", 0, round(searched), config.writer, "search"))
    if config.until is None:
        fewest = (
            sum(scene.split == "test" for scene in scenes)
            if blind and not config.annotation.verify_all
            else photos
        )
        stages.append(cost("verify", fewest, targets + sum(plants.values()), config.verifier, "verify"))
    return stages


def _image_tokens(scene: Scene, side: int) -> float:
    photo = scene.photo
    return photo.width * photo.height * min(1, side / max(photo.width, photo.height)) ** 2 / _PIXELS_PER_TOKEN
