"""The review screen: a pair as the task that shows it, and an annotation as the answer that it gives."""

from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, get_args

import msgspec

from ocsod.core.images.drawing import outlined, shrunk
from ocsod.core.images.encoding import jpeg_bytes
from ocsod.core.images.files import read_photo
from ocsod.curation import brush
from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import Pair, bare_text
from ocsod.schemas.review import Answer, RejectionReason

LAYOUT = files("ocsod.curation").joinpath("screen.xml").read_text(encoding="utf-8")
GUIDELINES = files("ocsod.curation").joinpath("guidelines.html").read_text(encoding="utf-8")
PREFILL = "current"
"""The name of the prediction that fills in the brush, and the unseen fields."""

_MODES = {"free_viewing": "Free viewing", "preference": "Preference", "intent": "Intent"}


class _Value(msgspec.Struct):
    choices: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    rle: list[int] | None = None


class _Field(msgspec.Struct):
    from_name: str = ""
    value: _Value = msgspec.field(default_factory=_Value)


_FIELDS = msgspec.json.Decoder(list[_Field])


def picture(pair: Pair) -> bytes:
    """The outlined photo as a JPEG: upright, so that no browser turns it under the brush."""
    pixels, mask = read_photo(pair.photo), pair.target.mask
    if pixels.shape[:2] != (mask.height, mask.width):
        raise ItemError("changed_photo", f"{pair.photo.path} has changed its size since the build.")
    return jpeg_bytes(outlined(shrunk(pixels, brush.SIDE), mask), quality=88)


def task_data(pair: Pair, photo_url: str) -> dict[str, str]:
    """Neither the verdict nor why the pair was sent: either would sway the audit."""
    data = {
        "photo": photo_url,
        "mode": _MODES[pair.mode],
        "instruction": pair.instruction,
        "text": pair.text,
        "reasoning": pair.verifier_reasoning or "None.",
        "hint": "",
        "pair": pair.id,
    }
    # PostgreSQL would refuse the whole batch over one NUL in a model's text.
    return {key: text.replace("\0", "") for key, text in data.items()}


def prefill(pair: Pair, layer: bytes) -> dict[str, Any]:
    width, height = brush.frame(pair.target.mask)
    painted = _field("mask", "brushlabels", ["Mask"])
    painted |= {"original_width": width, "original_height": height}
    painted["value"] |= {"format": "rle", "rle": list(layer)}
    fields = [painted, _field("pair", "textarea", [pair.id])]
    if pair.mode != "free_viewing":
        fields.append(_field("form", "choices", ["with_text"]))
    return {"model_version": PREFILL, "result": fields}


def _field(name: str, kind: str, values: list[str]) -> dict[str, Any]:
    value = {"text" if kind == "textarea" else kind: values}
    return {"id": name, "from_name": name, "to_name": "photo", "type": kind, "value": value}


def read_answer(result: msgspec.Raw, pair: Pair, reviewer: str, at: datetime) -> Answer:
    """Raises ValueError on what is no answer."""
    fields = _FIELDS.decode(result)
    values = {field.from_name: field.value for field in fields}
    # Label Studio gives a deleted task's id to a new one, and a screen that was left open submits to the id.
    if "pair" in values and values["pair"].text != (pair.id,):
        raise ValueError("it was made on the screen of another pair")
    verdict = values.get("verdict", _Value()).choices
    if len(verdict) != 1 or verdict[0] not in ("accept", *get_args(RejectionReason)):
        raise ValueError("it neither accepts nor rejects")
    fault = None if verdict == ("accept",) else msgspec.convert(verdict[0], RejectionReason)

    text = bare_text(values["text"].text[-1]) if "text" in values and values["text"].text else ""
    rewritten = pair.mode != "free_viewing" and text not in ("", bare_text(pair.text))
    layers = tuple(
        bytes(field.value.rle) for field in fields if field.from_name == "mask" and field.value.rle
    )
    return Answer(
        reviewer=reviewer,
        at=at.astimezone(UTC).isoformat(timespec="microseconds"),
        fault=fault,
        text=text if rewritten else None,
        mask=brush.corrected(pair.target.mask, layers) if layers and fault != "bad_mask" else None,
    )
