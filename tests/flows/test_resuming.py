"""Resume, rebuild after an edit and the swap of models are all the same command."""

import asyncio
import os
import shutil
import signal
import subprocess
import threading
from collections import Counter

import pytest
from aiohttp import web

from ocsod.prompts import BUILT_IN
from ocsod.schemas.errors import OcsodError
from tests.support import datasets
from tests.support.command import OCSOD, ocsod
from tests.support.endpoint import Endpoint, Script, chat
from tests.support.project import DOG, LAMP, MUG, scenes


def release_files(project):
    return {path.name: path.stat().st_mtime_ns for path in project.workspace.release.glob("data/*")}


def test_a_second_run_needs_no_model_and_rewrites_no_shard(project):
    project.add_lvis(scenes(6)).build()
    rows, files = project.rows(), release_files(project)

    elsewhere = {"endpoints": [], "concurrency": 3, "timeout": 9}
    summary = project.build(writer=elsewhere, verifier=elsewhere)
    assert sum(usage.calls for usage in summary.usage.values()) == 0
    assert (project.rows(), release_files(project)) == (rows, files)

    shutil.rmtree(project.workspace.cache)
    shutil.rmtree(project.workspace.build)
    shutil.rmtree(project.workspace.release)
    project.build(writer=elsewhere, verifier=elsewhere)
    assert (project.rows(), release_files(project).keys()) == (rows, files.keys())


def test_more_photos_or_a_larger_budget_only_add(project):
    project.add_lvis(scenes(9, [MUG, DOG, LAMP])).build(limit=5, filter={"targets_per_photo": 2})
    before, asked = project.rows(), {call.identity for call in project.endpoint.take()}

    project.build(filter={"targets_per_photo": 3})
    after, calls = project.rows(), project.endpoint.take()
    assert {id: after[id] for id in before} == before
    assert not asked & {call.identity for call in calls}
    kinds = Counter(call.kind for call in calls)
    assert (kinds["categorize"], kinds["generate"]) == (4, 9 * 3 - 5 * 2)


def test_editing_one_prompt_redoes_only_what_depends_on_it(project, tmp_path):
    project.add_lvis(scenes(8)).build()
    before = project.rows()
    project.endpoint.take()

    (tmp_path / "mine").mkdir()
    edited = (BUILT_IN / "full" / "intent.jinja").read_text().replace("under 25 words", "under 12 words")
    (tmp_path / "mine" / "intent.jinja").write_text(edited)
    project.build(annotation={"prompts": "mine"})
    after, calls = project.rows(), project.endpoint.take()

    intents = {row["target_id"] for row in before.values() if row["mode"] == "intent"}
    assert sum(call.kind == "generate" for call in calls) == len(intents)
    assert all("under 12 words" in call.instructions for call in calls if call.kind == "generate")
    assert "categorize" not in {call.kind for call in calls}
    assert before.keys() & after.keys() == {id for id, row in before.items() if row["mode"] == "preference"}


def test_writer_and_verifier_can_take_turns_on_one_machine(project):
    class Flaky(Script):
        async def reply(self, call):
            return (
                web.Response(status=500)
                if "lamp" in call.question and call.kind == "generate"
                else await super().reply(call)
            )

    server = project.endpoint
    project.tables["writer"]["name"], project.tables["verifier"]["name"] = "instruct", "thinking"
    server.models, server.script = ["instruct"], Flaky()
    first = project.add_lvis(scenes(5) | {9: [LAMP, DOG]}).build(until="generate")
    assert first.withheld
    assert not project.workspace.release.exists()
    assert {call.kind for call in server.take()} == {"categorize", "generate", "read"}

    server.models = ["thinking"]
    second = project.build()
    assert {call.kind for call in server.take()} == {"verify"}
    assert len(project.rows()) == first.count("pair", "awaiting_verification") == second.released
    assert [(each.label, each.reason) for each in project.outcomes(state="failed")] == [
        ("lamp", "model_unavailable")
    ]


