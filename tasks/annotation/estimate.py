"""What a build would cost, worked out with no model."""

from collections.abc import Sequence
from dataclasses import dataclass

from ocsod.prompts import Prompt, Prompts
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.records import Scene

_PIXELS_PER_TOKEN = 32 * 32
"""Qwen3-VL's."""
_CHARACTERS_PER_TOKEN = 4
_REPLY_TOKENS = {"categorize": 250, "generate": 350, "verify": 1500, "blind check": 600}
"""Assumed, not measured; those of the verifier include its thinking."""


@dataclass(frozen=True)
class Estimate:
    """The fewest calls are made if every scene is simple, and the most if none is."""

    stage: str
    fewest_calls: int
    most_calls: int
    prompt_tokens: int
    """For the most calls, as are the completion tokens."""
    completion_tokens: int


def estimate(scenes: Sequence[Scene], config: BuildConfig) -> list[Estimate]:
    """For an empty reply store. Second tries at rejected text come on top."""
    scenes = [scene for scene in scenes if scene.targets]
    writer, verifier = (
        Prompts(role.prompt_set, config.annotation.prompts) for role in (config.writer, config.verifier)
    )
    names = ["object"] * 4
    targets = sum(min(len(scene.targets), config.filter.targets_per_photo) for scene in scenes)
    plants = min(config.proof.wrong_object_plants, targets) + min(config.proof.ambiguous_plants, targets)

    def cost(stage: str, fewest: int, most: int, role: ModelConfig, prompt: Prompt) -> Estimate:
        text = len(prompt.instructions + prompt.question) / _CHARACTERS_PER_TOKEN
        image = sum(_image_tokens(scene, role.image_side) for scene in scenes) / max(1, len(scenes))
        return Estimate(stage, fewest, most, round(most * (text + image)), most * _REPLY_TOKENS[stage])

    categorize = writer.render("categorize", candidates=names)
    generate = writer.render("intent", name="object", kind="object", several=False, rejected=[])
    stages = [
        cost("categorize", len(scenes), len(scenes), config.writer, categorize),
        cost("generate", 0, targets, config.writer, generate),
    ]
    if config.until is None:
        verify = verifier.render("verify", name="object", mode="intent", texts=["word " * 15] * 3)
        stages.append(cost("verify", len(scenes), targets + plants, config.verifier, verify))
        if config.annotation.blind_check:
            locate = verifier.render("locate", candidates=names, instruction="word " * 35)
            stages.append(cost("blind check", 0, 4 * targets, config.verifier, locate))
    return stages


def _image_tokens(scene: Scene, side: int) -> float:
    photo = scene.photo
    return photo.width * photo.height * min(1, side / max(photo.width, photo.height)) ** 2 / _PIXELS_PER_TOKEN
