"""Counting a build's calls, tokens and time, and stopping it when too many calls fail."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager

from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.summary import Usage
from ocsod.vlm.backend import Completion
from ocsod.vlm.budget import TokenBudget
from ocsod.vlm.store import Call

_FEWEST = 30
"""A failure rate over fewer calls than this is mostly chance."""


class Meter:
    def __init__(self, max_failure_rate: float, budget: TokenBudget | None = None) -> None:
        self._ceiling, self.budget = max_failure_rate, budget
        self._recent: deque[bool] = deque(maxlen=500)
        self._used: set[str] = set()
        self._totals: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
        self._paid: Counter[str] = Counter()
        self._in_flight, self._busy_since = 0, 0.0
        self.seconds: defaultdict[str, float] = defaultdict(float)
        """The time of all calls, by prompt."""
        self.busy_seconds = 0.0
        """The time in which any call was in flight."""
        self._calls: Counter[str] = Counter()
        self.failed: dict[str, ItemError] = {}
        """The failed calls, by key. A run does not repeat a call that failed in that same run."""

    @contextmanager
    def calling(self, call: Call) -> Iterator[None]:
        self._calls[call.prompt] += 1
        start = time.monotonic()
        self._busy_since = self._busy_since if self._in_flight else start
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            self.seconds[call.prompt] += (end := time.monotonic()) - start
            self.busy_seconds += 0 if self._in_flight else end - self._busy_since

    def paid(self, call: Call, reply: Completion, likely_prompt: int) -> None:
        """Count a new reply, usable or not. One that has no usage is counted by its length."""
        prompt_tokens = reply.prompt_tokens or likely_prompt
        tokens = prompt_tokens + (reply.completion_tokens or len(reply.thinking + reply.text) // 3)
        self._paid[call.prompt] += tokens
        if self.budget:
            self.budget.charge(tokens, prompt_tokens)

    def used(self, call: Call, reply: Completion) -> None:
        if call.key not in self._used:
            self._used.add(call.key)
            total = self._totals[call.prompt]
            total[:] = total[0] + 1, total[1] + reply.prompt_tokens, total[2] + reply.completion_tokens

    def first_try(self, error: ItemError | None) -> None:
        """Watch recent first tries, so that neither stored replies nor known hard items hide an outage."""
        self._recent.append(error is not None)
        if error:
            self._stop_if_over(sum(self._recent), len(self._recent), error)

    def check_total(self) -> None:
        if self.failed:
            error = next(reversed(self.failed.values()))
            self._stop_if_over(len(self.failed), len(self.failed) + len(self._used), error, final=True)

    def usage(self) -> dict[str, Usage]:
        usage = {}
        for prompt in sorted({*self._calls, *self._totals}):
            replies, asked, answered = self._totals[prompt]
            usage[prompt] = Usage(self._calls[prompt], replies, asked, answered, self._paid[prompt])
        return usage

    def _stop_if_over(self, failed: int, asked: int, last: ItemError, *, final: bool = False) -> None:
        if failed > self._ceiling * (asked if final and failed == asked else max(asked, _FEWEST)):
            raise OcsodError(
                f"{failed} of {asked} model calls failed, which is over annotation.max_failure_rate "
                f"({self._ceiling:.0%}). The last was {last.reason}: {last.detail}\n"
                "Every good reply is saved. Fix the cause and run the same command again; add "
                "--retry-failed if replies were cut off or unparsable."
            )
