"""A build's calls against servers that differ from vLLM's."""

import asyncio
import json

import pytest
from aiohttp import web

from ocsod.core.concurrency import gather
from ocsod.core.configuration import load_config
from ocsod.prompts import Prompt
from ocsod.schemas.config.models import ThinkingSampling
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.replies import Judgement
from ocsod.vlm.roles import check_models, open_models
from tests.support import providers
from tests.support.endpoint import Script, chat
from tests.support.project import Project, scenes
from tests.support.prompting import Blank
from tests.support.providers import Provider, error

GOOD = {"reasoning": "It fits.", "verdict": "valid"}


class Replies(Script):
    """Gives the listed replies, and then good ones."""

    def __init__(self, *replies):
        self.replies = list(replies)

    async def reply(self, call):
        return self.replies.pop(0) if self.replies else GOOD


@pytest.fixture
def configured(tmp_path):
    def configure(server, writer=(), **settings):
        table = {"name": "scripted", "endpoints": [server.url], "backoff": 0.001}
        roles = {"writer": table | dict(writer), "verifier": table | settings}
        return load_config(None, {"workspace": tmp_path} | roles)

    return configure


@pytest.fixture
def ask(configured):
    """Asks the verifier each question, all at once. An item's error is returned."""

    async def run(config, questions):
        async with open_models(config) as models:

            async def one(question):
                prompt = Prompt("verify", "", "Judge.", question, None)
                try:
                    return await models.verifier.ask(prompt, Blank(), Judgement, config.verifier.sampling)
                except ItemError as error:
                    return error

            return await gather(map(one, questions))

    return lambda server, questions="?", **settings: asyncio.run(
        run(configured(server, **settings), questions)
    )


def sent(call):
    return {name: value for name, value in call.body.items() if name not in ("model", "messages")}


EVERYTHING = {
    "temperature",
    "top_p",
    "top_k",
    "presence_penalty",
    "max_tokens",
    "thinking_token_budget",
    "seed",
}
OURS = {"top_k", "thinking_token_budget"}


@pytest.mark.parametrize(
    ("provider", "parameters", "reply_format"),
    [
        (Provider, EVERYTHING, "json_schema"),
        (providers.Gpt4, EVERYTHING - OURS, "json_schema"),
        (providers.Gpt5, {"max_completion_tokens", "seed"}, "json_schema"),
        (providers.Gemini, {"temperature", "top_p", "max_tokens"}, "json_schema"),
        (providers.Mistral, EVERYTHING - OURS - {"seed"} | {"random_seed"}, "json_schema"),
        (providers.JsonModeOnly, EVERYTHING, "json_object"),
        (providers.TextOnly, EVERYTHING, None),
    ],
)
def test_a_server_gets_all_that_it_takes_and_the_keys_stay(ask, capsys, provider, parameters, reply_format):
    sampling = {"presence_penalty": 1.5}
    with provider(Replies()) as server:
        replies = ask(server, map(str, range(40)), sampling=sampling, writer={"concurrency": 4, "retries": 0})
    assert replies == [Judgement(**GOOD)] * 40
    assert len(server.calls) == 40
    assert server.refused <= 4 * 6, "a refusal must teach all later calls"
    for call in server.calls:
        assert sent(call).keys() - {"response_format"} == parameters
        assert call.body.get("response_format", {}).get("type") == reply_format
        assert call.instructions.count('"verdict"') == (0 if reply_format == "json_schema" else 2)
    assert capsys.readouterr().err.count("refuses some parameters") == (provider is not Provider)

    with Provider(Replies()) as other:
        assert ask(other, map(str, range(40)), sampling=sampling) == replies
    assert other.calls == []


def test_a_whole_build_needs_no_schema_mode(tmp_path, prefect_api):
    with providers.TextOnly() as server:
        project = Project(tmp_path, server)
        summary = project.add_lvis(scenes(5)).build(include_unreviewed=True)
    assert summary.released
    assert not list(project.outcomes(state="failed"))


@pytest.mark.parametrize(
    ("provider", "top_k"), [(Provider, 0), (providers.Sglang, -1), (providers.Gpt4, None)]
)
def test_top_k_is_turned_off_in_the_way_that_a_server_takes(ask, provider, top_k):
    with provider(Replies()) as server:
        ask(server, sampling={"top_k": 0})
    assert server.calls[0].body.get("top_k") == top_k


