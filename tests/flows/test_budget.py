"""A build that `max_tokens` cuts short."""

import json
import re

import pytest
from aiohttp import web

from ocsod.curation.rebuild import build_command
from ocsod.dataset.reading import Release
from ocsod.tasks.report.findings import headline
from tests.support.endpoint import Script, boxes_in
from tests.support.project import scenes

PER_CALL = 1500


class Metered(Script):
    """Its reader misses each dog, so both models have work. Its calls have a realistic size."""

    def __init__(self):
        self.thinking = 0

    def tokens(self, call):
        return PER_CALL + (self.thinking if call.kind == "verify" else 0)

    async def reply(self, call):
        choice = {"message": {"content": json.dumps(await super().reply(call))}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 1200, "completion_tokens": self.tokens(call) - 1200}
        return web.json_response({"choices": [choice], "usage": usage})

    def boxes(self, call, text):
        return [call.placed(box) for box in boxes_in(text) if box[0] < 300]


@pytest.fixture
def metered(project, endpoint):
    endpoint.script = Metered()
    project.tables["pseudo_labels"]["enabled"] = False
    return project.add_lvis(scenes(24))


def spent(endpoint):
    return sum(map(endpoint.script.tokens, endpoint.calls))


def test_a_capped_build_publishes_proven_photos_and_goes_on_from_there(metered, endpoint):
    summary = metered.build(max_tokens=180_000)
    assert 100_000 < spent(endpoint) == sum(each.paid_tokens for each in summary.usage.values()) <= 180_000
    assert (summary.proof.reader.fault, summary.proof.verifier.fault, summary.withheld) == (None, None, "")
    left = summary.count("photo", "pending")
    assert 0 < left == 24 - summary.photos < 20
    assert f"left {left} photos unfinished" in headline(summary)
    rows = metered.rows()
    assert {row["status"] for row in rows.values()} == {"verified"}

    # This is the command that review prints. It needs no server, and spends nothing.
    assert re.search(r"max.tokens\W+0", build_command(metered.workspace))
    with endpoint.down():
        assert metered.build(max_tokens=0).proof == summary.proof
    assert metered.rows() == rows

    paid = {call.identity for call in endpoint.take()}
    more = metered.build(max_tokens=100_000)
    assert spent(endpoint) <= 100_000
    assert not more.withheld
    assert summary.photos < more.photos < 24
    assert metered.build().photos == 24
    assert paid.isdisjoint(call.identity for call in endpoint.calls)
    assert rows.keys() < metered.rows().keys()

    # The finished photos' new pairs must not hide the loss of the other photos' rows.
    rows = metered.rows()
    rewritten = metered.build(max_tokens=180_000, writer={"sampling": {"temperature": 0.5}}, seed=1)
    assert "max_tokens left unfinished" in rewritten.withheld
    assert metered.rows() == rows


def test_a_verifier_whose_test_is_not_paid_in_full_verifies_nothing(metered, endpoint):
    metered.tables["annotation"] = {"verify_all": True, "blind_check": False}
    metered.sources[0]["quota"] = 6
    # The photos are paid for first, so that the budget is for planted errors alone.
    metered.build(proof=dict.fromkeys(("wrong_object_plants", "damaged_plants", "text_plants"), 0))
    endpoint.take()
    summary = metered.build(max_tokens=20_000)
    assert 0 < spent(endpoint) <= 20_000
    assert summary.proof.verifier.fault == "out_of_tokens"
    assert summary.released == 0
    assert metered.build(max_tokens=20_000).released > 0


@pytest.mark.parametrize(
    ("budget", "thinking", "settings"),
    [
        (3_000, 0, {}),
        (150_000, 7000, {}),
        *(
            pytest.param(budget, thinking, settings, marks=pytest.mark.slow)
            for budget in (0, 40_000, 110_000, 200_000)
            for thinking in (0, 7000)
            for settings in ({}, {"proof": {"min_plants": 99}}, {"annotation": {"blind_check": False}})
        ),
    ],
)
def test_any_limit_holds_and_its_release_can_be_made_again_for_nothing(
    metered, endpoint, monkeypatch, budget, thinking, settings
):
    monkeypatch.setattr("ocsod.tasks.annotation.stage.READER_PHOTOS", 8)
    endpoint.script.thinking = thinking
    summary = metered.build(max_tokens=budget, **settings)
    assert spent(endpoint) <= budget
    assert (summary.count("photo"), summary.count("photo", "failed")) == (24, 0)
    for row in Release(metered.workspace.release).rows(columns=["verdict"]):
        assert (summary.proof.verifier if row["verdict"] else summary.proof.reader).fault is None
    endpoint.take()
    again = metered.build(max_tokens=0, **settings)
    assert (again.funnel, again.rows, endpoint.calls) == (summary.funnel, summary.rows, [])
