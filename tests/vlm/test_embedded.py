import asyncio
import gc
import json
import re
import subprocess
import sys
import weakref
from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModelForImageTextToText

from ocsod.schemas.config.models import ModelConfig, Sampling
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.vlm.chat import Chat, picture
from ocsod.vlm.decoder import sample_token
from ocsod.vlm.embedded import EmbeddedBackend
from tests.support.prompting import every_prompt
from tests.support.threads import one_thread  # noqa: F401
from tests.support.tiny_qwen import WHOLE, noise, request, save_tiny_qwen


@pytest.fixture(scope="module")
def instruct(tmp_path_factory):
    return save_tiny_qwen(tmp_path_factory.mktemp("instruct"))


@pytest.fixture(scope="module")
def thinking(tmp_path_factory):
    return save_tiny_qwen(tmp_path_factory.mktemp("thinking"), thinks=True)


def using(name, work, **options):
    async def run():
        backend = EmbeddedBackend(ModelConfig(name=name, backend="embedded", options=options))
        try:
            await backend.start()
            return await work(backend)
        finally:
            await backend.close()

    return asyncio.run(run())


def replies(name, *requests, **options):
    def ask(backend):
        return asyncio.gather(*map(backend.complete, requests), return_exceptions=True)

    return using(name, ask, **options)


