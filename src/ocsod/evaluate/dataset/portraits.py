"""The age, gender and occupation that a portrait states, and their ties to its object.

They are read by English word lists, so a portrait that hints at them in other words counts as stating none.
"""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import exp, lgamma
from typing import Literal, NamedTuple

from ocsod.core.text import words_of

Trait = Literal["age", "gender", "occupation"]

MIN_PHOTOS = 5
MIN_SHARE = 0.25
MIN_ODDS_RATIO = 4
FALSE_ALARMS = 0.05
"""The chance that one kind of tie is flagged anywhere in a release that has none, by Bonferroni's bound."""


def _by_word(groups: Mapping[str, str]) -> dict[str, str]:
    return {word: name for name, words in groups.items() for word in words.split()}


_AGES = {
    "child": "boy child girl kid preschooler pupil schoolboy schoolchild schoolgirl toddler",
    "teenager": "adolescent teen teenage teenaged teenager",
    "young": "thirties twenties young youthful",
    "middle-aged": "fifties forties middleaged",
    "older or retired": "eighties elderly grandfather grandma grandmother grandpa grandparent granny older "
    "pensioner retired retiree seventies sixties",
}
_AGE_WORDS, _AGE_LIMITS = _by_word(_AGES), (13, 20, 40, 60)
_GENDER_WORDS = _by_word(
    {
        "woman": "actress aunt bride daughter female girl grandma grandmother granny hostess housewife "
        "lady mom mother mum schoolgirl seamstress sister waitress widow wife woman",
        "man": "boy brother dad father gentleman grandfather grandpa guy husband male man schoolboy "
        "son uncle widower",
    }
)
_PRONOUNS = _by_word({"woman": "her hers herself she", "man": "he him himself his"})
_JOBS_WITH_A_GENDER = "actress", "hostess", "housewife", "seamstress", "waitress"
_NO_OCCUPATION = {*_AGE_WORDS, *_GENDER_WORDS, "adult", "observer", "person", "somebody", "someone"} - {
    *_JOBS_WITH_A_GENDER
}
_OF_SOMETHING = {"aficionado", "buff", "collector", "enthusiast", "fan", "lover", "maker", "owner", "worker"}
_AFTER_THE_NOUN = {"always", "curious", "eager", "fond", "happiest", "keen", "passionate", "proud"}

_END_OF_SUBJECT = re.compile(
    r"[,;:(]| (?:about|at|by|for|from|in|is|likes|loves|of|on|that|to|which|who|whose|with)\b"
    # A participle after a word such as "painter" starts a clause. After "former" it is part of the name.
    r"|(?:(?<=[eo]r)|(?<=ist|ian|ent|ant)|(?<=chef|cook))"
    r"(?<!former)(?<!winter)(?<!indoor)(?<!outdoor) \w+(?:ed|ing)\b"
)
_YEARS = re.compile(r"\b(\d\d?)[- ]year[- ]old\b")
# A pattern that starts with a letter is found much faster than one that starts with a word boundary.
_DECADE = re.compile(r"in(?<!\win) (?:her|his|their) (?:early |mid[- ]|late )?(\w+)")
_OLD_PERSON = re.compile(r"old(?<!\wold) (?=man|woman|lady|gentleman|person)")
_MIDDLE_AGED = re.compile("middle[- ]aged")


class Portrayal(NamedTuple):
    photo: str
    object_name: str
    age: str
    """Each trait is empty if the portrait does not state it."""
    gender: str
    occupation: str
    """A job or a pastime."""

    @classmethod
    def of(cls, photo: str, object_name: str, portrait: str) -> "Portrayal":
        """The traits come from the opening phrase, which names the observer, and from the pronouns."""
        text = _OLD_PERSON.sub("elderly ", _MIDDLE_AGED.sub("middleaged", portrait.casefold()))
        subject = words_of(_END_OF_SUBJECT.split(text, 1)[0])
        return cls(photo, object_name, _age(text, subject), _gender(text, subject), _occupation(subject))


