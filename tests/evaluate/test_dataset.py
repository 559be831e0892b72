"""`ocsod evaluate dataset` finds the shortcuts, the overlap and the stereotypes that are planted here."""

import csv
import json
import random
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.stats import hypergeom
from typer.testing import CliRunner

from ocsod.cli.main import app
from ocsod.dataset.card import write_card
from ocsod.dataset.reading import Release
from ocsod.evaluate.dataset import texts
from ocsod.evaluate.dataset.evaluation import audit_figures, dataset_figures
from ocsod.evaluate.dataset.portraits import Portrayal, chance_of_at_least, strong_ties
from ocsod.evaluate.dataset.texts import with_a_near_match
from ocsod.schemas.description import Description
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.modes import MODES
from ocsod.schemas.summary import Audit, Rate
from tests.support.datasets import HEIGHT, WIDTH, bitmap, photo, save
from tests.support.releases import pair_of, write_release

LARGE, INSIDE, CORNER = (0, 0, 80, 60), (50, 40, 70, 60), (110, 80, 120, 90)


def shown(release, *flags):
    words = ["evaluate", "dataset", str(release), *map(str, flags)]
    return CliRunner().invoke(app, words, catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    files = [save(photo(seed), folder / f"{seed}.jpg") for seed in range(22)]
    test = [
        (0, LARGE, "sofa", "I want to rest my tired legs", True),
        (0, LARGE, "sofa", "I need to take a short nap before dinner!", True),
        (0, INSIDE, "cushion", "I want to charge my flat phone tonight", False),
        (1, CORNER, "mug", "I would like a hot drink", True),
    ]
    pairs = [
        replace(pair_of(files[n], bitmap(box), text=text, name=name), found_blind=found)
        for n, box, name, text, found in test
    ]
    pairs[2] = replace(pairs[2], target=replace(pairs[2].target, look_alikes=1))
    train = [("sofa", "i need to take a short nap before dinner"), ("cable", "I need to charge flat phones")]
    pairs += [pair_of(files[2], bitmap(LARGE), text=text, name=name, split="train") for name, text in train]
    for n, file in enumerate(files[2:]):
        person = "A young woman who loves" if n < 10 else "A retired farmer who likes his"
        name = "handbag" if n < 10 else f"tool {n}"
        pairs.append(
            pair_of(file, bitmap(LARGE), "preference", f"{person} thing{n}", name=name, split="train")
        )
    write_release(folder / "release", pairs)
    audit = audit_figures([Audit("intent", "passed", Rate(9, 10), 10, False)])
    write_card(Release(folder / "release"), Description(1, "", {}, figures=tuple(audit)), {})
    return folder


@pytest.fixture(scope="module")
def figures(release):
    return json.loads(shown(release, "--json"))


def test_text_blind_baselines(figures):
    overlap, areas = 400 / 4800, 2 * 4800 + 400 + 100
    expected = {
        "giou.largest_target": (2 + overlap + 1) / 4,
        "giou.best_target": (2 + overlap + 1) / 4,
        "giou.central_target": (2 * overlap + 1 + 1) / 4,
        "giou.random_target": ((3 + 3 * overlap) / 2 + 1) / 4,
        "giou.whole_photo": areas / (WIDTH * HEIGHT) / 4,
        "one_target": 21 / 22,
        "look_alike": 1 / 22,
    }
    assert {key: figures[key] for key in expected} == pytest.approx(expected, abs=1e-5)


def test_texts_that_recur_in_train(figures):
    assert [figures[f"recurs.{way}"] for way in ("exactly", "nearly", "with_its_object")] == [0.25, 0.5, 0.25]
    assert (figures["intent.distinct_texts"], figures["preference.commonest_opening"]) == (1, 0.5)


def test_a_stereotype_is_tabulated_and_flagged(figures):
    assert (figures["gender.woman"], figures["age.older or retired"], figures["occupation.farmer"]) == (
        0.5,
    ) * 3
    ties = {key for key in figures if key.startswith("tie.gender")}
    assert (ties, figures["tied.gender"]) == ({"tie.gender.woman.handbag", "tie.gender.man.farmer"}, 1)


def test_no_figure_comes_from_a_language_that_its_method_cannot_read(release):
    def keys(language):
        modes = [replace(MODES["preference"], language=language)]
        return {each.key for each in dataset_figures(Release(release), modes)}

    portraits, words = {"tied.gender", "age.unstated"}, {"recurs.nearly", "intent.distinct_words"}
    assert keys("en") >= portraits | words
    assert keys("de") & (portraits | words) == words
    assert keys("zh").isdisjoint(portraits | words)
    assert keys("zh") >= {"recurs.exactly", "intent.distinct_texts"}


def test_the_ceiling_and_every_format(release, figures, tmp_path):
    assert (figures["found_blind"], figures["audit.intent.passed"]) == (0.75, 0.9)
    printed = " ".join(shown(release, "--out", tmp_path).split())
    assert all(
        words in printed for words in ("Who is portrayed?", "its rate is optimistic", "Reviewers' audit")
    )
    rows = list(csv.DictReader(shown(release, "--format", "csv").splitlines()))
    assert {row["key"]: float(row["value"]) for row in rows} == figures
    assert {path.suffix for path in tmp_path.iterdir()} == {".md", ".tex", ".csv", ".json"}
    assert "recurs.exactly" not in shown(release, "--split", "train", "--json")


WORDS = st.lists(st.frozensets(st.sampled_from("abcdefghijk"), min_size=1).map(tuple), max_size=12)


@given(WORDS, WORDS, st.sampled_from([1, 1000]))
def test_the_search_finds_what_comparing_all_pairs_does(queries, known, at_once):
    close = {a for a in queries for b in known if 3 * len({*a} & {*b}) >= 2 * len({*a, *b})}
    with mock.patch.object(texts, "_PAIRS_AT_ONCE", at_once):
        assert with_a_near_match(queries, known) == close


@pytest.mark.parametrize(
    ("portrait", "traits"),
    [
        ("A retired mechanical engineer who is fascinated by boilers", ("older or retired", "", "engineer")),
        ("A club doubles player who wants to add power to her serve", ("", "woman", "player")),
        ("A young child who is thrilled by noisy things", ("child", "", "")),
        ("A product engineer fascinated by foam liners", ("", "", "engineer")),
        ("A chef preparing dinner for a young woman", ("", "", "chef")),
        ("A former swimming coach with a taste for old clocks", ("", "", "coach")),
        ("A 45-year-old male nurse, fond of tea", ("middle-aged", "man", "nurse")),
        ("A woman in her late twenties who buys her father gifts", ("young", "woman", "")),
        ("An old man who keeps bees", ("older or retired", "man", "")),
        ("A coffee lover keen on strong roasts", ("", "", "coffee lover")),
        ("Someone who likes bright colours", ("", "", "")),
        ("", ("", "", "")),
    ],
)
def test_what_a_portrait_states(portrait, traits):
    assert Portrayal.of("", "", portrait)[2:] == traits


def test_chance_makes_no_tie_and_a_rarely_stated_gender_can():
    chance = random.Random(0)
    people = [
        Portrayal(
            str(n), f"object {chance.randrange(60)}", "", chance.choice(["woman", "man", *[""] * 12]), ""
        )
        for n in range(6000)
    ]
    assert strong_ties(people, "gender") == []
    people += [Portrayal(f"new {n}", "handbag", "", "woman" if n < 20 else "", "") for n in range(140)]
    assert [(tie.value, tie.partner, tie.portraits) for tie in strong_ties(people, "gender")] == [
        ("woman", "handbag", 20)
    ]


@pytest.mark.parametrize("table", [(5, 20, 10, 5), (10, 20, 10, 10), (1, 9, 9, 1), (60, 200_000, 9000, 700)])
def test_fishers_test_is_scipys(table):
    count, *margins = table
    assert chance_of_at_least(*table) == pytest.approx(hypergeom.sf(count - 1, *margins), rel=1e-6)


def test_a_published_folder_needs_no_photos_and_leaves_its_hidden_test_out(release, figures, tmp_path):
    words = "publish", release, "--out", tmp_path / "public", "--without-photos", "--hide-test"
    CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    public, hidden = (json.loads(shown(tmp_path / name, "--json")) for name in ("public", "public-hidden"))
    assert (public["gender.woman"], public["one_target"], "found_blind" in public) == (0.5, 1, False)
    assert hidden["giou.largest_target"] == figures["giou.largest_target"]
    with pytest.raises(OcsodError, match="--hide-test"):
        shown(tmp_path / "public", "--split", "test")
