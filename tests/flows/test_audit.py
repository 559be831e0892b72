"""The reported intervals cover error rates that are known."""

from ocsod.schemas.hashing import stable_random
from tests.support.answers import answer
from tests.support.endpoint import Script, word
from tests.support.project import scenes

BAD_TEXT, MISS, FALSE_ALARM = 0.3, 0.1, 0.15


class Fallible(Script):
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
    return low <= truth <= high and high - low < 0.35


def test_the_intervals_cover_a_scripted_verifiers_error_rates(project):
    project.endpoint.script = Fallible()
    del project.tables["proof"]
    project.tables["review"] = {"audit_valid": 60, "audit_rejected": 40}
    first = project.add_lvis(scenes(90)).build()
    assert covers(first.proof.wrong_object, 1 - MISS)
    assert first.proof.fault is None
    assert "not audited" in (project.workspace.release / "README.md").read_text()

    for waiting in project.queue():
        answer(project.workspace, waiting.pair, fault="context" if "wrongly" in waiting.pair.text else None)
    audits = project.build().audits

    good = 1 - BAD_TEXT
    precision = good * (1 - FALSE_ALARM) / (good * (1 - FALSE_ALARM) + BAD_TEXT * MISS)
    false_rejections = good * FALSE_ALARM / (good * FALSE_ALARM + BAD_TEXT * (1 - MISS))
    assert audits.keys() == {"preference", "intent"}
    for audit in audits.values():
        assert (audit.precision.total, audit.false_rejections.total) == (60, 40), "the random sample alone"
        assert covers(audit.precision, precision)
        assert covers(audit.false_rejections, false_rejections)
        assert str(audit.precision) in (project.workspace.release / "README.md").read_text()
        assert str(audit.false_rejections) in project.workspace.report.read_text()
