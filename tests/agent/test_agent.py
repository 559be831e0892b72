"""`ocsod agent` and `ocsod.Agent`, against a scripted server."""

import asyncio
import io
import json
import logging
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from aiohttp import web
from PIL import Image

import ocsod
from ocsod.agent.opening import agent_config
from ocsod.core.images.masks import read_mask
from ocsod.schemas.modes import instruction_for
from tests.support.agent import WRONG, Oracle, Replies, bbox, objects, write_finetuned
from tests.support.command import free_port
from tests.support.datasets import bitmap, photo, save
from tests.support.endpoint import chat

SIZE, BOX = (320, 200), (160, 40, 288, 120)
TRUE, TRUTH = bbox(BOX, SIZE), bitmap(BOX, size=SIZE)
FINISH = {"reasoning": "It fits.", "answer": "finish"}


def first(*boxes):
    return {"reasoning": "It helps.", "objects": objects(*boxes)}


def corrected(*boxes):
    return {"reasoning": "It is elsewhere.", "answer": objects(*boxes)}


def explanation():
    return json.loads(Path("mask.agent.json").read_text())


def written():
    return sorted(path.name for path in Path().glob("mask.*"))


@pytest.fixture
def agent(command, endpoint, segmenter, tmp_path):
    save(photo(1, size=SIZE).convert("L"), tmp_path / "photo.png")

    def run(script, *flags):
        endpoint.script = script
        server = "--endpoint", endpoint.url, "--model", "scripted"
        return command("agent", "photo.png", "--out", "mask.png", *server, *flags)

    return run


@pytest.mark.parametrize(
    ("flags", "mode", "text"),
    [
        ((), "free_viewing", ""),
        (("--intent", " I want {a}\n drink. "), "intent", "I want {a} drink"),
        (("--portrait", "A barista"), "preference", "A barista"),
    ],
)
def test_each_mode_asks_with_the_releases_instruction(agent, endpoint, flags, mode, text):
    assert agent(Oracle({"": [TRUE]}), *flags).error is None
    assert all(instruction_for(mode, text) in call.question for call in endpoint.calls)
    assert np.array_equal(read_mask("mask.png"), TRUTH)
    assert explanation()["rounds"][0]["objects"] == [{"label": "the block", "bbox_2d": TRUE, "box": [*BOX]}]
    assert (len(endpoint.calls), explanation()["ending"]) == (2, "finished")


def test_a_wrong_box_is_shown_to_the_model_and_corrected(agent, endpoint, segmenter):
    assert agent(Oracle({"": [TRUE]}, errs=True)).error is None
    assert np.array_equal(read_mask("mask.png"), TRUTH)
    assert written() == ["mask.agent.json", "mask.png", "mask.round-1.jpg", "mask.round-2.jpg"]
    assert segmenter.encodings == 1

    bare, _, last = endpoint.calls
    assert not bare.red.any()
    assert last.jpeg == Path("mask.round-2.jpg").read_bytes()
    pixels = np.asarray(Image.open(io.BytesIO(last.jpeg)), int)
    green = pixels[..., 1] - np.maximum(pixels[..., 0], pixels[..., 2]) > 120
    for marked in (green, last.red):
        rows, columns = np.nonzero(marked)
        assert np.allclose([columns.min(), rows.min(), columns.max(), rows.max()], BOX, atol=3)


def test_a_turned_photo_is_answered_upright(agent, endpoint, tmp_path):
    save(photo(1, [BOX], SIZE).transpose(Image.Transpose.ROTATE_90), tmp_path / "photo.png", orientation=6)
    agent(Oracle({"": [TRUE]}))
    assert Image.open(io.BytesIO(endpoint.calls[0].jpeg)).size == SIZE
    assert np.array_equal(read_mask("mask.png"), TRUTH)


@pytest.mark.parametrize("k", [1, 2, 4])
def test_k_counts_the_first_prediction(agent, endpoint, k):
    steps = [[0, 0, 100 * n, 500] for n in range(1, 6)]
    agent(Replies(first(steps[0]), *map(corrected, steps[1:])), "--rounds", k)
    assert (len(endpoint.calls), explanation()["ending"]) == (k, "out_of_rounds")
    assert read_mask("mask.png").sum() == 32 * k * 100


def test_it_stops_when_the_boxes_stay_in_any_order(agent, endpoint, segmenter):
    agent(Replies(first(TRUE, WRONG), corrected(WRONG, TRUE, TRUE)), "-k", 5)
    assert (len(endpoint.calls), segmenter.boxes, explanation()["ending"]) == (2, 2, "unchanged")


def test_odd_boxes_are_mended(agent):
    odd = [900.2, 600, 500, 200], TRUE, [1200, 0, 1300, 50], [7, 7, 7, 90], [-30, 900, 100, 1016]
    agent(Replies(first(*odd), FINISH))
    assert np.array_equal(read_mask("mask.png"), bitmap(BOX, (0, 180, 32, 200), size=SIZE))
    assert len(explanation()["rounds"][0]["objects"]) == 2


