"""The photos that a build may not use: those under another licence, the excluded, and the unsafe."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ocsod.core.names import FileName, folded
from ocsod.core.progress import log
from ocsod.core.text import listed
from ocsod.core.versioned import decode_versioned, write_json
from ocsod.core.workspace import Workspace
from ocsod.dataset.reading import Release
from ocsod.schemas.errors import OcsodError
from ocsod.schemas.records import Outcome, Record
from ocsod.schemas.release import NO_TARGET, PAIRS
from ocsod.schemas.review import Reviews
from ocsod.tasks.ingest.listing import Listing, OpenedPhoto
from ocsod.tasks.splits.duplicates import HASH_BYTES, MAX_DISTANCE

EXCLUDED = "excluded"
"""The reason of a photo that is on the exclusion list, and of each near copy of it."""
FORMAT_VERSION = 1


def keep_licensed(listings: Sequence[Listing], wanted: Sequence[str]) -> None:
    """Drop the photos under other licences. This comes before sampling, so that a quota is still filled."""
    if not wanted:
        return
    found = Counter(photo.origin.license for listing in listings for photo in listing.photos)
    matches = {name: {each for each in found if _is_license(each, name)} for name in wanted}
    kept = set().union(*matches.values())
    known = listed([f"{name} ({count:,})" for name, count in found.most_common()])
    if unknown := [name for name in wanted if not matches[name]]:
        log.print(f"warning: filter.licenses names {listed(unknown)}, but the photos have only {known}.")
    for listing in listings:
        others = [photo for photo in listing.photos if photo.origin.license not in kept]
        if others and len(others) == len(listing.photos) and listing.source.quota != 0:
            raise OcsodError(
                f"filter.licenses keeps no photo of the source '{listing.source.name}', whose photos have "
                f"{listed(sorted({photo.origin.license for photo in others}))}. Add one of those, state the "
                "source's `license`, or leave the source out."
            )
        listing.photos = [photo for photo in listing.photos if photo.origin.license in kept]
        listing.outcomes += (
            photo.outcome("rejected", "read", "other_license", photo.origin.license) for photo in others
        )


def require_licensed(release: Release, wanted: Sequence[str]) -> None:
    """The release may be older than the setting."""
    stated = {photo.license for photo in release.photos().values()} if wanted else set()
    if others := [each for each in sorted(stated) if not any(_is_license(each, name) for name in wanted)]:
        raise OcsodError(
            f"{release.folder} still holds photos that filter.licenses does not keep: {listed(others)}. Run "
            "`ocsod build`, which removes them."
        )


def require_safe(release: Release, reviews: Reviews) -> None:
    """Reviewers may have called a photo or a text unsafe since the build. One doubt is enough."""
    photos = reviews.removed_photos.keys()
    pairs = {each.pair.id: each.pair for each in reviews.text_decisions() if each.reason == "safety"}
    texts = {pair.text.casefold() for pair in pairs.values()}
    present = photos & release.photos().keys() if photos else set[str]()
    for config in (PAIRS, NO_TARGET) if pairs else ():
        for row in release.rows(config, None, ["id", "text"]):
            if row["id"] in pairs or (config == NO_TARGET and row["text"].casefold() in texts):
                present.add(row["id"])
    if present:
        raise OcsodError(
            f"{release.folder} still holds photos or rows that reviewers have called unsafe: "
            f"{listed(sorted(present))}. Run `ocsod build`, which removes them."
        )


def _is_license(stated: str, wanted: str) -> bool:
    """Case and punctuation do not matter. "CC BY" means each of its versions, but not "CC BY-NC"."""
    unversioned = re.sub(r"[ -]v?\d+(\.\d+)*$", "", stated)
    letters = [re.sub(r"[\W_]", "", name.casefold()) for name in (wanted, stated, unversioned)]
    return letters[0] in letters[1:]


class _ExcludedPhoto(Record, frozen=True):
    entry: str
    """The photo as `filter.exclude` named it."""
    image_id: str
    hash: bytes = b""
    """The photo's perceptual hash, which finds its near copies."""


class _Stored(Record, frozen=True):
    format: int
    photos: list[_ExcludedPhoto]


