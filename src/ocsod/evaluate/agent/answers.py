"""Getting and scoring the answers to a split: the agent's, or another method's folder of masks."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from ocsod.agent.masking import AgentPhoto, Masker
from ocsod.agent.method import Round, Trace, find
from ocsod.core.concurrency import Threads, gather
from ocsod.core.files import replacing
from ocsod.core.images.encoding import png_bytes
from ocsod.evaluate.agent.results import ScoredPair
from ocsod.evaluate.maps import PredictionFolder
from ocsod.evaluate.pairs.records import PairSet, PhotoPairs, TruePair, ids_to_score
from ocsod.metrics.mask_scores import marked_pixels
from ocsod.schemas.config.agent import AgentConfig
from ocsod.schemas.errors import ItemError
from ocsod.schemas.geometry import Mask
from ocsod.schemas.records import Photo
from ocsod.vlm.meter import Meter
from ocsod.vlm.model import Model


async def run_agent(
    selection: PairSet,
    model: Model,
    masker: Masker,
    config: AgentConfig,
    masks: Path | None,
    keep: Callable[[ScoredPair], None],
) -> int:
    """Hand each scored pair to `keep`, and write its mask into `masks`. Return the number of model calls.

    Many instructions run at once, and none waits for another.
    """
    waiting = _instructions(selection, masker)

    async def work() -> int:
        calls = 0
        for photo, shown, pairs in waiting:
            # A meter remembers each call, so one for the whole split would grow with it.
            metered = replace(model, meter=Meter(1))
            trace = await find(shown, pairs[0].mode, pairs[0].instruction, metered, config)
            calls += sum(usage.calls for usage in metered.meter.usage().values())
            for pair in pairs:
                keep(await asyncio.to_thread(_score_trace, photo, pair, trace, config.rounds, masks))
        return calls

    # There are more workers than calls in flight, since some are segmenting or scoring.
    capacity = model.backend.capacity
    return sum(await gather(work() for _ in range(capacity + capacity // 2 + 1)))


def _instructions(
    selection: PairSet, masker: Masker
) -> Iterator[tuple[PhotoPairs, AgentPhoto, list[TruePair]]]:
    """Yield the pairs that share each instruction. A photo's encoding is freed after its last one."""
    for photo in selection.photos(pictures=True):
        assert photo.file
        mask = photo.pairs[0].truth().mask
        shown = AgentPhoto(Photo(photo.id, str(photo.file), mask.width, mask.height), photo.file, masker)
        by_instruction = defaultdict(list)
        for pair in photo.pairs:
            by_instruction[pair.instruction].append(pair)
        yield from ((photo, shown, alike) for alike in by_instruction.values())


def _score_trace(
    photo: PhotoPairs, pair: TruePair, trace: Trace, rounds: int, masks: Path | None
) -> ScoredPair:
    answers = [trace.mask_at(k) for k in range(1, rounds + 1)]
    scores = {
        mask: photo.measure(pair, mask.bitmap() if mask else None, weighted=False) for mask in {*answers}
    }
    if masks and answers[-1]:
        with replacing(masks / f"{Path(pair.id).name}.png") as scratch:
            scratch.write_bytes(png_bytes(answers[-1].bitmap()))
    return ScoredPair(photo, pair, trace, [scores[mask] for mask in answers])


def open_masks(path: Path, selection: PairSet) -> PredictionFolder:
    """Open a folder of PAIR_ID.png files. A missing mask is a failure, but a folder with none is refused."""
    folder = PredictionFolder(path)
    ids, _ = ids_to_score(selection, folder)
    if not any(id in folder for id in ids):
        folder.require(ids, "mask")
    return folder


def score_masks(folder: PredictionFolder, selection: PairSet) -> Iterator[ScoredPair]:
    ids = set(ids_to_score(selection, folder)[0])
    pairs = (
        (photo, pair) for photo in selection.photos(pictures=True) for pair in photo.pairs if pair.id in ids
    )
    return Threads().map(lambda each: _score_file(folder, *each), pairs)


def _score_file(folder: PredictionFolder, photo: PhotoPairs, pair: TruePair) -> ScoredPair:
    try:
        if pair.id not in folder:
            raise ItemError("missing_mask", f"{folder.folder} has no {pair.id}.png.")
        levels = folder.read(pair.id)
        trace = Trace([Round("", (), Mask.from_bitmap(marked_pixels(levels, levels.shape)))], "finished")
    except ItemError as error:
        levels, trace = None, Trace((), "failed", failure=error.with_traceback(None))
    return ScoredPair(photo, pair, trace, [photo.measure(pair, levels, weighted=False)])
