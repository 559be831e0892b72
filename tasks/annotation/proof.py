"""A model that calls everything valid must not be able to certify a dataset."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import count
from typing import NamedTuple

from msgspec.structs import replace

from ocsod.core.concurrency import gather
from ocsod.core.progress import Progress
from ocsod.schemas.config import BuildConfig
from ocsod.schemas.config.models import ProofConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.records import Annotation, Pair
from ocsod.schemas.summary import TEXT_PLANTS, Catches, ModelProof, PlantKind, ProofFault, Rate
from ocsod.segment.boxes import clipped
from ocsod.tasks.annotation.pictures import BarePhoto, MovedPhoto
from ocsod.tasks.annotation.plants import Plant, Planter, plant_counts
from ocsod.tasks.annotation.reading import BlindReader, leads_to
from ocsod.tasks.annotation.verify import judge
from ocsod.tasks.annotation.worksheet import Worksheet
from ocsod.vlm.budget import UnpaidError
from ocsod.vlm.model import Model


class _PlantResult(NamedTuple):
    caught: bool
    passed: Sequence[bool] = ()
    """Whether the model passed each good pair that came with the planted error."""


async def prove_reader(
    sample: Sequence[Annotation], reader: BlindReader, config: BuildConfig, progress: Progress
) -> ModelProof:
    """The reader sees no mask, so a wrong mask costs no call: the pair's own reading must not lead to it.

    That cannot expose a reader that guesses the usual place of an object. So it also reads found pairs again,
    with the photo moved. It must not mark the old place, and it passes a pair by marking the new one.
    """

    async def test(plant: Plant, sheet: Worksheet) -> _PlantResult:
        scene, pair = plant.scene, plant.pairs[plant.position]
        if plant.kind in TEXT_PLANTS:
            read = await reader.ask(sheet, plant.pairs, BarePhoto(sheet.canvas))
            return _PlantResult(not read[plant.position].found_blind)
        if plant.kind != "moved_photo":
            return _PlantResult(not (pair.reading and leads_to(pair.reading, pair.target, scene)))
        photo, box = scene.photo, pair.target.mask.box
        picture = MovedPhoto(sheet.canvas, box.x0 + box.x1 < photo.width, box.y0 + box.y1 < photo.height)
        again = (await reader.ask(sheet, plant.pairs, picture))[plant.position]
        assert again.reading
        boxes = (clipped(picture.on_photo(each), photo.width, photo.height) for each in again.reading.boxes)
        on_photo = replace(again.reading, boxes=tuple(filter(None, boxes)))
        return _PlantResult(not again.found_blind, [leads_to(on_photo, pair.target, scene)])

    counts = plant_counts(config.proof)
    asked = {kind: counts.pop(kind) for kind in TEXT_PLANTS}
    asked["moved_photo"] = counts["wrong_object"]
    plants = Planter(sample, lambda pair: pair.reading, config).plant(counts)
    plants += Planter(sample, lambda pair: pair.found_blind, config).plant(asked)
    results, unpaid = await _results(plants, test, reader.model, "Testing the reader", progress)
    passed = _passed(results)
    # A reader that finds nothing catches every wrong mask.
    fault: ProofFault | None = unpaid or (None if passed.total else "rejects_nearly_everything")
    return _assessed(reader.model.config.public_name, plants, results, passed, config.proof, fault)


async def prove_verifier(
    sample: Sequence[Annotation], verifier: Model, config: BuildConfig, progress: Progress
) -> ModelProof:
    """`uncertain` is a catch, since it keeps a pair out of the release."""

    async def test(plant: Plant, sheet: Worksheet) -> _PlantResult:
        judged = await judge(sheet, plant.pairs, verifier, config)
        valid = [pair.verdict == "valid" for pair in judged]
        return _PlantResult(not valid.pop(plant.position), valid if plant.kind in TEXT_PLANTS else ())

    planter, bar = Planter(sample, _is_good, config), config.proof
    plants = planter.plant(plant_counts(bar))
    plants += planter.on_background(plants, min(bar.min_plants, bar.wrong_object_plants))
    results, unpaid = await _results(plants, test, verifier, "Testing the verifier", progress)
    # The build sends the verifier its doubtful pairs, so a low share of those proves little against it.
    if (passed := _passed(results)).total < bar.min_plants:
        verdicts = [pair.verdict for annotation in sample for pair in annotation.pairs if pair.verdict]
        passed = Rate.pooled([passed, Rate(verdicts.count("valid"), len(verdicts))])
    fault: ProofFault | None = "compact_prompts" if verifier.config.prompt_set == "compact" else unpaid
    return _assessed(verifier.config.public_name, plants, results, passed, bar, fault)


def _is_good(pair: Pair) -> bool:
    """No word of a planted error may hint at it, so a pair that the reader missed cannot carry one."""
    return pair.found_blind is not False and (
        pair.verdict == "valid" if pair.verdict else bool(pair.found_blind)
    )


async def _results(
    plants: Sequence[Plant],
    test: Callable[[Plant, Worksheet], Awaitable[_PlantResult]],
    model: Model,
    stage: str,
    progress: Progress,
) -> tuple[list[_PlantResult | None], ProofFault | None]:
    """A call that fails is no evidence, and gives None. A test that the budget cuts short proves nothing."""
    done = count(1)
    fault: ProofFault | None = None
    results: list[_PlantResult | None] = [None] * len(plants)
    by_photo: defaultdict[str, list[int]] = defaultdict(list)
    for place, plant in enumerate(plants):
        by_photo[plant.scene.photo.id].append(place)
    # A photo is decoded once for all its plants, and only enough photos to fill the model are in memory.
    in_memory = asyncio.Semaphore(model.backend.capacity)

    async def test_photo(places: Sequence[int]) -> None:
        async with in_memory:
            sheet = Worksheet(plants[places[0]].scene)
            await gather(test_plant(place, sheet) for place in places)

    async def test_plant(place: int, sheet: Worksheet) -> None:
        nonlocal fault
        try:
            results[place] = await test(plants[place], sheet)
        except ItemError as error:
            fault = "out_of_tokens" if isinstance(error, UnpaidError) else fault
        finally:
            progress(stage, next(done), len(plants))

    await gather(map(test_photo, by_photo.values()))
    return results, fault


def _passed(results: Iterable[_PlantResult | None]) -> Rate:
    passed = [each for result in results if result for each in result.passed]
    return Rate(sum(passed), len(passed))


def _assessed(
    model: str,
    plants: Sequence[Plant],
    results: Sequence[_PlantResult | None],
    passed: Rate,
    bar: ProofConfig,
    fault: ProofFault | None,
) -> ModelProof:
    """`fault` is one that the caller knows already."""
    caught: defaultdict[tuple[str, PlantKind], list[bool]] = defaultdict(list)
    for plant, result in zip(plants, results, strict=True):
        caught[plant.source, plant.kind] += [result.caught] if result else []
    catches = tuple(Catches(*key, Rate(sum(hits), len(hits))) for key, hits in sorted(caught.items()))
    sources = _proven_sources(catches, bar)
    if passed.is_below(bar.min_valid_rate):
        fault = "rejects_nearly_everything"
    # A reader that does not look catches every wrong mask. So no source can excuse it from the moved photos.
    moved = Rate.pooled(each.caught for each in catches if each.kind == "moved_photo")
    if moved.is_below(bar.min_catch_rate):
        fault = fault or "misses_plants"
    fault = fault or _fault_in([each for each in catches if not sources or each.source in sources], bar)
    if not (fault or sources):
        fault = "misses_plants"
    return ModelProof(model, catches, passed, fault, () if fault else sources)


def _proven_sources(catches: Sequence[Catches], bar: ProofConfig) -> tuple[str, ...]:
    """Return the sources whose own wrong pictures are caught, and of which no kind is clearly missed."""

    def holds(source: str) -> bool:
        own = [each for each in catches if each.source == source]
        pictures = _wrong_pictures(own)
        clearly_missed = any(each.caught.interval[1] < bar.min_catch_rate for each in own)
        return pictures.total > 0 and not pictures.is_below(bar.min_catch_rate) and not clearly_missed

    return tuple(filter(holds, dict.fromkeys(each.source for each in catches)))


def _fault_in(catches: Sequence[Catches], bar: ProofConfig) -> ProofFault | None:
    """Every kind must reach the bar, and so must the lower 95% bound over all wrong pictures."""
    pictures = _wrong_pictures(catches)
    kinds = [
        Rate.pooled(each.caught for each in catches if each.kind == kind)
        for kind in {each.kind for each in catches}
    ]
    if pictures.total < bar.min_plants or not all(rate.total for rate in kinds):
        return "too_few_plants"
    if pictures.interval[0] < bar.min_catch_rate or any(rate.is_below(bar.min_catch_rate) for rate in kinds):
        return "misses_plants"
    return None


def _wrong_pictures(catches: Iterable[Catches]) -> Rate:
    return Rate.pooled(each.caught for each in catches if each.kind not in TEXT_PLANTS)
