"""What the agent's model may answer, and the grid that its boxes lie on."""

import json
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, FiniteFloat, PlainSerializer, WithJsonSchema

from ocsod.schemas.geometry import Box
from ocsod.schemas.replies import Phrase, Reply, first, trimmed, whole_sentences

GRID = 1000
"""Each axis of a photo runs from 0 to this, whatever the photo's shape."""
MAX_OBJECTS = 16
MAX_REASONING = 400


def on_grid(box: Box, width: int, height: int) -> Box:
    """Convert a box in pixels to a `bbox_2d`."""
    return _rescaled(box, (width, height), (GRID, GRID))


def in_pixels(bbox_2d: Box, width: int, height: int) -> Box:
    return _rescaled(bbox_2d, (GRID, GRID), (width, height))


def _rescaled(box: Box, old: tuple[int, int], new: tuple[int, int]) -> Box:
    """The result is always at least one unit wide and high."""
    x0, y0, x1, y1 = (round(value * new[i % 2] / old[i % 2]) for i, value in enumerate(box))
    x0, y0 = min(x0, new[0] - 1), min(y0, new[1] - 1)
    return Box(x0, y0, max(x1, x0 + 1), max(y1, y0 + 1))


class Found(Reply):
    label: Phrase
    """The referring description."""
    bbox_2d: Annotated[
        tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat],
        AfterValidator(lambda corners: _repaired(*corners)),
        PlainSerializer(list),
        # Not every server holds a model to the grammar, so a box that can be repaired is accepted.
        WithJsonSchema(
            {
                "type": "array",
                "items": {"type": "integer", "minimum": 0, "maximum": GRID},
                "minItems": 4,
                "maxItems": 4,
            }
        ),
    ]

    @property
    def box(self) -> Box:
        """The box on the grid."""
        return Box(*map(int, self.bbox_2d))


def _repaired(*corners: float) -> Box:
    x0, y0, x1, y1 = (min(max(round(value), 0), GRID) for value in corners)
    return Box(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))


def usable_objects(objects: list[Found]) -> list[Found]:
    """Keep each box once. A reply whose objects all have empty boxes has failed, and is not "no object"."""
    by_box: dict[Box, Found] = {}
    for found in objects:
        if found.box.width and found.box.height:
            by_box.setdefault(found.box, found)
    if objects and not by_box:
        raise ValueError(f"no box covers any of the photo, whose axes run from 0 to {GRID}")
    return list(by_box.values())


Reasoning = Annotated[str, Field(max_length=MAX_REASONING), trimmed(whole_sentences, MAX_REASONING)]
Objects = Annotated[
    list[Found], Field(max_length=MAX_OBJECTS), first(MAX_OBJECTS), AfterValidator(usable_objects)
]
SomeObjects = Annotated[
    list[Found],
    Field(min_length=1, max_length=MAX_OBJECTS),
    first(MAX_OBJECTS),
    AfterValidator(usable_objects),
]


class Prediction(Reply):
    reasoning: Reasoning
    objects: Objects
    """Empty if the photo shows nothing that suits the observer."""


class Reflection(Reply):
    reasoning: Reasoning
    answer: SomeObjects | Literal["finish"]
    """Every object again, with its box corrected; or that the contours are right."""


def as_written(reply: Prediction | Reflection) -> str:
    """Return the reply with the spacing that the embedded back end holds a model to."""
    return json.dumps(reply.model_dump(), ensure_ascii=False)
