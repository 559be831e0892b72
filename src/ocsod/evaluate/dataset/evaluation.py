"""A release's figures, question by question."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple, get_args

from ocsod.core.text import spaced
from ocsod.dataset.reading import Release
from ocsod.evaluate.dataset import baselines
from ocsod.evaluate.dataset.portraits import Portrayal, Trait, strong_ties
from ocsod.evaluate.dataset.texts import DIVERSITY_SAMPLE, Recurrence, TextOnObject, diversity, recurrences
from ocsod.evaluate.scoreboard import Metric, Scoreboard, ScoreRow
from ocsod.metrics.bootstrap import Statistic
from ocsod.schemas.description import Figure, Question
from ocsod.schemas.modes import ModeSpec
from ocsod.schemas.records import Split
from ocsod.schemas.release import PAIRS
from ocsod.schemas.summary import Audit, Rate

MAX_LISTED = 10
"""This many occupations are listed, and this many ties of each trait."""
VALUE = Metric("value", "value")
_HEADLINE_TRAITS: tuple[Trait, ...] = "age", "gender"
_WITHOUT_SPACES = "bo", "ja", "km", "lo", "my", "th", "yue", "zh"
"""These languages put no space between words."""

QUESTIONS: dict[Question, tuple[str, str]] = {
    "instruction": (
        "Is the instruction needed?",
        "These baselines ignore the text, and all but the first are handed the true masks of the photo's "
        "pairs. A model that does not beat them has not shown that it reads the text. A look-alike is an "
        "instance of a target's kind outside its mask.",
    ),
    "text": (
        "Does the text leak?",
        "A text nearly recurs if it shares two thirds of its content words with one in train. Distinct "
        f"words and word pairs are shares of all those in {DIVERSITY_SAMPLE:,} sampled texts.",
    ),
    "portraits": (
        "Who is portrayed?",
        "Traits are read by English word lists. A strong tie has four times the odds, and is unlikely to "
        "be chance. An occupation is meant to suit its object, so such a tie is a shortcut more than a "
        "stereotype.",
    ),
    "ceiling": (
        "What is the ceiling?",
        "None of these is a person's score on the task. The blind reader is the writer's own model. It "
        "gives boxes and helped to choose the pairs, so its rate is optimistic. Reviewers judged pairs "
        "with the mask in view.",
    ),
}
"""The heading of each question, and what its reader must know."""


class _PairFacts(NamedTuple):
    """The columns that are read of every pair. The last two are empty in a release of format 1."""

    image_id: str
    target_id: str
    mode: str
    text: str
    object_name: str
    look_alikes: int
    found_blind: bool | None


def dataset_figures(
    release: Release, modes: Sequence[ModeSpec], split: Split | None = None, *, brief: bool = False
) -> list[Figure]:
    """The baselines, the leaks and the blind reading are those of `split`, and the rest is of all splits.

    The default is the test split. If it is missing or hidden, validation takes its place, and then train.
    A figure is left out if its method cannot read the language of the release's `modes`.
    With `brief`, only the headline figures are computed.
    """
    languages = {mode.language for mode in modes if mode.text_name}
    has_words = languages.isdisjoint(_WITHOUT_SPACES)
    release.require(PAIRS, split)
    splits = [each for each in get_args(Split) if each != "test" or "test_answers" not in release.withheld]
    split = split or next((each for each in reversed(splits) if release.shards(PAIRS, each)), "test")
    blind = list(_baseline_figures(release, split))
    by_split = {each: _pairs(release, each) for each in splits}
    scored, everything = by_split[split], [pair for pairs in by_split.values() for pair in pairs]
    figures = [
        *blind,
        *_photo_figures(everything, knows_look_alikes=release.format > 1),
        *(_leak_figures(scored, by_split["train"], split, has_words, brief) if split != "train" else ()),
        *(() if brief else _diversity_figures(everything, has_words)),
        *(_portrait_figures(everything, brief) if languages <= {"en"} else ()),
        *_reading_figures(scored, split),
    ]
    return [figure for figure in figures if figure.headline or not brief]


def audit_figures(audits: Sequence[Audit]) -> list[Figure]:
    """The rows do not hold the audit, so a build records these with the release."""
    return [
        _share(
            "ceiling", f"audit.{audit.mode}.{audit.group}", f"Reviewers' audit: {audit.title}", audit.right
        )
        for audit in audits
        if audit.right.total
    ]


def scoreboard(figures: Sequence[Figure]) -> Scoreboard:
    rows = [
        ScoreRow(
            (QUESTIONS[each.question][0], each.label, each.key),
            each.items,
            {VALUE.key: Statistic(each.value, each.interval)},
        )
        for each in figures
    ]
    notes = [QUESTIONS[question][1] for question in dict.fromkeys(each.question for each in figures)]
    return Scoreboard("The dataset", ("question", "figure", "key"), [VALUE], rows, "of", notes=notes)


def _pairs(release: Release, split: Split) -> list[_PairFacts]:
    rows = release.tally(PAIRS, split, _PairFacts._fields).elements()
    return [
        _PairFacts(photo, target, mode, text, name.casefold(), *rest)
        for photo, target, mode, text, name, *rest in rows
    ]


def _baseline_figures(release: Release, split: Split) -> Iterator[Figure]:
    count = release.count(PAIRS, split)
    for key, score in baselines.text_blind_scores(release.rows(PAIRS, split, baselines.COLUMNS)).items():
        label, headline = (
            f"gIoU on {split} of {baselines.BASELINES[key]}",
            key in ("largest_target", "best_target"),
        )
        yield _figure("instruction", f"giou.{key}", label, count, score, headline)


def _photo_figures(pairs: Sequence[_PairFacts], knows_look_alikes: bool) -> Iterator[Figure]:
    targets = Counter(photo for photo, _ in {(pair.image_id, pair.target_id) for pair in pairs})
    alone = Rate(sum(count == 1 for count in targets.values()), len(targets))
    yield _share("instruction", "one_target", "Photos with only one target", alone, headline=True)
    if knows_look_alikes:
        alike = Rate(len({pair.image_id for pair in pairs if pair.look_alikes}), len(targets))
        yield _share("instruction", "look_alike", "Photos with a look-alike", alike, headline=True)


def _leak_figures(
    scored: Sequence[_PairFacts], train: Sequence[_PairFacts], split: Split, has_words: bool, brief: bool
) -> Iterator[Figure]:
    asked = [TextOnObject(pair.text, pair.object_name) for pair in scored if pair.text]
    if not (asked and any(pair.text for pair in train)):
        return
    known = ((pair.text, pair.object_name) for pair in train if pair.text)
    found = recurrences(asked, known, compare_objects=not brief)
    ways = "word for word", "at least nearly", "at least nearly, for the same object"
    for place, (key, way) in enumerate(
        zip(Recurrence._fields, ways if has_words else ways[:1], strict=False)
    ):
        share = Statistic(fmean(found[each][place] for each in asked))
        label = f"{split.capitalize()} texts that recur in train {way}"
        yield _figure("text", f"recurs.{key}", label, len(asked), share, key != "with_its_object")


def _diversity_figures(pairs: Sequence[_PairFacts], has_words: bool) -> Iterator[Figure]:
    by_mode: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pair in pairs:
        if pair.text:
            by_mode[pair.mode][pair.text.casefold()] += 1
    for mode, texts in sorted(by_mode.items()):
        found, sampled = diversity(texts), min(texts.total(), DIVERSITY_SAMPLE)
        figures = (
            ("distinct_texts", "distinct texts", texts.total(), found.distinct_texts),
            ("distinct_words", "distinct words", sampled, found.distinct_words),
            ("distinct_bigrams", "distinct word pairs", sampled, found.distinct_bigrams),
            (
                "commonest_opening",
                f'texts that open with "{found.opening}"',
                texts.total(),
                found.opening_share,
            ),
        )
        for key, label, items, value in figures if has_words else figures[:1]:
            yield _figure(
                "text", f"{mode}.{key}", f"{spaced(mode).capitalize()}: {label}", items, Statistic(value)
            )


def _portrait_figures(pairs: Sequence[_PairFacts], brief: bool) -> Iterator[Figure]:
    people = [
        Portrayal.of(each.image_id, each.object_name, each.text)
        for each in pairs
        if each.mode == "preference"
    ]

    def counted(key: str, label: str, count: int, total: int = len(people), headline: bool = False) -> Figure:
        return _figure("portraits", key, label, total, Statistic(count / total), headline)

    traits = _HEADLINE_TRAITS if brief else get_args(Trait)
    for trait in traits if people else ():
        objects: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for each in people:
            objects[getattr(each, trait)][each.object_name] += 1
        unstated = objects.pop("", Counter()).total()
        for value in _most_common({value: names.total() for value, names in objects.items()}, MAX_LISTED):
            label = f"{trait.capitalize()}: {value} (most with {', '.join(_most_common(objects[value], 3))})"
            yield counted(f"{trait}.{value}", label, objects[value].total())
        yield counted(f"{trait}.unstated", f"{trait.capitalize()}: not stated", unstated)

        ties = strong_ties(people, trait)
        tied = {(tie.value, tie.field, tie.partner) for tie in ties}
        within = sum(
            any(
                (getattr(each, trait), field, getattr(each, field)) in tied
                for field in ("object_name", "occupation")
            )
            for each in (people if ties else ())
        )
        label = f"Portraits whose {trait} is in a strong tie ({len(ties):,} found)"
        yield counted(f"tied.{trait}", label, within, headline=trait in _HEADLINE_TRAITS)
        for tie in ties[:MAX_LISTED]:
            label = f"Strong tie: {tie.partner} goes with {tie.value} (elsewhere {tie.elsewhere:.1%})"
            yield counted(f"tie.{trait}.{tie.value}.{tie.partner}", label, tie.portraits, tie.total)


def _reading_figures(scored: Sequence[_PairFacts], split: Split) -> Iterator[Figure]:
    if found := [pair.found_blind for pair in scored if isinstance(pair.found_blind, bool)]:
        label = f"{split.capitalize()} pairs that the blind reader, a model, found"
        yield _figure("ceiling", "found_blind", label, len(found), Statistic(fmean(found)), headline=True)


def _most_common(counts: Mapping[str, int], most: int) -> list[str]:
    """Ties are broken by the alphabet, so that a rebuild writes the same card."""
    return sorted(counts, key=lambda name: (-counts[name], name))[:most]


def _share(question: Question, key: str, label: str, rate: Rate, *, headline: bool = False) -> Figure:
    return _figure(
        question, key, label, rate.total, Statistic(rate.hits / rate.total, rate.interval), headline
    )


def _figure(
    question: Question, key: str, label: str, items: int, score: Statistic, headline: bool = False
) -> Figure:
    # A sum's last digits differ between machines, and a release must not.
    interval = score.interval and (round(score.interval[0], 6), round(score.interval[1], 6))
    return Figure(question, key, label, items, round(score.value, 6), interval, headline)
