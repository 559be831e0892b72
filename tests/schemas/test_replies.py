import pytest
from hypothesis import given, seed
from hypothesis import strategies as st
from pydantic import ValidationError

from ocsod.schemas import replies
from ocsod.schemas.agent import Prediction, Reflection
from ocsod.schemas.hashing import digest
from ocsod.schemas.modes import MODES
from ocsod.schemas.reading import TextReading

REPLIES = [
    replies.analysis_of(3),
    replies.writing_in(MODES["intent"]),
    replies.writing_in(MODES["preference"]),
    replies.judgements_of(2),
    replies.judgements_of(4),
]
SENTENCES = ["Only the mug holds tea.", "Is the glass a rival?", "Über dem Tisch hängt es.", "杯子在桌上。"]
BOUNDS = {"string": {"maxLength", "enum"}, "array": {"maxItems"}, "integer": {"maximum"}}


def nodes(schema):
    yield schema
    for child in [*schema.get("properties", {}).values(), *schema.get("anyOf", [])]:
        yield from nodes(child)
    if "items" in schema:
        yield from nodes(schema["items"])


@pytest.mark.parametrize("reply", REPLIES)
def test_no_reply_can_run_on(reply):
    for node in nodes(replies.json_schema(reply)):
        if node.get("type") == "object":
            assert node["additionalProperties"] is False
        elif "anyOf" not in node:
            assert BOUNDS[node["type"]] & node.keys(), node


def judged(reasoning):
    return replies.Judgement(reasoning=reasoning, verdict="valid").reasoning


@seed(0)
@given(st.lists(st.sampled_from(SENTENCES), min_size=1, max_size=60), st.booleans())
def test_an_explanation_is_its_first_whole_sentences_whether_or_not_a_grammar_cut_it(sentences, is_cut):
    text = " ".join(sentences)
    wholes = [" ".join(sentences[:count]) for count in range(len(sentences) + 1)]
    assert judged(text[:800] if is_cut else text) == [each for each in wholes if len(each) <= 800][-1]


def test_an_abbreviation_or_a_decimal_point_ends_no_sentence():
    assert (
        judged("It fits. It is tall, e.g. about 1.5 m or approx. 5 feet, " + "and wide " * 99) == "It fits."
    )


def test_a_sentence_that_ends_in_an_ellipsis_is_dropped():
    assert judged("It fits. A mug is a mug is a…") == "It fits."


def test_a_short_explanation_is_kept_even_without_a_full_stop():
    assert judged("only\tit will do") == "only it will do"


def test_a_writing_that_is_over_every_bound_is_trimmed_but_for_its_texts():
    endless = "I want " + "really " * 60
    answer = {
        "object_name": "mug " * 30,
        "synonyms": ["cup"] * 9,
        "referring": endless[:240],
        "drafts": [{"text": endless, "analysis": "It holds tea. " + endless}] * 9,
    }
    written = replies.writing_in(MODES["intent"])(reasoning="", answer=answer).answer
    assert (written.object_name.split(), written.synonyms, written.referring) == (
        ["mug"] * 15,
        ["cup"] * 4,
        "",
    )
    assert [(draft.text, draft.analysis) for draft in written.drafts] == [(endless, "It holds tea.")] * 4


def test_a_rival_that_was_cut_is_still_a_rival():
    cut = ("the other teacups " * 20)[:240]
    assert TextReading(objects=[], rival=cut, fault="none").rival == "the other teacups " * 13 + "the"


def test_a_verdict_too_many_is_refused():
    with pytest.raises(ValidationError, match="at most 2"):
        replies.judgements_of(2)(judgements=[{"reasoning": "", "verdict": "valid"}] * 3)


def test_the_agents_grammars_are_those_that_its_stored_replies_were_asked_with():
    assert digest(replies.json_schema(Prediction), replies.json_schema(Reflection)) == "b3317f02cf55e0c8"