class Troubled(Script):
    """The lamp gets a broken server, the dog a reply that is cut off, and the vase one that is no JSON."""

    async def reply(self, call):
        troubles = {"lamp": web.Response(status=503), "dog": chat('{"reaso', "length"), "vase": chat("Sure!")}
        for name, trouble in troubles.items():
            if call.kind == "generate" and name in call.question:
                return trouble
        return await super().reply(call)


def test_the_next_run_takes_up_server_failures_and_retry_failed_the_rest(project):
    server = project.endpoint
    server.script = Troubled()
    vase = "vase", (5, 50, 35, 90)
    project.add_lvis(scenes(8, [MUG, ("cat", DOG[1])]) | {9: [LAMP, DOG, vase]}).build()
    failed = {each.label: each.reason for each in project.outcomes("target", state="failed")}
    assert failed == {"lamp": "server_error", "dog": "cut_off", "vase": "unparsable"}
    seeds = [
        call.body["seed"] for call in server.take() if call.kind == "generate" and "dog" in call.question
    ]
    assert len(set(seeds)) == len(seeds) == 3
    assert 'it said: {"reaso' in ocsod("explain", "lvis:9", cwd=project.folder).stdout

    server.script = Script()
    project.build()
    assert [call.question for call in server.take() if call.kind == "generate"] == ["The target is: lamp."]
    project.build(retry_failed=True)
    assert sum(call.kind == "generate" for call in server.take()) == 2
    assert not project.outcomes(state="failed")


@pytest.mark.parametrize(("status", "limit"), [(400, "max_failure_rate"), (502, "patience")])
def test_a_server_that_goes_on_failing_stops_the_build_with_its_work_saved(project, status, limit):
    class Dying(Script):
        async def reply(self, call):
            return await super().reply(call) if len(server.calls) <= 20 else web.Response(status=status)

    server = project.endpoint
    server.script = Dying()
    project.add_lvis(scenes(60))
    with pytest.raises(OcsodError, match=rf"(?s){limit}.*HTTP {status}"):
        project.build(writer={"concurrency": 2, "retries": 0, "patience": 0.5})
    calls = server.take()
    assert len(calls) < 40
    assert not project.workspace.release.exists()

    server.script = Script()
    assert project.build().count("photo", "accepted") == 60
    assert not {call.identity for call in calls[:20]} & {call.identity for call in server.take()}


def test_a_verifier_that_is_not_served_yet_gets_the_advice_to_take_turns(project):
    with pytest.raises(OcsodError, match=r"serves scripted, not judge.* --until generate"):
        project.add_lvis(scenes(1)).build(verifier={"name": "judge"})


def test_new_work_on_a_wrong_server_stops_the_build_and_leaves_the_release(project):
    project.add_lvis(scenes(6)).build(limit=5)
    rows = project.rows()
    with Endpoint(models=["other"]) as wrong, pytest.raises(OcsodError, match="serves other, not scripted"):
        project.build(writer={"endpoints": [wrong.url]})
    assert project.rows() == rows


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=["kill", "ctrl-c"])
def test_a_stopped_build_finishes_with_the_same_rows_and_repeats_only_calls_in_flight(
    project, tmp_path, stop
):
    class Stalling(Script):
        answered = 0

        async def reply(self, call):
            if self.answered == 25:
                stalled.append(call)
                if len(stalled) == 2:
                    both_stalled.set()
                await asyncio.sleep(600)
            self.answered += 1
            return await super().reply(call)

    stalled, both_stalled, server = [], threading.Event(), project.endpoint
    project.tables["writer"]["concurrency"] = 2
    project.add_lvis(scenes(10)).add("duts", datasets.write_duts(tmp_path / "DUTS"))
    server.script = Stalling()
    # A shell starts a background job with Ctrl-C ignored, and its children inherit that.
    with subprocess.Popen(
        [OCSOD, "build"],
        cwd=project.folder,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert both_stalled.wait(120)
            os.kill(process.pid, stop)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode != 0
    first = {call.identity for call in server.take()}

    server.script = Script()
    project.build()
    resumed, second = project.rows(), {call.identity for call in server.take()}
    assert first & second == {call.identity for call in stalled}

    shutil.rmtree(project.workspace.root)
    project.build()
    assert project.rows() == resumed
    assert {call.identity for call in server.take()} == first | second