class Exclusions:
    """The workspace remembers each photo that `filter.exclude` has named, so that no later build has it."""

    def __init__(self, workspace: Workspace, entries: Sequence[str] = ()) -> None:
        self._workspace, path = workspace, workspace.excluded
        content = path.read_bytes() if path.is_file() else None
        self._photos = decode_versioned(content, _Stored, FORMAT_VERSION, path).photos if content else []
        known = {photo.entry for photo in self._photos}
        self._new = {folded(entry.strip()): entry for entry in entries if entry not in known}

    @property
    def ids(self) -> set[str]:
        return {photo.image_id for photo in self._photos}

    def apply(
        self, photos: Sequence[OpenedPhoto], *, remember: bool, whole_build: bool
    ) -> list[OpenedPhoto | Outcome]:
        """Return the photos, with an outcome in the place of each that is excluded.

        Unless they are those of the `whole_build`, an entry that names none of them is no mistake.
        """
        if self._new:
            hashes = {opened.photo.id: opened.fingerprint[:HASH_BYTES] for opened in photos}
            named = self._named([*map(_names_of, photos), *_released(self._workspace.release)])
            self._photos += (_ExcludedPhoto(entry, id, hashes.get(id, b"")) for entry, id in named.items())
            if named and remember:
                write_json(self._workspace.excluded, _Stored(FORMAT_VERSION, self._photos))
            unknown = [entry for entry in self._new.values() if entry not in named]
            if unknown and whole_build:
                log.print(
                    f"warning: filter.exclude names {listed(unknown)}, but this build has no such photo."
                )
        gone = self.ids | self._copies(photos)
        return [
            opened.listed.outcome("rejected", "filter", EXCLUDED, photo=opened.photo.id)
            if opened.photo.id in gone
            else opened
            for opened in photos
        ]

    def require_none_in(self, release: Path) -> None:
        if not (self._photos or self._new):
            return
        photos = list(_released(release))
        if present := {id for id, _ in photos} & {*self.ids, *self._named(photos).values()}:
            raise OcsodError(
                f"{release} still holds excluded photos: {listed(sorted(present))}. Run `ocsod build`, which "
                "removes them."
            )

    def _named(self, photos: Iterable[tuple[str, list[str]]]) -> dict[str, str]:
        """Find the id of the photo that each new entry names."""
        found: defaultdict[str, set[str]] = defaultdict(set)
        for id, names in photos:
            for name in self._new.keys() & map(folded, filter(None, (id, *names))):
                found[self._new[name]].add(id)
        for entry, ids in found.items():
            if len(ids) > 1:
                raise OcsodError(
                    f"filter.exclude names {entry!r}, which fits {len(ids)} photos: {listed(sorted(ids))}. "
                    "Give the image_id of each that you mean. `ocsod explain ID` tells them apart."
                )
        return {entry: id for entry, (id,) in found.items()}

    def _copies(self, photos: Sequence[OpenedPhoto]) -> set[str]:
        ids = self.ids
        wanted = {photo.hash for photo in self._photos}
        wanted |= {opened.fingerprint[:HASH_BYTES] for opened in photos if opened.photo.id in ids}
        if not (wanted := wanted - {b""}):
            return set()
        hashed = [opened for opened in photos if opened.fingerprint]
        words = np.frombuffer(b"".join(opened.fingerprint[:HASH_BYTES] for opened in hashed), np.uint64)
        words = words.reshape(-1, HASH_BYTES // 8)
        distances = (np.bitwise_count(words ^ np.frombuffer(each, np.uint64)).sum(axis=1) for each in wanted)
        return {hashed[at].photo.id for each in distances for at in np.flatnonzero(each <= MAX_DISTANCE)}


def _names_of(opened: OpenedPhoto) -> tuple[str, list[str]]:
    origin = opened.listed.origin
    return opened.photo.id, _names(origin.source, origin.image_id, opened.file.name, origin.url)


def _released(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """A build that reads only some sources keeps the release's other photos, so those can be named too."""
    with suppress(OcsodError):  # A build writes a damaged shard again.
        for photo in Release(folder, missing_ok=True).photos().values():
            yield photo.image_id, _names(photo.source, photo.source_image_id, photo.file_name, photo.url)


def _names(source: str, id_in_source: str, file_name: str, url: str) -> list[str]:
    return [f"{source}:{id_in_source}", id_in_source, file_name, FileName.parse(file_name).stem, url]
