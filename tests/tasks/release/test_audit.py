"""The audit's sample, its intervals and its order."""

from random import Random

import pytest
from msgspec.structs import replace

from ocsod.curation.decisions import tally
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.review import ReviewConfig
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Origin, Pair, Photo, Target
from ocsod.schemas.summary import Rate
from ocsod.tasks.release.audit import AuditSample, sample_pairs
from ocsod.tasks.release.queue import due_for_review, queue_of
from ocsod.tasks.release.resolve import ResolvedPair
from ocsod.tasks.release.status import PairStatus
from tests.support.answers import answer_to, screen_of


def target_with_pairs(number, count=1, **fields):
    photo, target = (
        Photo(f"f{number}", "", 1, 1),
        Target(f"t{number}", "object", "mug", Mask(1, 1, "01"), Origin("s", "", "")),
    )
    pair = Pair("", photo, "train", target, "intent", "", "", "", "", (), "valid")
    return [replace(pair, id=f"{number}/{n}", text=f"text {n}", **fields) for n in range(count)]


def audit_of(targets, wrong, answered=None):
    """Reviewers reject the masks of the first `wrong` targets, and accept the others."""
    screens = [screen_of(*pairs) for pairs in targets[:answered]]
    answers = [(each, answer_to(each, mask="bad" if n < wrong else "good")) for n, each in enumerate(screens)]
    config = ReviewConfig()
    sample = sample_pairs((pair for pairs in targets for pair in pairs), config, 0, ())
    return AuditSample(sample, tally(answers), config.min_precision)


def test_the_interval_allows_for_a_targets_pairs_being_alike():
    targets, random = [target_with_pairs(number, 4) for number in range(30)], Random(0)
    rates = [audit_of(targets, wrong).results[0].right for wrong in range(31)]
    samples = [rates[sum(random.random() > 0.8 for _ in targets)] for _ in range(1000)]

    def coverage(intervals):
        return sum(low <= 0.8 <= high for low, high in intervals) / len(samples)

    assert coverage(rate.interval for rate in samples) > 0.93
    assert coverage(Rate(rate.hits, rate.total).interval for rate in samples) < 0.8


@pytest.mark.parametrize(
    ("wrong", "answered", "failed"), [(1, 1, False), (5, 10, True), (20, 150, False), (25, 150, True)]
)
def test_a_group_fails_once_its_interval_lies_under_the_minimum(wrong, answered, failed):
    blind = [target_with_pairs(number, verdict=None, found_blind=True) for number in range(150)]
    passed = target_with_pairs(200, found_blind=True)
    audit = audit_of([*blind, passed], wrong, answered)
    assert [(each.group, each.failed) for each in audit.results] == [
        ("found_blind", failed),
        ("passed", False),
    ]
    assert (audit.has_failed(blind[-1][0]), audit.has_failed(passed[0])) == (failed, False)


def test_doubts_do_not_move_an_audited_photo():
    targets = [target_with_pairs(number, 2) for number in range(20)]
    audited = {pairs[0].id for pairs in targets}
    verified, doubted = (
        PairStatus("accepted", "verify", "verified"),
        PairStatus("awaiting_review", "verify", "uncertain"),
    )

    def order(doubtful):
        photos = []
        for number, (first, second) in enumerate(targets):
            status = doubted if number in doubtful else verified
            resolved = ResolvedPair(first, verified, first.id), ResolvedPair(second, status, second.id)
            photos.append(due_for_review(resolved, audited, BuildConfig()))
        return [id for id, why in queue_of(photos) if why == "audit"]

    assert order(()) == order(range(10)) == order(range(15, 20)) != sorted(audited)
