"""Faults in an observer's text that need no model to find.

The rules on words know English alone. In another language they step aside, and the reader and the verifier
are told to look for those faults.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from ocsod.core.text import words_of
from ocsod.schemas.records import Pair
from ocsod.schemas.replies import CUT, MAX_TEXT
from ocsod.tasks.annotation.language import is_english
from ocsod.tasks.annotation.marks import mentions_outline

_CHILD_WORDS = frozenset(
    {"baby", "boy", "child", "girl", "infant", "kid", "newborn", "schoolboy", "schoolgirl", "toddler"}
)
_FILLER = frozenset(
    words_of("a am an and d for i in is it like m my need of on some that the to want who with would")
)
_DETERMINERS = frozenset({"a", "an", "its", "my", "that", "the", "this"})
_MOSTLY_NOT_NOUNS = frozenset({"back", "can", "down", "inside", "set", "side", "stand", "top", "up"})
"""These name an object only after a determiner: "the can", but not "so I can"."""
_IRREGULAR = {
    "child": "children", "foot": "feet", "goose": "geese", "man": "men", "mouse": "mice", "person": "people",
    "tooth": "teeth", "woman": "women",
}  # fmt: skip
_SAME_WORDS = 0.8
_FEWEST_LETTERS = 4
_JOINERS = re.compile("[\u200b-\u200f]")
"""Persian, Thai and other scripts are written with these invisible characters."""


class BrokenRule(NamedTuple):
    reason: str
    detail: str
    """The writer is told this when it is asked again."""


def find_fault(pair: Pair, names: Iterable[str], earlier: Iterable[str]) -> BrokenRule | None:
    """`names` are all the target's English names, and `earlier` the texts that the photo already has."""
    if len(pair.text) >= MAX_TEXT - 1 or pair.text.endswith(CUT):
        return BrokenRule("too_long", "it is too long")
    if pair.spec.language != "en":
        return _fault_in_any_language(pair, earlier)
    words = words_of(pair.text)
    if len(words) < 3 or not pair.text.isprintable():
        return BrokenRule("not_a_sentence", "it is not a plain sentence")
    if mentions_outline(pair.text):
        return BrokenRule("mentions_outline", "it mentions the outline, which the observer cannot see")
    if name := _name_in(words, names):
        return BrokenRule("names_object", f"it gives the target away by saying '{name}'")
    content = _content_words(pair.text)
    for text in earlier:
        other = _content_words(text)
        if len(content & other) >= _SAME_WORDS * len(content | other):
            return BrokenRule("repeats", f"it repeats '{text}'")
    return None


@lru_cache(4096)
def _content_words(text: str) -> frozenset[str]:
    return frozenset(words_of(text)) - _FILLER


def _fault_in_any_language(pair: Pair, earlier: Iterable[str]) -> BrokenRule | None:
    text = pair.text.casefold()
    if sum(map(str.isalpha, text)) < _FEWEST_LETTERS or not _JOINERS.sub("", text).isprintable():
        return BrokenRule("not_a_sentence", "it is not a plain sentence")
    if is_english(pair.text, pair.spec.language):
        return BrokenRule("wrong_language", "it is in English")
    for name in pair.target.local_names:
        if _has_word(text, name.casefold()):
            return BrokenRule("names_object", f"it gives the target away by saying '{name}'")
    own = _trigrams(text)
    for other in earlier:
        if len(own & (theirs := _trigrams(other.casefold()))) >= _SAME_WORDS * len(own | theirs):
            return BrokenRule("repeats", f"it repeats '{other}'")
    return None


def _has_word(text: str, word: str) -> bool:
    """Chinese, Japanese and Korean put no space after a noun. One character there is in too many words."""
    if all(unicodedata.east_asian_width(character) == "W" for character in word):
        return len(word) > 1 and word in text
    return re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) is not None


def _trigrams(text: str) -> set[str]:
    return {text[start : start + 3] for start in range(len(text) - 2)}


def says_name(text: str, names: Iterable[str]) -> bool:
    return _name_in(words_of(text), names) is not None


def is_child(name: str) -> bool:
    """Return whether a name means a child. "Little girl" does, and "baby carriage" does not."""
    heads = (words[-1] for each in re.split(r"\b(?:and|in|on|with)\b|,", name) if (words := words_of(each)))
    return any(head in _CHILD_WORDS or head in _all_plurals(_CHILD_WORDS) for head in heads)


def _name_in(words: list[str], names: Iterable[str]) -> str | None:
    """Finds a name or its last word, singular or plural, however it is spaced: "cell phone", "cellphones"."""
    banned = frozenset(form for name in map(words_of, names) if name for form in ("".join(name), name[-1]))
    plurals = _all_plurals(banned)
    # A plural begins as its singular does, so a word with another first letter cannot start a name.
    initials = {form[0] for form in banned | plurals}
    for start, word in enumerate(words):
        if word in _FILLER or word[0] not in initials:
            continue
        for end in range(start + 1, min(start + 3, len(words)) + 1):
            said = "".join(words[start:end])
            if said in _MOSTLY_NOT_NOUNS and not (start and words[start - 1] in _DETERMINERS):
                continue
            if said in banned or said in plurals or banned & _plurals(said):
                return " ".join(words[start:end])
    return None


@lru_cache(4096)
def _all_plurals(words: frozenset[str]) -> frozenset[str]:
    return frozenset(plural for word in words for plural in _plurals(word))


def _plurals(word: str) -> set[str]:
    plurals = {word + "s", _IRREGULAR.get(word, word + "s")}
    if word.endswith(("s", "x", "z", "ch", "sh", "o")):
        plurals.add(word + "es")
    elif word.endswith("y"):
        plurals.add(word[:-1] + "ies")
    elif word.endswith(("f", "fe")):
        plurals.add(word.removesuffix("e")[:-1] + "ves")
    return plurals
