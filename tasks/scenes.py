"""From the config's sources to scenes: list, draw, open, split and filter."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from ocsod.core.concurrency import Cluster
from ocsod.core.files import stamp
from ocsod.core.progress import Progress, log
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.credits import Credit
from ocsod.schemas.errors import ItemError
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Outcome, Scene, Split, Target
from ocsod.segment.methods import require_method
from ocsod.tasks.filtering.boxed import with_made_masks
from ocsod.tasks.filtering.candidates import candidates, fineness
from ocsod.tasks.filtering.masks import distinct, sized
from ocsod.tasks.filtering.rules import Rules
from ocsod.tasks.ingest.catalogue import locate, sources_to_read
from ocsod.tasks.ingest.credits import credit_for
from ocsod.tasks.ingest.listing import Listing
from ocsod.tasks.ingest.opening import Opened, open_photos
from ocsod.tasks.ingest.sampling import draw_photos
from ocsod.tasks.splits.assignment import SplitRequest, assign_splits

T = TypeVar("T")


@dataclass(frozen=True)
class Sources:
    """What the sources hold now. Finding that out is quick after the first build."""

    listings: list[Listing]
    opened: list[Opened]
    outcomes: list[Outcome]
    """Of the photos that were not drawn, or cannot be used."""

    @property
    def state(self) -> object:
        """Changes with anything in them that scenes are made from."""
        files = [stamp(path) for listing in self.listings for path in listing.files]
        views = [
            (view.entry.origin, view.entry.splits, view.photo, view.salience, view.turn)
            for view in self.opened
        ]
        return files, views, self.outcomes


@dataclass(frozen=True)
class Prepared:
    """Each photo that a source lists is among a scene's origins, or has an outcome."""

    scenes: list[Scene]
    outcomes: list[Outcome]
    credits: list[Credit]


def check_sources(config: BuildConfig, *, dry_run: bool = False) -> None:
    """Raise `OcsodError` for whatever can be seen to be wrong without opening a file."""
    Rules(config.filter)
    for source in sources_to_read(config):
        locate(source)
        if source.labeller and not (dry_run or config.pseudo_labels_only):
            require_method(source.labeller)


def open_sources(config: BuildConfig, progress: Progress, *, dry_run: bool = False) -> Sources:
    check_sources(config, dry_run=dry_run)
    listings = _list_sources(config, progress)
    for warning in Rules(config.filter).misspelt(each for listing in listings for each in listing.categories):
        log.print(warning)
    photos, undrawn = draw_photos(listings, config.seed, config.limit)
    outcomes = [*(outcome for listing in listings for outcome in listing.outcomes), *undrawn]
    opened = _sifted(open_photos(photos, Workspace(config.workspace).cache, progress), outcomes)
    return Sources(listings, opened, outcomes)


def prepare_scenes(
    sources: Sources,
    config: BuildConfig,
    progress: Progress,
    cluster: Cluster | None = None,
    *,
    dry_run: bool = False,
) -> Prepared:
    """A dry run calls no labeller, so filled boxes stand in for its masks; and it remembers no split."""
    listings, outcomes, rules = sources.listings, list(sources.outcomes), Rules(config.filter)
    placed = _split_photos(sources.opened, config, outcomes, keep=not dry_run)
    scenes = []
    for split, views in placed:
        scenes.append(_scene(split, views, config, rules, outcomes))
        progress("Filtering", len(scenes), len(placed))
    for listing in () if dry_run else listings:
        scenes, doubtful = with_made_masks(scenes, listing.source, config, progress, cluster)
        outcomes += doubtful
    scenes = [_with_distinct_targets(scene, config, outcomes) for scene in scenes]

    credits = [
        credit_for(listing.source, coco_photos=any(entry.coco_id is not None for entry in listing.entries))
        for listing in listings
    ]
    return Prepared(scenes, _with_unique_ids(outcomes), credits)


def _list_sources(config: BuildConfig, progress: Progress) -> list[Listing]:
    sources = sources_to_read(config)
    listings: list[Listing] = []
    progress("Reading annotations", 0, len(sources))
    for source in sources:
        listings.append(locate(source)())
        progress("Reading annotations", len(listings), len(sources))
    return listings


def _split_photos(
    opened: Sequence[Opened],
    config: BuildConfig,
    outcomes: list[Outcome],
    *,
    keep: bool,
) -> list[tuple[Split, list[Opened]]]:
    """Each photo's split, with the entries that have its bytes."""
    requests = [
        SplitRequest(view.photo.id, view.fingerprint, view.entry.relatives, view.entry.splits)
        for view in opened
    ]
    splits = assign_splits(
        requests, Workspace(config.workspace).splits, config.splits, config.seed, keep=keep
    )
    photos: dict[tuple[str, Split], list[Opened]] = defaultdict(list)
    for view, split in zip(opened, splits, strict=True):
        if isinstance(split, ItemError):
            outcomes.append(
                view.entry.outcome("rejected", "split", split.reason, split.detail, view.photo.id)
            )
        else:
            photos[view.photo.id, split].append(view)
    return [(split, sorted(views, key=fineness)) for (_, split), views in photos.items()]


def _scene(
    split: Split, views: list[Opened], config: BuildConfig, rules: Rules, outcomes: list[Outcome]
) -> Scene:
    photo = views[0].photo
    found = [] if config.pseudo_labels_only else _sifted(candidates(views, config.filter, rules), outcomes)
    boxed = {view.entry.origin for view in views if view.entry.source.labeller}
    targets = _sifted((sized(photo, t, config.filter, boxes=t.origin in boxed) for t in found), outcomes)
    scene = Scene(photo, tuple(dict.fromkeys(view.entry.origin for view in views)), split, tuple(targets))
    if salience := next((view.salience for view in views if view.salience), None):
        return replace(scene, salient_boxes=salience.boxes, salient_mask=salience.mask)
    return scene


def _with_distinct_targets(scene: Scene, config: BuildConfig, outcomes: list[Outcome]) -> Scene:
    targets: list[Target] = _sifted(distinct(scene, config.filter), outcomes)
    return replace(
        scene, targets=tuple(sorted(targets, key=lambda target: stable_random(config.seed, target.id)))
    )


def _sifted(results: Iterable[T | Outcome], outcomes: list[Outcome]) -> list[T]:
    """What goes on. The rest is added to `outcomes`."""
    passed = []
    for result in results:
        if isinstance(result, Outcome):
            outcomes.append(result)
        else:
            passed.append(result)
    return passed


def _with_unique_ids(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """A faulty file may give two annotations one id, or none."""
    seen: Counter[tuple[str, str]] = Counter()
    unique = []
    for outcome in outcomes:
        seen[outcome.level, outcome.id] += 1
        count = seen[outcome.level, outcome.id]
        unique.append(outcome if count == 1 else replace(outcome, id=f"{outcome.id}#{count}"))
    return unique