def test_no_such_object_is_an_answer(agent, segmenter):
    result = agent(Replies(first()))
    assert (result.error, explanation()["ending"], segmenter.loads) == (None, "no_object", 0)
    assert "no such object" in result.out
    assert np.array_equal(read_mask("mask.png"), TRUTH & False)


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([lambda: web.Response(status=500)], "Round 1 failed (server_error)"),
        ([lambda: chat("Sorry, no.")], "Round 1 failed (unparsable)"),
        ([{"reasoning": "", "objects": [{"label": "a mug"}]}], "bbox_2d"),
        ([first([1200, 0, 1300, 50])], "no box covers any of the photo"),
        ([first(TRUE), lambda: web.Response(status=400)], "Round 2 failed (refused)"),
        ([first(TRUE), corrected()], "Round 2 failed (unparsable)"),
        (
            [first(WRONG), corrected(TRUE), lambda: chat(json.dumps(FINISH), "length")],
            "Round 3 failed (cut_off)",
        ),
    ],
)
def test_a_failed_call_leaves_no_mask_not_even_an_earlier_one(agent, replies, message):
    agent(Replies(first(WRONG), corrected(TRUE), corrected(WRONG)))
    assert message in agent(Replies(*replies)).error
    assert written() == ["mask.agent.json", *(f"mask.round-{n}.jpg" for n in range(1, len(replies)))]
    assert explanation()["ending"] == "failed"


def test_an_unusable_reply_is_asked_for_again(agent):
    assert agent(Replies(lambda: chat("{"), first(TRUE), FINISH)).error is None
    assert np.array_equal(read_mask("mask.png"), TRUTH)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--model", "scripter"), "serves scripted, not scripter"),
        (("--endpoint", "http://127.0.0.1:PORT/v1"), "Cannot reach"),
        (("--intent", "a", "--portrait", "b"), "not both"),
        (("--intent", " . "), "give neither"),
        (("--out", "photo.png"), "would overwrite the photo"),
        (("--out", "mask.jpg"), "ends in .png"),
        (("-k", "0"), "agent.rounds"),
    ],
)
def test_bad_input_is_refused_before_any_work(agent, endpoint, segmenter, flags, message):
    Path("mask.png").write_text("earlier")
    flags = [flag.replace("PORT", str(free_port())) for flag in flags]
    assert message in agent(Oracle({"": [TRUE]}), *flags).error
    assert (endpoint.calls, segmenter.loads, Path("mask.png").read_text()) == ([], 0, "earlier")


def test_a_models_text_cannot_command_the_terminal(agent):
    assert "\x1b" not in agent(Replies(first(TRUE) | {"reasoning": "\x1b[2J"}, FINISH)).out


def test_a_fine_tuned_folder_is_asked_as_it_was_trained_unless_the_config_differs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_finetuned(Path("smolvlm-tuned"), prompt_set="full", image_side=448)
    model = agent_config(None, {}, {"name": "smolvlm-tuned"}).model
    assert (model.backend, model.prompt_set, model.image_side) == ("embedded", "full", 448)
    model = agent_config(None, {"agent": {"model": {"image_side": 640}}}, {"name": "smolvlm-tuned"}).model
    assert model.image_side == 640


def test_the_api_answers_in_a_running_loop_and_leaves_the_process_alone(endpoint, segmenter):
    def state():
        return dict(os.environ), Path.cwd(), logging.root.level, list(logging.root.handlers)

    async def notebook():
        with ocsod.Agent(endpoint.url, model="scripted") as agent:
            return agent(image, intent="I want a drink"), agent(np.asarray(image), portrait="A barista")

    endpoint.script, image, before = Oracle({"": [TRUE]}, errs=True), photo(1, [BOX], SIZE), state()
    for result in asyncio.run(notebook()):
        assert np.array_equal(result.mask, TRUTH)
        assert (result.objects, result.ending) == ([("the block", BOX)], "finished")
    shown = np.asarray(Image.open(io.BytesIO(endpoint.calls[0].jpeg)), int)
    assert np.abs(shown - np.asarray(image)).mean() < 4
    assert (state(), segmenter.loads) == (before, 1)
    assert not [thread for thread in threading.enumerate() if "portal" in thread.name]


def test_threads_may_share_an_agent(endpoint, segmenter):
    endpoint.script = Oracle({"drink": [TRUE], "": [WRONG]})
    with ocsod.Agent(endpoint.url, model="scripted") as agent, ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda text: agent(photo(1, size=SIZE), intent=text), ["a drink", "a nap"] * 2)
        assert [np.array_equal(result.mask, TRUTH) for result in results] == [True, False] * 2


def test_the_api_raises_for_a_failed_call_and_asks_again_the_next_time(endpoint, segmenter, tmp_path):
    image = save(photo(1, size=SIZE), tmp_path / "photo.png")
    with ocsod.Agent(endpoint.url, model="scripted") as agent:
        endpoint.script = Replies(lambda: chat("Sorry, no."))
        with pytest.raises(ocsod.OcsodError, match="Round 1 failed"):
            agent(image)
        endpoint.script = Oracle({"": [TRUE]})
        assert np.array_equal(agent(str(image)).mask, TRUTH)
        with pytest.raises(ocsod.OcsodError, match="does not exist"):
            agent(tmp_path / "other.png")
    with pytest.raises(ocsod.OcsodError, match="closed"):
        agent(image)
