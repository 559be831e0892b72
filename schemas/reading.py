"""What the blind reader may answer. Its boxes are written as the agent's are."""

from functools import cache
from typing import Annotated, Literal

from pydantic import Field

from ocsod.schemas.agent import Found, Objects
from ocsod.schemas.records import ReadingFault
from ocsod.schemas.replies import Phrase, Reply, list_of, narrowed


class TextReading(Reply):
    objects: Objects
    rival: Phrase
    fault: ReadingFault


class TextReadings(Reply):
    readings: list[TextReading]


@cache
def readings_of(texts: int) -> type[TextReadings]:
    return narrowed(TextReadings, readings=list_of(TextReading, texts, texts))


class Search(Reply):
    nearest: Found
    """The thing that comes nearest to suiting the observer, however poorly."""
    fit: Literal["clear", "possible", "none"]


class Searches(Reply):
    searches: Annotated[list[Search], Field(min_length=2, max_length=2)]
    """One is for a text that should fit nothing, and the other for a text that is known to fit."""
