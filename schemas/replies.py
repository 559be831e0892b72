"""What a model may answer. Every string and list is bounded, so a reply cannot run on."""

from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, create_model

from ocsod.schemas.modes import MODES, Mode
from ocsod.schemas.records import Verdict

MAX_TEXT = 240

Name = Annotated[str, Field(min_length=1, max_length=60)]
Sentence = Annotated[str, Field(max_length=MAX_TEXT)]
Paragraph = Annotated[str, Field(max_length=800)]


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
    not_salient: Annotated[list[Sighting], Field(max_length=5)]
    complexity: Literal["low", "medium", "high"]


class Draft(Reply):
    text: Annotated[Sentence, Field(min_length=1)]
    analysis: Sentence


class Written(Reply):
    object_name: Name
    synonyms: Annotated[list[Name], Field(max_length=4)]
    referring: Sentence
    drafts: list[Draft]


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
    return narrowed(Analysis, salient=list_of(sighting, 0, 6))


@cache
def writing_in(mode: Mode) -> type[Writing]:
    written = narrowed(Written, drafts=list_of(Draft, *MODES[mode].drafts))
    return narrowed(Writing, answer=written | Declined)


@cache
def judgements_of(pairs: int) -> type[Judgements]:
    return narrowed(Judgements, judgements=list_of(Judgement, pairs, pairs))


@cache
def json_schema(reply: type[Reply]) -> dict[str, Any]:
    """The grammar alone, inlined. It is part of a stored reply's key, which a docstring must not change."""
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
