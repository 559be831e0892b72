"""What the blind reader may answer. Its boxes are written as the agent's are."""

from functools import cache

from ocsod.schemas.agent import Objects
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
