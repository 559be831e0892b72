"""What a model may answer. Every string and list has a greatest length, so every reply ends.

A grammar enforces a bound by closing the string in mid-word, and a server without one ignores the bound. In
both cases the value is trimmed when it is read, so no cut sentence is kept and the reply is not lost.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, create_model

from ocsod.schemas.modes import ModeSpec
from ocsod.schemas.records import Verdict

MAX_TEXT = 240
CUT = "…"
"""Ends a sentence that is unfinished. The compact grammars write it when a sentence has too many words."""

_SENTENCE_END = re.compile(r"""[.!?]["')\]]*(?=\s*$|\s+[^\sa-z0-9])|[\u3002\uff01\uff1f\u0964\u061f]""")
"""A full stop before a small letter or a digit ends an abbreviation. The escapes are other scripts' stops."""
_DRAFT_GRAMMAR = {"type": "string", "minLength": 1, "maxLength": MAX_TEXT + 80}
_CONTROL_CHARACTER = re.compile(r"[\0-\x1f]")


def whole_sentences(text: str, most: int) -> str:
    """Trim a text that is cut or too long to the sentences that end within `most` characters, if any."""
    if len(text) < most and not text.endswith(CUT):
        return text
    ends = (stop.end() for stop in _SENTENCE_END.finditer(text[: 2 * most]))
    return text[: max((end for end in ends if end <= most), default=0)]


def whole_words(text: str, most: int) -> str:
    """Trim a text that reaches `most` characters at a space, or just there if it has no space."""
    if len(text) < most:
        return text
    return text[: most + 1].rpartition(" ")[0].rstrip() or text[:most]


def trimmed(to_whole: Callable[[str, int], str], most: int) -> BeforeValidator:
    """Also turns control characters into spaces, since xgrammar lets them into a bounded string."""
    return BeforeValidator(
        lambda value: to_whole(_CONTROL_CHARACTER.sub(" ", value), most) if isinstance(value, str) else value
    )


def first(most: int) -> BeforeValidator:
    """Keep only the first items of a list that is too long."""
    return BeforeValidator(lambda value: value[:most] if isinstance(value, list) else value)


Name = Annotated[str, Field(min_length=1, max_length=60), trimmed(whole_words, 60)]
Phrase = Annotated[str, Field(max_length=MAX_TEXT), trimmed(whole_words, MAX_TEXT)]
Sentence = Annotated[str, Field(max_length=MAX_TEXT), trimmed(whole_sentences, MAX_TEXT)]
"""It is empty if it was cut, so it must not be used where an empty text has a meaning."""
Paragraph = Annotated[str, Field(max_length=800), trimmed(whole_sentences, 800)]


class Reply(BaseModel):
    """Fields are written in order, so reasons come before the conclusions that they lead to."""

    model_config = ConfigDict(frozen=True, extra="forbid")


R = TypeVar("R", bound=Reply)


class Sighting(Reply):
    name: Name
    reason: Sentence


class SalientSighting(Sighting):
    number: int
    """The candidate's number in the picture, or 0 for an object that has none."""


class Analysis(Reply):
    caption: Paragraph
    salient: list[SalientSighting]
    not_salient: Annotated[list[Sighting], Field(max_length=5), first(5)]
    complexity: Literal["low", "medium", "high"]


class Draft(Reply):
    text: Annotated[str, Field(min_length=1), WithJsonSchema(_DRAFT_GRAMMAR)]
    """It is never trimmed. The grammar cuts it well past `MAX_TEXT`, so the rules refuse every cut text."""
    analysis: Sentence


class Written(Reply):
    object_name: Name
    synonyms: Annotated[list[Name], Field(max_length=4), first(4)]
    referring: Sentence
    drafts: list[Draft]


class WrittenInLanguage(Written):
    """Its drafts are not in English."""

    local_names: Annotated[list[Name], Field(min_length=1, max_length=4), first(4)]


class Declined(Reply):
    decline: Literal[
        "child", "bad_outline", "mixed_objects", "unreal", "incomplete", "unreachable", "not_unique"
    ]


class Writing(Reply):
    reasoning: Paragraph
    answer: Written | Declined


class Judgement(Reply):
    reasoning: Paragraph
    verdict: Verdict


class Judgements(Reply):
    judgements: list[Judgement]


@cache
def analysis_of(candidates: int) -> type[Analysis]:
    sighting = narrowed(SalientSighting, number=Annotated[int, Field(ge=0, le=candidates)])
    return narrowed(Analysis, salient=Annotated[list_of(sighting, 0, 6), first(6)])


@cache
def writing_in(mode: ModeSpec) -> type[Writing]:
    (fewest, most), base = mode.drafts, Written if mode.language == "en" else WrittenInLanguage
    written = narrowed(base, drafts=Annotated[list_of(Draft, fewest, most), first(most)])
    return narrowed(Writing, answer=written | Declined)


@cache
def judgements_of(pairs: int) -> type[Judgements]:
    """The list is never trimmed: with an item too many, nobody knows which verdict is whose."""
    return narrowed(Judgements, judgements=list_of(Judgement, pairs, pairs))


@cache
def json_schema(reply: type[Reply]) -> dict[str, Any]:
    """Return the schema inlined and without docstrings, because it is part of a stored reply's key."""
    schema = reply.model_json_schema()

    def bare(node: Any) -> Any:
        if isinstance(node, list):
            return [bare(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return bare(schema["$defs"][node["$ref"].rpartition("/")[2]])
        return {
            key: bare(value) for key, value in node.items() if key not in ("$defs", "title", "description")
        }

    return dict(bare(schema))


def narrowed(reply: type[R], **fields: Any) -> type[R]:
    return create_model(reply.__name__, __base__=reply, **fields)


def list_of(item: Any, fewest: int, most: int) -> Any:
    return Annotated[list[item], Field(min_length=fewest, max_length=most)]
