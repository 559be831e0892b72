import asyncio
import random
import selectors
from itertools import pairwise

import pytest

from ocsod.vlm.rate_limit import RateLimit


class SkippingSelector(selectors.DefaultSelector):
    """Moves a clock of its own forward where an event loop would wait."""

    now = 1.0

    def select(self, timeout=None):
        assert timeout is not None, "every call waits, and nothing would wake one"
        self.now += timeout
        return []


def sent(limit, calls):
    """Each call is its real tokens and seconds. Returns when each was sent, in seconds from the first."""
    selector = SkippingSelector()
    loop = asyncio.SelectorEventLoop(selector)
    loop.time = lambda: selector.now

    async def call(prompt_tokens, completion_tokens, seconds):
        charge = await limit.admit(1000, 2000)
        await asyncio.sleep(seconds)
        limit.settle(charge, prompt_tokens, completion_tokens)
        return charge.sent_at - 1

    async def run():
        return await asyncio.gather(*(call(*each) for each in calls))

    try:
        return loop.run_until_complete(run())
    finally:
        loop.close()


def test_requests_are_spread_evenly():
    times = sent(RateLimit(30, None), [(1, 1, 9)] * 50)
    assert [later - earlier for earlier, later in pairwise(times)] == pytest.approx([2] * 49)


@pytest.mark.parametrize("seed", range(5))
def test_no_minute_is_over_the_token_limit_and_little_of_it_is_unused(seed):
    draw = random.Random(seed)
    calls = [(draw.randint(500, 1000), draw.randint(0, 2000), draw.uniform(0, 9)) for _ in range(300)]
    times = sent(RateLimit(None, 30_000), calls)
    used = [(at, prompt + reply) for at, (prompt, reply, _) in zip(times, calls, strict=True)]
    assert times == sorted(times)
    assert max(sum(n for at, n in used if start <= at < start + 59.99) for start in times) <= 30_000
    assert sum(n for _, n in used) / times[-1] * 60 > 0.85 * 30_000


def test_prompts_that_are_longer_than_the_guess_are_learned():
    times = sent(RateLimit(6, 30_000), [(20_000, 0, 1)] * 3)
    assert times == pytest.approx([0, 60, 120])


def test_a_call_that_is_over_the_limit_by_itself_is_still_sent():
    assert sent(RateLimit(None, 100), [(500, 0, 1)] * 2) == pytest.approx([0, 60])
