"""The rules that turn annotations into answers, and answers into decisions."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ocsod.curation.decisions import tally
from ocsod.curation.screen import read_answer
from ocsod.schemas.geometry import Mask
from ocsod.schemas.review import Agreement, Answer, Repair, ShownText, TextAnswer, text_key
from tests.support.answers import answer_to, screen_of
from tests.support.datasets import BOX, bitmap
from tests.support.labelstudio import field, made_pair, result, stroke

SOURCE, ONE, OTHER, THIRD = (
    Mask.from_bitmap(bitmap(box)) for box in (BOX, (1, 1, 9, 9), (2, 2, 20, 20), (3, 3, 7, 7))
)
TEA, COFFEE, MILK = "I want tea", "I want coffee", "I want milk"
YES, NO, BAD, FIRST_AGAIN = {}, {"fault": "context"}, {"mask": "bad"}, {"reviewer": "r0"}
SETTLING = {"settles": True}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return made_pair(tmp_path_factory.mktemp("photos"), 0, "I want a drink")


def answered(pair, *answers):
    """Each answer has a reviewer of its own, unless it names one."""
    plain = screen_of(pair)
    texts, repairs = (ShownText(pair, rewrites=(TEA, COFFEE)),), (Repair(ONE), Repair(OTHER))
    settling = replace(plain, follow_up=True, texts=texts, repairs=repairs)
    screens = [settling if "settles" in each else plain for each in answers]
    given = [
        {"reviewer": f"r{n}"} | {k: v for k, v in each.items() if k != "settles"}
        for n, each in enumerate(answers)
    ]
    return [(screen, answer_to(screen, **each)) for screen, each in zip(screens, given, strict=True)]


@pytest.mark.parametrize(
    ("answers", "state", "reason", "rewrites"),
    [
        ([YES], "accepted", "", ()),
        ([NO], "rejected", "context", ()),
        ([YES, NO], "disputed", "tie", ()),
        ([YES, NO, YES], "accepted", "", ()),
        ([{"fault": "safety"}, YES, NO, NO], "rejected", "context", ()),
        ([YES, NO | FIRST_AGAIN], "rejected", "context", ()),
        ([BAD, NO], "rejected", "context", ()),
        ([{"text": TEA}, YES], "accepted", "", (TEA,)),
        ([YES, YES, {"text": TEA}], "accepted", "", ()),
        ([{"text": TEA}, {"text": TEA}], "accepted", "", (TEA,)),
        ([{"text": TEA}, {"text": COFFEE}], "disputed", "different_rewrites", (TEA, COFFEE)),
        ([{"text": TEA}, {"text": COFFEE}, YES], "disputed", "different_rewrites", (TEA, COFFEE)),
        ([{"text": TEA}, {"text": TEA}, {"text": MILK}], "accepted", "", (TEA,)),
        ([{"text": TEA}, {"text": COFFEE}, {"text": MILK} | SETTLING | FIRST_AGAIN], "accepted", "", (MILK,)),
        ([{"text": TEA}, {"text": COFFEE}, NO | SETTLING], "rejected", "context", ()),
        ([NO, NO, {"text": TEA} | SETTLING], "rejected", "context", ()),
        ([NO | {"text": TEA}, YES, YES], "accepted", "", ()),
        ([{"text": "I want the mugs"}], "disputed", "refused_rewrite", ("I want the mugs",)),
    ],
)
def test_what_answers_make_of_a_text(pair, answers, state, reason, rewrites):
    decision = tally(answered(pair, *answers)).of(pair.photo).texts[text_key(pair)]
    assert (decision.state, decision.reason, decision.rewrites) == (state, reason, rewrites)


@pytest.mark.parametrize(
    ("answers", "state", "mask"),
    [
        ([NO], "accepted", SOURCE),
        ([BAD], "rejected", SOURCE),
        ([BAD, YES], "disputed", SOURCE),
        ([BAD, YES | FIRST_AGAIN], "rejected", SOURCE),
        ([BAD, YES, YES], "accepted", SOURCE),
        ([BAD, {"mask": ONE}], "accepted", ONE),
        ([{"mask": ONE}, YES], "accepted", ONE),
        ([{"mask": ONE}, YES | FIRST_AGAIN], "accepted", ONE),
        ([YES, YES, NO | {"mask": ONE}], "accepted", SOURCE),
        ([{"mask": ONE}, {"mask": ONE}], "accepted", ONE),
        ([{"mask": ONE}, {"mask": OTHER}], "disputed", SOURCE),
        ([{"mask": ONE}, {"mask": OTHER}, {"mask": THIRD}], "accepted", THIRD),
        ([{"mask": ONE}, {"mask": OTHER}, {"mask": ONE} | SETTLING | FIRST_AGAIN], "accepted", ONE),
        ([{"mask": ONE}, {"mask": OTHER}, BAD | SETTLING | FIRST_AGAIN], "rejected", SOURCE),
    ],
)
def test_what_answers_make_of_a_mask(pair, answers, state, mask):
    target, decision = tally(answered(pair, *answers)).of(pair.photo).mask_of(pair.target)
    assert (decision.state, target.mask) == (state, mask)


def test_one_reviewer_removes_a_photo_but_an_unsafe_text_does_not(pair):
    assert tally(answered(pair, YES, {"photo": "unsafe"}, YES)).removed_photos.keys() == {pair.photo.id}
    assert tally(answered(pair, {"fault": "safety"})).removed_photos == {}


def test_a_rewrite_may_not_bring_back_a_rejected_text_or_repeat_another_rewrite(pair):
    sibling = replace(pair, text=TEA)
    neighbour = replace(pair, text=MILK, target=replace(pair.target, id="other"))

    def state(*earlier):
        answers = [*earlier, *answered(pair, {"text": TEA})]
        return tally(answers).of(pair.photo).texts[text_key(pair)].state

    assert state(*answered(sibling, NO)) == state(*answered(neighbour, {"text": TEA})) == "disputed"
    assert state(*answered(replace(neighbour, text=TEA), NO)) == "accepted", "it was on the wrong target"


def test_a_released_rewrite_does_not_repeat_itself_when_the_photo_gets_another_screen(pair):
    def state(screen):
        answers = [*answered(pair, {"text": TEA}), (screen, answer_to(screen, reviewer="later"))]
        return tally(answers).of(pair.photo).texts[text_key(pair)].state

    neighbour = replace(pair, text=MILK, target=replace(pair.target, id="other"))
    assert state(replace(screen_of(neighbour), other_texts=(TEA,))) == "accepted"
    assert state(replace(screen_of(pair), other_texts=(TEA,))) == "disputed", "another target has that text"


@given(
    st.lists(
        st.sampled_from([YES, NO, {"text": TEA}, {"text": MILK}, {"mask": ONE}]), min_size=1, max_size=7
    ),
    st.randoms(),
)
def test_a_decision_needs_a_majority_whatever_order_the_answers_come_back_in(pair, given_answers, random):
    answers = answered(pair, *given_answers)
    reviews = tally(answers)
    assert reviews == tally(random.sample(answers, len(answers)))
    against, state = (
        given_answers.count(NO) / len(answers),
        reviews.of(pair.photo).texts[text_key(pair)].state,
    )
    assert (state == "rejected") == (against > 0.5)
    assert state != "accepted" or against < 0.5


def test_agreement_is_that_of_the_first_two_reviewers(pair):
    votes = [[YES, YES]] * 6 + [[NO, NO], [NO, BAD], [YES, NO, NO], [NO, YES, YES], [YES]]
    answers = [each for n, vote in enumerate(votes) for each in answered(replace(pair, text=str(n)), *vote)]
    agreement = tally(answers).agreement
    assert (agreement.pairs, agreement.agreed) == (10, 8)
    assert agreement.kappa == pytest.approx((0.8 - 0.58) / 0.42)
    assert tally(answered(pair, YES, YES)).agreement == Agreement(1, 1, None)


def read(pair, *more, **given):
    screen = screen_of(pair)
    fields = [*result(given.pop("screen", screen.id), **given), *more]
    return read_answer(msgspec.Raw(msgspec.json.encode(fields)), screen, "r", "now")


@pytest.mark.parametrize(
    ("given", "mask", "text", "photo"),
    [
        ({}, "good", TextAnswer(), None),
        ({"text": " I want a  drink. ", "add": (40, 30, 50, 40)}, "good", TextAnswer(), None),
        ({"text": " \n."}, "good", TextAnswer(), None),
        ({"text": "Where is my tea?"}, "good", TextAnswer(rewrite="Where is my tea?"), None),
        ({"text": TEA, "fault": "safety"}, "good", TextAnswer("safety"), None),
        ({"remove": (0, 0, 128, 96)}, "bad", None, None),
        (
            {"verdict": "bad_mask", "add": (1, 1, 9, 9), "fault": "context"},
            "bad",
            TextAnswer("context"),
            None,
        ),
        ({"verdict": "unsafe_photo"}, None, None, "unsafe"),
    ],
)
def test_what_an_annotation_says(pair, given, mask, text, photo):
    assert read(pair, **given) == Answer("r", "now", mask, (text,), photo)


def test_free_viewing_has_no_text_to_rewrite_or_to_be_unsafe(pair):
    free = replace(pair, mode="free_viewing", text="")
    assert read(free, text=TEA).texts == (TextAnswer(),)
    assert read(free, fault="safety").photo == "unsafe"


@pytest.mark.parametrize(
    ("more", "given"),
    [
        ([], {"verdict": None}),
        ([], {"verdict": "maybe"}),
        ([], {"fault": "maybe"}),
        ([], {"screen": None}),
        ([stroke("Add", bitmap((1, 1, 5, 5), size=(9, 9)))], {}),
        ([field("strokes", "brushlabels", rle=[999])], {}),
        ([field("text1", "textarea", text=5)], {}),
    ],
)
def test_what_is_no_answer(pair, more, given):
    with pytest.raises(ValueError, match=r"\w"):
        read(pair, *more, **given)
