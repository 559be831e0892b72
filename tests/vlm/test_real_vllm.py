"""Both back ends that speak to vLLM, against vLLM itself. Run with `-m vllm`.

OCSOD_TEST_VLLM_OPTIONS holds further engine options as JSON, such as {"dtype": "float32"} for a CPU.
"""

import asyncio
import json
import multiprocessing
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.error import URLError
from urllib.request import urlopen

import pytest

from ocsod.schemas.config.models import ModelConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.vlm.endpoint import EndpointBackend
from ocsod.vlm.parsing import parse
from ocsod.vlm.vllm import VllmBackend
from tests.support.command import free_port
from tests.support.prompting import every_prompt
from tests.support.tiny_qwen import WHOLE, noise, request, save_tiny_qwen

pytestmark = pytest.mark.vllm

KEY = "a-key-for-tests"
OPTIONS = {
    "max_model_len": 16384,
    "max_num_seqs": 16,
    # vLLM's CPU engine dies when it has to read a seeded request's prompt in chunks.
    "max_num_batched_tokens": 32768,
    "enforce_eager": True,
    "skip_mm_profiling": True,
    "gpu_memory_utilization": 0.2,
} | json.loads(os.environ.get("OCSOD_TEST_VLLM_OPTIONS", "{}"))


