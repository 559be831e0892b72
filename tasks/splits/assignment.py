"""Giving each photo a split, so that no photo, copy or related frame lies in two.

Photos are tied by links: a content hash, a group, or a set of lookalikes.
A link ties a new photo to the splits of the photos that were placed with it before.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ocsod.schemas.config.sources import SplitConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Split
from ocsod.tasks.splits.duplicates import lookalikes
from ocsod.tasks.splits.store import Placed, recall, remember

_HELD_OUT_FIRST: tuple[Split, ...] = "test", "validation", "train"


@dataclass(frozen=True, eq=False, slots=True)
class Claim:
    """One source's photo, asking for a split."""

    photo: str
    fingerprint: bytes
    groups: frozenset[str]
    allowed: frozenset[Split]


def assign_splits(
    claims: Sequence[Claim], memory: Path, shares: SplitConfig, seed: int, *, keep: bool = True
) -> list[Split | ItemError]:
    """Each claim's split, or why it can have none. With `keep`, later builds are bound by the result."""
    before = recall(memory)
    board = _Board([*before.values(), *claims])
    for placed in before.values():
        board.hold(placed, placed.split)
    for claim in claims:
        if claim.photo in before:
            board.restore(claim, before[claim.photo])
    for split in _HELD_OUT_FIRST:
        for claim in claims:
            if claim.allowed == {split}:
                board.place(claim, split)

    waiting = [claim for claim in claims if len(claim.allowed) > 1 and claim not in board.splits]
    while waiting:
        for family in board.families(waiting):
            split = board.pull_on(family) or _drawn_split(family, shares, seed)
            for claim in family:
                board.place(claim, split)
        # What one family's split shut out may fit by itself, and the next build must not find it so.
        left = [claim for claim in waiting if claim not in board.splits]
        waiting = left if len(left) < len(waiting) else []

    if keep:
        remember(memory, _changes(before, board.splits))
    return [board.splits.get(claim) or board.refusal(claim) for claim in claims]


class _Board:
    def __init__(self, photos: Sequence[Claim | Placed]) -> None:
        self.splits: dict[Claim, Split] = {}
        self._holders: dict[Hashable, dict[Split, str]] = defaultdict(dict)
        self._looks = lookalikes(photo.fingerprint for photo in photos)

    def hold(self, photo: Claim | Placed, split: Split) -> None:
        for link in self._links(photo):
            self._holders[link].setdefault(split, photo.photo)

    def place(self, claim: Claim, split: Split) -> None:
        """Does nothing if the claim may not go there, or is tied to another split."""
        if split in claim.allowed and self._ties(claim).keys() <= {split}:
            self.splits[claim] = split
            self.hold(claim, split)

    def restore(self, claim: Claim, placed: Placed) -> None:
        """A newcomer that resembles photos of two splits must not cost either of them its place."""
        if placed.split in claim.allowed and claim.groups <= placed.groups:
            self.splits[claim] = placed.split
        else:
            self.place(claim, placed.split)

    def families(self, claims: Sequence[Claim]) -> Iterator[list[Claim]]:
        """The claims in sets that are linked, directly or through one another."""
        sharers: dict[Hashable, list[Claim]] = defaultdict(list)
        for claim in claims:
            for link in self._links(claim):
                sharers[link].append(claim)
        seen: set[Claim] = set()
        for first in claims:
            family, reached = [], [first]
            while reached:
                if (claim := reached.pop()) not in seen:
                    seen.add(claim)
                    family.append(claim)
                    reached += (other for link in self._links(claim) for other in sharers.pop(link, ()))
            if family:
                yield family

    def pull_on(self, family: Sequence[Claim]) -> Split | None:
        """The split that most of the family's members are tied to, and can go to."""
        pulls = Counter(
            split
            for claim in family
            if len(ties := self._ties(claim)) == 1
            for split in ties.keys() & claim.allowed
        )
        return max(sorted(pulls), key=pulls.__getitem__, default=None)

    def refusal(self, claim: Claim) -> ItemError:
        ties = sorted(self._ties(claim).items())
        if own := list(self._holders.get(claim.photo, ())):
            return ItemError(
                "bridges_splits",
                f"Another source or an earlier build has put it in {own[0]}, where this source may not.",
            )
        relatives = " and ".join(f"photo {photo} in {split}" for split, photo in ties)
        pin = f", but its source puts it in {' or '.join(sorted(claim.allowed))}" if len(ties) == 1 else ""
        return ItemError("bridges_splits", f"It is the same as, or related to, {relatives}{pin}.")

    def _links(self, photo: Claim | Placed) -> list[Hashable]:
        looks = [self._looks[photo.fingerprint]] if photo.fingerprint else []
        return [photo.photo, *sorted(photo.groups), *looks]

    def _ties(self, claim: Claim) -> dict[Split, str]:
        return dict(tie for link in self._links(claim) for tie in self._holders.get(link, {}).items())


def _drawn_split(family: Sequence[Claim], shares: SplitConfig, seed: int) -> Split:
    group = min(min(claim.groups, default=claim.photo) for claim in family)
    test = shares.test if all("test" in claim.allowed for claim in family) else 0
    # With test barred, train and validation share its part in proportion.
    number = stable_random(seed, "split", group) * (1 - shares.test + test)
    return "test" if number < test else "validation" if number < test + shares.validation else "train"


def _changes(before: dict[str, Placed], splits: dict[Claim, Split]) -> list[Placed]:
    after = dict(before)
    for claim, split in splits.items():
        groups = claim.groups | after[claim.photo].groups if claim.photo in after else claim.groups
        after[claim.photo] = Placed(claim.photo, split, claim.fingerprint, groups)
    return [placed for photo, placed in after.items() if placed != before.get(photo)]
