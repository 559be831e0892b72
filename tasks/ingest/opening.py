"""Sampling the listed photos, and opening the ones that were sampled."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from ocsod.core.concurrency import Threads, cores
from ocsod.core.files import stamp
from ocsod.core.images.files import preview_photo
from ocsod.core.progress import Progress
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Outcome, Photo
from ocsod.tasks.ingest.listing import DecodeCache, ListedPhoto, Listing, OpenedPhoto
from ocsod.tasks.ingest.photos import refuse_stray_links
from ocsod.tasks.splits.duplicates import are_duplicates, fingerprint

_BATCH = 16
_MAX_WORKERS = 8
"""Each worker may hold a photo of the largest allowed size in memory."""


def sample_source(listing: Listing, seed: int, limit: int | None) -> list[ListedPhoto]:
    """Take the annotated photos that come first by a stable hash, so that a larger quota only adds photos."""
    source = listing.source
    size = min((size for size in (source.quota, limit) if size is not None), default=None)
    # The kind is hashed too. PACO's photos are LVIS's, and with one order both would sample the same ones.
    annotated = (photo for photo in listing.photos if photo.annotated)
    return sorted(annotated, key=lambda photo: stable_random(seed, source.kind, photo.origin.image_id))[:size]


def sample_photos(
    listings: Sequence[Listing], seed: int, limit: int | None
) -> tuple[list[list[ListedPhoto]], list[Outcome]]:
    """Return each sampled photo as all of its sources list it, and the outcomes of the other photos."""
    every = [photo for listing in listings for photo in listing.photos]
    by_coco_id: dict[int, list[ListedPhoto]] = defaultdict(list)
    for photo in every:
        if photo.coco_id is not None:
            by_coco_id[photo.coco_id].append(photo)

    sampled: list[list[ListedPhoto]] = []
    taken: set[ListedPhoto] = set()
    for listing in listings:
        for photo in sample_source(listing, seed, limit):
            if photo not in taken:
                sampled.append([photo] if photo.coco_id is None else by_coco_id[photo.coco_id])
                taken.update(sampled[-1])
    outcomes = [
        photo.outcome("rejected", "read", "over_quota" if photo.annotated else "no_annotations")
        for photo in every
        if photo not in taken
    ]
    return sampled, outcomes


def open_photos(
    photos: Sequence[list[ListedPhoto]], cache_folder: Path, progress: Progress
) -> Iterator[OpenedPhoto | Outcome]:
    """Each item of `photos` is one photo as several sources list it. Yield a result for each, in order."""
    with DecodeCache(cache_folder) as cache:

        def open_batch(start: int) -> list[OpenedPhoto | Outcome]:
            return [result for copies in photos[start : start + _BATCH] for result in _open(copies, cache)]

        # Decoding and hashing release the GIL, so threads are enough.
        threads = Threads(min(_MAX_WORKERS, cores()))
        with closing(threads.map(open_batch, range(0, len(photos), _BATCH))) as batches:
            for number, results in enumerate(batches, 1):
                progress("Reading photos", min(number * _BATCH, len(photos)), len(photos))
                yield from results


def require_something_read(
    listing: Listing, photos: Sequence[OpenedPhoto], outcomes: Sequence[Outcome]
) -> None:
    """Raise `OcsodError` unless the labels of at least one of the source's opened `photos` can be read."""
    source = listing.source
    faults = [
        (each.reason, each.detail)
        for each in outcomes
        if each.source == source.name and each.state == "failed"
    ]
    for opened in photos:
        if opened.is_salient or source.kind == "photos":
            return
        for region in opened.regions():
            if isinstance(region, Outcome):
                faults.append((region.reason, region.detail))
                continue
            try:
                region.rasterize()
                return
            except ItemError as error:
                faults.append((error.reason, f"Annotation {region.id} of {opened.listed.id}: {error}"))
    counts, examples = Counter(reason for reason, _ in faults), dict(reversed(faults))
    causes = "".join(
        f"\n  {count:,} {reason}, such as: {examples[reason]}" for reason, count in counts.most_common(3)
    )
    raise OcsodError(
        f"Nothing could be read from the source '{source.name}' at {source.path}."
        + (causes or " It has no photo with labels. Check its path, and that its disk is mounted.")
    )


def _open(copies: list[ListedPhoto], cache: DecodeCache) -> Iterator[OpenedPhoto | Outcome]:
    decoded = [_decode(listed, cache) for listed in copies]
    first = next((each for each in decoded if isinstance(each, OpenedPhoto)), None)
    for listed, opened in zip(copies, decoded, strict=True):
        # One source's file also serves a source that lacks the photo, or that has it in other bytes.
        if first and (isinstance(opened, ItemError) or _same_photo(opened, first)):
            own_file = opened.file if isinstance(opened, OpenedPhoto) else first.file
            opened = replace(first, listed=listed, file=own_file)
        if isinstance(opened, ItemError):
            yield listed.outcome("failed", "read", opened.reason, opened.detail)
            continue
        try:
            yield listed.labels.attach(opened, cache)
        except ItemError as error:
            yield listed.outcome("failed", "read", error.reason, error.detail, opened.photo.id)


def _decode(listed: ListedPhoto, cache: DecodeCache) -> OpenedPhoto | ItemError:
    def decode() -> tuple[Photo, int, bytes]:
        photo, orientation, image = preview_photo(path)
        return photo, orientation, fingerprint(image)

    try:
        path = _photo_file(listed)
        return OpenedPhoto(
            listed, path, *cache.result(tuple[Photo, int, bytes], decode, "photo", stamp(path))
        )
    except ItemError as error:
        return error


def _photo_file(listed: ListedPhoto) -> Path:
    """Raise `ItemError` unless the photo exists and belongs to its source."""
    source = listed.source
    if (path := listed.find_file()) is None:
        advice = f"Run `ocsod download {source.kind}`, or set" if listed.coco_id is not None else "Set"
        raise ItemError(
            "missing_photo",
            f"{listed.file_names[0]} was not found near {source.photos or source.path}. "
            f"{advice} the source's `photos` to the folder that has it.",
        )
    refuse_stray_links(path, listed.folders, source)
    return path


def _same_photo(one: OpenedPhoto, other: OpenedPhoto) -> bool:
    same_size = (one.photo.width, one.photo.height) == (other.photo.width, other.photo.height)
    return same_size and are_duplicates(one.fingerprint, other.fingerprint)
