"""The first stage of a build, which turns the config's sources into scenes.

It lists the photos, samples some, opens them, gives each a split, and filters their labels into targets.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from ocsod.core.checkpoints import weights_digest
from ocsod.core.concurrency import Cluster
from ocsod.core.files import stamp, write_records
from ocsod.core.progress import Progress, log
from ocsod.core.stage_cache import StageCache
from ocsod.core.text import printable
from ocsod.core.workspace import Workspace
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.credits import Credit
from ocsod.schemas.errors import ItemError, OcsodError
from ocsod.schemas.hashing import stable_random
from ocsod.schemas.records import Outcome, Record, Scene, Split, Target
from ocsod.schemas.summary import Usage
from ocsod.segment.methods import require_method
from ocsod.tasks.filtering.boxed import with_labeller_masks
from ocsod.tasks.filtering.permissions import Exclusions, keep_licensed
from ocsod.tasks.filtering.rules import CategoryRules
from ocsod.tasks.filtering.targets import candidate_targets, check_size, drop_duplicates
from ocsod.tasks.ingest.listing import ListedPhoto, Listing, OpenedPhoto
from ocsod.tasks.ingest.opening import open_photos, require_something_read, sample_photos
from ocsod.tasks.ingest.own_splits import split_requests
from ocsod.tasks.ingest.sources import (
    KINDS,
    credit_for,
    find_files,
    list_source,
    source_warnings,
    sources_to_read,
)
from ocsod.tasks.ingest.unlabelled import is_unlabelled, with_listed_objects
from ocsod.tasks.splits.assignment import SplitRequest, assign_splits

T = TypeVar("T")
_Copies = dict[tuple[str, Split], list[OpenedPhoto]]
"""The opened photos that have the same bytes, by their id and split."""

_STAGES_WITH_MODELS = "list_objects", "pseudo_label"
"""What fails in these may succeed in the next build."""
_MOST_TRIED = 30
"""A preview opens at most about this many photos for each one that it shows."""


class Intake(Record, frozen=True):
    """What this stage gives besides its scenes."""

    outcomes: list[Outcome]
    """Each listed photo and target that did not become part of a scene has an outcome."""
    credits: list[Credit]
    usage: dict[str, Usage] = {}  # noqa: RUF012 (msgspec copies it)
    """The writer's calls that listed the objects of unlabelled photos."""
    unlisted: frozenset[str] = frozenset()
    """In a dry run, these are the ids of the photos whose objects the writer would list."""


class FirstScenes(NamedTuple):
    """A few scenes of a build, for its preview."""

    scenes: list[Scene]
    weights: dict[str, float]
    """By the photo's id, about how many of the build's photos with a target each scene stands for."""
    outcomes: list[Outcome]
    """What was lost of the photos that were opened."""
    usage: dict[str, Usage]
    unlabelled: int
    """The number of photos in the whole build whose objects the writer must list."""


def ingest(config: BuildConfig, progress: Progress, cluster: Cluster | None = None) -> None:
    """Write the workspace's scenes and intake, unless nothing that they are made from has changed."""
    workspace, maker = Workspace(config.workspace), SceneMaker(config, progress)
    outputs = workspace.scenes, workspace.intake, workspace.splits
    cache = StageCache("intake", bool, config, maker.inputs, outputs)
    if cache.result():
        intake = read_intake(workspace) if any(each.kind == "photos" for each in config.sources) else None
        if intake and any(each.calls for each in intake.usage.values()):
            usage = {prompt: each.reused() for prompt, each in intake.usage.items()}
            write_records(workspace.intake, [replace(intake, usage=usage)])
            cache.write(True)
        return
    scenes, intake = maker.make(cluster)
    write_records(workspace.scenes, scenes)
    write_records(workspace.intake, [intake])
    if not any(
        each.state in ("failed", "pending") and each.stage in _STAGES_WITH_MODELS for each in intake.outcomes
    ):
        cache.write(True)


def read_intake(workspace: Workspace) -> Intake:
    return msgspec.json.decode(workspace.intake.read_bytes(), type=Intake)


def check_sources(config: BuildConfig, *, dry_run: bool = False) -> None:
    """Raise `OcsodError` for whatever can be seen to be wrong without opening a file."""
    CategoryRules(config.filter)
    has_pairs = Workspace(config.workspace).annotations.exists()
    if config.splits.conflicts == "move" and config.pseudo_labels_only and has_pairs:
        raise OcsodError(
            "--pseudo-labels-only leaves the pairs as they are, so they could not move with their photos. "
            "Pass --move-splits to a whole build."
        )
    for source in sources_to_read(config):
        find_files(source)
        if source.kind == "photos" and config.writer.prompt_set == "compact":
            raise OcsodError(
                f"The writer must box the objects of the source '{source.name}', and {config.writer.name} "
                "is too small to give boxes. Use a writer such as Qwen3-VL, or label the photos."
            )
        if source.labeller and not (dry_run or config.pseudo_labels_only):
            require_method(source.labeller)


