"""`ocsod evaluate agent`, against a scripted server."""

import asyncio
import json
from pathlib import Path

import pytest
from aiohttp import web

from ocsod.core.files import exclusively
from tests.support.agent import Oracle, Replies, bbox, is_reflection, objects
from tests.support.datasets import bitmap, photo, save
from tests.support.endpoint import Endpoint, chat
from tests.support.releases import pair_of, write_release

SIZE = 200, 100
BOXES = {"free_viewing": (40, 20, 120, 80), "intent": (120, 20, 160, 40), "preference": (160, 50, 200, 100)}
TRUTHS = {
    "observer's intent": [bbox(BOXES["intent"], SIZE)],
    "observer's portrait": [bbox(BOXES["preference"], SIZE)],
    "": [bbox(BOXES["free_viewing"], SIZE)],
}


def release(folder, photos=4):
    """Each photo has one pair of each mode, and a second intent."""
    pairs = []
    for seed in range(photos):
        file = save(photo(seed, size=SIZE), folder / f"{seed}.jpg")
        for mode, text in (*((mode, f"text {seed}") for mode in BOXES), ("intent", f"other {seed}")):
            pairs.append(pair_of(file, bitmap(BOXES[mode], size=SIZE), mode, text))
    write_release(folder / "release", pairs)
    return pairs


@pytest.fixture
def pairs(tmp_path):
    return release(tmp_path)


@pytest.fixture
def evaluate(command, endpoint, segmenter):
    endpoint.script = Oracle(TRUTHS, errs=True)

    def run(*flags, model="scripted"):
        return command("evaluate", "agent", "release", "--endpoint", endpoint.url, "--model", model, *flags)

    return run


def figures(result):
    assert result.error is None
    return json.loads(result.out)


