"""Answers and builds in any order, through the real store, ledger and agenda."""

from collections import defaultdict
from random import Random

import pytest
from msgspec.structs import replace

from ocsod.core.files import write_records
from ocsod.core.workspace import Workspace
from ocsod.curation.decisions import load_reviews
from ocsod.curation.store import open_store
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Annotation, Origin, Pair, Photo, Scene, Target, pair_id
from ocsod.schemas.review import Repair
from ocsod.tasks.ledger import new_ledger
from ocsod.tasks.release.entries import enter_photos
from tests.support.answers import agenda_of, answer_to
from tests.support.datasets import bitmap
from tests.tasks.release.test_status import PROVEN

ORIGIN = Origin("s", "1", "")
DRINKS = "tea", "coffee", "milk", "juice", "water", "cocoa", "broth", "cider"


class Team:
    """People who answer at random, models and a source that change, and a plain record of what was said."""

    def __init__(self, root, seed):
        self.workspace, self.random = Workspace(root), Random(seed)
        self.masks = (Mask.from_bitmap(bitmap((0, 0, 9 + n % 100, 9 + n // 100))) for n in range(9000))
        self.targets = {
            Photo(f"f{photo}", "", 128, 96): [
                Target(f"t{photo}{n}", "object", "mug", next(self.masks), ORIGIN) for n in range(2)
            ]
            for photo in range(2)
        }
        self.seen, self.answers = [], {}

    def annotation(self, photo):
        targets = self.targets[photo]
        if self.random.random() < 0.2:
            targets[0] = replace(targets[0], mask=next(self.masks))
        pairs = [
            Pair(
                pair_id(photo, target, "intent", text),
                photo,
                "test",
                target,
                "intent",
                text,
                "",
                "",
                "",
                (),
                "valid",
            )
            for target, drinks in zip(targets, (DRINKS[:4], DRINKS[4:]), strict=True)
            for text in (f"I want {drink}" for drink in self.random.sample(drinks, 3))
        ]
        return Annotation(Scene(photo, (ORIGIN,), "test", tuple(targets)), tuple(pairs), ())

    def build(self):
        write_records(self.workspace.annotations, map(self.annotation, self.targets))
        config = BuildConfig(workspace=self.workspace.root, include_unreviewed=True)
        with new_ledger(self.workspace) as ledger:
            enter_photos(ledger, config, PROVEN, load_reviews(self.workspace))
            return [pair for pair, _ in ledger.pairs("status NOTNULL")]

    def answer(self):
        """The screen may be one from before the last builds, and the answer may replace or withdraw one."""
        agenda, random = agenda_of(self.workspace), self.random
        self.seen += [*agenda.queued, *agenda.reopened]
        screen, reviewer = random.choice(self.seen[random.choice([0, -6]) :]), random.choice("abc")
        mask = random.choice(["good", "good", "good", "bad", Repair(next(self.masks))])
        given = answer_to(
            screen,
            reviewer,
            fault=random.choice([None, None, "context"]),
            text=random.choice([None, None, f"I want {random.choice(DRINKS)}", "I want a new drink"]),
            mask=random.choice(screen.repairs) if screen.repairs and mask == "good" else mask,
            photo="unsafe" if random.random() < 0.02 else None,
        )
        withdraws = random.random() < 0.1
        self.answers[screen.id, reviewer] = None if withdraws else (screen, given)
        with open_store(self.workspace) as store:
            store.add_screens([screen])
            store.set_answers(
                f"{screen.id}/{reviewer}", screen.id, {} if withdraws else {(1, reviewer): given}
            )

    def rejected(self):
        """The photos that anyone has rejected, and the masks and texts that no majority has passed."""
        photos, votes = set(), defaultdict(dict)
        for screen, given in sorted(filter(None, self.answers.values()), key=lambda each: each[1].at):
            photos.update([screen.photo] if given.photo else [])
            if given.mask:
                votes[screen.target.mask][given.reviewer] = given.mask != "bad"
            for shown, text in zip(screen.texts, given.texts, strict=True):
                if text:
                    votes[screen.target.id, shown.pair.text][given.reviewer] = text.fault is None
        return photos | {key for key, each in votes.items() if 2 * sum(each.values()) <= len(each)}


@pytest.mark.parametrize("seed", range(20))
def test_nothing_rejected_is_released_and_a_target_has_one_mask(tmp_path, seed):
    team, curated = Team(tmp_path, seed), 0
    team.build()
    for _ in range(12):
        for _ in range(team.random.randrange(5)):
            team.answer()
        released, rejected = team.build(), team.rejected()
        for pair in released:
            assert not {pair.photo, pair.target.mask, (pair.target.id, pair.text)} & rejected
            curated += pair.text_origin == "reviewer" or pair.target.mask_origin == "reviewer"
        assert len({(pair.target.id, pair.target.mask) for pair in released}) == len(
            {p.target.id for p in released}
        )
        assert len({(pair.photo, pair.text) for pair in released}) == len(released)
    assert curated, "this seed never released a repair, so it shows little"
