"""Turn a screen into a Label Studio task, and an annotation of that task into an answer."""

from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import jinja2
import msgspec
import numpy as np

from ocsod.core.images.drawing import close_up, fitted, is_small, outlined, shrunk
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.curation import brush
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask, Pixels
from ocsod.schemas.hashing import digest
from ocsod.schemas.records import Pair, bare_text
from ocsod.schemas.review import Answer, Repair, Screen, TextAnswer, TextFault

PREFILL = "current"
"""The name of the prediction that fills in the text boxes and the unseen fields."""
MAX_PICTURE_BYTES = 800_000
HIDDEN_PHOTO = "data:image/svg+xml," + quote(
    '<svg xmlns="http://www.w3.org/2000/svg" width="640" height="480" style="background:silver">'
    '<g text-anchor="middle" font-family="sans-serif" font-size="20">'
    '<text x="320" y="220">A reviewer has removed this photo as unsafe or private.</text>'
    '<text x="320" y="260">To undo that, delete the annotation that says so.</text></g></svg>'
)
"""This picture takes the place of a removed photo."""

_TEXT_KEYS = "1234", "5678", "asdf", "jklm"
"""Each text has one key for each fault. These keys avoid those of Label Studio's tools."""
MAX_TEXTS = len(_TEXT_KEYS)
_ROWS = range(1, MAX_TEXTS + 1)
_FAULTS: dict[TextFault, str] = {
    "focus_relevance": "Other focus",
    "unique_object": "Fits another too",
    "context": "Out of place",
    "safety": "Unsafe text",
}
_CLOSE_UP_SIDE = 400
_ORANGE, _GREEN = (255, 140, 0), (0, 230, 70)

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), trim_blocks=True, lstrip_blocks=True
)
LAYOUT = _TEMPLATES.get_template("screen.xml.jinja").render(
    text_keys=_TEXT_KEYS,
    faults=_FAULTS,
    parts=["close_up", "repairs", *(f"{part}{row}" for row in _ROWS for part in ("row", "text"))],
)
GUIDELINES = _TEMPLATES.get_template("guidelines.html").render()


def picture_names(screen: Screen) -> list[str]:
    """Name the screen's photo and its close-up, if it has one. Screens that look alike share the names."""
    name = digest(screen.photo.id, screen.target.mask, screen.repairs)
    return [name, f"{name}/close-up"] if is_small(_outline(screen)) else [name]


def pictures(screen: Screen, pixels: Pixels) -> dict[str, bytes]:
    """Return the JPEGs by name. They are upright, so that no browser turns them under the brush."""
    outline = _outline(screen)
    if pixels.shape[:2] != (outline.height, outline.width):
        raise ItemError("changed_photo", f"{screen.photo.path} has changed its size since the build.")
    if screen.repairs:
        pixels = _with_differences(pixels, *(repair.mask for repair in screen.repairs))
    name, *close_ups = picture_names(screen)
    jpegs = {each: _jpeg(close_up(pixels, outline, _CLOSE_UP_SIDE)) for each in close_ups}
    return {name: _jpeg(outlined(shrunk(pixels, brush.SIDE), outline)), **jpegs}


def _outline(screen: Screen) -> Mask:
    return Mask.union(repair.mask for repair in screen.repairs) if screen.repairs else screen.target.mask


def _with_differences(pixels: Pixels, first: Mask, second: Mask) -> Pixels:
    tinted = pixels.copy()
    for own, other, colour in (first, second, _ORANGE), (second, first, _GREEN):
        alone = fitted(own, pixels).bitmap() > fitted(other, pixels).bitmap()
        tinted[alone] = (pixels[alone] + np.array(colour)) // 2
    return tinted


def _jpeg(pixels: Pixels) -> bytes:
    """Only a photo that is nearly all noise needs a lower quality to fit in one request."""
    encodings = (jpeg_bytes(pixels, quality) for quality in (88, 60, 30, 5))
    return next(jpeg for jpeg in encodings if len(jpeg) <= MAX_PICTURE_BYTES)


