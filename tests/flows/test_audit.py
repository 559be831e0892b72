"""The reported intervals cover error rates that are known."""

from itertools import product

from ocsod.schemas.hashing import stable_random
from tests.support.answers import answer
from tests.support.endpoint import FindsNothing, word
from tests.support.project import scenes

BAD_TEXT, MISS, FALSE_ALARM = 0.3, 0.1, 0.15


class Fallible(FindsNothing):
    """Writes some wrong text, misses some that is wrong, and rejects some that is right."""

    def texts(self, call, count):
        texts = super().texts(call, count)
        return [
            text.replace(call.signature, f"wrongly {word(text)}")
            if stable_random("bad", text) < BAD_TEXT
            else text
            for text in texts
        ]

    def verdict(self, call, text):
        right = self.is_right(call, text)
        errs = stable_random("errs", call.question, text) < (FALSE_ALARM if right else MISS)
        return "valid" if right != errs else "invalid"


def covers(rate, truth):
    low, high = rate.interval
    return low <= truth <= high and high - low < 0.45


def test_the_intervals_cover_a_scripted_verifiers_error_rates(project):
    project.endpoint.script = Fallible()
    del project.tables["proof"]
    project.tables["review"] = {"audit_valid": 60, "audit_rejected": 40}
    first = project.add_lvis(scenes(90)).build()
    assert covers(first.proof.verifier.caught(), 1 - MISS)
    assert first.proof.verifier.fault is None
    assert "not audited" in (project.workspace.release / "README.md").read_text()

    for waiting in project.queue():
        answer(project.workspace, waiting.pair, fault="context" if "wrongly" in waiting.pair.text else None)
    audit = project.build(review={"min_precision": 0}).audit

    good = 1 - BAD_TEXT
    precision = good * (1 - FALSE_ALARM) / (good * (1 - FALSE_ALARM) + BAD_TEXT * MISS)
    false_rejections = good * FALSE_ALARM / (good * FALSE_ALARM + BAD_TEXT * (1 - MISS))
    truths = {"passed": (60, precision), "rejected": (40, false_rejections)}
    assert {(each.mode, each.group) for each in audit} == set(product(["preference", "intent"], truths))
    for each in audit:
        size, truth = truths[each.group]
        assert each.right.total == size, "the random sample alone"
        assert covers(each.right, truth)
        assert str(each.right) in (project.workspace.release / "README.md").read_text()
        assert str(each.right) in project.workspace.report.read_text()


def test_a_group_that_fails_its_audit_waits_for_review(project):
    project.tables["review"] = {"audit_valid": 4}
    project.add_lvis(scenes(12)).build()
    for each in project.queue():
        if each.why == "audit":
            answer(project.workspace, each.pair, fault="context" if each.pair.mode == "intent" else None)
    summary = project.build()

    failed = {(each.mode, each.group) for each in summary.audit if each.failed}
    assert failed == {("intent", "found_blind"), ("intent", "passed")}
    assert {row["mode"] for row in project.rows().values()} == {"preference"}
    waiting = {each.id for each in project.outcomes("pair", reason="low_precision")}
    assert waiting
    assert waiting <= {each.pair.id for each in project.queue()}
    assert "under review.min" in (project.workspace.release / "README.md").read_text()
