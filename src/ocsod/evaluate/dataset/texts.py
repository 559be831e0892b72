"""Which texts recur in the train split, and how varied the texts are."""

import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from fractions import Fraction
from itertools import chain, pairwise, product
from math import ceil
from random import Random
from typing import NamedTuple

import numpy as np

from ocsod.core.text import COMMON_WORDS, words_of

NEAR = Fraction(2, 3)
"""Two texts are nearly the same if they share this much of the content words that either has."""
DIVERSITY_SAMPLE = 1000
"""The share of distinct words falls as a set grows, so it is measured on this many texts."""
OPENING_WORDS = 4
_PAIRS_AT_ONCE = 1 << 21

Words = tuple[str, ...]
"""The distinct content words of a text."""


class TextOnObject(NamedTuple):
    text: str
    object_name: str


class Recurrence(NamedTuple):
    """How one text recurs. An exact repeat is also a near one."""

    exactly: bool
    nearly: bool
    with_its_object: bool


def recurrences(
    held_out: Collection[TextOnObject], train: Iterable[tuple[str, str]], *, compare_objects: bool = True
) -> dict[TextOnObject, Recurrence]:
    """`train` has each text with its object's name. Without `compare_objects`, `with_its_object` is false."""
    asked = {each: words_of(each.text) for each in held_out}
    wordings, repeated, known = set(map(tuple, asked.values())), set(), []
    for text, name in train:
        if (words := tuple(words_of(text))) in wordings:
            repeated.add(words)
        known.append((name, _content(words)))
    contents = {each: _content(words) for each, words in asked.items()}
    near = with_a_near_match(contents.values(), [words for _, words in known])

    # Each word gets its object's name as a prefix, so that only texts on the same object can match.
    def on_object(name: str, words: Words) -> Words:
        return tuple(sys.intern(f"{name}:{word}") for word in words)

    recurring = [each for each, words in contents.items() if compare_objects and words in near]
    again = {each: on_object(each.object_name, contents[each]) for each in recurring}
    names = {each.object_name for each in again}
    same = with_a_near_match(again.values(), [on_object(*each) for each in known if each[0] in names])
    return {
        each: Recurrence(tuple(words) in repeated, contents[each] in near, again.get(each) in same)
        for each, words in asked.items()
    }


def with_a_near_match(queries: Collection[Words], known: Collection[Words]) -> set[Words]:
    """Return the queries whose Jaccard index with some known text is `NEAR` or more. None is missed.

    A text counts only by its length and by the words that both sides use, so texts that differ in an id
    alone are compared once.
    """
    counts, wanted = Counter(chain(*known)), set(chain(*queries))
    rare_first = sorted(wanted & counts.keys(), key=counts.__getitem__)
    ranks = {word: rank for rank, word in enumerate(rare_first)}

    def ranked(words: Words) -> tuple[int, ...]:
        return tuple(sorted([ranks[word] for word in words if word in ranks]))

    waiting: defaultdict[int, set[tuple[int, ...]]] = defaultdict(set)
    held: defaultdict[int, set[tuple[int, ...]]] = defaultdict(set)
    for by_length, texts in (waiting, queries), (held, known):
        for words in texts:
            by_length[len(words)].add(ranked(words))
    for length, other in product(waiting, held):
        if (needed := ceil((length + other) * NEAR / (1 + NEAR))) <= min(length, other):
            waiting[length] -= _sharing(waiting[length], held[other], needed, len(ranks))
    return {words for words in queries if ranked(words) not in waiting[len(words)]}


def _sharing(
    queries: Iterable[tuple[int, ...]], known: Iterable[tuple[int, ...]], needed: int, vocabulary: int
) -> set[tuple[int, ...]]:
    """Return the queries that share `needed` words with some known text.

    This is prefix filtering. With their words ordered from rare to common, two such texts share two of their
    first few. So only texts with rare words in common are compared, and a query stops at its first match.
    """
    from scipy.sparse import csr_array  # SciPy is slow to import.

    def matrix(rows: Sequence[Sequence[int]]) -> csr_array:
        columns = np.fromiter(chain.from_iterable(rows), np.int32)
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        return csr_array((np.ones_like(columns), columns, starts), (len(rows), vocabulary))

    asked, held = ([row for row in rows if len(row) >= needed] for rows in (queries, known))
    if not (asked and held):
        return set()
    asked_all, held_all = matrix(asked), matrix(held)
    asked_first, held_first = (
        matrix([row[: len(row) - needed + 2] for row in rows]) for rows in (asked, held)
    )
    waiting, start = np.arange(len(asked)), 0
    while len(waiting) and start < len(held):
        stop = start + ceil(_PAIRS_AT_ONCE / len(waiting))
        candidates = (asked_first[waiting] @ held_first[start:stop].T).tocoo()
        likely = candidates.data >= min(2, needed)
        rows, columns = waiting[candidates.row[likely]], candidates.col[likely] + start
        shared = asked_all[rows].multiply(held_all[columns]).sum(axis=1)
        waiting, start = np.setdiff1d(waiting, rows[shared >= needed]), stop
    return set(asked) - {asked[row] for row in waiting}


def _content(words: Sequence[str]) -> Words:
    """A final s is dropped, so that a plural equals its singular. A text of common words alone keeps them."""
    content = {sys.intern(word.removesuffix("s")) for word in words if word not in COMMON_WORDS}
    return tuple(content or {*words} or {""})


class Diversity(NamedTuple):
    distinct_texts: float
    distinct_words: float
    distinct_bigrams: float
    opening: str
    """The commonest first few words."""
    opening_share: float


def opening_of(text: str) -> str:
    return " ".join(text.split(maxsplit=OPENING_WORDS)[:OPENING_WORDS])


def diversity(texts: Counter[str]) -> Diversity:
    ordered = sorted(texts.elements())
    sample = list(map(words_of, Random(0).sample(ordered, min(len(ordered), DIVERSITY_SAMPLE))))
    words, bigrams = list(chain(*sample)), [bigram for each in sample for bigram in pairwise(each)]
    openings = Counter(map(opening_of, ordered))
    opening = min(openings, key=lambda each: (-openings[each], each))
    return Diversity(
        len(texts) / texts.total(),
        len(set(words)) / max(1, len(words)),
        len(set(bigrams)) / max(1, len(bigrams)),
        opening,
        openings[opening] / texts.total(),
    )
