"""Calls over several servers, which die, freeze, fail and return."""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack, asynccontextmanager

import pytest
from aiohttp import web

from ocsod.core.concurrency import gather
from ocsod.schemas.config.models import Sampling, WriterConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.replies import json_schema, judgements_of
from ocsod.vlm.backend import Request
from ocsod.vlm.endpoint import EndpointBackend
from ocsod.vlm.model import LimitedBackend
from ocsod.vlm.replicas import Replica
from tests.support.endpoint import Endpoint, Script

SCHEMA = json_schema(judgements_of(1))


class Paced(Script):
    def __init__(self, seconds=0.01):
        self.seconds, self.busy, self.busiest, self.broken = seconds, 0, 0, lambda call: False

    async def reply(self, call):
        if self.broken(call):
            return web.Response(status=500)
        self.busy += 1
        self.busiest = max(self.busiest, self.busy)
        try:
            await asyncio.sleep(self.seconds)
        finally:
            self.busy -= 1
        return await super().reply(call)


@pytest.fixture
def servers(monkeypatch):
    monkeypatch.setattr("ocsod.vlm.endpoint.WATCH_SECONDS", 0.02)
    with Endpoint(Paced()) as first, Endpoint(Paced()) as second:
        yield first, second


@pytest.fixture(autouse=True)
def no_test_hangs(monkeypatch):
    run = asyncio.run
    monkeypatch.setattr(asyncio, "run", lambda work: run(asyncio.wait_for(work, 20)))


@asynccontextmanager
async def asking(*servers, **settings):
    """Yields a function that makes, for each photo, one call and then two at once, as a build does."""
    defaults = {"name": "scripted", "backoff": 0.001, "retries": 2, "concurrency": 4}
    line = LimitedBackend(
        EndpointBackend(WriterConfig(**defaults | settings, endpoints=[s.url for s in servers]))
    )

    async def call(photo):
        await line.complete(Request("Be brief.", b"jpeg", str(photo), SCHEMA, Sampling(), 7, str(photo)))

    async def work(waiting):
        for photo in waiting:
            await call(photo)
            await gather([call(photo), call(photo)])

    async def ask(photos):
        waiting = iter(photos)
        await gather(work(waiting) for _ in range(2 * line.capacity))

    try:
        await line.start()
        yield ask
    finally:
        await line.close()


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


def photos_of(server):
    return Counter(int(call.question) for call in server.take())


def test_a_photo_stays_on_one_replica_and_the_faster_gets_more(servers):
    fast, slow = servers
    slow.script.seconds = 0.25

    async def run():
        async with asking(fast, slow) as ask:
            await ask(range(60))

    asyncio.run(run())
    on_fast, on_slow = photos_of(fast), photos_of(slow)
    assert not on_fast.keys() & on_slow.keys()
    assert on_fast + on_slow == Counter(3 * list(range(60)))
    assert len(on_fast) > 2 * len(on_slow) > 0
    assert fast.script.busiest <= slow.script.busiest == 4


@pytest.mark.parametrize("trouble", ["down", "frozen"])
def test_a_replica_goes_out_in_the_middle_and_is_used_again_on_its_return(
    servers, trouble, capsys, monkeypatch
):
    steady, shaky = servers
    monkeypatch.setattr("ocsod.vlm.endpoint.CHECK_SECONDS", 1)

    async def run():
        async with asking(steady, shaky, timeout=10) as ask:
            asked = asyncio.create_task(ask(range(40)))
            await until(lambda: len(shaky.calls) > 5)
            with getattr(shaky, trouble)():
                await asyncio.wait_for(asked, 9)
                await until(lambda: f"{shaky.url} is out" in capsys.readouterr().err)
            await until(lambda: f"{shaky.url} is back" in capsys.readouterr().err)
            monkeypatch.setattr("ocsod.vlm.replicas.REST_SECONDS", 0)
            await ask(range(100, 120))

    asyncio.run(run())
    assert steady.script.busiest == 4, "the survivor is not flooded"
    assert max(photos_of(shaky)) >= 100


def test_a_replica_that_is_down_at_the_start_joins_later(servers, capsys):
    steady, late = servers

    async def run():
        with ExitStack() as loading:
            loading.enter_context(late.down())
            async with asking(steady, late) as ask:
                await ask(range(10))
                await until(lambda: f"{late.url} is out" in capsys.readouterr().err)
                loading.close()
                await until(lambda: "is back" in capsys.readouterr().err)
                await ask(range(10, 30))

    asyncio.run(run())
    assert min(photos_of(late)) >= 10


def test_a_replica_that_fails_every_call_at_once_does_not_draw_them_all(servers):
    sound, broken = servers
    broken.script.broken = lambda call: True

    async def run():
        async with asking(sound, broken) as ask:
            await ask(range(60))

    asyncio.run(run())
    assert len(broken.calls) < len(sound.calls) / 4 == 45


@pytest.mark.parametrize("trouble", ["down", "errors"])
def test_an_outage_that_outlasts_the_retries_costs_no_call(servers, trouble):
    server, _ = servers

    async def run():
        async with asking(server, concurrency=8) as ask:
            asked = asyncio.create_task(ask(range(20)))
            await until(lambda: len(server.calls) > 10)
            with ExitStack() as outage:
                if trouble == "down":
                    outage.enter_context(server.down())
                server.script.broken = lambda call: True
                await asyncio.sleep(0.5)
                server.script.broken = lambda call: False
            await asked

    asyncio.run(run())
    assert photos_of(server).keys() == set(range(20))


def test_a_server_that_never_returns_stops_the_command_and_fails_no_item(servers):
    server, _ = servers

    async def run():
        async with asking(server, patience=0.2) as ask:
            with server.down():
                await ask(range(3))

    with pytest.raises(OcsodError, match=rf"(?s)in 0.2 s.*{server.url}.*same command"):
        asyncio.run(run())


def test_photos_that_always_trip_the_server_fail_alone_and_soon(servers):
    server, _ = servers
    server.script.broken = lambda call: int(call.question) < 5

    async def reason(work):
        try:
            await work
        except ItemError as error:
            return error.reason

    async def run():
        async with asking(server, concurrency=8) as ask:
            return await gather(reason(ask([photo])) for photo in range(8))

    assert asyncio.run(run()) == ["server_error"] * 5 + [None] * 3


def test_a_few_failures_among_a_builds_last_calls_are_no_outage():
    replica = Replica("url", asyncio.Semaphore())
    sent_at = time.monotonic()
    for photo in "abc":
        replica.failed(photo, first_try=True)
    assert replica.failing
    for photo in "defghij":
        replica.answered(photo, sent_at)
    assert not replica.failing
    replica.failed("k", first_try=True)
    assert replica.failing
