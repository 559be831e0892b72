"""The rules that turn annotations into answers, and answers into decisions."""

from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ocsod.curation.decisions import tally
from ocsod.curation.screen import read_answer
from ocsod.schemas.geometry import Mask
from ocsod.schemas.review import Agreement, Answer, mask_key
from tests.support.datasets import bitmap
from tests.support.labelstudio import made_pair, result

ONE, OTHER, EMPTY = (Mask.from_bitmap(bitmap(*boxes)) for boxes in ([(1, 1, 9, 9)], [(2, 2, 20, 20)], []))
YES, NO = {}, {"fault": "context"}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return made_pair(tmp_path_factory.mktemp("photos"), 0, "old")


def panel(*answers):
    return [Answer(**{"reviewer": f"r{n}", "at": f"2030-01-0{n}"} | each) for n, each in enumerate(answers)]


@pytest.mark.parametrize(
    ("answers", "state", "reason", "text"),
    [
        ([YES], "accepted", "", "old"),
        ([NO], "rejected", "context", "old"),
        ([YES, NO], "disputed", "tie", "old"),
        ([YES, NO, YES], "accepted", "", "old"),
        ([{"fault": "safety"}, YES, NO, NO], "rejected", "context", "old"),
        ([YES, NO | {"reviewer": "r0"}], "rejected", "context", "old"),
        ([{"text": "a"}, YES], "accepted", "", "a"),
        ([{"text": "a"}, {"text": "a"}], "accepted", "", "a"),
        ([{"text": "a"}, {"text": "b"}], "disputed", "different_rewrites", "old"),
        ([{"text": "a"}, {"text": "b"}, YES], "disputed", "different_rewrites", "old"),
        ([{"text": "a"}, {"text": "b"}, {"text": "c"}], "accepted", "", "c"),
        ([{"text": "a"}, {"text": "a"}, {"text": "c"}], "accepted", "", "a"),
        ([NO | {"text": "a"}, YES, YES], "accepted", "", "old"),
        ([{"mask": ONE}, {"mask": OTHER}], "disputed", "different_masks", "old"),
        ([{"mask": ONE}, {"mask": ONE}], "accepted", "", "old"),
    ],
)
def test_what_answers_come_to(pair, answers, state, reason, text):
    decision = tally([(pair, panel(*answers))]).decisions[pair.id]
    assert (decision.state, decision.reason, decision.text) == (state, reason, text)


def test_one_reviewers_second_try_at_a_mask_replaces_the_first(pair):
    first, second = panel({"mask": ONE}, NO | {"mask": OTHER, "reviewer": "r0"})
    reviews = tally([(replace(pair, id="sibling"), [second]), (pair, [first])])
    assert (reviews.masks, reviews.decisions[pair.id].state) == ({mask_key(pair): OTHER}, "accepted")


@given(
    st.lists(st.sampled_from([YES, NO, {"text": "a"}, {"text": "b"}, {"mask": ONE}]), min_size=1, max_size=7),
    st.randoms(),
)
def test_a_decision_needs_a_majority_whatever_order_the_answers_come_back_in(pair, given_answers, random):
    answers = panel(*given_answers)
    reviews = tally([(pair, answers)])
    assert reviews == tally([(pair, random.sample(answers, len(answers)))])
    against, state = given_answers.count(NO) / len(answers), reviews.decisions[pair.id].state
    assert (state == "rejected") == (against > 0.5)
    assert state != "accepted" or against < 0.5


def test_agreement_is_that_of_the_first_two_reviewers(pair):
    votes = [[YES, YES]] * 6 + [[NO, NO]] * 2 + [[YES, NO, NO], [NO, YES, YES], [YES]]
    agreement = tally([(replace(pair, id=str(n)), panel(*each)) for n, each in enumerate(votes)]).agreement
    assert (agreement.pairs, agreement.agreed) == (10, 8)
    assert agreement.kappa == pytest.approx((0.8 - 0.58) / 0.42)
    assert tally([(pair, panel(YES, YES))]).agreement == Agreement(1, 1, None)


def read(pair, fields):
    return read_answer(msgspec.Raw(msgspec.json.encode(fields)), pair, "r", datetime(2030, 1, 1, tzinfo=UTC))


def test_what_is_no_correction(pair):
    plain = read(pair, result())
    assert read(pair, result(text=" old. ", mask=pair.target.mask)) == plain
    assert read(pair, result(text=" \n.", mask=EMPTY)) == plain
    assert read(replace(pair, mode="free_viewing", text=""), result(text="new")) == plain


def test_strokes_count_unless_the_mask_is_still_called_bad(pair):
    masks = [read(pair, result(verdict, mask=ONE)).mask for verdict in ("accept", "context", "bad_mask")]
    assert masks == [ONE, ONE, None]


@pytest.mark.parametrize(
    "fields",
    [
        None,
        [],
        result(None, text="new"),
        result("maybe"),
        result(mask=Mask.from_bitmap(bitmap((1, 1, 5, 5), size=(9, 9)))),
        [*result(), {"from_name": "mask", "value": {"rle": [999]}}],
        [*result(), {"from_name": "text", "value": {"text": 5}}],
    ],
)
def test_what_is_no_answer(pair, fields):
    with pytest.raises(ValueError, match=r"\w"):
        read(pair, fields)