def test_of_two_parameters_that_exclude_each_other_temperature_stays(ask):
    with Provider(Replies(error("`temperature` and `top_p` cannot both be specified."))) as server:
        ask(server)
    assert sent(server.calls[1]).keys() & {"temperature", "top_p"} == {"temperature"}


def test_a_refusal_that_is_one_items_fault_changes_no_other_call(ask):
    echo = error("1 validation error: {'msg': 'bad image', 'input': {'temperature': 0.6, 'top_k': 20}}")
    too_long = error("'max_tokens' is too large for a prompt of 99999 tokens")
    with Provider(Replies(echo, GOOD, too_long)) as server:
        replies = ask(server, "abcd", writer={"concurrency": 1})
    assert [getattr(each, "reason", "") for each in replies] == ["refused", "", "refused", ""]
    assert [sent(call).keys() - {"response_format"} for call in server.calls] == [EVERYTHING] * 4


def test_extra_body_is_sent_and_asks_again_and_omit_does_not(ask):
    extra = {"reasoning_effort": "low", "top_k": 5}
    with Provider(Replies()) as server:
        ask(server, omit=["seed", "max_tokens", "response_format"])
        ask(server)
        ask(server, extra_body=extra, writer={"extra_body": {"only": "the writer's"}})
    bare, extended = server.calls
    assert sent(bare).keys() == EVERYTHING - {"seed", "max_tokens"}
    assert "JSON Schema" in bare.instructions
    assert sent(extended).keys() == EVERYTHING | {"response_format", "reasoning_effort"}
    assert sent(extended).items() >= extra.items()


@pytest.mark.parametrize(
    ("settings", "said"), [({"extra_body": {"stream": True}}, "stream"), ({"omit": ["sead"]}, "are seed, ")]
)
def test_a_setting_that_could_not_work_is_refused(settings, said):
    with pytest.raises(OcsodError, match=said):
        load_config(None, {"writer": settings})


def test_a_server_that_ignores_the_schema_gets_it_in_the_prompt_on_the_next_try(ask):
    with Provider(Replies({"answer": "yes"})) as server:
        assert ask(server) == [Judgement(**GOOD)]
    assert ["JSON Schema" in call.instructions for call in server.calls] == [False, True]


def completion(message, **fields):
    return web.json_response({"choices": [{"message": message, **fields}]})


@pytest.mark.parametrize(
    "reply",
    [
        lambda text: chat(f"```json\n{text}\n```"),
        lambda text: chat(f'It might be {{"verdict": "invalid"}}.</think>{text}'),
        lambda text: chat(text.replace("It fits", "It\tfits")),
        lambda text: chat(text, "eos"),
        lambda text: completion({"content": [{"type": "thinking"}, {"type": "text", "text": text}]}),
    ],
    ids=["fence", "thinking", "tab", "eos", "parts"],
)
def test_a_reply_is_read_in_the_forms_that_servers_give_it(ask, reply):
    with Provider(Replies(reply(json.dumps(GOOD)))) as server:
        assert ask(server) == ask(server) == [Judgement(**GOOD)]
    assert len(server.calls) == 1


@pytest.mark.parametrize("form", ["<think>Perhaps {0}", "{0} No, rather: {0}", '{{"a": ' + "[" * 9999 + "}}"])
def test_a_draft_or_one_of_two_answers_is_never_taken_for_the_verdict(ask, form):
    with Provider(Replies(*(chat(form.format(json.dumps(GOOD))) for _ in range(3)))) as server:
        assert ask(server)[0].reason == "unparsable"


@pytest.mark.parametrize(
    "flag",
    [
        lambda: error("Your input was flagged: 'check the temperature'", 403),
        lambda: error("Your input was flagged", 200, code=403),
        lambda: completion({"content": None, "refusal": "I cannot help with that."}),
        lambda: completion({}, finish_reason="content_filter"),
    ],
)
def test_moderation_costs_one_item_and_one_call(ask, flag):
    with Provider(Replies(flag())) as server:
        flagged, other = ask(server, "ab", writer={"concurrency": 1})
    assert (flagged.reason, other, len(server.calls)) == ("refused", Judgement(**GOOD), 2)


