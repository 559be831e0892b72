"""Which texts recur in the train split, and how varied the texts are."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from math import ceil
from random import Random
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ocsod.core.text import COMMON_WORDS, words_of

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NEAR = 2 / 3
"""Two texts are nearly the same if they share this much of the content words that either has."""
DIVERSITY_SAMPLE = 1000
"""The share of distinct words falls as a set grows, so it is measured on this many texts."""
OPENING_WORDS = 4
_BLOCK = 128
_SLACK = 1e-9

WordSet = frozenset[str]


class TextOnObject(NamedTuple):
    text: str
    object_name: str


class Recurrence(NamedTuple):
    """How one text recurs. An exact repeat is also a near one."""

    exactly: bool
    nearly: bool
    with_its_object: bool


def recurrences(
    held_out: Collection[TextOnObject], train: Iterable[TextOnObject]
) -> dict[TextOnObject, Recurrence]:
    said, objects = set(), defaultdict(set)
    for text, name in train:
        said.add(" ".join(words := words_of(text)))
        objects[_content(words)].add(name)
    contents = {each: _content(words_of(each.text)) for each in held_out}
    queries, known = list(set(contents.values())), list(objects)
    near: defaultdict[WordSet, set[str]] = defaultdict(set)
    for query, match in near_pairs(queries, known):
        near[queries[query]] |= objects[known[match]]
    return {
        each: Recurrence(
            " ".join(words_of(each.text)) in said, content in near, each.object_name in near.get(content, ())
        )
        for each, content in contents.items()
    }


def near_pairs(queries: Sequence[WordSet], known: Sequence[WordSet]) -> Iterator[tuple[int, int]]:
    """Yield the places of each query and each known set whose Jaccard index is `NEAR` or more.

    This is prefix filtering. With the words ordered from rare to common, two such sets share two of their
    first few words. So only sets that share rare words are compared, and none is missed.
    """
    if not (queries and known):
        return
    counts = Counter(chain(*queries, *known))
    ranks = {word: rank for rank, (word, _) in enumerate(reversed(counts.most_common()))}
    (asked, asked_first), (held, held_first) = (_matrices(each, ranks) for each in (queries, known))
    asked_sizes, held_sizes, by_word = np.diff(asked.indptr), np.diff(held.indptr), held_first.T.tocsr()
    for start in range(0, len(queries), _BLOCK):
        candidates = (asked_first[start : start + _BLOCK] @ by_word).tocoo()
        rows = candidates.row + start
        likely = candidates.data >= np.minimum(2, asked_sizes[rows])
        rows, columns = rows[likely], candidates.col[likely]
        shared = asked[rows].multiply(held[columns]).sum(axis=1)
        close = shared >= NEAR * (asked_sizes[rows] + held_sizes[columns] - shared) - _SLACK
        yield from zip(rows[close].tolist(), columns[close].tolist(), strict=True)


def _matrices(sets: Sequence[WordSet], ranks: dict[str, int]) -> "tuple[csr_array, csr_array]":
    """Return a row for each set: with all its words, and with its first few."""
    from scipy.sparse import csr_array  # SciPy is slow to import.

    def matrix(rows: Sequence[Sequence[int]]) -> csr_array:
        columns = np.fromiter(chain.from_iterable(rows), np.int32)
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        return csr_array((np.ones_like(columns), columns, starts), (len(rows), len(ranks)))

    rows = [sorted(map(ranks.__getitem__, each)) for each in sets]
    return matrix(rows), matrix([row[: len(row) - ceil(NEAR * len(row) - _SLACK) + 2] for row in rows])


def _content(words: Sequence[str]) -> WordSet:
    """A final s is dropped, so that a plural equals its singular. A text of common words alone keeps them."""
    return frozenset([word.removesuffix("s") for word in words if word not in COMMON_WORDS] or words or [""])


class Diversity(NamedTuple):
    distinct_texts: float
    distinct_words: float
    distinct_bigrams: float
    opening: str
    """The commonest first few words."""
    opening_share: float


def diversity(texts: Counter[str]) -> Diversity:
    ordered = sorted(texts.elements())
    sample = list(map(words_of, Random(0).sample(ordered, min(len(ordered), DIVERSITY_SAMPLE))))
    words, bigrams = list(chain(*sample)), [bigram for each in sample for bigram in pairwise(each)]
    openings = Counter(" ".join(text.split(maxsplit=OPENING_WORDS)[:OPENING_WORDS]) for text in ordered)
    opening = min(openings, key=lambda each: (-openings[each], each))
    return Diversity(
        len(texts) / texts.total(),
        len(set(words)) / max(1, len(words)),
        len(set(bigrams)) / max(1, len(bigrams)),
        opening,
        openings[opening] / texts.total(),
    )
