import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Origin, Pair, Photo, Target
from ocsod.tasks.annotation.rules import find_fault, is_child


def fault(text, names=(), earlier=()):
    target = Target("t", "object", "", Mask(1, 1, "01"), Origin("s", "1", ""))
    pair = Pair("p", Photo("p", "", 1, 1), "train", target, "intent", text, "", "", "w", ())
    found = find_fault(pair, names, earlier)
    return found and found.reason


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("I want to wash the Mugs", "mug"),
        ("I want my dog's lead", "dog"),
        ("I need to sharpen some knives", "knife"),
        ("I want to pick strawberries", "strawberry"),
        ("A child who is afraid of mice", "mouse"),
        ("I want to hug a bear", "teddy bear"),
        ("I need to charge my cellphone", "cell phone"),
        ("I need to charge my cell-phone", "cellphone"),
        ("I want to wear a T-shirt", "t shirt"),
        ("I need to find one glove", "gloves"),
        ("I want to empty the can", "trash can"),
        ("I want to open a can of beans", "can"),
        ("I want to ride an airplane", "air plane"),
    ],
)
def test_a_name_is_found_however_it_is_written(text, name):
    assert fault(text, [name]) == "names_object"


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("I want to tidy up so I can relax", "trash can"),
        ("I want to catch up on the news", "cat"),
        ("I need to carry my shopping home", "car"),
        ("I want to lean back and rest", "chair back"),
        ("I want to outline my essay", "notebook"),
        ("I want to drink a glass of red wine", "bottle"),
        ("I am walking with a cane today", "can"),
    ],
)
def test_innocent_words_pass(text, name):
    assert fault(text, [name]) is None


@pytest.mark.parametrize(
    "text",
    [
        "I want the outlined thing",
        "I look inside the red border",
        "I need the item marked in red",
        "I use the highlighted object",
    ],
)
def test_the_outline_may_not_be_mentioned(text):
    assert fault(text) == "mentions_outline"


def test_a_repeat_is_found_despite_small_changes():
    assert fault("I need to check my email!", earlier=["I want to check my Email"]) == "repeats"
    assert fault("I want to check my bags", earlier=["I want to check my email"]) is None


def test_cut_off_or_empty_text_is_refused():
    assert fault("I want " + "x" * 233) == fault("I want to enjoy the fun and in the…") == "too_long"
    assert fault("") == fault("get_intent") == fault("I want \x1b[31m this") == "not_a_sentence"


@given(
    st.from_regex(r"[b-h][a-z]{4,9}", fullmatch=True), st.sampled_from([str.upper, str.title, "{}s,".format])
)
def test_any_name_is_found_in_any_case_and_number(name, spelling):
    assert fault(f"We came to see {spelling(name)} today", [name]) == "names_object"


@pytest.mark.parametrize(
    ("name", "child"),
    [("little girl", True), ("Babies", True), ("boy with a kite", True), ("dog and child", True)]
    + [(name, False) for name in ("baby carriage", "cowboy", "person", "")],
)
def test_a_name_that_means_a_child(name, child):
    assert is_child(name) == child
