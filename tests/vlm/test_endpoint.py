import asyncio
import gzip
import json
import time

import pytest
from aiohttp import web

from ocsod.schemas.config.models import Sampling, WriterConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.replies import json_schema, judgements_of
from ocsod.vlm.backend import Request
from ocsod.vlm.endpoint import EndpointBackend
from ocsod.vlm.http_client import MAX_REPLY_BYTES
from tests.support.command import free_port
from tests.support.endpoint import Script, chat

REQUEST = Request("Be brief.", b"jpeg", "Which?", json_schema(judgements_of(1)), Sampling(), 7)


def complete(*urls, **settings):
    async def run():
        backend = EndpointBackend(
            WriterConfig(**{"name": "scripted", "backoff": 0.001} | settings, endpoints=urls)
        )
        try:
            await backend.start()
            return await backend.complete(REQUEST)
        finally:
            await backend.close()

    return asyncio.run(run())


class Replies(Script):
    """Misbehaves in the given ways, one a call, and then behaves."""

    def __init__(self, *replies):
        self.replies = list(replies)

    async def reply(self, call):
        reply = self.replies.pop(0) if self.replies else await super().reply(call)
        return await asyncio.sleep(60) if reply is None else reply


def test_a_call_has_the_papers_sampling_and_what_is_shared_first(endpoint):
    reply = complete(endpoint.url)
    (call,) = endpoint.calls
    assert (json.loads(reply.text), reply.prompt_tokens) == ({"judgements": []}, 100)
    assert (call.instructions, call.jpeg, call.question) == ("Be brief.", b"jpeg", "Which?")
    assert (call.body["temperature"], call.body["top_p"], call.body["seed"]) == (0.8, 0.95, 7)
    assert call.body["top_k"] == 0, "without it, vLLM would use the model's own"


def test_timeouts_overload_and_server_errors_are_retried(endpoint):
    troubles = (
        None,
        web.Response(status=429),
        web.Response(status=503),
        web.Response(text="<html>"),
        chat("", "abort"),
        chat(None),
        web.Response(text='{"choices": [{"mess'),
    )
    endpoint.script = Replies(*troubles)
    assert complete(endpoint.url, timeout=1).finish_reason == "stop"
    assert len(endpoint.calls) == 8


def test_retry_after_is_honoured(endpoint):
    endpoint.script = Replies(web.Response(status=429, headers={"Retry-After": "1"}))
    start = time.monotonic()
    complete(endpoint.url)
    assert time.monotonic() - start >= 1


def test_a_refused_item_is_not_retried_and_the_key_is_not_repeated(endpoint, monkeypatch):
    monkeypatch.setenv("OCSOD_API_KEY", "s3cret")
    endpoint.key, endpoint.script = "s3cret", Replies(web.Response(status=400, text="too long for s3cret"))
    with pytest.raises(ItemError, match=r"HTTP 400: too long for \*\*\*$"):
        complete(endpoint.url)
    assert len(endpoint.calls) == 1


@pytest.mark.parametrize("headers", [{}, {"Content-Length": str(1 << 40)}], ids=["endless", "announced"])
def test_a_reply_past_the_limit_is_refused_unread(endpoint, headers):
    sent = 0

    async def endless():
        nonlocal sent
        while True:
            sent += 1 << 16
            yield b" " * (1 << 16)

    endpoint.script = Replies(web.Response(body=endless(), headers=headers))
    with pytest.raises(ItemError, match="over the limit of 4 MiB") as refusal:
        complete(endpoint.url)
    assert (refusal.value.reason, len(endpoint.calls)) == ("oversized_reply", 1)
    assert sent < 16 * MAX_REPLY_BYTES


def test_a_small_compressed_reply_cannot_grow_past_the_limit(endpoint):
    packed = gzip.compress(b" " * 8 * MAX_REPLY_BYTES)
    endpoint.script = Replies(web.Response(body=packed, headers={"Content-Encoding": "gzip"}))
    with pytest.raises(ItemError, match="over the limit"):
        complete(endpoint.url)


def test_a_wrong_url_key_or_name_is_refused_before_any_call(endpoint):
    with pytest.raises(OcsodError, match="Cannot reach"):
        complete(f"http://127.0.0.1:{free_port()}/v1")
    with pytest.raises(OcsodError, match="ends in /v1"):
        complete(endpoint.url.removesuffix("/v1"))
    with pytest.raises(OcsodError, match="serves scripted, not scriptd"):
        complete(endpoint.url, name="scriptd")
    with pytest.raises(OcsodError, match="--endpoint"):
        complete()
    endpoint.key = "s3cret"
    with pytest.raises(OcsodError, match="OCSOD_API_KEY"):
        complete(endpoint.url)
    assert endpoint.calls == []
