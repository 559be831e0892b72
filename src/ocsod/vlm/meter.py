"""Counting a build's calls and tokens, and stopping it when too many calls fail."""

from collections import Counter, deque

from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.summary import Usage
from ocsod.vlm.backend import Completion
from ocsod.vlm.store import Call

_FEWEST = 30
"""A failure rate over fewer calls than this is mostly chance."""


class Meter:
    def __init__(self, max_failure_rate: float) -> None:
        self._ceiling = max_failure_rate
        self._recent: deque[bool] = deque(maxlen=500)
        self._used: dict[str, tuple[str, int, int]] = {}
        self._calls: Counter[str] = Counter()
        self.failed: dict[str, ItemError] = {}
        """The failed calls, by key. A run does not repeat a call that failed in that same run."""

    def called(self, call: Call) -> None:
        self._calls[call.prompt] += 1

    def used(self, call: Call, reply: Completion) -> None:
        self._used[call.key] = call.prompt, reply.prompt_tokens, reply.completion_tokens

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
        totals = {prompt: [0, 0, 0] for prompt in self._calls}
        for prompt, prompt_tokens, completion_tokens in self._used.values():
            total = totals.setdefault(prompt, [0, 0, 0])
            total[:] = total[0] + 1, total[1] + prompt_tokens, total[2] + completion_tokens
        return {prompt: Usage(self._calls[prompt], *total) for prompt, total in sorted(totals.items())}

    def _stop_if_over(self, failed: int, asked: int, last: ItemError, *, final: bool = False) -> None:
        if failed > self._ceiling * (asked if final and failed == asked else max(asked, _FEWEST)):
            raise OcsodError(
                f"{failed} of {asked} model calls failed, which is over annotation.max_failure_rate "
                f"({self._ceiling:.0%}). The last was {last.reason}: {last.detail}\n"
                "Every good reply is saved. Fix the cause and run the same command again; add "
                "--retry-failed if replies were cut off or unparsable."
            )
