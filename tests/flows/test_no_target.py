"""The `no_target` config holds texts of other photos, and only those that were shown to fit nothing."""

from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace

from ocsod.core.files import read_records
from ocsod.dataset.reading import Release, readable_rows
from ocsod.schemas.records import Annotation, Outcome, Scene
from ocsod.tasks.annotation.no_target import suits
from ocsod.tasks.annotation.reading import Decoy, Observer
from ocsod.tasks.ledger import new_ledger, open_ledger
from tests.support.answers import answer
from tests.support.endpoint import Script
from tests.support.project import DOG, MUG

PHOTOS = {id: [(f"{name}{chr(97 + id)}", box) for name, box in (MUG, DOG)] for id in range(1, 17)}
SPLITS = {"test": 0.5, "validation": 0}


class Honest(Script):
    """It marks a text only on the photo that it was written for, which its first reading shows."""

    def __init__(self):
        self.homes = {}

    def boxes(self, call, text):
        if call.kind == "read":
            # The decoy is the one text that has no sibling of the same signature.
            signature = text.split(",")[0].split()[-1]
            fits = sum(signature in other for other in call.listed) > 1
            if fits:
                self.homes.setdefault(text, set()).add(call.signature)
        else:
            fits = call.signature in self.homes.get(text, ())
        return super().boxes(call, text) if fits else []


def built(project, script, **settings):
    project.endpoint.script = script
    project.add_lvis(PHOTOS).build(splits=SPLITS, **settings)
    return Release(project.workspace.release)


def searches(project):
    return [call for call in project.endpoint.calls if call.kind == "search"]


def test_confirmed_decoys_are_released_apart_from_the_pairs(project):
    release = built(project, Honest())

    rows, pairs = project.dataset("no_target"), project.rows()
    assert len(rows) == len(searches(project)) > 1
    assert [row["id"] for row in release.no_target()] == list(rows["id"])
    assert rows.features == project.dataset().features
    for row in rows:
        (donor,) = [pair for pair in pairs.values() if pair["text"] == row["text"]]
        assert (row["instruction"], row["boxes"], row["status"]) == (donor["instruction"], [], "verified")
        assert donor["image_id"] != row["image_id"]
        assert row["split"] == "test" or donor["split"] == "train"
        assert row["id"] not in pairs
        assert (row["mask"].size, np.asarray(row["mask"]).max()) == (row["image"].size, 0)
    texts = [{row["text"] for row in rows if row["split"] == split} for split in ("train", "test")]
    assert not texts[0] & texts[1]
    card = release.card.decode()
    assert f"`no_target` has {len(rows)} observers" in card
    assert "| gIoU on test of the largest target | 0." in card
    assert "gIoU on test of the largest target" in project.workspace.report.read_text()

    # A row goes when its text is rejected where it came from, or when its photo has no accepted pair.
    found = next(
        filter(None, (each.no_target for each in read_records(project.workspace.annotations, Annotation)))
    )
    own = Outcome("pair", "own", found.pair.photo.id, "lvis", "accepted", "verify", "verified")
    donor = replace(own, id=found.donor, photo="other")
    rejected = {"state": "rejected"}
    for outcomes, count in (
        ((own, donor), 1),
        ((own, replace(donor, **rejected)), 0),
        ((replace(own, **rejected), donor), 0),
    ):
        with new_ledger(project.workspace, draft=True) as ledger:
            ledger.add_photo(found.pair.photo)
            ledger.set_no_targets([found])
            ledger.add_outcomes(outcomes)
            assert len(ledger.no_targets(found.pair.split)) == count


def test_a_row_goes_with_its_text_or_that_texts_photo_also_if_the_build_lacks_them(project):
    def texts():
        shards = project.workspace.release.glob("data/no_target-*")
        return {text for (text,) in readable_rows(shards, ["text"])}

    built(project, Honest())
    with open_ledger(project.workspace) as ledger:
        donors = {pair.photo.id: pair for pair, _ in ledger.pairs() if pair.text in texts()}
    before, (rewritten, excluded, unsafe, *_) = texts(), donors.values()

    answer(project.workspace, rewritten, text="I would like something quite different")
    # This decision is on the same text, in a pair that the build no longer makes.
    answer(project.workspace, replace(unsafe, id="gone", photo=replace(unsafe.photo, id="0")), fault="safety")
    project.build(splits=SPLITS, filter={"exclude": [excluded.photo.id]})
    assert texts() <= before - {rewritten.text, excluded.text, unsafe.text}
    assert texts()


class SeesAMakeshift(Honest):
    def search(self, call):
        found = super().search(call)["searches"]
        return {"searches": [each | {"fit": each["fit"].replace("none", "possible")} for each in found]}


class SearchesByWordsAlone(Honest):
    """It knows which text fits, but not where."""

    def search(self, call):
        centre = {"nearest": {"label": "the block", "bbox_2d": [700, 0, 1000, 300]}}
        return {"searches": [each | centre for each in super().search(call)["searches"]]}


@pytest.mark.parametrize("script", [SeesAMakeshift, SearchesByWordsAlone])
def test_a_doubt_or_a_missed_control_confirms_nothing(project, script):
    assert "no_target" not in built(project, script()).listed
    assert searches(project)


def test_an_unproven_reader_is_not_asked(project):
    project.tables["proof"]["min_plants"] = 1000
    assert "no_target" not in built(project, Honest(), include_unreviewed=True).listed
    assert not searches(project)


def test_a_photo_that_has_the_texts_own_kind_of_object_is_not_asked_about(project):
    project.endpoint.script = Honest()
    project.add_lvis({id: [MUG, DOG] for id in range(1, 7)}).build(splits=SPLITS)
    assert {row["found_blind"] for row in project.rows().values()} == {True}
    assert not searches(project)


def test_a_text_has_no_target_either_in_train_or_in_the_other_splits():
    def splits_of(text, donor):
        decoy = Decoy(Observer("intent", text), "id", "intent", donor, "writer", ("mug",))
        return tuple(
            each for each in ("train", "validation", "test") if suits(decoy, Scene(None, (), each, ()), 0)
        )

    held_out, texts = ("validation", "test"), [f"I want thing {number}" for number in range(400)]
    assert {splits_of(text, "test") for text in texts} == {held_out}
    uses = Counter(splits_of(text, "train") for text in texts)
    assert uses.keys() == {("train",), held_out}
    assert 75 < uses["train",] < 125
