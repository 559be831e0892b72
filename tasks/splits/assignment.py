"""Giving each photo a split, so that no photo, copy or related frame lies in two.

Two photos are related if they share a key: a content hash, a group, or a set of near duplicates.
A new photo may go only to the split that holds the photos related to it.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ocsod.schemas.config.sources import SplitConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Split
from ocsod.tasks.splits.duplicates import connected_sets, duplicate_sets
from ocsod.tasks.splits.store import StoredPhoto, read_splits, write_splits

_HELD_OUT_FIRST: tuple[Split, ...] = "test", "validation", "train"


@dataclass(frozen=True, eq=False, slots=True)
class SplitRequest:
    """A photo that needs a split, as one source lists it."""

    photo: str
    fingerprint: bytes
    groups: frozenset[str]
    allowed: frozenset[Split]


def assign_splits(
    requests: Sequence[SplitRequest], store: Path, shares: SplitConfig, seed: int, *, keep: bool = True
) -> list[Split | ItemError]:
    """Return each request's split, or why it can have none. With `keep`, store them for later builds."""
    before = read_splits(store)
    assignment = _Assignment([*before.values(), *requests])
    for stored in before.values():
        assignment.record(stored, stored.split)
    for request in requests:
        if request.photo in before:
            assignment.restore(request, before[request.photo])
    for split in _HELD_OUT_FIRST:
        for request in requests:
            if request.allowed == {split}:
                assignment.place(request, split)

    waiting = [
        request for request in requests if len(request.allowed) > 1 and request not in assignment.splits
    ]
    while waiting:
        for component in assignment.components(waiting):
            split = assignment.majority_split(component) or _sampled_split(component, shares, seed)
            for request in component:
                assignment.place(request, split)
        # A photo that could not enter its component's split may fit another one. Place it now, or else
        # the next build would place it and give another result from the same input.
        left = [request for request in waiting if request not in assignment.splits]
        waiting = left if len(left) < len(waiting) else []

    if keep:
        write_splits(store, _changes(before, assignment.splits))
    return [assignment.splits.get(request) or assignment.refusal(request) for request in requests]


class _Assignment:
    def __init__(self, photos: Sequence[SplitRequest | StoredPhoto]) -> None:
        self.splits: dict[SplitRequest, Split] = {}
        self._splits_of_key: dict[Hashable, dict[Split, str]] = defaultdict(dict)
        self._duplicate_sets = duplicate_sets(photo.fingerprint for photo in photos)

    def record(self, photo: SplitRequest | StoredPhoto, split: Split) -> None:
        for key in self._keys(photo):
            self._splits_of_key[key].setdefault(split, photo.photo)

    def place(self, request: SplitRequest, split: Split) -> None:
        """Give the photo this split, unless its source forbids that or a related photo is in another."""
        if split in request.allowed and self._related(request).keys() <= {split}:
            self.splits[request] = split
            self.record(request, split)

    def restore(self, request: SplitRequest, stored: StoredPhoto) -> None:
        """A photo keeps its stored split, even if a new photo relates it to a photo in another split."""
        if stored.split in request.allowed and request.groups <= stored.groups:
            self.splits[request] = stored.split
        else:
            self.place(request, stored.split)

    def components(self, requests: Sequence[SplitRequest]) -> Iterable[list[SplitRequest]]:
        """Return the sets of photos that are related, directly or through one another."""
        first: dict[Hashable, int] = {}
        edges = [
            (index, first.setdefault(key, index))
            for index, request in enumerate(requests)
            for key in self._keys(request)
        ]
        components = defaultdict(list)
        for request, number in zip(requests, connected_sets(len(requests), edges).tolist(), strict=True):
            components[number].append(request)
        return components.values()

    def majority_split(self, component: Sequence[SplitRequest]) -> Split | None:
        """Return the split that the most photos of the component must join, if any must join one."""
        votes = Counter(
            split
            for request in component
            if len(related := self._related(request)) == 1
            for split in related.keys() & request.allowed
        )
        return max(sorted(votes), key=votes.__getitem__, default=None)

    def refusal(self, request: SplitRequest) -> ItemError:
        related = sorted(self._related(request).items())
        if own := list(self._splits_of_key.get(request.photo, ())):
            return ItemError(
                "bridges_splits",
                f"Another source or an earlier build has put it in {own[0]}, "
                "and this source does not allow that split.",
            )
        names = " and ".join(f"photo {photo} in {split}" for split, photo in related)
        pin = (
            f", but its source puts it in {' or '.join(sorted(request.allowed))}" if len(related) == 1 else ""
        )
        return ItemError("bridges_splits", f"It is the same as, or related to, {names}{pin}.")

    def _keys(self, photo: SplitRequest | StoredPhoto) -> list[Hashable]:
        duplicates = [self._duplicate_sets[photo.fingerprint]] if photo.fingerprint else []
        return [photo.photo, *sorted(photo.groups), *duplicates]

    def _related(self, request: SplitRequest) -> dict[Split, str]:
        return dict(item for key in self._keys(request) for item in self._splits_of_key.get(key, {}).items())


def _sampled_split(component: Sequence[SplitRequest], shares: SplitConfig, seed: int) -> Split:
    group = min(min(request.groups, default=request.photo) for request in component)
    test = shares.test if all("test" in request.allowed for request in component) else 0
    # If test is forbidden, train and validation divide its share in proportion.
    number = stable_random(seed, "split", group) * (1 - shares.test + test)
    return "test" if number < test else "validation" if number < test + shares.validation else "train"


def _changes(before: dict[str, StoredPhoto], splits: dict[SplitRequest, Split]) -> list[StoredPhoto]:
    after = dict(before)
    for request, split in splits.items():
        groups = request.groups | after[request.photo].groups if request.photo in after else request.groups
        after[request.photo] = StoredPhoto(request.photo, split, request.fingerprint, groups)
    return [stored for photo, stored in after.items() if stored != before.get(photo)]
