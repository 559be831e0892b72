"""The answers that the agent should give for a pair, in its own reply types."""

import re
from collections.abc import Sequence

import numpy as np

from ocsod.dataset.reading import Row
from ocsod.schemas.agent import MAX_OBJECTS, MAX_REASONING, Found, Prediction, Reflection, on_grid
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Bitmap, Box
from ocsod.schemas.replies import MAX_TEXT, whole_sentences, whole_words
from ocsod.segment.boxes import boxes_from_mask, hull

COLUMNS = (
    *("id", "image_id", "image", "mask", "instruction", "mode", "text_origin"),
    *("object_name", "referring", "reasoning", "mask_origin", "source_annotation_ids", "boxes"),
)
"""The columns that an example is made from. A release of version 1 has no `boxes`."""

GOOD_IOU = 0.85
"""Contours with this IoU count as right, since a segmenter does little better with a true box."""

_CONTROL_TOKEN = re.compile(r"<(?=[^<>\s]+>)|\[(?=SEG\])")


def without_control_tokens(text: str) -> str:
    """Put a space into any control token that the text spells, such as `<image>`, so that it stays text."""
    return _CONTROL_TOKEN.sub(r"\g<0> ", text)


def label_of(row: Row) -> str:
    return whole_words(_one_line(row["referring"] or row["object_name"] or "the salient object"), MAX_TEXT)


def reasoning_of(row: Row) -> str:
    """Return the writer's reasoning, unless a reviewer has rewritten the text that it explains."""
    written = _one_line(row["reasoning"]) if row["text_origin"] == "writer" else ""
    return whole_sentences(written, MAX_REASONING) or f"The observer looks at {label_of(row)}."


def prediction(row: Row, bitmap: Bitmap) -> Prediction:
    boxes = _instance_boxes(row, bitmap)
    if not boxes:
        raise ItemError("empty_mask", "its mask is empty.")
    height, width = bitmap.shape
    objects = [Found(label=label_of(row), bbox_2d=on_grid(box, width, height)) for box in boxes]
    return Prediction(reasoning=reasoning_of(row), objects=objects)


def approval(right: Sequence[Found]) -> Reflection:
    return Reflection(reasoning=f"The contours follow {right[0].label}.", answer="finish")


def reflection(right: Sequence[Found], truth: Bitmap, shown: Bitmap) -> Reflection:
    """Judge the contours that are shown, whichever boxes they were made from."""
    shared, missed, added = (np.count_nonzero(p) for p in (truth & shown, truth & ~shown, shown & ~truth))
    if shared >= GOOD_IOU * (shared + missed + added):
        return approval(right)
    if shared < min(missed, added) / 4:
        fault = "are not on"
    else:
        fault = "miss part of" if missed > added else "take in more than"
    return Reflection(reasoning=f"The contours {fault} {right[0].label}.", answer=list(right))


def _instance_boxes(row: Row, bitmap: Bitmap) -> list[Box]:
    """Return a box for each instance, from left to right.

    A row with a single box may still show several objects, as a saliency mask does. Each separate piece then
    gets a box. If there are more pieces than annotations, something hides part of an object, so the nearest
    pieces are joined.
    """
    if len(listed := {Box(*box) for box in row.get("boxes", ())}) > 1:
        return _joined(sorted(listed), MAX_OBJECTS)
    annotations = 0 if row["mask_origin"] == "reviewer" else len(row["source_annotation_ids"])
    return _joined(list(boxes_from_mask(bitmap)), min(annotations or MAX_OBJECTS, MAX_OBJECTS))


def _joined(boxes: list[Box], most: int) -> list[Box]:
    """Join the nearest boxes until at most `most` are left."""
    while len(boxes) > most:
        starts, ends = np.hsplit(np.array(boxes, np.float32), 2)
        gaps = np.square(np.maximum(starts[:, None] - ends, starts - ends[:, None]).clip(0)).sum(axis=2)
        np.fill_diagonal(gaps, np.inf)
        first, second = divmod(int(gaps.argmin()), len(boxes))
        boxes[first] = hull([boxes[first], boxes.pop(second)])
    return sorted(boxes)


def _one_line(text: str) -> str:
    return without_control_tokens(" ".join(text.split()))
