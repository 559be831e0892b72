"""Keeping one model's calls under its limits of requests and tokens a minute."""

import asyncio
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

MINUTE = 60


@dataclass
class Charge:
    """What one call counts for. Until its reply says, that is the most that it is likely to use."""

    sent_at: float
    tokens: int


class RateLimit:
    """Calls wait in the order in which they came."""

    def __init__(self, requests_per_minute: float | None, tokens_per_minute: int | None) -> None:
        self._gap = MINUTE / requests_per_minute if requests_per_minute else 0
        self._most_tokens = tokens_per_minute
        self._queue = asyncio.Lock()
        self._next_at = 0.0
        self._last_minute: deque[Charge] = deque()
        self._longest_prompt = 0
        self._freed = asyncio.Event()

    async def admit(self, prompt_tokens: int, max_tokens: int) -> Charge:
        """Wait until a call may be sent. `prompt_tokens` is a guess, which earlier replies can raise."""
        now = asyncio.get_running_loop().time
        async with self._queue:
            # Requests are spread evenly, since providers also divide a minute's limit among its seconds.
            if self._next_at > now():
                await asyncio.sleep(self._next_at - now())
            while until := self._full_until(tokens := max(prompt_tokens, self._longest_prompt) + max_tokens):
                self._freed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(until):
                        await self._freed.wait()
            self._next_at = now() + self._gap
            charge = Charge(now(), tokens)
            if self._most_tokens:
                self._last_minute.append(charge)
            return charge

    def settle(self, charge: Charge, prompt_tokens: int, completion_tokens: int) -> None:
        """Replace a call's guess with what it used."""
        charge.tokens = prompt_tokens + completion_tokens
        self._longest_prompt = max(self._longest_prompt, prompt_tokens)
        self._freed.set()

    def _full_until(self, tokens: int) -> float | None:
        """Return None if the tokens fit now. A call that is over the limit by itself gets a minute alone."""
        charges = self._last_minute
        while charges and charges[0].sent_at + MINUTE <= asyncio.get_running_loop().time():
            charges.popleft()
        used = sum(charge.tokens for charge in charges)
        if self._most_tokens and used and used + tokens > self._most_tokens:
            return charges[0].sent_at + MINUTE
        return None