@pytest.mark.parametrize(
    "empty",
    [
        lambda: error("Insufficient credits", 402),
        lambda: error("Insufficient credits", 200, code=402),
        lambda: error("You exceeded your current quota", 429, code="insufficient_quota"),
    ],
)
def test_an_empty_account_stops_the_run_and_the_next_one_goes_on(ask, empty):
    with Provider(Replies(GOOD, empty())) as server:
        with pytest.raises(OcsodError, match="no credit left"):
            ask(server, "ab", writer={"concurrency": 1})
        assert ask(server, "ab") == [Judgement(**GOOD)] * 2
    assert [call.question for call in server.calls] == ["a", "b", "b"]


@pytest.mark.parametrize("listing", [[{"id": "scripted"}], {"data": [{"id": "scripted:latest"}]}])
def test_a_model_is_found_in_other_servers_lists(ask, listing):
    with Provider(Replies()) as server:
        server.listing = lambda: listing
        assert ask(server) == [Judgement(**GOOD)]


def test_another_file_under_one_llama_cpp_alias_is_asked_again(ask):
    with Provider(Replies()) as server:
        for size in 100, 200, 100:
            server.listing = lambda size=size: {"data": [{"id": "scripted", "meta": {"size": size}}]}
            ask(server)
    assert len(server.calls) == 2


@pytest.mark.parametrize("listing", [None, {"data": [{"id": "its-base-model"}]}])
def test_a_model_that_is_not_listed_needs_the_setting_that_the_error_names(ask, listing):
    with Provider(Replies()) as server:
        server.listing = lambda: listing
        with pytest.raises(OcsodError, match="`listed` to false"):
            ask(server)
        assert ask(server, listed=False) == [Judgement(**GOOD)]


@pytest.mark.parametrize(
    "stated", [{"max_model_len": 2048}, {"context_length": 2048}, {"meta": {"n_ctx": 2048}}]
)
def test_a_context_that_holds_no_reply_is_refused_before_any_call(configured, stated):
    with Provider() as roomy, Provider() as server:
        server.listing = lambda: {"data": [{"id": "scripted"} | stated]}
        with pytest.raises(OcsodError, match=r"context of 2,048 tokens.*--max-model-len"):
            asyncio.run(check_models(configured(roomy, endpoints=[server.url], image_side=1280)))
        asyncio.run(check_models(configured(roomy, endpoints=[server.url], image_side=256)))
    assert server.calls == []


def test_a_short_context_ends_the_thinking_in_time_and_keeps_the_keys(ask, capsys):
    with Provider(Replies()) as server:
        server.listing = lambda: {"data": [{"id": "scripted", "max_model_len": 4096}]}
        ask(server, "ab")
    for call in server.calls:
        assert 2000 < call.body["thinking_token_budget"] < call.body["max_tokens"] - 500 < 4096 - 768 - 500
    assert capsys.readouterr().err.count("context of 4,096 tokens") == 1
    with Provider(Replies()) as roomy:
        ask(roomy, "ab")
    assert (len(server.calls), roomy.calls) == (2, [])


@pytest.mark.parametrize(
    ("table", "budget"),
    [({}, 6144), ({"max_tokens": 2000}, 1500), ({"max_tokens": 2000, "thinking_token_budget": 9}, 9)],
)
def test_the_verifier_has_a_thinking_budget_that_leaves_room_for_the_answer(table, budget):
    assert ThinkingSampling(**table).thinking_token_budget == budget


def test_a_limit_on_either_role_holds_back_the_calls_to_their_one_model(ask):
    class Slow(Script):
        in_flight = most = 0

        async def reply(self, call):
            self.in_flight += 1
            self.most = max(self.most, self.in_flight)
            await asyncio.sleep(0.05)
            self.in_flight -= 1
            return GOOD

    with Provider(Slow()) as server:
        ask(server, "abcdef", tokens_per_minute=20_000)
    assert len(server.calls) == 6
    assert server.script.most <= 2, "a call counts for 9,000 tokens until its reply says 110"