class SceneMaker:
    """Creating it opens the sampled photos, which is quick after the first build. `make` does the rest.

    A dry run stores no split. It also calls no labeller, so filled boxes stand in for the labeller's masks,
    and no writer, so unlabelled photos have no targets. A preview stores no split either, and opens its
    photos in `first_scenes`.
    """

    def __init__(
        self, config: BuildConfig, progress: Progress, *, dry_run: bool = False, preview: bool = False
    ) -> None:
        check_sources(config, dry_run=dry_run)
        self._config, self._progress, self._dry_run = config, progress, dry_run
        self._remembers = not (dry_run or preview)
        self._workspace, self._rules = Workspace(config.workspace), CategoryRules(config.filter)
        self._listings = self._list_sources()
        keep_licensed(self._listings, config.filter.licenses)
        self._sampled, others = sample_photos(self._listings, config.seed, config.limit)
        self._outcomes = [*(outcome for listing in self._listings for outcome in listing.outcomes), *others]
        if not preview:
            self._open(self._sampled)

    def _open(self, sampled: Sequence[list[ListedPhoto]]) -> None:
        read: list[OpenedPhoto] = self._passed(open_photos(sampled, self._workspace.cache, self._progress))
        exclusions = Exclusions(self._workspace, self._config.filter.exclude)
        whole_build = sampled is self._sampled
        allowed = exclusions.apply(read, remember=self._remembers, whole_build=whole_build)
        self._opened: list[OpenedPhoto] = self._passed(allowed)
        requests: dict[OpenedPhoto, SplitRequest] = {}
        for listing in self._listings:
            own = [opened for opened in self._opened if opened.listed.source is listing.source]
            if listing.source.quota != 0 and whole_build:
                require_something_read(listing, own, self._outcomes)
            requests.update(zip(own, split_requests(listing.source, own), strict=True))
        self._requests = [requests[opened] for opened in self._opened]

    @property
    def inputs(self) -> object:
        """A value that changes whenever something changes that the scenes are made from."""
        files = [stamp(path) for listing in self._listings for path in listing.files]
        photos = [
            (each.listed.origin, each.photo, each.salient_boxes, each.salient_mask, each.labels_version)
            for each in self._opened
        ]
        splits = [(sorted(each.allowed), sorted(each.groups)) for each in self._requests]
        # New scenes also make the pseudo-label stage run again.
        sam2_weights = weights_digest(self._config.pseudo_labels.sam2_model)
        files += map(stamp, sorted(own.iterdir()) if (own := self._config.annotation.prompts) else ())
        return files, photos, splits, sam2_weights, self._outcomes

    def make(self, cluster: Cluster | None = None) -> tuple[list[Scene], Intake]:
        photos = self._split_photos()
        bare = [key for key, copies in photos.items() if all(map(is_unlabelled, copies))]
        usage = self._list_objects(photos, bare) if bare and not self._dry_run else {}
        scenes = []
        for (_, split), copies in photos.items():
            scenes.append(self._scene(split, copies))
            self._progress("Filtering", len(scenes), len(photos))
        for listing in () if self._dry_run else self._listings:
            scenes, doubtful = with_labeller_masks(
                scenes, listing.source, self._config, self._progress, cluster
            )
            self._outcomes += doubtful
        scenes = list(map(self._with_final_targets, scenes))
        unlisted = frozenset(id for id, _ in bare if self._dry_run)
        credits = list(map(credit_for, self._listings))
        return scenes, Intake(_with_unique_ids(self._outcomes), credits, usage, unlisted)

    def first_scenes(self, count: int) -> FirstScenes:
        """Open photos from each source in turn, until `count` of them have a target."""
        groups: dict[tuple[str, ...], list[list[ListedPhoto]]] = {}
        for copies in self._sampled:
            groups.setdefault(tuple(each.origin.source for each in copies), []).append(copies)
        group_of = {each.origin: key for key, own in groups.items() for copies in own for each in copies}
        in_turn = evenly(list(groups.values()), len(self._sampled))
        found: dict[str, Scene] = {}
        usage: dict[str, Usage] = {}
        tried, self._outcomes = 0, []
        while len(found) < count and tried < min(len(in_turn), _MOST_TRIED * count):
            batch = in_turn[tried : tried + (count - len(found)) * (tried + 1) // (len(found) + 1)]
            self._open(batch[: _MOST_TRIED * count])
            scenes, intake = self.make()
            found |= {scene.photo.id: scene for scene in scenes if scene.targets}
            tried, usage = tried + len(batch[: _MOST_TRIED * count]), usage | intake.usage
        if not found:
            reasons = ", ".join(
                name for name, _ in Counter(each.reason for each in self._outcomes).most_common(3)
            )
            raise OcsodError(
                f"None of the first {tried:,} photos has a target{reasons and f' ({reasons})'}. "
                "`ocsod build --dry-run` shows what the filter does."
            )

        def by_group(scenes: Iterable[Scene]) -> Counter[tuple[str, ...]]:
            return Counter(group_of[scene.origins[0]] for scene in scenes)

        order = {each.origin: place for place, copies in enumerate(in_turn[:tried]) for each in copies}
        chosen = sorted(found.values(), key=lambda scene: order[scene.origins[0]])[:count]
        opened = Counter(group_of[copies[0].origin] for copies in in_turn[:tried])
        passed, shown = by_group(found.values()), by_group(chosen)
        sizes = {
            key: len(own) * (passed[key] / opened[key] if opened[key] else len(found) / tried)
            for key, own in groups.items()
        }
        unseen = sum(sizes.values()) / sum(sizes[key] for key in shown)
        keys = {scene.photo.id: group_of[scene.origins[0]] for scene in chosen}
        weights = {photo: unseen * sizes[key] / shown[key] for photo, key in keys.items()}
        unlabelled = sum(all(each.source.kind == "photos" for each in copies) for copies in self._sampled)
        return FirstScenes(chosen, weights, self._outcomes, usage, unlabelled)

    def _list_sources(self) -> list[Listing]:
        sources = sources_to_read(self._config)
        listings: list[Listing] = []
        self._progress("Reading annotations", 0, len(sources))
        for source in sources:
            listings.append(list_source(source))
            self._progress("Reading annotations", len(listings), len(sources))
        for warning in (each for listing in listings for each in source_warnings(listing)):
            log.print(f"warning: {printable(warning)}")
        for warning in self._rules.misspelt(each for listing in listings for each in listing.categories):
            log.print(warning)
        return listings

    def _split_photos(self) -> _Copies:
        """Give each photo its split, and bring together the opened photos that have the same bytes."""
        config, store = self._config, self._workspace.splits
        splits = assign_splits(self._requests, store, config.splits, config.seed, keep=self._remembers)
        photos: _Copies = defaultdict(list)
        for opened, split in zip(self._opened, splits, strict=True):
            if isinstance(split, ItemError):
                self._outcomes.append(
                    opened.listed.outcome("rejected", "split", split.reason, split.detail, opened.photo.id)
                )
            else:
                photos[opened.photo.id, split].append(opened)
        return photos

    def _list_objects(self, photos: _Copies, bare: Sequence[tuple[str, Split]]) -> dict[str, Usage]:
        """Have the writer list the objects of the photos that no source labels."""
        results, usage = with_listed_objects([photos[key][0] for key in bare], self._config, self._progress)
        for key, result in zip(bare, results, strict=True):
            if isinstance(result, Outcome):
                self._outcomes.append(result)
                del photos[key]
            else:
                photos[key][0] = result
        return usage

    def _scene(self, split: Split, copies: list[OpenedPhoto]) -> Scene:
        copies = sorted(copies, key=lambda opened: list(KINDS).index(opened.listed.source.kind))
        photo, settings = copies[0].photo, self._config.filter
        targets: list[Target] = []
        if not self._config.pseudo_labels_only:
            candidates = self._passed(candidate_targets(copies, settings, self._rules))
            targets = self._passed(check_size(photo, target, settings) for target in candidates)
        origins = tuple(dict.fromkeys(opened.listed.origin for opened in copies))
        scene = Scene(photo, origins, split, tuple(targets))
        if not (salient := next((opened for opened in copies if opened.is_salient), None)):
            return scene
        return replace(
            scene,
            salient_boxes=salient.salient_boxes,
            salient_mask=salient.salient_mask,
            salient_origin=salient.listed.origin,
        )

    def _with_final_targets(self, scene: Scene) -> Scene:
        targets: list[Target] = self._passed(drop_duplicates(scene, self._config.filter))
        targets.sort(key=lambda target: stable_random(self._config.seed, target.id))
        return replace(scene, targets=tuple(targets))

    def _passed(self, results: Iterable[T | Outcome]) -> list[T]:
        """Record the outcomes among the results, and return the rest."""
        passed = []
        for result in results:
            if isinstance(result, Outcome):
                self._outcomes.append(result)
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


def evenly(groups: Sequence[Sequence[T]], count: int) -> list[T]:
    """Take `count` items from the groups in turn, and at least one from each."""
    in_turn = [item for item in chain.from_iterable(zip_longest(*groups)) if item is not None]
    return in_turn[: max(count, sum(map(bool, groups)))]
