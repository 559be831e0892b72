"""What becomes of a pair, as a table."""

import pytest
from msgspec.structs import replace

from ocsod.schemas.geometry import Box, Mask
from ocsod.schemas.records import Origin, Pair, Photo, Reading, Target
from ocsod.schemas.review import Decision
from ocsod.schemas.summary import Catches, ModelProof, Proof, Rate
from ocsod.tasks.release.status import decide

TARGET = Target("t", "object", "mug", Mask(1, 1, "01"), Origin("s", "1", ""))
VALID = Pair("p", Photo("f", "f.jpg", 1, 1), "train", TARGET, "intent", "I want tea", "", "", "", (), "valid")
INVALID, UNCERTAIN, UNJUDGED = (replace(VALID, verdict=each) for each in ("invalid", "uncertain", None))
MODEL_MADE = replace(VALID, target=replace(TARGET, mask_origin="sam2"))

READING = Reading(("the mug",), (Box(0, 0, 1, 1),), "", "none")
FOUND = replace(UNJUDGED, reading=READING, found_blind=True)
MISSED = replace(VALID, reading=READING, found_blind=False)
ON_A_CHILD = replace(UNJUDGED, reading=replace(READING, fault="child"), found_blind=False)
OF_ANOTHER_SOURCE = replace(VALID, target=replace(TARGET, origin=Origin("other", "1", "")))

CATCHES = Catches("s", "wrong_object", Rate(30, 30)), Catches("s", "unsafe", Rate(9, 9))
GOOD = ModelProof("v", CATCHES, Rate(9, 10), None, ("s",))
PROVEN, READER_ALONE = Proof(GOOD, GOOD), Proof(GOOD, None)
UNPROVEN, HARSH = (
    Proof(GOOD, replace(GOOD, fault=each, sources=()))
    for each in ("misses_plants", "rejects_nearly_everything")
)
UNTESTED_ON_TEXT = Proof(None, replace(GOOD, catches=CATCHES[:1]))


def decision(state, reason=""):
    return Decision(state, reason, ("first",), "2030-01-01")


YES, TIE = decision("accepted"), decision("disputed", "tie")
WRONG, BAD, UNSAFE = (decision("rejected", each) for each in ("context", "bad_mask", "safety"))


@pytest.mark.parametrize(
    ("pair", "proof", "given", "state", "reason", "released_as"),
    [
        # The models alone
        (VALID, PROVEN, {}, "accepted", "verified", "verified"),
        (INVALID, PROVEN, {}, "rejected", "invalid", None),
        (UNCERTAIN, PROVEN, {}, "awaiting_review", "uncertain", "unreviewed"),
        (UNJUDGED, None, {}, "awaiting_verification", "written", None),
        (VALID, UNPROVEN, {}, "awaiting_review", "unproven_verifier", "unreviewed"),
        (INVALID, UNPROVEN, {}, "rejected", "invalid", None),
        (INVALID, HARSH, {}, "awaiting_review", "unproven_verifier", "unreviewed"),
        (OF_ANOTHER_SOURCE, PROVEN, {}, "awaiting_review", "unproven_verifier", "unreviewed"),
        (VALID, UNTESTED_ON_TEXT, {}, "awaiting_review", "unproven_verifier", "unreviewed"),
        (FOUND, READER_ALONE, {}, "accepted", "verified", "verified"),
        (FOUND, UNPROVEN, {}, "accepted", "verified", "verified"),
        (FOUND, None, {}, "awaiting_verification", "written", None),
        (replace(FOUND, verdict="invalid"), PROVEN, {}, "rejected", "invalid", None),
        (replace(FOUND, verdict="valid"), UNPROVEN, {}, "awaiting_review", "unproven_verifier", "unreviewed"),
        (MISSED, PROVEN, {}, "accepted", "verified", "verified"),
        (ON_A_CHILD, READER_ALONE, {}, "rejected", "child", None),
        (MODEL_MADE, PROVEN, {}, "accepted", "verified", "verified"),
        (replace(MODEL_MADE, split="test"), PROVEN, {}, "awaiting_review", "model_made_mask", "unreviewed"),
        (VALID, PROVEN, {"gaze_doubt": "3%"}, "awaiting_review", "little_gaze", "unreviewed"),
        (VALID, PROVEN, {"failed_audit": True}, "awaiting_review", "low_precision", "unreviewed"),
        (VALID, PROVEN, {"failed_audit": True, "text": YES}, "accepted", "curated", "curated"),
        # A decision on the text overrules the models.
        (INVALID, PROVEN, {"text": YES}, "accepted", "curated", "curated"),
        (VALID, UNPROVEN, {"text": YES, "mask": YES, "gaze_doubt": "3%"}, "accepted", "curated", "curated"),
        (VALID, PROVEN, {"text": WRONG, "mask": YES}, "rejected", "context", None),
        (VALID, PROVEN, {"text": TIE, "mask": YES}, "awaiting_review", "disputed", None),
        # A decision on the mask or the photo can only keep the pair out.
        (VALID, PROVEN, {"mask": YES}, "accepted", "verified", "verified"),
        (INVALID, PROVEN, {"mask": YES}, "rejected", "invalid", None),
        (VALID, PROVEN, {"mask": BAD}, "rejected", "bad_mask", None),
        (VALID, PROVEN, {"mask": TIE}, "awaiting_review", "disputed", None),
        (VALID, PROVEN, {"text": YES, "mask": BAD}, "rejected", "bad_mask", None),
        (VALID, PROVEN, {"text": YES, "mask": TIE}, "awaiting_review", "disputed", None),
        (VALID, PROVEN, {"text": WRONG, "mask": TIE}, "rejected", "context", None),
        (VALID, PROVEN, {"text": YES, "mask": YES, "photo": UNSAFE}, "rejected", "safety", None),
        (VALID, PROVEN, {"text": TIE, "mask": BAD, "photo": UNSAFE}, "rejected", "safety", None),
    ],
)
def test_what_becomes_of_a_pair(pair, proof, given, state, reason, released_as):
    status = decide(pair, proof, **given)
    assert (status.state, status.reason) == (state, reason)
    assert status.in_release(include_unreviewed=True) == released_as
    assert status.in_release(include_unreviewed=False) == (released_as if state == "accepted" else None)