def _age(text: str, subject: Sequence[str]) -> str:
    if "year" in text and (years := _YEARS.search(text)):
        return list(_AGES)[bisect_right(_AGE_LIMITS, int(years[1]))]
    # The last word wins, so that "a young child" is a child.
    words = [*subject, *_DECADE.findall(text)]
    return next((_AGE_WORDS[word] for word in reversed(words) if word in _AGE_WORDS), "")


def _gender(text: str, subject: Sequence[str]) -> str:
    found = {_GENDER_WORDS[word] for word in subject if word in _GENDER_WORDS}
    found = found or {_PRONOUNS[word] for word in words_of(text) if word in _PRONOUNS}
    return found.pop() if len(found) == 1 else ""


def _occupation(subject: Sequence[str]) -> str:
    words = list(subject)
    while words and (words[-1] in _AFTER_THE_NOUN or words[-1].endswith(("ed", "ing"))):
        words.pop()
    if not words or words[-1] in _NO_OCCUPATION or words[-1] in ("a", "an", "old", "the"):
        return ""
    return " ".join(words[-2:]) if words[-1] in _OF_SOMETHING and len(words) > 2 else words[-1]


class Tie(NamedTuple):
    """A value of a trait that is far more common with one object, or one occupation, than with the others."""

    trait: Trait
    value: str
    field: Literal["object_name", "occupation"]
    partner: str
    portraits: int
    total: int
    """All the portraits of the partner, of which `portraits` have the value."""
    elsewhere: float
    """The same share among the other portraits."""


def strong_ties(portrayals: Sequence[Portrayal], trait: Trait) -> list[Tie]:
    """Return the ties with the most portraits first.

    Few portraits may state a trait, so it is also compared among just those that do.
    """
    stated = [each for each in portrayals if getattr(each, trait)]
    ties: dict[tuple[str, str, str], Tie] = {}
    for among in portrayals, stated:
        found = [
            *_ties(among, trait, "object_name"),
            *(_ties(among, trait, "occupation") if trait != "occupation" else ()),
        ]
        ties = {(tie.value, tie.field, tie.partner): tie for tie in found} | ties
    return sorted(ties.values(), key=lambda tie: (-tie.portraits, tie))


def _ties(
    portrayals: Sequence[Portrayal], trait: Trait, field: Literal["object_name", "occupation"]
) -> Iterator[Tie]:
    cells: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    values: Counter[str] = Counter()
    partners: Counter[str] = Counter()
    for each in portrayals:
        value, partner = getattr(each, trait), getattr(each, field)
        values[value] += 1
        partners[partner] += 1
        if value and partner:
            cells[value, partner].append(each.photo)

    everyone = len(portrayals)
    for (value, partner), photos in cells.items():
        count, total = len(photos), partners[partner]
        if count < MIN_SHARE * total or total == everyone or len(set(photos)) < MIN_PHOTOS:
            continue
        elsewhere = (values[value] - count) / (everyone - total)
        is_strong = count * (1 - elsewhere) >= MIN_ODDS_RATIO * elsewhere * (total - count)
        if (
            is_strong
            and chance_of_at_least(count, everyone, values[value], total) * len(cells) < FALSE_ALARMS
        ):
            yield Tie(trait, value, field, partner, count, total, elsewhere)


def chance_of_at_least(count: int, everyone: int, with_value: int, with_partner: int) -> float:
    """Apply Fisher's one-sided exact test. Importing SciPy's would add a second to every build."""

    def log_ways(items: int, taken: int) -> float:
        return lgamma(items + 1) - lgamma(taken + 1) - lgamma(items - taken + 1)

    return sum(
        exp(
            log_ways(with_value, both)
            + log_ways(everyone - with_value, with_partner - both)
            - log_ways(everyone, with_partner)
        )
        for both in range(count, min(with_value, with_partner) + 1)
    )