def task(screen: Screen, place: str, photo_url: str, close_up_url: str = "") -> dict[str, Any]:
    """Nothing in a task says why it was sent, because that would bias the audit."""
    data = {
        "photo": photo_url,
        "screen": screen.id,
        "place": place,
        "close_up": close_up_url and f"![A close-up of the target]({close_up_url})",
        "good": "Take the orange repair" if screen.repairs else "Good mask, with my strokes",
        "note": screen.note,
        **{f"{name}{row}": "" for row in _ROWS for name in ("caption", "note")},
    }
    parts = [part for part, used in (("close_up", close_up_url), ("repairs", screen.repairs)) if used]
    fields = [_field("screen", "textarea", [screen.id])]
    for row, shown in enumerate(screen.texts, 1):
        pair, mode = shown.pair, shown.pair.spec
        question = "Would this observer look at it?" if pair.text else "Would anyone notice it first?"
        if row == 1 or pair.mode != screen.texts[row - 2].pair.mode:
            data[f"caption{row}"] = f"{mode.title}. {question}"
        data[f"note{row}"] = _storable(shown.note)
        parts.append(f"row{row}")
        if pair.text:
            parts.append(f"text{row}")
            fields.append(_field(f"text{row}", "textarea", [_storable((*shown.rewrites, pair.text)[0])]))
    if parts:
        fields.append(_field("form", "choices", parts))
    predictions = [{"model_version": PREFILL, "result": fields}]
    return {"data": data, "predictions": predictions, "meta": {"photo_id": screen.photo.id}}


def _storable(text: str) -> str:
    """PostgreSQL would refuse a whole batch because of one NUL in a model's text."""
    return text.replace("\0", "")


def _field(name: str, kind: str, values: list[str]) -> dict[str, Any]:
    value = {"text" if kind == "textarea" else kind: values}
    return {"id": name, "from_name": name, "to_name": "photo", "type": kind, "value": value}


class _FieldValue(msgspec.Struct):
    choices: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    brushlabels: tuple[str, ...] = ()
    rle: list[int] | None = None


class _Field(msgspec.Struct):
    from_name: str = ""
    value: _FieldValue = msgspec.field(default_factory=_FieldValue)


class Submission(NamedTuple):
    """The fields of one annotation."""

    values: dict[str, str]
    """Each field's choice or text, by the field's name."""
    strokes: list[brush.Stroke]

    @classmethod
    def read(cls, result: msgspec.Raw) -> "Submission":
        """Raises ValueError if the result does not have the form that Label Studio's editor gives it."""
        values, strokes = {}, []
        for field in msgspec.json.decode(result, type=list[_Field]):
            if field.value.rle:
                strokes.append((bytes(field.value.rle), field.value.brushlabels != ("Remove",)))
            elif given := field.value.choices or field.value.text:
                values[field.from_name] = given[-1]
        return cls(values, strokes)

    def rewrite(self, name: str, pair: Pair) -> str | None:
        """An emptied box is no rewrite."""
        text = bare_text(self.values.get(name, "")).rstrip(",;: ")
        return text if pair.text and text not in ("", bare_text(pair.text).rstrip(",;: ")) else None


def read_answer(result: msgspec.Raw, screen: Screen, reviewer: str, at: str) -> Answer:
    """Raises ValueError if the annotation is no answer to this screen."""
    given = Submission.read(result)
    # Label Studio gives a deleted task's id to a new one, and a page that was left open submits to that id.
    if given.values.get("screen") != screen.id:
        raise ValueError("it was not made on this task's screen")
    verdict = given.values.get("verdict")
    if verdict not in ("good", "other_repair", "bad_mask", "unsafe_photo"):
        raise ValueError("it does not judge the mask")

    repair, original = None, Repair(screen.target.mask, screen.target.instances)
    if verdict in ("good", "other_repair"):
        chosen = screen.repairs[verdict == "other_repair"] if screen.repairs else original
        repair = brush.repaired(chosen, given.strokes) if given.strokes else chosen
    usable = repair is not None and repair.mask.area > 0

    texts: list[TextAnswer | None] = []
    unsafe_photo = verdict == "unsafe_photo"
    for row, shown in enumerate(screen.texts, 1):
        if fault := msgspec.convert(given.values.get(f"fault{row}"), TextFault | None):
            texts.append(TextAnswer(fault))
            unsafe_photo |= fault == "safety" and not shown.pair.text
        else:
            # A reviewer who rejects the mask or the photo has no reason to read the texts.
            texts.append(TextAnswer(rewrite=given.rewrite(f"text{row}", shown.pair)) if usable else None)

    answer = Answer(reviewer, at, None, tuple(texts), "unsafe" if unsafe_photo else None)
    if verdict == "unsafe_photo":
        return answer
    return msgspec.structs.replace(
        answer, mask="bad" if not usable else "good" if repair == original else repair
    )
