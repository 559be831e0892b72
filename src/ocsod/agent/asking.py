"""What the agent's model is told and shown, in training as in use."""

from collections.abc import Sequence

from ocsod.core.images.drawing import outlined
from ocsod.prompts import Prompt, Prompts
from ocsod.schemas.agent import Found, in_pixels
from ocsod.schemas.geometry import Mask, Pixels
from ocsod.schemas.modes import Mode
from ocsod.segment.boxes import region

GREEN = (0, 255, 0)


def prediction_prompt(prompts: Prompts, mode: Mode, instruction: str) -> Prompt:
    return prompts.render("predict", mode=mode, instruction=instruction)


def reflection_prompt(prompts: Prompts, instruction: str, objects: Sequence[Found]) -> Prompt:
    return prompts.render("reflect", instruction=instruction, objects=[each.model_dump() for each in objects])


def reflection_picture(pixels: Pixels, objects: Sequence[Found], mask: Mask) -> Pixels:
    """A copy of the photo, at any size, with a red contour around the mask and a green box for each object.

    The contour runs outside the mask and a box's line inside the box, so neither hides the other.
    """
    canvas = outlined(pixels, mask)
    height, width = canvas.shape[:2]
    line = max(2, round(max(height, width) / 300))
    for found in objects:
        inside = canvas[region(in_pixels(found.box, width, height))]
        inside[:line] = inside[-line:] = inside[:, :line] = inside[:, -line:] = GREEN
    return canvas
