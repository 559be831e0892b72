"""Which replica gets a call, and whether a failure was the call's fault or the server's."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

REST_SECONDS = 10
"""How long a failing replica is skipped. Errors are quick, so it would always look the least busy."""
_MANY_PHOTOS = 3
"""One photo may make a healthy server fail. When this many photos fail in a row, the server is at fault."""


@dataclass(eq=False)
class Replica:
    url: str
    slots: asyncio.Semaphore
    load: int = 0
    """The number of calls that hold a slot or wait for one."""
    deadlines: set[asyncio.Timeout] = field(default_factory=set)
    """The timeout of each call in flight."""
    down: str = ""
    """Why the replica gets no calls. It is empty while the replica can be reached."""
    needs_check: bool = False
    """Whether a call has failed since the replica was last checked."""
    heard_at: float = field(default_factory=time.monotonic)
    failed_at: float = 0
    failed_photos: dict[str, float] = field(default_factory=dict)
    """The time of each photo's failed first try. A later call that succeeds clears the earlier failures."""
    answered_photos: dict[str, float] = field(default_factory=dict)
    """The time of each photo's reply, for the replies that came after the first of those failures."""

    @property
    def failing(self) -> bool:
        return len(self.failed_photos) >= max(_MANY_PHOTOS, len(self.answered_photos) / 2)

    def answered(self, photo: str, sent_at: float) -> None:
        """Record a reply. It clears only older failures, as a failing server may finish its old calls."""
        self.down, self.heard_at = "", time.monotonic()
        self.failed_photos = _after(sent_at, self.failed_photos)
        first_failure = min(self.failed_photos.values(), default=math.inf)
        self.answered_photos = _after(first_failure, self.answered_photos | {photo: self.heard_at})

    def passed_check(self) -> None:
        if self.down:
            self.failed_photos, self.answered_photos = {}, {}
        self.down, self.heard_at = "", time.monotonic()

    def failed(self, photo: str, *, first_try: bool) -> None:
        """Record a failure. Only first tries count, as a build ends with the calls that always fail."""
        self.needs_check, self.failed_at = True, time.monotonic()
        if first_try:
            self.failed_photos[photo] = self.failed_at

    def abandon_calls(self) -> None:
        for deadline in self.deadlines:
            if not deadline.expired():
                deadline.reschedule(0)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        self.load += 1
        try:
            async with self.slots:
                yield
        finally:
            self.load -= 1

    @asynccontextmanager
    async def deadline(self, seconds: float) -> AsyncIterator[None]:
        """Raises `TimeoutError` after that long, or once the call is abandoned."""
        async with asyncio.timeout(seconds) as deadline:
            self.deadlines.add(deadline)
            try:
                yield
            finally:
                self.deadlines.remove(deadline)


def _after(moment: float, times: dict[str, float]) -> dict[str, float]:
    return {photo: at for photo, at in times.items() if at > moment}


class Replicas:
    """A new photo goes to the least busy replica, and stays there for as long as that one serves it."""

    def __init__(self, urls: Iterable[str], concurrency: int) -> None:
        self.all = [Replica(url, asyncio.Semaphore(concurrency)) for url in dict.fromkeys(urls)]
        slots = concurrency * len(self.all)
        self.capacity = slots + slots // 2 if len(self.all) > 1 else concurrency
        """More than the slots: while calls wait for their photo's replica, the others must stay busy."""
        self._replica_of_photo: OrderedDict[str, Replica] = OrderedDict()

    def choose(self, photo: str, avoid: Replica | None) -> Replica | None:
        """Return the best replica for the photo, or None while all are down."""
        rested = time.monotonic() - REST_SECONDS
        previous = self._replica_of_photo.pop(photo, None)

        def rank(replica: Replica) -> tuple[bool, bool, bool, int]:
            resting = replica.failing and replica.failed_at > rested
            return resting, replica is avoid, replica is not previous, replica.load

        chosen = min((replica for replica in self.all if not replica.down), key=rank, default=None)
        if chosen and photo:
            self._replica_of_photo[photo] = chosen
            # The server's caches have dropped a photo that old too.
            if len(self._replica_of_photo) > 16 * self.capacity:
                self._replica_of_photo.popitem(last=False)
        return chosen
