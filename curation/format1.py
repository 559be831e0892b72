"""Read the answers of format 1, which showed one pair on each screen and had one verdict for it."""

from typing import Literal

import msgspec

from ocsod.curation import brush
from ocsod.curation.screen import Submission
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Pair, Record
from ocsod.schemas.review import Answer, Repair, Screen, ShownText, TextAnswer, TextFault

PairFault = TextFault | Literal["bad_mask"]


class PairAnswer(Record, frozen=True):
    reviewer: str
    at: str
    fault: PairFault | None = None
    text: str | None = None
    mask: Mask | None = None


def screen_of(pair: Pair) -> Screen:
    return Screen(pair.id, pair.photo, pair.target, (ShownText(pair),))


def answer_from(old: PairAnswer, pair: Pair) -> Answer:
    """Reviewers named only a pair's first fault, so a rejected text says nothing about the mask."""
    if old.fault == "bad_mask":
        return Answer(old.reviewer, old.at, "bad", (None,))
    mask: Repair | Literal["good"] | None = None if old.fault else "good"
    if old.mask:
        mask = Repair(old.mask, brush.instances_in(old.mask.bitmap(), pair.target.instances))
    photo: Literal["unsafe", "unclear"] | None = None
    if old.fault == "safety":
        photo = "unclear" if pair.text else "unsafe"
    return Answer(old.reviewer, old.at, mask, (TextAnswer(old.fault, old.text),), photo)


def read_pair_answer(result: msgspec.Raw, screen: Screen, reviewer: str, at: str) -> Answer:
    """Read an annotation in a project of format 1. Raises ValueError if it is no answer."""
    given, pair = Submission.read(result), screen.texts[0].pair
    if given.values.get("pair", pair.id) != pair.id:
        raise ValueError("it was made on the screen of another pair")
    verdict = given.values.get("verdict")
    fault = None if verdict == "accept" else msgspec.convert(verdict, PairFault)
    mask = pair.target.mask
    if given.strokes and fault != "bad_mask":
        mask = brush.repaired(Repair(mask), given.strokes, from_nothing=True).mask
    old = PairAnswer(
        reviewer,
        at,
        fault if mask.area else fault or "bad_mask",
        given.rewrite("text", pair),
        mask if mask.area and mask != pair.target.mask else None,
    )
    return answer_from(old, pair)
