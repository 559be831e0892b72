"""Giving each photo a split, so that no photo, copy or related frame lies in two.

Two photos are related if they share a key: a content hash, a group, or a set of near duplicates.
A new photo may go only to the split that holds the photos related to it. A photo keeps the split that an
earlier build gave it. If its source now requires another, the user decides which of the two holds.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from ocsod.schemas.config.sources import SplitConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Split
from ocsod.tasks.splits.duplicates import connected_sets, duplicate_sets
from ocsod.tasks.splits.store import StoredPhoto, read_splits, write_splits

P = TypeVar("P", bound="SplitRequest | StoredPhoto")

_HELD_OUT_FIRST: tuple[Split, ...] = "test", "validation", "train"
_MAX_BLOCKED = 0.1
"""A stored copy may keep a new photo out of its source's split. Past this share, that is a conflict."""


@dataclass(frozen=True, eq=False, slots=True)
class SplitRequest:
    """A photo that needs a split, as one source lists it."""

    photo: str
    fingerprint: bytes
    groups: frozenset[str]
    allowed: frozenset[Split]
    source: str = ""

    @property
    def is_pinned(self) -> bool:
        return len(self.allowed) < len(_HELD_OUT_FIRST)


def assign_splits(
    requests: Sequence[SplitRequest], store: Path, config: SplitConfig, seed: int, *, keep: bool = True
) -> list[Split | ItemError]:
    """Return each request's split, or why it can have none. With `keep`, store them for later builds."""
    stored = before = read_splits(store)
    duplicates = duplicate_sets(
        [each.fingerprint for each in stored.values()] + [each.fingerprint for each in requests]
    )
    assignment = _Assignment(stored, duplicates)
    if conflicts := assignment.conflicts(requests):
        if config.conflicts == "stop":
            raise OcsodError(_conflict_message(conflicts, store))
        if config.conflicts == "keep":
            requests = [
                replace(each, allowed=frozenset(_HELD_OUT_FIRST)) if each in conflicts else each
                for each in requests
            ]
        else:
            stored = assignment.stored_without(conflicts, requests)
            assignment = _Assignment(stored, duplicates)

    for request in requests:
        assignment.restore(request)
    for split in _HELD_OUT_FIRST:
        for request in requests:
            if request.allowed == {split}:
                assignment.place(request, split)

    waiting = [
        request for request in requests if len(request.allowed) > 1 and request not in assignment.splits
    ]
    while waiting:
        for component in assignment.components(waiting):
            split = assignment.majority_split(component) or _sampled_split(component, config, seed)
            for request in component:
                assignment.place(request, split)
        # A photo that could not enter its component's split may fit another one. Place it now, or else
        # the next build would place it and give another result from the same input.
        left = [request for request in waiting if request not in assignment.splits]
        waiting = left if len(left) < len(waiting) else []

    if keep:
        write_splits(store, before, _with_new_splits(stored, assignment.splits))
    return [assignment.splits.get(request) or assignment.refusal(request) for request in requests]