def files(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*")}


def test_one_run_gives_each_mode_and_each_k_and_a_rerun_costs_nothing(pairs, evaluate, endpoint, segmenter):
    before = files("release")
    found = figures(evaluate("--json"))
    assert (found["pairs"], found["intent.pairs"], found["failed"], found["calls"]) == (16, 8, 0, 48)
    for mode in BOXES:
        assert [found[f"{mode}.k{k}.giou"] for k in (1, 2, 3)] == [0, 1, 1]
        for key in ("giou", "ciou", "s_measure", "max_f", "max_e"):
            assert found[f"{mode}.{key}"] == pytest.approx(1, abs=0.01)
    assert (len(endpoint.take()), segmenter.encodings, segmenter.boxes) == (48, 4, 16)

    assert figures(evaluate("--json")) == found | {"calls": 0}
    printed = evaluate().out
    assert [f"Table {number}" in printed for number in (1, 2, 3, 4)] == [True, True, True, False]
    assert (endpoint.calls, segmenter.loads, files("release")) == ([], 1, before)


def test_giou_is_a_mean_and_ciou_a_ratio_of_sums(pairs, evaluate, endpoint):
    endpoint.script = Oracle({"": [[0, 0, 1000, 1000]]})
    found = figures(evaluate("--json", "--mode", "intent", "--mode", "Free-Viewing", "--limit", 2))
    assert (found["pairs"], "preference.giou" in found) == (6, False)
    assert found["giou"] == pytest.approx((4800 + 800 + 800) / 20_000 / 3)

    endpoint.script = Oracle({"": TRUTHS[""]})
    found = figures(evaluate("--json", "--out", "other"))
    assert found["giou"] == pytest.approx(1 / 4)
    assert found["ciou"] == pytest.approx(4800 / (4800 * 4 + 800 * 2 + 2000))


def test_a_failure_is_a_counted_miss_from_its_round_on_and_is_asked_again(pairs, evaluate, endpoint):
    class Flaky(Oracle):
        async def reply(self, call):
            if "other 0" in call.question or ("other 1" in call.question and is_reflection(call)):
                return web.Response(status=500)
            if "other 2" in call.question:
                return {"reasoning": "There is none.", "objects": []}
            return chat("{") if "other 3" in call.question else await super().reply(call)

    endpoint.script = Flaky(TRUTHS)
    found = figures(evaluate("--json", "--save-masks"))
    assert [found[f"intent.k{k}.failed"] for k in (1, 2, 3)] == [2, 3, 3]
    assert [found[f"intent.k{k}.giou"] for k in (1, 2, 3)] == [5 / 8, 4 / 8, 4 / 8]
    assert (found["no_object"], len(files("agent-scores/agent-masks/scripted"))) == (1, 13)

    endpoint.script = Oracle(TRUTHS)
    assert figures(evaluate("--json"))["failed"] == 1
    assert figures(evaluate("--json", "--retry-failed"))["failed"] == 0


def test_a_model_that_answers_nothing_fails_the_command(pairs, evaluate, endpoint):
    endpoint.script = Replies(lambda: chat("Sorry."))
    assert "failed on all 16 pairs" in evaluate().error


def test_a_run_that_was_stopped_goes_on_where_it_was(pairs, evaluate, endpoint):
    class Locked(Oracle):
        async def reply(self, call):
            return web.Response(status=401) if len(endpoint.calls) > 30 else await super().reply(call)

    endpoint.script = Locked(TRUTHS, errs=True)
    assert "refused the key" in evaluate().error
    endpoint.script = Oracle(TRUTHS, errs=True)
    found = figures(evaluate("--json"))
    assert found["giou"] == 1
    assert 18 <= found["calls"] <= 18 + 4


def test_calls_overlap_and_few_photos_are_held_at_once(tmp_path, evaluate, endpoint, segmenter):
    class Slow(Oracle):
        now = most = 0

        async def reply(self, call):
            self.now += 1
            self.most = max(self.most, self.now)
            await asyncio.sleep(0.02)
            self.now -= 1
            return await super().reply(call)

    release(tmp_path, 24)
    endpoint.script = Slow(TRUTHS)
    assert figures(evaluate("--json", "-k", 1))["giou"] == 1
    assert (endpoint.script.most, segmenter.encodings) == (4, 24)
    assert segmenter.most_alive <= 8


def test_models_on_their_own_servers_give_table_4(pairs, evaluate, command):
    with Endpoint(Oracle({"": [[0, 0, 10, 10]]}), models=("weak",)) as other:
        found = figures(evaluate("--model", "weak", "--endpoint", other.url, "--json"))
    assert (found["scripted.giou"], found["weak.giou"]) == (1, 0)
    assert "| scripted | 16 | **1.000**" in Path("agent-scores/tables/models.md").read_text()
    assert "Table 4" in command("evaluate", "agent", "release", "--model", "weak", "--model", "scripted").out
    evaluate()
    assert not Path("agent-scores/tables/models.md").exists()


def test_a_wrong_second_model_is_refused_before_the_first_is_run(pairs, evaluate, endpoint, segmenter):
    assert "serves scripted, not missing" in evaluate("--model", "missing").error
    assert (endpoint.calls, segmenter.loads) == ([], 0)


def test_new_weights_in_an_old_folder_are_asked_again(pairs, evaluate, endpoint, segmenter):
    for name in ("tuned", "sam"):
        Path(name).mkdir()
        Path(name, "config.json").write_text("{}")
        Path(name, "model.safetensors").write_text("old")
    endpoint.models = ("tuned",)

    def run():
        return figures(evaluate("--json", "--segmenter", "sam", model="tuned"))["calls"], segmenter.encodings

    assert [run(), run()] == [(48, 4), (0, 4)]
    Path("tuned/model.safetensors").write_text("new")
    assert run() == (48, 4)
    Path("sam/model.safetensors").write_text("new")
    assert run() == (0, 8)


def test_other_methods_masks_score_as_the_agents_do(pairs, evaluate, endpoint, command):
    endpoint.script = Oracle({"": [[300, 100, 900, 700]]})
    ours = figures(evaluate("--json", "--save-masks"))
    folder = Path("agent-scores/agent-masks/scripted").rename("theirs")
    theirs = figures(command("evaluate", "agent", "release", "--masks", folder, "--json"))
    assert theirs.items() < ours.items()
    assert 0 < theirs["giou"] < 1

    (folder / f"{pairs[0].id}.png").unlink()
    (folder / f"{pairs[1].id}.png").write_text("damaged")
    both = figures(evaluate("--masks", folder, "--json"))
    assert (both["theirs.failed"], both["scripted.failed"]) == (2, 0)
    assert "has no mask for" in evaluate("--masks", ".").error


def test_the_gallery_keeps_a_models_text_as_text(pairs, evaluate, endpoint):
    text = "<script>alert(1)</script>"
    finish = {"reasoning": text, "answer": "finish"}

    class Markup(Oracle):
        async def reply(self, call):
            first = {"reasoning": text, "objects": objects(*TRUTHS[""], label=text)}
            return finish if is_reflection(call) else first

    endpoint.script = Markup({})
    evaluate()
    page = Path("agent-scores/gallery.html").read_text()
    assert text not in page
    assert page.count("<table") == len(list(Path("agent-scores/tables").glob("*.csv"))) > 0
    assert page.count('class="zoom"') == page.count("<img") > 0
    assert (page.count("<article"), page.count("&lt;script&gt;")) == (12, 36)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--out", "release/scores"), "lies in the release"),
        (("--split", "train"), "only in test"),
        (("--mode", "intnet"), "There is no mode 'intnet'"),
        (("--model", "scripted"), "Two of the methods"),
    ],
)
def test_bad_input_is_refused(pairs, evaluate, endpoint, flags, message):
    assert message in evaluate(*flags).error
    assert not endpoint.calls


def test_a_folder_takes_one_evaluation_at_a_time_and_keeps_off_a_builds_replies(pairs, evaluate):
    with exclusively(Path("agent-scores/agent.lock"), ""):
        assert "Another evaluation" in evaluate().error
    assert evaluate("--out", ".").error is None
    assert not Path("replies.sqlite").exists()