@contextmanager
def vllm_server(model, thinks):
    """Served with the flags of the shipped configs."""
    port = free_port()
    flags = [f"--{name}" + ("" if value is True else f"={value}") for name, value in OPTIONS.items()]
    flags += ["--host=127.0.0.1", f"--port={port}", f"--api-key={KEY}", "--limit-mm-per-prompt.video", "0"]
    flags += ["--structured-outputs-config", '{"backend": "xgrammar", "disable_any_whitespace": true}']
    flags += ["--reasoning-parser", "qwen3"] if thinks else []
    command = [Path(sys.executable).with_name("vllm"), "serve", model, *flags]
    with subprocess.Popen(command, env={"VLLM_HOST_IP": "127.0.0.1"} | os.environ) as server:
        try:
            deadline = time.monotonic() + 900
            while not _answers(f"http://127.0.0.1:{port}/health"):
                assert server.poll() is None, "vllm serve ended"
                assert time.monotonic() < deadline, "vllm serve did not come up"
                time.sleep(1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def _answers(url):
    try:
        with urlopen(url, timeout=30):
            return True
    except URLError:
        return False


@contextmanager
def _reached(kind, model, thinks):
    if kind == "vllm":
        yield ModelConfig(name=model, backend="vllm", options=OPTIONS)
    else:
        with vllm_server(model, thinks) as url, pytest.MonkeyPatch.context() as patch:
            patch.setenv("OCSOD_API_KEY", KEY)
            yield ModelConfig(name=model, endpoints=[url], retries=0)


@pytest.fixture(
    scope="module", params=["vllm-instruct", "vllm-thinking", "endpoint-instruct", "endpoint-thinking"]
)
def served(request, tmp_path_factory):
    pytest.importorskip("vllm")
    kind, variant = request.param.split("-")
    thinks = variant == "thinking"
    model = save_tiny_qwen(tmp_path_factory.mktemp(variant), thinks=thinks)
    with _reached(kind, model, thinks) as config, asyncio.Runner() as runner:
        backend = (VllmBackend if kind == "vllm" else EndpointBackend)(config)

        async def ask(*requests):
            return await asyncio.gather(*map(backend.complete, requests), return_exceptions=True)

        try:
            runner.run(backend.start())
            yield SimpleNamespace(
                config=config,
                backend=backend,
                run=runner.run,
                ask=lambda *requests: runner.run(ask(*requests)),
                thinks=thinks,
                budget={"thinking_token_budget": 8} if thinks else {},
            )
        finally:
            runner.run(backend.close())
        assert not multiprocessing.active_children(), "the engine still holds its memory"


@pytest.mark.parametrize("prompt_set", ["full", "compact"])
def test_every_built_in_grammar_gives_a_valid_reply(served, prompt_set):
    cases = list(every_prompt(prompt_set))
    sampling = {"temperature": 2, "top_k": 100, "presence_penalty": 1.5, "max_tokens": 8192} | served.budget
    asked = [
        request(prompt.instructions, None, prompt.question, schema, **sampling) for prompt, schema, _ in cases
    ]
    for (prompt, _, kind), reply in zip(cases, served.ask(*asked), strict=True):
        assert not isinstance(reply, Exception), (prompt.name, reply)
        assert reply.finish_reason == "stop", (prompt.name, reply)
        parse(reply, kind)


def test_thinking_is_kept_apart_from_the_answer(served):
    whole, cut = served.ask(request(**served.budget), request(max_tokens=4))
    assert WHOLE.fullmatch(whole.text.strip())
    assert bool(whole.thinking) == served.thinks
    assert whole.prompt_tokens > 30
    assert (cut.finish_reason, cut.completion_tokens, bool(cut.text)) == ("length", 4, not served.thinks)


def test_the_context_is_known_and_any_model_takes_a_thinking_budget(served):
    (reply,) = served.ask(request(thinking_token_budget=8))
    assert WHOLE.fullmatch(reply.text.strip())
    assert served.backend.context == OPTIONS["max_model_len"]


def test_the_seed_and_the_picture_decide_the_reply(served):
    changes = {}, {"seed": 2}, {"image": noise(1, (160, 64))}, {}
    first, *others, again = (served.ask(request(**change, **served.budget))[0] for change in changes)
    assert first == again
    assert first not in others


def test_a_bad_request_does_not_fail_its_batch(served):
    good = request(**served.budget)
    bad = [
        request(image=b"no picture"),
        request(image=noise(size=(2, 900))),
        request(question="x" * 40_000),
    ]
    if served.config.backend == "vllm":  # A server's calls go on with the schema in the prompt.
        bad.append(request(schema={"type": "nonsense"}))
    first, *errors, last = served.ask(good, *bad, good)
    assert [(type(error), getattr(error, "reason", error)) for error in errors] == [
        (ItemError, "refused")
    ] * len(bad)
    assert WHOLE.fullmatch(first.text.strip())
    assert WHOLE.fullmatch(last.text.strip())


def test_cancelled_calls_give_up_their_places(served):
    async def cancel():
        endless = request(
            schema={"type": "array", "items": {"const": 1}, "minItems": 9000},
            max_tokens=16000,
            **served.budget,
        )
        calls = [
            asyncio.create_task(served.backend.complete(endless)) for _ in range(OPTIONS["max_num_seqs"])
        ]
        await asyncio.sleep(5)
        assert not any(call.done() for call in calls)
        for call in calls:
            call.cancel()
        return await asyncio.wait_for(served.backend.complete(request(**served.budget)), 30)

    assert served.run(cancel()).finish_reason == "stop"


def test_a_wrong_name_key_or_option_is_refused(served):
    async def start(**change):
        backend = type(served.backend)(served.config.model_copy(update=change))
        try:
            await backend.start()
        finally:
            await backend.close()

    wrong = [({"name": f"{served.config.name}/missing"}, re.escape(served.config.name))]
    if served.config.backend == "vllm":
        wrong.append(({"options": {"tensor_paralel_size": 2}}, "tensor_paralel_size"))
    else:
        wrong.append(({"api_key_env": "OCSOD_NO_SUCH_KEY"}, "refused the key"))
        wrong.append(({"endpoints": [served.config.endpoints[0].removesuffix("/v1")]}, "/v1"))
    for change, said in wrong:
        with pytest.raises(OcsodError, match=said):
            served.run(start(**change))


def test_a_killed_build_leaves_no_engine_behind(tmp_path):
    psutil = pytest.importorskip("psutil")
    config = ModelConfig(name=save_tiny_qwen(tmp_path), backend="vllm", options=OPTIONS)
    code = (
        "import asyncio, sys; from ocsod.schemas.config.models import ModelConfig;"
        "from ocsod.vlm.vllm import VllmBackend;"
        "backend = VllmBackend(ModelConfig.model_validate_json(sys.argv[1]));"
        "asyncio.run(backend.start()); print('started', flush=True); input()"
    )
    command = [sys.executable, "-c", code, config.model_dump_json()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as build:
        assert "started\n" in build.stdout
        engine = psutil.Process(build.pid).children(recursive=True)
        build.kill()
    _, alive = psutil.wait_procs(engine, timeout=60)
    orphans = [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]
    for process in orphans:
        process.kill()
    assert engine
    assert not orphans