class _Assignment:
    def __init__(self, stored: Mapping[str, StoredPhoto], duplicates: Mapping[bytes, int]) -> None:
        self.splits: dict[SplitRequest, Split] = {}
        self._stored, self._duplicate_sets = stored, duplicates
        self._splits_of_key: dict[Hashable, dict[Split, str]] = defaultdict(dict)
        for photo in stored.values():
            self.record(photo, photo.split)

    def conflicts(self, requests: Sequence[SplitRequest]) -> dict[SplitRequest, str]:
        """Find the photos whose stored splits go against their sources, and say what is wrong with each."""
        return self._parted(requests) | self._misplaced(requests) if self._stored else {}

    def stored_without(
        self, conflicts: Iterable[SplitRequest], requests: Sequence[SplitRequest]
    ) -> dict[str, StoredPhoto]:
        """Return the stored photos, with those in conflict and their relatives set free to move."""
        stored, in_conflict = dict(self._stored), set(conflicts)
        photos: list[SplitRequest | StoredPhoto] = [*requests, *stored.values()]
        for component in self.components(photos):
            if in_conflict.isdisjoint(component):
                continue
            old = [photo for photo in component if isinstance(photo, StoredPhoto)]
            if any(isinstance(photo, SplitRequest) and photo.is_pinned for photo in component):
                for photo in old:
                    del stored[photo.photo]
            else:
                # A model may have been trained on one of these photos, so none of them moves towards test.
                split = max((photo.split for photo in old), key=_HELD_OUT_FIRST.index)
                stored.update((photo.photo, photo._replace(split=split)) for photo in old)
        return stored

    def record(self, photo: SplitRequest | StoredPhoto, split: Split) -> None:
        for key in self._keys(photo):
            self._splits_of_key[key].setdefault(split, photo.photo)

    def place(self, request: SplitRequest, split: Split) -> None:
        """Give the photo this split, unless its source forbids that or a related photo is in another."""
        if split in request.allowed and self._related(request).keys() <= {split}:
            self.splits[request] = split
            self.record(request, split)

    def restore(self, request: SplitRequest) -> None:
        """A photo keeps its stored split, even if a new photo relates it to a photo in another split."""
        if self._may_stay(request):
            self.splits[request] = self._stored[request.photo].split
            self.record(request, self.splits[request])

    def components(self, photos: Sequence[P]) -> Iterable[list[P]]:
        """Return the sets of photos that are related, directly or through one another."""
        first: dict[Hashable, int] = {}
        edges = [
            (index, first.setdefault(key, index))
            for index, photo in enumerate(photos)
            for key in self._keys(photo)
        ]
        components = defaultdict(list)
        for photo, number in zip(photos, connected_sets(len(photos), edges).tolist(), strict=True):
            components[number].append(photo)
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

    def _misplaced(self, requests: Sequence[SplitRequest]) -> dict[SplitRequest, str]:
        """Find the photos that a stored split keeps out of the split that their source requires."""
        causes = {}
        for component in self.components(requests):
            pinned = [request for request in component if request.is_pinned]
            # If the sources themselves put related photos in two splits, either split is right.
            right = {self._stored[each.photo].split for each in pinned if self._may_stay(each)}
            related = {split for request in component for split in self._related(request)}
            for request in pinned:
                stored = self._stored.get(request.photo)
                if not (stored or right <= request.allowed):
                    continue
                held = {stored.split} if stored else related
                if wrong := held - request.allowed - right:
                    causes[request] = (
                        f"{'' if stored else 'related to photos '}remembered in {min(wrong)}, "
                        f"but the source says {' or '.join(sorted(request.allowed))}"
                    )
        sizes = Counter(request.source for request in requests)
        losses = Counter(request.source for request in causes)
        return {
            request: cause
            for request, cause in causes.items()
            if request.photo in self._stored or losses[request.source] > _MAX_BLOCKED * sizes[request.source]
        }

    def _may_stay(self, request: SplitRequest) -> bool:
        return request.photo in self._stored and self._stored[request.photo].split in request.allowed

    def _parted(self, requests: Sequence[SplitRequest]) -> dict[SplitRequest, str]:
        """Find the stored photos that lie in different splits, and are now known to be related."""
        # A set of near duplicates may hang together only through a new photo, which is then dropped.
        joined = {
            self._duplicate_sets.get(each.fingerprint) for each in requests if each.photo not in self._stored
        }
        sharers: dict[Hashable, list[SplitRequest]] = defaultdict(list)
        for request in requests:
            for key in self._keys(request) if request.photo in self._stored else ():
                if key not in joined:
                    sharers[key].append(request)
        return {
            request: "remembered in another split than their copies or their group"
            for related in sharers.values()
            if len({self._stored[each.photo].split for each in related}) > 1
            for request in related
        }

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


def _with_new_splits(
    stored: Mapping[str, StoredPhoto], splits: Mapping[SplitRequest, Split]
) -> dict[str, StoredPhoto]:
    after = dict(stored)
    for request, split in splits.items():
        groups = request.groups | after[request.photo].groups if request.photo in after else request.groups
        after[request.photo] = StoredPhoto(request.photo, split, request.fingerprint, groups)
    return after


def _conflict_message(conflicts: Mapping[SplitRequest, str], store: Path) -> str:
    counts = Counter((request.source, cause) for request, cause in conflicts.items())
    lines = "".join(f"\n  {source}: {count:,} {cause}" for (source, cause), count in sorted(counts.items()))
    return (
        f"{store} remembers splits that do not fit {len(conflicts):,} photos of this build:{lines}\n"
        "Pass --move-splits once to move these photos and their relatives. The other photos keep their "
        "splits, and all replies and decisions stay. A model that was trained on the old release may have "
        "seen the new test photos.\n"
        'To leave them where they are, set conflicts = "keep" under [splits] in the config.'
    )
