"""The agent's method: a first prediction, then rounds of Perceive-Reflect-Adjust.

Fine-tuning makes its examples from the same prompts and pictures.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ocsod.agent.masking import AgentPhoto
from ocsod.core.images.drawing import contoured
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.prompts import Prompt, Prompts
from ocsod.schemas.agent import Found, Prediction, Reflection, in_pixels
from ocsod.schemas.config.agent import AgentConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask, Pixels
from ocsod.schemas.modes import Mode
from ocsod.vlm.model import Model
from ocsod.vlm.view import Picture

FORMAT_VERSION = 1
"""The version of the JSON that `Trace.record` gives."""
GREEN = (0, 255, 0)

Ending = Literal["finished", "unchanged", "out_of_rounds", "no_object", "failed"]


@dataclass(frozen=True)
class Round:
    """The boxes of one reply, and the mask that SAM 2 made of them."""

    reasoning: str
    objects: Sequence[Found]
    mask: Mask

    def record(self) -> dict[str, Any]:
        size = self.mask.width, self.mask.height
        objects = [found.model_dump() | {"box": in_pixels(found.box, *size)} for found in self.objects]
        return {"reasoning": self.reasoning, "objects": objects, "area_ratio": self.mask.area_ratio}


@dataclass(frozen=True)
class Trace:
    """How the agent answered one instruction."""

    rounds: Sequence[Round]
    """The rounds that made a mask."""
    ending: Ending
    remark: str = ""
    """The reasoning of the reflection that ended the run."""
    failure: ItemError | None = None

    def mask_at(self, k: int) -> Mask | None:
        """Return the mask that a run of at most `k` rounds gives, or None if that run fails."""
        if self.failure and k > len(self.rounds):
            return None
        return self.rounds[:k][-1].mask

    def record(self) -> dict[str, Any]:
        """Return the trace as plain JSON, without its masks."""
        return {
            "format": FORMAT_VERSION,
            "ending": self.ending,
            "remark": self.remark,
            "failure": self.failure and {"reason": self.failure.reason, "detail": self.failure.detail},
            "rounds": [each.record() for each in self.rounds],
        }


@dataclass(frozen=True)
class RoundPicture(Picture):
    """The bare photo, or the photo with the boxes and contours of a round."""

    objects: Sequence[Found] = ()
    mask: Mask | None = None

    @property
    def marks(self) -> tuple[Hashable, ...]:
        return self.mask, tuple(found.box for found in self.objects)

    def render(self, side: int) -> bytes:
        pixels = self.canvas.pixels(side)
        return jpeg_bytes(reflection_picture(pixels, self.objects, self.mask) if self.mask else pixels)


async def find(
    photo: AgentPhoto, mode: Mode | None, instruction: str, model: Model, config: AgentConfig
) -> Trace:
    """Segment what the instruction's observer looks at."""
    sampling = config.model.sampling
    rounds: list[Round] = []
    try:
        prompt = prediction_prompt(model.prompts, mode, instruction)
        first = await model.ask(prompt, RoundPicture(photo), Prediction, sampling)
        rounds.append(Round(first.reasoning, first.objects, await photo.segment(first.objects)))
        if not first.objects:
            return Trace(rounds, "no_object")

        while len(rounds) < config.rounds:
            last = rounds[-1]
            prompt = reflection_prompt(model.prompts, instruction, last.objects)
            picture = RoundPicture(photo, last.objects, last.mask)
            reply = await model.ask(prompt, picture, Reflection, sampling)
            if reply.answer == "finish":
                return Trace(rounds, "finished", reply.reasoning)
            if {found.box for found in reply.answer} == {found.box for found in last.objects}:
                return Trace(rounds, "unchanged", reply.reasoning)
            rounds.append(Round(reply.reasoning, reply.answer, await photo.segment(reply.answer)))
    except ItemError as error:
        # The error is copied, because its traceback would keep the photo's encoding in memory.
        return Trace(rounds, "failed", failure=ItemError(error.reason, error.detail))
    return Trace(rounds, "out_of_rounds")


def prediction_prompt(prompts: Prompts, mode: Mode | None, instruction: str) -> Prompt:
    return prompts.render("predict", mode=mode, instruction=instruction)


def reflection_prompt(prompts: Prompts, instruction: str, objects: Sequence[Found]) -> Prompt:
    return prompts.render("reflect", instruction=instruction, objects=[each.model_dump() for each in objects])


def reflection_picture(pixels: Pixels, objects: Sequence[Found], mask: Mask) -> Pixels:
    """Copy the photo, at any size, with a red contour around the mask and a green box for each object.

    The contour runs outside the mask and a box's line inside the box, so neither hides the other.
    """
    picture = contoured(pixels, mask)
    height, width = picture.shape[:2]
    line = max(2, round(max(height, width) / 300))
    for found in objects:
        inside = picture[in_pixels(found.box, width, height).region]
        inside[:line] = inside[-line:] = inside[:, :line] = inside[:, -line:] = GREEN
    return picture
