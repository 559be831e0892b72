"""The reader of photos that have no labels. The writer lists their objects, and a labeller masks them."""

import asyncio
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from pydantic import AfterValidator, Field

from ocsod.agent.method import RoundPicture
from ocsod.core.concurrency import gather
from ocsod.core.images.folders import stem_clashes
from ocsod.core.layout import Folder
from ocsod.core.progress import Progress
from ocsod.schemas.agent import Found, in_pixels, usable_objects
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.sources import SourceConfig
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Outcome, Photo, State
from ocsod.schemas.replies import Name, Reply, first
from ocsod.schemas.summary import Usage
from ocsod.tasks.ingest.categories import object_category, plain_name
from ocsod.tasks.ingest.listing import DecodeCache, ListedPhoto, Listing, OpenedPhoto, Region, allowed_splits
from ocsod.vlm.budget import TokenBudget, UnpaidError
from ocsod.vlm.context import likely_prompt_tokens
from ocsod.vlm.roles import open_models
from ocsod.vlm.view import Canvas

MAX_LISTED = 24
_STAGE = "Listing objects"
_SHARE_OF_BUDGET = 1 / 8
"""Most of `max_tokens` must be left to annotate the listed photos."""


class ObjectList(Reply):
    objects: Annotated[
        list[Found], Field(max_length=MAX_LISTED), first(MAX_LISTED), AfterValidator(usable_objects)
    ]
    incomplete: Annotated[list[Name], Field(max_length=MAX_LISTED), first(MAX_LISTED)]
    """The labels that have further instances without a box."""


class _NoLabels:
    def attach(self, opened: OpenedPhoto, cache: DecodeCache) -> OpenedPhoto:
        return opened


def list_unlabelled(source: SourceConfig, folders: Sequence[Folder]) -> Listing:
    listing, labels, splits = Listing(source), _NoLabels(), allowed_splits(source)
    for folder in folders:
        clashes = stem_clashes(list(map(Path, folder.images)))
        for name in map(Path, folder.images):
            # No label needs the stem, so `a.jpg` and `a.png` can both stay.
            origin = listing.origin("/".join((*folder.parts, name.name if name in clashes else name.stem)))
            listing.add(
                ListedPhoto(
                    source, origin, (folder.path,), (name.name,), labels, splits, labels_path=folder.path
                )
            )
    return listing


def is_unlabelled(opened: OpenedPhoto) -> bool:
    return isinstance(opened.listed.labels, _NoLabels)


def with_listed_objects(
    photos: Sequence[OpenedPhoto], config: BuildConfig, progress: Progress
) -> tuple[list[OpenedPhoto | Outcome], dict[str, Usage]]:
    """Give each photo the writer's boxes as its regions. A stored reply is used in place of a call."""
    results: list[OpenedPhoto | Outcome] = list(photos)
    waiting, done = enumerate(photos), count(1)

    async def ask_all() -> dict[str, Usage]:
        async with open_models(config, budget := _listing_budget(config)) as models:
            writer = models.writer
            prompt = writer.prompts.render("list_objects", most=MAX_LISTED)

            async def worker() -> None:
                for index, opened in waiting:
                    picture = RoundPicture(Canvas(opened.photo))
                    try:
                        reply = await writer.ask(prompt, picture, ObjectList, config.writer.read_sampling)
                        results[index] = replace(opened, regions=partial(_regions, reply, opened.photo))
                    except ItemError as error:
                        state: State = "pending" if isinstance(error, UnpaidError) else "failed"
                        results[index] = opened.listed.outcome(
                            state, "list_objects", error.reason, error.detail, opened.photo.id
                        )
                    progress(_STAGE, next(done), len(photos))

            progress(_STAGE, 0, len(photos))
            await gather(worker() for _ in range(2 * writer.backend.capacity))
            models.meter.check_total()
        if config.max_tokens and budget and budget.refused and not budget.spent:
            raise OcsodError(
                f"max_tokens is {config.max_tokens:,}, which cannot list and annotate one photo of the "
                f"source '{photos[0].listed.source.name}'. Its longest calls alone reserve about "
                f"{_least_tokens(config):,} tokens. Nothing was paid. Raise max_tokens, or set it to 0 to "
                "publish what is stored. `ocsod build --dry-run` estimates the whole cost."
            )
        return models.meter.usage()

    return results, asyncio.run(ask_all())


def _listing_budget(config: BuildConfig) -> TokenBudget | None:
    """No call starts once the share is used. The first call starts even if it could cost more than that."""
    if config.max_tokens is None:
        return None
    budget = TokenBudget(config.max_tokens if config.max_tokens >= _least_tokens(config) else 0)
    budget.pay_for(None, kept_back=int((1 - _SHARE_OF_BUDGET) * budget.limit))
    return budget


def _least_tokens(config: BuildConfig) -> int:
    """Return about what the budget reserves for one listing and for the longest call after it."""
    last = config.writer if config.until else config.verifier
    calls = (config.writer, config.writer.read_sampling), (last, last.sampling)
    return sum(2 * likely_prompt_tokens(role, "") + sampling.max_tokens for role, sampling in calls)


def _regions(reply: ObjectList, photo: Photo) -> Iterator[Region]:
    incomplete = set(map(plain_name, reply.incomplete))
    if len(reply.objects) == MAX_LISTED:  # The limit may have cut the last kind short.
        incomplete.add(plain_name(reply.objects[-1].label))
    for number, found in enumerate(reply.objects, 1):
        if (category := object_category(found.label)).name:
            size = photo.width, photo.height
            filled = partial(Mask.from_boxes, [in_pixels(found.box, *size)], *size)
            exhaustive = category.name not in incomplete
            yield Region(f"writer:{number}", category, filled, exhaustive=exhaustive, boxed=True)