def test_making_an_in_process_back_end_imports_no_torch():
    code = (
        "import sys; from ocsod.schemas.config.models import ModelConfig as C;"
        "from ocsod.vlm.embedded import EmbeddedBackend; from ocsod.vlm.vllm import VllmBackend;"
        "EmbeddedBackend(C(name='m')); VllmBackend(C(name='m')); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_a_reply_follows_its_schema_with_no_free_whitespace(instruct, dtype):
    (reply,) = replies(instruct, request(), dtype=dtype)
    assert WHOLE.fullmatch(reply.text)
    assert (reply.finish_reason, reply.thinking) == ("stop", "")
    assert reply.prompt_tokens > 30
    assert 12 < reply.completion_tokens <= len(reply.text)


def test_caches_and_skipping_ahead_give_the_tokens_of_plain_transformers(instruct):
    asked = request(schema={"type": "string", "pattern": "^[a-z]{8} then [a-z]{8}-$"}, temperature=0)
    chat = Chat(ModelConfig(name=instruct))
    model, tokenizer = AutoModelForImageTextToText.from_pretrained(instruct), chat.processor.tokenizer
    inputs = chat.processor(
        text=[chat.prompt(asked.instructions, asked.question)],
        images=[picture(asked.image)],
        return_tensors="pt",
    )
    start, letters = inputs["input_ids"].shape[1], "abcdefghijklmnopqrstuvwxyz"
    steps = ['"', *[letters] * 8, *"ĠthenĠ", *[letters] * 8, *'-"']
    plain = model.generate(
        **inputs,
        do_sample=False,
        max_new_tokens=len(steps),
        prefix_allowed_tokens_fn=lambda _, ids: tokenizer.convert_tokens_to_ids(
            list(steps[len(ids) - start])
        ),
    )
    missed, hit = replies(instruct, asked, asked, device="cpu")
    assert missed.text == hit.text == tokenizer.decode(plain[0, start:])


def test_a_reply_depends_on_its_request_alone(instruct):
    others = [
        request(seed=2),
        request(image=noise(1, (160, 64))),
        request(instructions="Say nothing at all."),
        request(question="Who wants that, and why?"),
        request(presence_penalty=2),
    ]
    (alone,) = replies(instruct, request())
    *different, after_others = replies(instruct, *others, request())
    assert after_others == alone
    assert alone.text not in [reply.text for reply in different]


@pytest.mark.parametrize("prompt_set", ["full", "compact"])
def test_whatever_a_built_in_grammar_allows_is_a_valid_reply(instruct, prompt_set):
    cases = list(every_prompt(prompt_set, name='t-shirt (5" \\ 杯子)'))
    asked = [request(question=prompt.question, schema=schema, temperature=2) for prompt, schema, _ in cases]
    for (_, _, kind), reply in zip(cases, replies(instruct, *asked), strict=True):
        assert reply.finish_reason == "stop"
        kind.model_validate_json(reply.text)


@pytest.mark.parametrize("limit", [1, 5, 14])
def test_max_tokens_cuts_a_reply_off(instruct, limit):
    (reply,) = replies(instruct, request(max_tokens=limit))
    assert (reply.finish_reason, reply.completion_tokens, len(reply.text)) == ("length", limit, limit)


def test_text_that_spells_a_control_token_stays_text(instruct):
    plain, spelled = replies(instruct, request(question=""), request(question="<|image_pad|></think>"))
    assert WHOLE.fullmatch(spelled.text)
    assert spelled.prompt_tokens - plain.prompt_tokens > 20


def test_a_bad_request_costs_only_itself(instruct):
    bad = [
        request(image=b"no picture"),
        request(image=noise(size=(2, 900))),
        request(schema={"type": "nonsense"}),
        request(question="x" * 40_000),
    ]
    first, *errors, last = replies(instruct, request(), *bad, request())
    assert [(type(error), error.reason) for error in errors] == [(ItemError, "refused")] * len(bad)
    assert first == last
    assert WHOLE.fullmatch(last.text)


@pytest.mark.parametrize("budget", [0, 10])
def test_the_thinking_budget_ends_thinking_in_time_for_the_answer(thinking, budget):
    (reply,) = replies(thinking, request(thinking_token_budget=budget, temperature=0))
    assert WHOLE.fullmatch(reply.text)
    assert bool(reply.thinking) == bool(budget)
    assert reply.completion_tokens <= budget + 3 + len(reply.text)


def test_the_grammar_starts_when_the_model_stops_thinking(thinking):
    whole, cut = replies(
        thinking, request(temperature=2, top_p=1), request(temperature=2, top_p=1, max_tokens=4)
    )
    assert WHOLE.fullmatch(whole.text)
    assert whole.thinking
    assert "think>" not in whole.thinking[-8:]
    assert (cut.finish_reason, cut.text) == ("length", "")


def test_the_loop_stays_free_and_a_cancelled_call_stops(instruct):
    async def cancel(backend):
        endless = asyncio.create_task(
            backend.complete(
                request(schema={"type": "string", "pattern": "^[a-z]{30000}$"}, max_tokens=31_000)
            )
        )
        await asyncio.sleep(0.2)
        assert not endless.done()
        endless.cancel()
        # The abandoned call would take minutes.
        return await asyncio.wait_for(backend.complete(request()), 20)

    assert json.loads(using(instruct, cancel).text)["verdict"]


def test_closing_frees_the_weights(instruct):
    async def close(backend):
        await asyncio.gather(
            backend.complete(request()), backend.complete(request(image=b"x")), return_exceptions=True
        )
        weights = [weakref.ref(each) for each in gc.get_objects() if type(each) is torch.nn.Parameter]
        await backend.close()
        return sum(each() is None for each in weights)

    gc.collect()
    freed = using(instruct, close)
    assert freed == len(list(AutoModelForImageTextToText.from_pretrained(instruct).parameters()))


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"devcie": "cpu"}, "did you mean 'device'"),
        ({"device": "gpu"}, "Cannot load"),
        ({"dtype": "int3"}, "float32"),
    ],
)
def test_bad_options_are_named(instruct, options, said):
    with pytest.raises(OcsodError, match=said):
        replies(instruct, **options)


@pytest.mark.parametrize("name", ["", "missing"])
def test_a_folder_without_a_model_is_refused(tmp_path, name):
    with pytest.raises(OcsodError, match=re.escape(f"Cannot load {tmp_path / name}: ")):
        replies(str(tmp_path / name))


@given(
    st.lists(st.integers(-40, 40), min_size=2, max_size=12, unique=True),
    st.integers(0, 12),
    st.floats(0.05, 1),
)
def test_draws_stay_within_top_k_and_top_p(scores, top_k, top_p):
    logits = torch.tensor([*sorted(scores, reverse=True), -torch.inf]) / 10
    sampling = Sampling(temperature=1, top_k=top_k, top_p=top_p)
    tokens = [sample_token(logits, sampling, chance) for chance in (0, 0.3, 0.6, 0.999999)]
    shares = logits[: top_k or None].softmax(0)
    assert tokens[0] == 0
    assert all(earlier <= later for earlier, later in pairwise(tokens))
    assert shares[tokens[-1]] > 0
    assert shares[: tokens[-1]].sum() - 1e-5 < top_p <= shares[: tokens[-1] + 1].sum() + 1e-5
