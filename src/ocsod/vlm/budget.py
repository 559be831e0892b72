"""A limit on the tokens that one run may pay for."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Container
from contextlib import asynccontextmanager

from ocsod.schemas.errors import ItemError
from ocsod.vlm.store import Call

OUT_OF_TOKENS = "max_tokens"


class UnpaidError(ItemError):
    """The budget refused a call. That says nothing against the item, and the call can be made later."""

    def __init__(self) -> None:
        super().__init__(OUT_OF_TOKENS, "the build's max_tokens did not pay for it")


class TokenBudget:
    """Each call in flight holds the most that it could cost, so the limit is kept whatever the replies are.

    Stored replies are free. With a limit of 0, a build uses them alone, and `refused` lists what it lacks.
    """

    def __init__(self, limit: int) -> None:
        self.limit, self.spent = limit, 0
        self.refused: defaultdict[str, list[str]] = defaultdict(list)
        """For each photo, the prompts of the calls that were refused, in their order."""
        self._photos: Container[str] | None = None
        self._kept_back = self._held = self._longest_prompt = 0
        self._settled = asyncio.Event()

    def pay_for(self, photos: Container[str] | None, kept_back: int = 0) -> None:
        """Begin a round of calls for these photos, or for any. They must leave `kept_back` tokens."""
        self._photos, self._kept_back = photos, kept_back
        self.refused.clear()

    def check(self, call: Call) -> None:
        """A photo that lacks one reply cannot be finished, so none of its other calls is worth paying for."""
        is_chosen = self._photos is None or call.photo in self._photos
        if not is_chosen or call.photo in self.refused or self.spent + self._kept_back >= self.limit:
            raise self._refusal(call)

    @asynccontextmanager
    async def holding(self, call: Call, likely_prompt: int, longest_reply: int) -> AsyncIterator[None]:
        """Wait until the call fits, or raise `UnpaidError` if it never will. Call `charge` in the block."""
        while True:
            self.check(call)
            # Nobody knows a prompt's length before the reply, so the estimate gets a wide margin.
            most = 2 * max(likely_prompt, self._longest_prompt) + longest_reply
            if self.spent + self._held + max(most, self._kept_back) <= self.limit:
                break
            if not self._held:
                raise self._refusal(call)
            self._settled.clear()
            await self._settled.wait()
        self._held += most
        try:
            yield
        finally:
            self._held -= most
            self._settled.set()

    def charge(self, tokens: int, of_prompt: int) -> None:
        self.spent += tokens
        self._longest_prompt = max(self._longest_prompt, of_prompt)

    def _refusal(self, call: Call) -> UnpaidError:
        self.refused[call.photo].append(call.prompt)
        return UnpaidError()
