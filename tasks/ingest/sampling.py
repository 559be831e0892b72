"""Which of the listed photos a build takes."""

from collections import defaultdict
from collections.abc import Sequence

from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Outcome
from ocsod.tasks.ingest.listing import Entry, Listing


def drawn_entries(listing: Listing, seed: int, limit: int | None) -> list[Entry]:
    """The annotated photos that come first by a stable hash, so that a larger quota only adds to them."""
    source = listing.source
    size = min((size for size in (source.quota, limit) if size is not None), default=None)
    # The kind is hashed too: PACO's photos are LVIS's, and with one order the two would draw the same ones.
    annotated = (entry for entry in listing.entries if entry.annotated)
    return sorted(annotated, key=lambda entry: stable_random(seed, source.kind, entry.origin.image_id))[:size]


def draw_photos(
    listings: Sequence[Listing], seed: int, limit: int | None
) -> tuple[list[list[Entry]], list[Outcome]]:
    """Each drawn photo as its entries in every source that lists it, and the outcomes of the rest."""
    by_coco_id: dict[int, list[Entry]] = defaultdict(list)
    for listing in listings:
        for entry in listing.entries:
            if entry.coco_id is not None:
                by_coco_id[entry.coco_id].append(entry)

    photos: list[list[Entry]] = []
    taken: set[Entry] = set()
    for listing in listings:
        for entry in drawn_entries(listing, seed, limit):
            if entry not in taken:
                photos.append([entry] if entry.coco_id is None else by_coco_id[entry.coco_id])
                taken.update(photos[-1])
    outcomes = [
        entry.outcome("rejected", "read", "over_quota" if entry.annotated else "no_annotations")
        for listing in listings
        for entry in listing.entries
        if entry not in taken
    ]
    return photos, outcomes
